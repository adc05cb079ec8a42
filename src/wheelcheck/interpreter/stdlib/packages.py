"""This module models `importlib.resources`, `importlib.metadata`, their backports and a little of `pkg_resources`."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.utils import canonicalize_name

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.classes import LIST, attribute, exception_class, method, model_class
from wheelcheck.interpreter.language.containers import get_item
from wheelcheck.interpreter.language.errors import fail, may_raise
from wheelcheck.interpreter.language.limits import MAX_LENGTH, pay_for_text
from wheelcheck.interpreter.language.protocols import items, path
from wheelcheck.interpreter.language.runtime import Runtime, SearchKind
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Dict,
    Instance,
    Iter,
    List,
    Module,
    Origin,
    Takes,
    Unknown,
    Value,
    unknown,
    value_of,
)
from wheelcheck.interpreter.stdlib import files
from wheelcheck.interpreter.stdlib.contexts import null_context
from wheelcheck.interpreter.stdlib.exports import Exports, static_method
from wheelcheck.interpreter.stdlib.pathlib import PATH, make_path
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems.known_modules import in_every_venv

_STEPS_PER_RECORD_ROW = 2
_CHARACTERS_PER_STEP = 64
_PACKAGE_NOT_FOUND = model_class("PackageNotFoundError", exception_class(ModuleNotFoundError))
_DISTRIBUTION = model_class("Distribution")
_PACKAGE_PATH = model_class("PackagePath", PATH)
_ENTRY_POINT = model_class("EntryPoint")
_ENTRY_POINTS = model_class("EntryPoints", LIST)

resources = Exports()
metadata = Exports()
MODULES = {
    "importlib.resources": resources,
    "importlib_resources": resources,
    "pkg_resources": resources,
    "importlib.metadata": metadata,
    "importlib_metadata": metadata,
}

# Resources.


@resources.function("files")
def _package_folder(rt: Runtime, package: Value = None, anchor: Value = None) -> Value:
    """Return the folder of a package or module, which by default is the caller. Python 3.12 renamed the parameter."""
    module = package or anchor
    if not module and rt.frames:
        module = value_of(rt.store.get(rt.frames[-1].code.globals, "__name__"))
    if isinstance(module, str):
        module = rt.import_module(module)
    if type(module) is not Module or module.lazy:
        return unknown(module)
    folders = rt.store.get(module.attrs, "__path__")
    if folders is not ABSENT:
        return make_path(rt, get_item(rt, folders, 0))
    file = make_path(rt, rt.attribute(module, "__file__"))
    return rt.attribute(file, "parent")


def _resource_path(rt: Runtime, package: Value, *names: Value) -> Value:
    return make_path(rt, _package_folder(rt, package), *names)


resources.function("as_file", takes=Takes.ANYTHING)(lambda rt, place: null_context(place))


@resources.function("path", takes=Takes.UNKNOWN)
def _path_context(rt: Runtime, package: Value, *names: Value) -> Value:
    return null_context(_resource_path(rt, package, *names))


@resources.function("resource_filename", takes=Takes.UNKNOWN)
def _resource_filename(rt: Runtime, package: Value, name: Value) -> Value:
    return path(rt, _resource_path(rt, package, name))


@resources.function("is_resource", "resource_exists")
def _resource_exists(rt: Runtime, package: Value, name: Value) -> Value:
    return files.exists(rt, _resource_path(rt, package, name))


@resources.function("read_text")
def _read_resource(rt: Runtime, package: Value, name: Value, **options: Value) -> Value:
    return files.read(rt, _resource_path(rt, package, name), binary=False)


# Distributions. The payload of the program's object is the machine's `Distribution`.


def _distribution_object(distribution: Distribution) -> Instance:
    return Instance(_DISTRIBUTION, distribution, name=distribution.metadata.name, version=distribution.version)


def _distribution_of(rt: Runtime, value: Value) -> Distribution:
    if type(value) is not Instance or not isinstance(value.payload, Distribution):
        fail(rt, TypeError)
    return value.payload


@metadata.function("distribution")
@static_method(_DISTRIBUTION, "from_name")
def _find_distribution(rt: Runtime, name: Value) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    normalised = canonicalize_name(name)
    for distribution in rt.machine.distributions:
        if distribution.name == normalised:
            return _distribution_object(distribution)
    if normalised in in_every_venv(rt.target) and not rt.machine.setup.host:
        return Unknown(f"the metadata of {name}, which comes with the venv")
    if _has_unread_requirement(rt.machine):
        # The distribution may be that requirement, or be required by it.
        cause = Unknown(f"the metadata of {name}, which was not read", origin=Origin.STANDARD)
        may_raise(rt, cause)
        return unknown(cause)
    return fail(rt, _PACKAGE_NOT_FOUND, name, name=name)


def _has_unread_requirement(machine: Machine) -> bool:
    """Tell whether users have a distribution that the machine lacks, as they do under `--no-deps`."""
    if machine.setup.unresolved:
        return True
    installed = {distribution.name for distribution in machine.distributions}
    return not machine.setup.host and not machine.setup.declared <= installed


metadata.classes(_PACKAGE_NOT_FOUND, _DISTRIBUTION)
metadata.function("distributions")(lambda rt: Iter(map(_distribution_object, rt.machine.distributions)))
metadata.function("version")(lambda rt, name: rt.attribute(_find_distribution(rt, name), "version"))
metadata.function("files")(lambda rt, name: rt.attribute(_find_distribution(rt, name), "files"))
metadata.function("metadata")(lambda rt, name: rt.attribute(_find_distribution(rt, name), "metadata"))
metadata.function("requires")(lambda rt, name: rt.attribute(_find_distribution(rt, name), "requires"))


@attribute(_DISTRIBUTION, "requires")
def _requires(rt: Runtime, self: Value) -> Value:
    requirements = _distribution_of(rt, self).metadata.requires_dist
    return List(requirements) if requirements else None


@attribute(_DISTRIBUTION, "metadata")
def _metadata_fields(rt: Runtime, self: Value) -> Value:
    fields = Dict({key: rt.attribute(self, key.lower()) for key in ("Name", "name", "Version", "version")})
    rt.store.open(fields, Unknown("a field of the metadata"))
    return fields


# The files of a distribution.


def _record_paths(rt: Runtime, distribution: Distribution) -> Iterator[str]:
    """Yield the paths of the distribution's files, as an installer writes them to RECORD."""
    loads.searched(rt, f"the files of {distribution.name}", SearchKind.LISTING, found=False)
    paths = rt.files.paths
    for file in distribution.files:
        rt.spend(_STEPS_PER_RECORD_ROW)
        if file.scheme == "site":
            yield file.relative
        else:
            yield paths.relpath(rt.files.path_of(file), rt.files.site).replace(paths.sep, "/")


