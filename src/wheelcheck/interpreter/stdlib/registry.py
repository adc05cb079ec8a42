"""This module says which file models which module. Such a file is imported when a program first uses it."""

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
"""The functions of these modules neither raise nor call back during start-up."""
_FALLIBLE = frozenset(
    {"os", "io", "shutil", "subprocess", "socket", "ssl", "tempfile", "winreg", "pwd", "grp", "resource", "urllib"}
    | {"importlib", "pkg_resources", "distutils", "zipfile", "tarfile", "bisect", "heapq", "random"}
)
"""What these modules do depends on the machine, or changes their arguments."""
_SUBMODULES = {
    "concurrent": ("futures",),
    "distutils": ("sysconfig",),
    "os": ("path",),
    "ctypes": ("util",),
    "importlib": ("util", "machinery", "resources", "metadata"),
}


def stands_in_for(top: str) -> bool:
    """Tell whether a top-level name is another project's package that is modelled rather than followed."""
    return top in _OF_OTHER_PROJECTS


def _exports(rt: Runtime, name: str) -> Exports | None:
    """Return the table of a module's models, or None if it has none."""
    if name == rt.files.paths.__name__:
        name = "os.path"
    match name:
        case "builtins":
            from wheelcheck.interpreter.stdlib import builtins

            return builtins.MODULES[name]
        case "os.path":
            from wheelcheck.interpreter.stdlib import os_path

            return os_path.MODULES[name]
        case "os" | "glob" | "fnmatch" | "io" | "codecs" | "shutil":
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
        case "importlib" | "importlib.util" | "importlib.machinery" | "pkgutil" | "runpy" | "_imp":
            from wheelcheck.interpreter.stdlib import importing

            return importing.MODULES[name]
        case "inspect":
            from wheelcheck.interpreter.stdlib import introspection

            return introspection.MODULES[name]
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
        case "typing" | "abc" | "dataclasses" | "collections" | "types":
            from wheelcheck.interpreter.stdlib import records

            return records.MODULES[name]
        case "enum":
            from wheelcheck.interpreter.stdlib import enumerations

            return enumerations.MODULES[name]
        case "re":
            from wheelcheck.interpreter.stdlib import regex

            return regex.MODULES[name]
        case "json" | "tomllib" | "configparser":
            from wheelcheck.interpreter.stdlib import formats

            return formats.MODULES[name]
    return None


def module(rt: Runtime, name: str) -> Module:
    """Return a stand-in for a standard module. Its attributes are made on first use."""
    made = Module(name)
    made.attrs.born = 0
    made.lazy = partial(_attribute, rt, made)
    return made


def _origin_of_unmodelled(module_name: str) -> Origin:
    top = module_name.partition(".")[0]
    if top in _HARMLESS:
        return Origin.HARMLESS
    if top in _FALLIBLE:
        return Origin.STANDARD
    return Origin.COMPUTED


def _attribute(rt: Runtime, owner: Module, name: str) -> Slot:
    """Make and store an attribute of a stand-in module. A name without a model is unknown."""
    exports = _exports(rt, owner.name)
    if exports and exports.lacks(rt, name):
        return ABSENT
    if name in _SUBMODULES.get(owner.name, ()):
        return rt.import_module(f"{owner.name}.{name}")
    if exports and name in exports.makers:
        value = exports.makers[name](rt)
    else:
        origin = _origin_of_unmodelled(owner.name)
        value = member_of(Unknown(f"{owner.name}.{name}, which is not modelled", origin=origin), name)

    # The value counts as having been there from the start, so that a scenario's changes to it are undone.
    if isinstance(value, Instance):
        value.attrs.born = 0
    elif isinstance(value, List | Dict):
        value.born = 0
    if value is not ABSENT:
        owner.attrs.entries[name] = value
    return value


def import_star(rt: Runtime, source: Module, namespace: Dict) -> None:
    """Run `from source import *`. The namespace gets the modelled names, and may hold any other from then on."""
    exports = _exports(rt, source.name) or Exports()
    for name in exports.makers:
        if name.startswith("_"):
            continue
        value = rt.find_attribute(source, name)
        if value is not ABSENT:
            rt.store.put(namespace, name, value)
    origin = Origin.HARMLESS if source.name in _HARMLESS else Origin.COMPUTED
    rt.store.open(namespace, Unknown(f"a name from {source.name}, which is not modelled", origin=origin))
