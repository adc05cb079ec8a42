"""`importlib`, and the other ways to find and run a module's file."""

from __future__ import annotations

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.classes import is_a, method, model_class
from wheelcheck.interpreter.language.containers import get_item, set_item
from wheelcheck.interpreter.language.errors import exception, fail, may_catch
from wheelcheck.interpreter.language.extensions import create_module, load_extension
from wheelcheck.interpreter.language.protocols import each, exact, items, path, some, special
from wheelcheck.interpreter.language.runtime import Runtime, Way
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Bound,
    Builtin,
    Class,
    Dict,
    Function,
    Instance,
    Keywords,
    List,
    Module,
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
from wheelcheck.interpreter.stdlib.exports import Exports, record
from wheelcheck.interpreter.stdlib.installation import FRAME, frame_at
from wheelcheck.loader.faults import Fault, Kind
from wheelcheck.loader.gaps import Effect
from wheelcheck.machine.distribution import File
from wheelcheck.pysource.finder import Found, find_module, module_suffixes, resolved_name
from wheelcheck.pysource.sources import is_source
from wheelcheck.systems.stdlib import standard_modules

ANYTHING, UNKNOWN = Takes.ANYTHING, Takes.UNKNOWN
_SPEC, _SOURCE_LOADER, _FILE_FINDER, _PATH_FINDER = map(
    model_class, ("ModuleSpec", "SourceFileLoader", "FileFinder", "PathFinder")
)
_EXTENSION_LOADER = model_class("ExtensionFileLoader", _SOURCE_LOADER)
_EXTENSION_LOADER.loads = True
importlib, util, machinery, pkgutil, runpy, inspect, imp = (Exports() for _ in range(7))
MODULES = {"importlib": importlib, "importlib.util": util, "importlib.machinery": machinery}
MODULES |= {"pkgutil": pkgutil, "runpy": runpy, "inspect": inspect, "_imp": imp}


@importlib.function("import_module", takes=UNKNOWN)
def _import_module(rt: Runtime, name: Value, package: Value = None) -> Value:
    name = unwrapped(name)
    if isinstance(name, str) and (isinstance(package, str) or not name.startswith(".")):
        return rt.import_module(resolved_name(name, package))
    if type(name) is Unknown and name.prefix.startswith(".") and isinstance(package, str):
        name = concatenated([package, name])
    return rt.import_unknown(name if type(name) is Unknown else unknown(name, package))


importlib.function("invalidate_caches")(lambda rt: None)
imp.function("is_frozen")(lambda rt, name: False if name == "__main__" else unknown())
importlib.function("reload")(lambda rt, module: module)

# Specs and loaders.


def _spec(name: Value, origin: Value, folders: Value = None, loader: Value = None) -> Value:
    if loader is None and origin is not None:
        is_python = isinstance(origin, str) and origin.lower().endswith((".py", ".pyw"))
        loader = Instance(_SOURCE_LOADER if is_python else _EXTENSION_LOADER, name=name, path=origin)
    parent = (name if folders is not None else name.rpartition(".")[0]) if isinstance(name, str) else unknown(name)
    return Instance(_SPEC, name=name, origin=origin, loader=loader, submodule_search_locations=folders, parent=parent)


def _spec_for(rt: Runtime, name: str, found: Found | Unknown | None) -> Value:
    if not isinstance(found, Found):
        return found
    return _spec(
        name, rt.files.path_of(found.file) if found.file else None, List(found.folders) if found.folders else None
    )


@util.function("_spec_of")
def _spec_of(rt: Runtime, namespace: Value) -> Value:
    if type(namespace) is not Dict:
        return unknown()
    name, origin, folders = (present(rt.store.get(namespace, key)) for key in ("__name__", "__file__", "__path__"))
    return _spec(value_of(name), None if origin is ABSENT else origin, None if folders is ABSENT else folders)


@util.function("find_spec")
def _find_spec(rt: Runtime, name: Value, package: Value = None) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    parent_name, _, last = (name := resolved_name(name, package)).rpartition(".")
    if name.partition(".")[0] in standard_modules(rt.target):
        return _spec(name, Unknown("where the standard library is"))
    if type(module := rt.store.get(rt.python.modules, name)) is Module:
        return _spec_of(rt, module.attrs)
    parent = rt.import_module(parent_name) if parent_name else None
    found = rt.find_module(last, value_of(rt.find_attribute(parent, "__path__")) if parent else rt.python.path)
    of_subject = type(parent) is Module and rt.machine.is_own(parent.file)
    if found is None and of_subject and not loads.fault_or_tell(rt, Fault(Kind.NO_MODULE, name, ())):
        return _spec(name, Unknown(f"{name}, which is missing"))
    return _spec_for(rt, name, found)