@attribute(_DISTRIBUTION, "files")
def _files(rt: Runtime, self: Value) -> Value:
    places = _record_paths(rt, _distribution_of(rt, self))
    return List(make_path(rt, place, cls=_PACKAGE_PATH) for place in places)


method(_DISTRIBUTION, "locate_file")(lambda rt, self, place: make_path(rt, rt.files.site, place))
method(_PACKAGE_PATH, "__str__")(lambda rt, self: self.payload.as_posix())


@method(_PACKAGE_PATH, "locate")
def _locate(rt: Runtime, self: Value) -> Value:
    place = rt.files.paths.join(rt.files.site, path(rt, self))
    return make_path(rt, rt.process.absolute(place))


def _dist_info_file(distribution: Distribution, name: Value) -> File | None:
    """Return the file of this name in the .dist-info folder, unless it is too large to read."""
    for file in distribution.files:
        if file.basename != name or file.size > MAX_LENGTH:
            continue
        if file.relative.count("/") == 1 and ".dist-info/" in file.relative:
            return file
    return None


@attribute(_DISTRIBUTION, "_path")
def _dist_info_folder(rt: Runtime, self: Value) -> Value:
    file = _dist_info_file(_distribution_of(rt, self), "WHEEL")
    if file is None:
        return unknown()
    return make_path(rt, rt.files.folder_of(file))


@method(_DISTRIBUTION, "read_text")
def _read_dist_info(rt: Runtime, self: Value, name: Value) -> Value:
    distribution = _distribution_of(rt, self)
    if name == "RECORD":
        text = "".join(f"{place},,\n" for place in _record_paths(rt, distribution))
        rt.spend(len(text) // _CHARACTERS_PER_STEP)
        return text
    file = _dist_info_file(distribution, name)
    if file is None:
        return None
    return files.read(rt, rt.files.path_of(file), binary=False)


# Entry points.


def _read_entry_points(rt: Runtime, distribution: Distribution) -> list[Instance]:
    """Parse entry_points.txt, which has lines like `name = module:attr [extra]` under headings like `[group]`."""
    file = _dist_info_file(distribution, "entry_points.txt")
    if file is None:
        return []
    pay_for_text(rt, file.size)
    points = []
    group = ""
    for line in file.read().decode("utf-8", "replace").splitlines():
        line = line.strip()
        if line.startswith("["):
            group = line.strip("[]")
        elif "=" in line and not line.startswith("#"):
            name, _, value = map(str.strip, line.partition("="))
            without_extras = value.partition("[")[0]
            module, _, attr = map(str.strip, without_extras.partition(":"))
            points.append(Instance(_ENTRY_POINT, name=name, group=group, value=value, module=module, attr=attr or None))
    return points


@method(_ENTRY_POINTS, "select")
def _select(rt: Runtime, points: Value, **wanted: Value) -> Value:
    selected = []
    for slot in items(rt, points):
        point = value_of(slot)
        if all(rt.attribute(point, key) == value for key, value in wanted.items()):
            selected.append(point)
    return Instance(_ENTRY_POINTS, None, List(selected))


@metadata.function("entry_points")
def _all_entry_points(rt: Runtime, **wanted: Value) -> Value:
    points = []
    for distribution in rt.machine.distributions:
        points += _read_entry_points(rt, distribution)
    return _select(rt, tuple(points), **wanted)


@attribute(_DISTRIBUTION, "entry_points")
def _own_entry_points(rt: Runtime, self: Value) -> Value:
    return _select(rt, tuple(_read_entry_points(rt, _distribution_of(rt, self))))


resources.function("iter_entry_points")(lambda rt, group: _all_entry_points(rt, group=group))
method(_ENTRY_POINTS, "get")(lambda rt, self, group, default=None: _select(rt, self, group=group))


@method(_ENTRY_POINTS, "__getitem__")
def _entry_point_named(rt: Runtime, self: Value, name: Value) -> Value:
    """Return the entry point of this name. Before Python 3.12, the name of a group gives all its entry points."""
    named = list(items(rt, _select(rt, self, name=name)))
    if named:
        return value_of(named[0])
    if rt.target.python >= (3, 12):
        fail(rt, KeyError, name)
    return _select(rt, self, group=name)


@method(_ENTRY_POINT, "load")
def _load_entry_point(rt: Runtime, self: Value) -> Value:
    module = rt.attribute(self, "module")
    attr = rt.attribute(self, "attr")
    value = rt.import_module(module) if isinstance(module, str) else unknown(module)
    if isinstance(attr, str):
        for name in attr.split("."):
            value = rt.attribute(value, name)
    return value
