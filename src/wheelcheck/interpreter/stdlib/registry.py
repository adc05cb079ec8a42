"""Which module is modelled where. A file of models is imported when a program first uses it."""

from __future__ import annotations

from functools import partial

from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Dict,
    Instance,
    List,
    Module,
    Origin,
    Slot,
    Unknown,
    member_of,
)
from wheelcheck.interpreter.stdlib.exports import Exports

_OF_OTHER_PROJECTS = frozenset({"cffi", "_cffi_backend", "importlib_resources", "importlib_metadata", "pkg_resources"})
_HARMLESS = frozenset(
    {"__future__", "abc", "atexit", "copyreg", "ctypes", "gc", "logging", "signal", "textwrap", "time", "traceback"}
    | {"typing", "warnings", "weakref", "builtins", "cffi", "_cffi_backend"}
)
_FALLIBLE = frozenset(
    {"os", "io", "shutil", "subprocess", "socket", "ssl", "tempfile", "winreg", "pwd", "grp", "resource", "urllib"}
    | {"importlib", "pkg_resources", "distutils", "zipfile", "tarfile", "bisect", "heapq", "random"}
)
"""What these do depends on the machine, or changes their arguments."""
_SUBMODULES = {
    "concurrent": ("futures",),
    "distutils": ("sysconfig",),
    "os": ("path",),
    "ctypes": ("util",),
    "importlib": ("util", "machinery", "resources", "metadata"),
}


def stands_in_for(top: str) -> bool:
    return top in _OF_OTHER_PROJECTS


def _exports(rt: Runtime, name: str) -> Exports | None:
    name = "os.path" if name == rt.files.paths.__name__ else name
    match name:
        case "builtins":
            from wheelcheck.interpreter.stdlib import builtins

            return builtins.MODULES[name]
        case "os" | "os.path" | "glob" | "fnmatch" | "io" | "codecs" | "shutil":
            from wheelcheck.interpreter.stdlib import filesystem

            return filesystem.MODULES[name]
        case "pathlib":
            from wheelcheck.interpreter.stdlib import pathlib

            return pathlib.MODULES[name]
        case "sys" | "sysconfig" | "distutils.sysconfig" | "site" | "platform" | "struct":
            from wheelcheck.interpreter.stdlib import installation

            return installation.MODULES[name]
        case "ctypes" | "_ctypes" | "ctypes.util" | "cffi" | "_cffi_backend":
            from wheelcheck.interpreter.stdlib import foreign

            return foreign.MODULES[name]
        case "importlib" | "importlib.util" | "importlib.machinery" | "pkgutil" | "runpy" | "inspect" | "_imp":
            from wheelcheck.interpreter.stdlib import importing

            return importing.MODULES[name]
        case (
            "importlib.resources"
            | "importlib_resources"
            | "pkg_resources"
            | "importlib.metadata"
            | "importlib_metadata"
        ):
            from wheelcheck.interpreter.stdlib import packages

            return packages.MODULES[name]
        case "threading" | "concurrent.futures" | "asyncio":
            from wheelcheck.interpreter.stdlib import concurrency

            return concurrency.MODULES[name]
        case "math":
            from wheelcheck.interpreter.stdlib import numeric

            return numeric.MODULES[name]
        case "contextlib":
            from wheelcheck.interpreter.stdlib import contexts

            return contexts.MODULES[name]
        case "functools" | "itertools" | "operator" | "copy":
            from wheelcheck.interpreter.stdlib import functional

            return functional.MODULES[name]
        case "typing" | "abc" | "dataclasses" | "collections" | "types" | "enum":
            from wheelcheck.interpreter.stdlib import records

            return records.MODULES[name]
        case "json" | "tomllib" | "configparser" | "re":
            from wheelcheck.interpreter.stdlib import formats

            return formats.MODULES[name]
    return None


def module(rt: Runtime, name: str) -> Module:
    """What is not modelled is unknown."""
    made = Module(name)
    made.attrs.born, made.lazy = 0, partial(_attribute, rt, made)
    return made


def _attribute(rt: Runtime, owner: Module, name: str) -> Slot:
    exports, top = _exports(rt, owner.name), owner.name.partition(".")[0]
    if exports and exports.lacks(rt, name):
        return ABSENT
    if name in _SUBMODULES.get(owner.name, ()):
        return rt.import_module(f"{owner.name}.{name}")
    if exports and name in exports.makers:
        value = exports.makers[name](rt)
    else:
        origin = Origin.HARMLESS if top in _HARMLESS else Origin.STANDARD if top in _FALLIBLE else Origin.COMPUTED
        value = member_of(Unknown(f"{owner.name}.{name}, which is not modelled", origin=origin), name)
    # It counts as having been there from the start, so that a scenario's changes to it are undone.
    if isinstance(value, List | Dict | Instance):
        (value.attrs if isinstance(value, Instance) else value).born = 0
    if value is not ABSENT:
        owner.attrs.entries[name] = value
    return value


def import_star(rt: Runtime, source: Module, namespace: Dict) -> None:
    exports = _exports(rt, source.name)
    for name in exports.makers if exports else ():
        if not name.startswith("_") and (value := rt.find_attribute(source, name)) is not ABSENT:
            rt.store.put(namespace, name, value)
    origin = Origin.HARMLESS if source.name in _HARMLESS else Origin.COMPUTED
    rt.store.open(namespace, Unknown(f"a name from {source.name}, which is not modelled", origin=origin))
