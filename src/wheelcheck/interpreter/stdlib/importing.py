"""This module models `importlib`, `pkgutil` and `runpy`, with which a program finds and runs a module's file itself.

A package that loads its extension by path goes through three of these models:

    spec = importlib.util.spec_from_file_location("app._ext", path)    # picks a loader by the file's suffix
    module = importlib.util.module_from_spec(spec)                     # loads the file, if it is an extension
    spec.loader.exec_module(module)                                    # runs the file, if it is Python
"""

from __future__ import annotations

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.classes import is_a, method, model_class
from wheelcheck.interpreter.language.containers import get_item, or_else, set_item
from wheelcheck.interpreter.language.errors import absent_if_raises, exception, fail, may_catch
from wheelcheck.interpreter.language.extensions import create_module, load_extension
from wheelcheck.interpreter.language.protocols import all_items, each, items, path, special_method
from wheelcheck.interpreter.language.runtime import Runtime, SearchKind
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Dict,
    Instance,
    List,
    Module,
    Origin,
    Slot,
    Takes,
    Unknown,
    Value,
    concatenated,
    present,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.interpreter.stdlib.exports import Exports, name_or_placeholder, record, static_method
from wheelcheck.loader.faults import Fault, FaultKind
from wheelcheck.loader.gaps import Effect
from wheelcheck.machine.distribution import File
from wheelcheck.pysource.finder import Found, find_module, module_suffixes, resolved_name
from wheelcheck.pysource.sources import is_source
from wheelcheck.systems.stdlib import standard_modules

ANYTHING = Takes.ANYTHING
UNKNOWN = Takes.UNKNOWN
_STEPS_PER_LISTED_MODULE = 4
_SPEC = model_class("ModuleSpec")
_FILE_FINDER = model_class("FileFinder")
_PATH_FINDER = model_class("PathFinder")
_SOURCE_LOADER = model_class("SourceFileLoader")
_EXTENSION_LOADER = model_class("ExtensionFileLoader", _SOURCE_LOADER)
_EXTENSION_LOADER.loads = True

importlib = Exports()
util = Exports()
machinery = Exports()
pkgutil = Exports(lambda rt, name: name in ("find_loader", "get_loader") and rt.target.python >= (3, 14))
runpy = Exports()
imp = Exports()
MODULES = {
    "importlib": importlib,
    "importlib.util": util,
    "importlib.machinery": machinery,
    "pkgutil": pkgutil,
    "runpy": runpy,
    "_imp": imp,
}

importlib.function("invalidate_caches")(lambda rt: None)
importlib.function("reload")(lambda rt, module: module)
imp.function("is_frozen")(lambda rt, name: False if name == "__main__" else unknown())
util.function("LazyLoader")(lambda rt, loader: loader)
machinery.classes(_SOURCE_LOADER, _EXTENSION_LOADER, _FILE_FINDER, _PATH_FINDER)
machinery.function("all_suffixes")(lambda rt: List(module_suffixes(rt.target)))
machinery.computed(
    EXTENSION_SUFFIXES=lambda rt: List(rt.target.extension_suffixes),
    SOURCE_SUFFIXES=lambda rt: List([".py"]),
)


@importlib.function("import_module", takes=UNKNOWN)
def _import_module(rt: Runtime, name: Value, package: Value = None) -> Value:
    name = unwrapped(name)
    if isinstance(name, str) and (isinstance(package, str) or not name.startswith(".")):
        return rt.import_module(resolved_name(name, package))
    if type(name) is Unknown and name.prefix.startswith(".") and isinstance(package, str):
        # The known start of the full name limits which modules it could be.
        name = concatenated([package, name])
    if type(name) is not Unknown:
        name = unknown(name, package)
    return rt.import_unknown(name)


# Specs.


def _spec(name: Value, origin: Value, folders: Value = None, loader: Value = None) -> Value:
    """Return a `ModuleSpec`. Only a package has `folders`. By default, the loader suits the suffix of the origin."""
    if loader is None and origin is not None:
        is_python = isinstance(origin, str) and origin.lower().endswith((".py", ".pyw"))
        loader = Instance(_SOURCE_LOADER if is_python else _EXTENSION_LOADER, name=name, path=origin)
    parent: Value
    if not isinstance(name, str):
        parent = unknown(name)
    elif folders is None:
        parent = name.rpartition(".")[0]
    else:
        parent = name
    return Instance(_SPEC, name=name, origin=origin, loader=loader, submodule_search_locations=folders, parent=parent)


def _spec_of_found(rt: Runtime, name: str, found: Found | Unknown | None) -> Value:
    """Return the spec for the result of a search, which is None if the search found nothing."""
    if not isinstance(found, Found):
        return found
    origin = rt.files.path_of(found.file) if found.file else None
    folders = List(found.folders) if found.folders else None
    return _spec(name, origin, folders)