@util.function("spec_from_file_location", takes=UNKNOWN)
def _spec_from_file(
    rt: Runtime, name: Value, location: Value = None, *, loader: Value = None, submodule_search_locations: Value = None
) -> Value:
    origin = rt.attribute(loader, "path") if location is None else path(rt, location)
    if isinstance(origin, str) and rt.files.paths.basename(origin).startswith("__init__."):
        submodule_search_locations = submodule_search_locations or List([rt.files.paths.dirname(origin)])
    return _spec(name, origin, submodule_search_locations, loader)


@util.function("spec_from_loader", takes=UNKNOWN)
def _spec_from_loader(rt: Runtime, name: Value, loader: Value, *, origin: Value = None, **options: Value) -> Value:
    return _spec(name, rt.attribute(loader, "path") if is_a(loader, _SOURCE_LOADER) else origin, None, loader)


@util.function("module_from_spec", takes=UNKNOWN)
def _module_from_spec(rt: Runtime, spec: Value) -> Value:
    loader, name = rt.attribute(spec, "loader"), rt.attribute(spec, "name")
    made = rt.call(create, [spec]) if (create := special(rt, loader, "create_module")) else None
    if made is None and type(loader) is Unknown:
        rt.gap(
            Effect.ANYTHING if rt.is_loading() else Effect.NONE, f"a module's loader depends on {loader.reason}", loader
        )
        return unknown(loader)
    module = create_module(rt, name if isinstance(name, str) else "?", Found(None)) if made is None else made
    if type(module) is Module and type(folders := rt.attribute(spec, "submodule_search_locations")) is List:
        module.attrs.entries |= {"__path__": folders, "__package__": name}
    return module


util.function("LazyLoader")(lambda rt, loader: loader)
machinery.classes(_SOURCE_LOADER, _EXTENSION_LOADER, _FILE_FINDER, _PATH_FINDER)
machinery.function("ModuleSpec", takes=UNKNOWN)(_spec_from_loader)
machinery.function("all_suffixes")(lambda rt: List(module_suffixes(rt.target)))
machinery.computed(
    EXTENSION_SUFFIXES=lambda rt: List(rt.target.extension_suffixes), SOURCE_SUFFIXES=lambda rt: List([".py"])
)


@method(_SOURCE_LOADER, "__init__", takes=UNKNOWN)
def _new_loader(rt: Runtime, self: Value, fullname: Value, path: Value) -> Value:
    rt.set_attribute(self, "name", fullname)
    rt.set_attribute(self, "path", path)
    return None


def _only_candidate(rt: Runtime, name: str) -> File | None:
    """Wherever the path leads, an extension module loads only from a file that has its entry point."""
    machine = rt.machine
    named = (f for d in machine.distributions for f in d.files if name in f.basename and not is_source(f))
    libraries = (file for file in named if machine.target.platform.binary_names.search(file.name))
    found = [file for file in libraries if (binary := machine.binary(file)) and binary.is_module(name)]
    return found[0] if len(found) == 1 else None


@method(_SOURCE_LOADER, "create_module", takes=ANYTHING)
def _create_module(rt: Runtime, self: Value, spec: Value = None) -> Value:
    def create(origin: Value) -> Value:
        place = path(rt, origin)
        if isinstance(place, Unknown) and native and (only := _only_candidate(rt, name.rpartition(".")[2])):
            place = rt.files.path_of(only)
        if isinstance(place, Unknown):
            if native and not place.suffix.endswith(".py"):
                loads.load_unknown(rt, place, "importlib", caught=may_catch(rt, exception(ImportError)))
            return unknown(place)
        file = rt.files.get(rt.process.absolute(place))
        module = create_module(rt, name, Found(file))
        if native:
            load_extension(rt, module, rt.process.absolute(place))
        return module

    given, native = rt.attribute(self, "name"), is_a(self, _EXTENSION_LOADER)
    name = given if isinstance(given, str) else "?"
    return each(rt, rt.attribute(self, "path"), create)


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


# Finders.


@method(_FILE_FINDER, "__init__", takes=UNKNOWN)
def _new_finder(rt: Runtime, self: Value, folder: Value, *details: Value) -> Value:
    rt.set_attribute(self, "path", path(rt, folder))
    rt.set_attribute(self, "_suffixes", tuple(s for detail in details for s in items(rt, get_item(rt, detail, 1))))
    return None


