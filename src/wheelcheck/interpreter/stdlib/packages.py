"""What a program can ask about installed packages: their resources, and their metadata."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.utils import canonicalize_name

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.classes import LIST, attribute, exception_class, method, model_class
from wheelcheck.interpreter.language.containers import get_item
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.limits import MAX_LENGTH, pay_for_text
from wheelcheck.interpreter.language.protocols import items, path
from wheelcheck.interpreter.language.runtime import Runtime, Way
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Bound,
    Builtin,
    Dict,
    Instance,
    Iter,
    List,
    Module,
    Takes,
    Unknown,
    Value,
    unknown,
    value_of,
)
from wheelcheck.interpreter.stdlib import files
from wheelcheck.interpreter.stdlib.contexts import giving
from wheelcheck.interpreter.stdlib.exports import Exports
from wheelcheck.interpreter.stdlib.pathlib import PATH, make_path
from wheelcheck.machine.distribution import Distribution, File

_NOT_INSTALLED = model_class("PackageNotFoundError", exception_class(ModuleNotFoundError))
_DISTRIBUTION, _ENTRY_POINT = map(model_class, ("Distribution", "EntryPoint"))
_PACKAGE_PATH, _ENTRY_POINTS = model_class("PackagePath", PATH), model_class("EntryPoints", LIST)
resources, metadata = Exports(), Exports()
MODULES = dict.fromkeys(("importlib.resources", "importlib_resources", "pkg_resources"), resources)
MODULES |= dict.fromkeys(("importlib.metadata", "importlib_metadata"), metadata)

# Resources.


@resources.function("files")
def _files(rt: Runtime, package: Value = None, anchor: Value = None) -> Value:
    package = (
        package or anchor or (value_of(rt.store.get(rt.frames[-1].code.globals, "__name__")) if rt.frames else None)
    )
    module = rt.import_module(package) if isinstance(package, str) else package
    if type(module) is not Module or module.lazy:
        return unknown(module)
    if (folders := rt.store.get(module.attrs, "__path__")) is not ABSENT:
        return make_path(rt, get_item(rt, folders, 0))
    return rt.attribute(make_path(rt, rt.attribute(module, "__file__")), "parent")


def _resource(rt: Runtime, package: Value, *names: Value) -> Value:
    return make_path(rt, _files(rt, package), *names)


@resources.function("path", takes=Takes.UNKNOWN)
def _path_context(rt: Runtime, package: Value, *names: Value) -> Value:
    return giving(_resource(rt, package, *names))


resources.function("as_file", takes=Takes.ANYTHING)(lambda rt, place: giving(place))
resources.function("resource_filename", takes=Takes.UNKNOWN)(
    lambda rt, package, name: path(rt, _resource(rt, package, name))
)
resources.function("is_resource", "resource_exists")(
    lambda rt, package, name: files.exists(rt, _resource(rt, package, name))
)
resources.function("read_text")(
    lambda rt, package, name, **options: files.read(rt, _resource(rt, package, name), binary=False)
)

# Metadata.


def _installed(rt: Runtime, self: Value) -> Distribution:
    return self.payload if type(self) is Instance and isinstance(self.payload, Distribution) else fail(rt, TypeError)


def _described(distribution: Distribution) -> Instance:
    return Instance(_DISTRIBUTION, distribution, name=distribution.metadata.name, version=distribution.version)


@metadata.function("distribution")
def _distribution(rt: Runtime, name: Value) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    found = (d for d in rt.machine.distributions if d.name == canonicalize_name(name))
    return next(map(_described, found), None) or fail(rt, _NOT_INSTALLED, name, name=name)


metadata.classes(_NOT_INSTALLED, _DISTRIBUTION)
metadata.function("distributions")(lambda rt: Iter(map(_described, rt.machine.distributions)))
metadata.function("version")(lambda rt, name: rt.attribute(_distribution(rt, name), "version"))
metadata.function("files")(lambda rt, name: rt.attribute(_distribution(rt, name), "files"))
metadata.function("metadata")(lambda rt, name: rt.attribute(_distribution(rt, name), "metadata"))
metadata.function("requires")(lambda rt, name: rt.attribute(_distribution(rt, name), "requires"))
_DISTRIBUTION.attrs.entries["from_name"] = Bound(Builtin("from_name", _distribution))
method(_DISTRIBUTION, "locate_file")(lambda rt, self, place: make_path(rt, rt.files.site, place))
method(_PACKAGE_PATH, "locate")(
    lambda rt, self: make_path(rt, rt.process.absolute(rt.files.paths.join(rt.files.site, path(rt, self))))
)
method(_PACKAGE_PATH, "__str__")(lambda rt, self: self.payload.as_posix())
attribute(_DISTRIBUTION, "requires")(
    lambda rt, self: List(lines) if (lines := _installed(rt, self).metadata.requires_dist) else None
)


@attribute(_DISTRIBUTION, "metadata")
def _metadata(rt: Runtime, self: Value) -> Value:
    fields = Dict({key: rt.attribute(self, key.lower()) for key in ("Name", "name", "Version", "version")})
    rt.store.open(fields, Unknown("a field of the metadata"))
    return fields


def _recorded(rt: Runtime, distribution: Distribution) -> Iterator[str]:
    """As an installer writes them to RECORD."""
    loads.searched(rt, f"the files of {distribution.name}", Way.LISTING, found=False)
    for file in distribution.files:
        rt.spend(2)
        if file.scheme == "site":
            yield file.relative
        else:
            yield rt.files.paths.relpath(rt.files.path_of(file), rt.files.site).replace(rt.files.paths.sep, "/")


@attribute(_DISTRIBUTION, "files")
def _listed(rt: Runtime, self: Value) -> Value:
    return List(make_path(rt, name, cls=_PACKAGE_PATH) for name in _recorded(rt, _installed(rt, self)))


def _in_dist_info(distribution: Distribution, name: Value) -> File | None:
    found = (file for file in distribution.files if file.basename == name and file.relative.count("/") == 1)
    return next((file for file in found if ".dist-info/" in file.relative and file.size <= MAX_LENGTH), None)


@attribute(_DISTRIBUTION, "_path")
def _dist_info(rt: Runtime, self: Value) -> Value:
    file = _in_dist_info(_installed(rt, self), "WHEEL")
    return make_path(rt, rt.files.folder_of(file)) if file else unknown()


@method(_DISTRIBUTION, "read_text")
def _read_text(rt: Runtime, self: Value, name: Value) -> Value:
    if name == "RECORD":
        text = "".join(f"{entry},,\n" for entry in _recorded(rt, _installed(rt, self)))
        rt.spend(len(text) // 64)
        return text
    file = _in_dist_info(_installed(rt, self), name)
    return files.read(rt, rt.files.path_of(file), binary=False) if file else None


def _entry_points(rt: Runtime, distribution: Distribution) -> Iterator[Instance]:
    file, group = _in_dist_info(distribution, "entry_points.txt"), ""
    pay_for_text(rt, file.size if file else 0)
    for line in map(str.strip, file.read().decode("utf-8", "replace").splitlines() if file else ()):
        name, equals, value = map(str.strip, line.partition("="))
        if line.startswith("["):
            group = line.strip("[]")
        elif equals and not line.startswith("#"):
            module, _, attr = map(str.strip, value.partition("[")[0].partition(":"))
            yield Instance(_ENTRY_POINT, name=name, group=group, value=value, module=module, attr=attr or None)


@method(_ENTRY_POINTS, "select")
def _select(rt: Runtime, points: Value, **wanted: Value) -> Value:
    every = map(value_of, items(rt, points))
    chosen = (point for point in every if all(rt.attribute(point, key) == value for key, value in wanted.items()))
    return Instance(_ENTRY_POINTS, None, List(chosen))


@metadata.function("entry_points")
def _all_entry_points(rt: Runtime, **wanted: Value) -> Value:
    return _select(rt, tuple(p for d in rt.machine.distributions for p in _entry_points(rt, d)), **wanted)


attribute(_DISTRIBUTION, "entry_points")(lambda rt, self: _select(rt, tuple(_entry_points(rt, _installed(rt, self)))))
resources.function("iter_entry_points")(lambda rt, group: _all_entry_points(rt, group=group))
method(_ENTRY_POINTS, "get")(lambda rt, self, group, default=None: _select(rt, self, group=group))


@method(_ENTRY_POINTS, "__getitem__")
def _named(rt: Runtime, self: Value, name: Value) -> Value:
    """By its name; before Python 3.12, all those of a group."""
    found = [point for point in items(rt, _select(rt, self, name=name)) if point is not ABSENT]
    return (
        found[0] if found else _select(rt, self, group=name) if rt.target.python < (3, 12) else fail(rt, KeyError, name)
    )


@method(_ENTRY_POINT, "load")
def _load(rt: Runtime, self: Value) -> Value:
    module, attr = rt.attribute(self, "module"), rt.attribute(self, "attr")
    value = rt.import_module(module) if isinstance(module, str) else unknown(module)
    for name in attr.split(".") if isinstance(attr, str) else ():
        value = rt.attribute(value, name)
    return value