@util.function("_spec_of")
def _spec_of_namespace(rt: Runtime, namespace: Value) -> Value:
    """Return a module's `__spec__`. Python has no such function: the interpreter calls it when a program reads that."""
    if type(namespace) is not Dict:
        return unknown()

    def global_or_none(key: str) -> Value:
        value = present(rt.store.get(namespace, key))
        return None if value is ABSENT else value

    name = value_of(rt.store.get(namespace, "__name__"))
    return _spec(name, global_or_none("__file__"), global_or_none("__path__"))


@util.function("find_spec")
def _find_spec(rt: Runtime, name: Value, package: Value = None) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    name = resolved_name(name, package)
    if name.partition(".")[0] in standard_modules(rt.target):
        return _spec(name, Unknown("where the standard library is"))
    imported = rt.store.get(rt.python.modules, name)
    if type(imported) is Module:
        return _spec_of_namespace(rt, imported.attrs)

    parent_name, _, last_part = name.rpartition(".")
    parent = rt.import_module(parent_name) if parent_name else None
    folders = value_of(rt.find_attribute(parent, "__path__")) if parent else rt.python.path
    found = rt.find_module(last_part, folders)
    if found is not None:
        return _spec_of_found(rt, name, found)
    if type(parent) is Module and rt.machine.is_own(parent.file):
        # The wheel lacks a module of its own. If None is known to end the process, the replay goes on with a spec.
        sees_none = loads.record_failed_test(rt, Fault(FaultKind.NO_MODULE, name, ()))
        return None if sees_none else _spec(name, Unknown(f"{name}, which is missing"))
    return _spec_of_absent_module(rt, name)


def _spec_of_absent_module(rt: Runtime, name: str) -> Value:
    """Return what `find_spec` gives for another project's module that is not among the files.

    The test is replayed as an import whose error is caught. The import system then decides whether something may still
    supply the module, and records the failure, so that it can be blamed if the program raises because of it.
    """
    if rt.store.others(rt.python.modules):
        # Any import may succeed now, so a test would put each optional import that it protects in doubt.
        return None

    def spec_of(module: Value) -> Value:
        if type(module) is Module:
            return _spec_of_namespace(rt, module.attrs)
        if type(module) is Unknown and module.origin is not Origin.NATIVE:
            return unknown(module)
        # Native code registers the module, or its absence ends the process and the replay goes on as if it were there.
        return _spec(name, unknown(module))

    spec = absent_if_raises(rt, ImportError, lambda: each(rt, rt.import_module(name), spec_of))
    return or_else(rt, spec, lambda: None)


@util.function("spec_from_file_location", takes=UNKNOWN)
def _spec_from_file_location(
    rt: Runtime, name: Value, location: Value = None, *, loader: Value = None, submodule_search_locations: Value = None
) -> Value:
    origin = rt.attribute(loader, "path") if location is None else path(rt, location)
    folders = submodule_search_locations
    if not folders and isinstance(origin, str) and rt.files.paths.basename(origin).startswith("__init__."):
        folders = List([rt.files.paths.dirname(origin)])
    return _spec(name, origin, folders, loader)


@util.function("spec_from_loader", takes=UNKNOWN)
@machinery.function("ModuleSpec", takes=UNKNOWN)
def _spec_from_loader(rt: Runtime, name: Value, loader: Value, *, origin: Value = None, **options: Value) -> Value:
    if is_a(loader, _SOURCE_LOADER):
        origin = rt.attribute(loader, "path")
    return _spec(name, origin, loader=loader)


@util.function("module_from_spec", takes=UNKNOWN)
def _module_from_spec(rt: Runtime, spec: Value) -> Value:
    loader = rt.attribute(spec, "loader")
    name = rt.attribute(spec, "name")
    if type(loader) is Unknown:
        effect = Effect.ANYTHING if rt.is_loading() else Effect.NONE
        rt.gap(effect, f"a module's loader depends on {loader.reason}", loader)
        return unknown(loader)

    create = special_method(rt, loader, "create_module")
    module = rt.call(create, [spec]) if create else None
    if module is None:
        module = create_module(rt, name_or_placeholder(name), Found(None))
    if type(module) is Module:
        folders = rt.attribute(spec, "submodule_search_locations")
        if type(folders) is List:
            module.attrs.entries |= {"__path__": folders, "__package__": name}
    return module


# Loaders. The extension loader inherits these methods.


@method(_SOURCE_LOADER, "__init__", takes=UNKNOWN)
def _init_loader(rt: Runtime, self: Value, fullname: Value, path: Value) -> Value:
    rt.set_attribute(self, "name", fullname)
    rt.set_attribute(self, "path", path)
    return None


@method(_SOURCE_LOADER, "create_module", takes=ANYTHING)
def _create_module(rt: Runtime, self: Value, spec: Value = None) -> Value:
    name = name_or_placeholder(rt.attribute(self, "name"))
    create = _create_extension if is_a(self, _EXTENSION_LOADER) else _create_source_module
    return each(rt, rt.attribute(self, "path"), lambda origin: create(rt, name, path(rt, origin)))


def _create_source_module(rt: Runtime, name: str, place: str | Unknown) -> Value:
    if isinstance(place, Unknown):
        return unknown(place)
    return create_module(rt, name, Found(rt.files.get(rt.process.absolute(place))))