@method(_FILE_FINDER, "find_spec")
def _find_in_folder(rt: Runtime, self: Value, name: Value, target: Value = None) -> Value:
    folder, given = rt.attribute(self, "path"), exact(rt, rt.attribute(self, "_suffixes"))
    if not (isinstance(name, str) and isinstance(folder, str)) or isinstance(given, Unknown):
        return unknown(name, folder)
    found = find_module(rt.files, name.rpartition(".")[2], [folder], [s for s in given if isinstance(s, str)])
    loads.searched(rt, folder, Way.LISTING, found=found is not None)
    return _spec_for(rt, name, found)


def _find_on_path(rt: Runtime, name: Value, path: Value = None, target: Value = None) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    return _spec_for(rt, name, rt.find_module(name.rpartition(".")[2], rt.python.path if path is None else path))


_PATH_FINDER.attrs.entries["find_spec"] = Bound(Builtin("find_spec", _find_on_path))


@pkgutil.function("iter_modules")
def _iter_modules(rt: Runtime, path: Value, prefix: Value = "") -> Value:
    folders, suffixes, modules = exact(rt, path), module_suffixes(rt.target), list[Slot]()
    if isinstance(folders, Unknown) or not isinstance(prefix, str):
        return unknown(path)
    for given in folders:
        finder = rt.call(_FILE_FINDER, [given, (None, suffixes)])
        if not isinstance(folder := rt.attribute(finder, "path"), str):
            return unknown(folder)
        for name in sorted({entry.partition(".")[0] for entry in rt.files.list_folder(folder)} - {"__init__"}):
            rt.spend(4)
            if (found := find_module(rt.files, name, [folder], suffixes)) and found.file:
                modules.append(record(module_finder=finder, name=prefix + name, ispkg=bool(found.folders)))
    return List(modules)


# All distributions share one site-packages, so there is nothing to add.
pkgutil.function("extend_path", takes=ANYTHING)(lambda rt, folders, name: folders)


@runpy.function("run_path")
def _run_path(rt: Runtime, path_name: Value, **options: Value) -> Value:
    return rt.attribute(_load_module(rt, Instance(_SOURCE_LOADER, name="<run_path>", path=path_name)), "__dict__")


# inspect.

inspect.function("currentframe")(frame_at)
inspect.function("isclass")(lambda rt, value: type(value) is Class)
inspect.function("ismodule")(lambda rt, value: type(value) is Module)
inspect.function("isfunction")(lambda rt, value: type(value) is Function)
inspect.function("signature", "getdoc", "getmembers", takes=ANYTHING)(lambda rt, *args, **options: unknown(*args))


@inspect.function("getfile", "getsourcefile", "getabsfile")
def _file_of(rt: Runtime, value: Value) -> Value:
    if is_a(value, FRAME):
        value = rt.attribute(value, "f_globals")
    elif type(value) is Class:
        value = value_of(rt.store.get(rt.python.modules, rt.attribute(value, "__module__")))
    table = value.code.globals if type(value) is Function else value.attrs if type(value) is Module else value
    return value_of(rt.store.get(table, "__file__")) if type(table) is Dict else unknown(value)


@inspect.function("getmodule")
def _module_of(rt: Runtime, value: Value) -> Value:
    table = rt.attribute(value, "f_globals") if is_a(value, FRAME) else value
    table = value.code.globals if type(value) is Function else table
    if type(table) is not Dict:
        return unknown()
    return value_of(rt.store.get(rt.python.modules, get_item(rt, table, "__name__")))


def _place_of(rt: Runtime, frame: Value) -> Keywords:
    name = rt.attribute(rt.attribute(frame, "f_code"), "co_name")
    return {"filename": _file_of(rt, frame), "lineno": rt.attribute(frame, "f_lineno"), "function": name}


@inspect.function("getframeinfo")
def _frame_info(rt: Runtime, frame: Value, context: Value = 1) -> Value:
    return record(**_place_of(rt, frame), code_context=unknown(), index=unknown())


@inspect.function("stack")
def _stack(rt: Runtime, context: Value = 1) -> Value:
    rows: list[Slot] = []
    while is_a(frame := frame_at(rt, len(rows)), FRAME):
        rows.append(record(frame=frame, **_place_of(rt, frame)))
    return List([*rows, frame, some(rt, unknown(frame))])