def _create_extension(rt: Runtime, name: str, place: str | Unknown) -> Value:
    if isinstance(place, Unknown):
        only_candidate = _only_extension_named(rt, name.rpartition(".")[2])
        if only_candidate is None:
            # An unknown path gets this loader even if its known end says that it is Python.
            if not place.suffix.endswith(".py"):
                loads.load_unknown(rt, place, "importlib", caught=may_catch(rt, exception(ImportError)))
            return unknown(place)
        place = rt.files.path_of(only_candidate)
    place = rt.process.absolute(place)
    module = create_module(rt, name, Found(rt.files.get(place)))
    load_extension(rt, module, place)
    return module


def _only_extension_named(rt: Runtime, name: str) -> File | None:
    """Return the installed file that has this module's entry point, if there is exactly one.

    Wherever an unknown path leads, the module can load from no other file.
    """
    is_binary_name = rt.target.platform.binary_names.search
    candidates = []
    for distribution in rt.machine.distributions:
        for file in distribution.files:
            if name not in file.basename or is_source(file) or not is_binary_name(file.name):
                continue
            binary = rt.machine.binary(file)
            if binary and binary.is_module(name):
                candidates.append(file)
    return candidates[0] if len(candidates) == 1 else None


@method(_SOURCE_LOADER, "exec_module")
def _exec_module(rt: Runtime, self: Value, module: Value) -> Value:
    if type(module) is Module and not is_a(self, _EXTENSION_LOADER):
        if module.file is None:
            fail(rt, FileNotFoundError)
        rt.run_module(module)
    return None


@method(_SOURCE_LOADER, "load_module", takes=ANYTHING)
def _load_module(rt: Runtime, self: Value, fullname: Value = None) -> Value:
    module = _create_module(rt, self)
    set_item(rt, rt.python.modules, rt.attribute(self, "name"), module)
    each(rt, module, lambda arm: _exec_module(rt, self, arm))
    return module


@runpy.function("run_path")
def _run_path(rt: Runtime, path_name: Value, **options: Value) -> Value:
    loader = Instance(_SOURCE_LOADER, name="<run_path>", path=path_name)
    return rt.attribute(_load_module(rt, loader), "__dict__")


# Finders.


@method(_FILE_FINDER, "__init__", takes=UNKNOWN)
def _init_finder(rt: Runtime, self: Value, folder: Value, *loader_details: Value) -> Value:
    rt.set_attribute(self, "path", path(rt, folder))
    suffixes: list[Slot] = []
    for loader_and_suffixes in loader_details:
        suffixes += items(rt, get_item(rt, loader_and_suffixes, 1))
    rt.set_attribute(self, "_suffixes", tuple(suffixes))
    return None


@method(_FILE_FINDER, "find_spec")
def _find_in_folder(rt: Runtime, self: Value, name: Value, target: Value = None) -> Value:
    folder = rt.attribute(self, "path")
    suffixes = all_items(rt, rt.attribute(self, "_suffixes"))
    if not isinstance(name, str) or not isinstance(folder, str) or isinstance(suffixes, Unknown):
        return unknown(name, folder)
    known_suffixes = [suffix for suffix in suffixes if isinstance(suffix, str)]
    found = find_module(rt.files, name.rpartition(".")[2], [folder], known_suffixes)
    loads.searched(rt, folder, SearchKind.LISTING, found=found is not None)
    return _spec_of_found(rt, name, found)


@static_method(_PATH_FINDER, "find_spec")
def _find_on_path(rt: Runtime, name: Value, path: Value = None, target: Value = None) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    folders = rt.python.path if path is None else path
    return _spec_of_found(rt, name, rt.find_module(name.rpartition(".")[2], folders))


# pkgutil.


@pkgutil.function("find_loader")
def _find_loader(rt: Runtime, fullname: Value) -> Value:
    def loader_of(spec: Value) -> Value:
        return None if spec is None else rt.attribute(spec, "loader")

    return each(rt, _find_spec(rt, fullname), loader_of)


@pkgutil.function("iter_modules")
def _iter_modules(rt: Runtime, path: Value, prefix: Value = "") -> Value:
    path_entries = all_items(rt, path)
    if isinstance(path_entries, Unknown) or not isinstance(prefix, str):
        return unknown(path)
    suffixes = module_suffixes(rt.target)
    modules = []
    for path_entry in path_entries:
        finder = rt.call(_FILE_FINDER, [path_entry, (None, suffixes)])
        folder = rt.attribute(finder, "path")
        if not isinstance(folder, str):
            return unknown(folder)
        names = {filename.partition(".")[0] for filename in rt.files.list_folder(folder)}
        for name in sorted(names - {"__init__"}):
            rt.spend(_STEPS_PER_LISTED_MODULE)
            found = find_module(rt.files, name, [folder], suffixes)
            if found and found.file:
                modules.append(record(module_finder=finder, name=prefix + name, ispkg=bool(found.folders)))
    return List(modules)


# All distributions share one site-packages, so there is nothing to add.
pkgutil.function("extend_path", takes=ANYTHING)(lambda rt, folders, name: folders)
