"""Stand-ins for the standard library that act on the machine in memory, never on the host."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from wheelcheck.startup.values import Model, Unknown

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter

# Module name to the file and class that model it. Each file is imported on first use.
_MODELS = {
    "os": "filesystem.Os",
    "os.path": "filesystem.OsPath",
    "glob": "filesystem.Glob",
    "io": "filesystem.Io",
    "pathlib": "pathlib.Pathlib",
    "sys": "installation.Sys",
    "sysconfig": "installation.Sysconfig",
    "site": "installation.Site",
    "platform": "installation.Platform",
    "struct": "installation.Struct",
    "ctypes": "foreign.Ctypes",
    "_ctypes": "foreign.Ctypes",
    "ctypes.util": "foreign.CtypesUtil",
    "cffi": "foreign.Cffi",
    "_cffi_backend": "foreign.Cffi",
    "importlib": "importlib.Importlib",
    "importlib.util": "importlib.Util",
    "importlib.machinery": "importlib.Machinery",
    "importlib.resources": "importlib.Resources",
    "importlib_resources": "importlib.Resources",
    "pkg_resources": "importlib.Resources",
    "importlib.metadata": "importlib.Metadata",
    "pkgutil": "importlib.Pkgutil",
    "runpy": "importlib.Runpy",
    "enum": "helpers.Enums",
    "inspect": "importlib.Inspect",
    "contextlib": "contexts.Contextlib",
    "functools": "helpers.Functools",
    "itertools": "helpers.Itertools",
    "typing": "helpers.Typing",
    "dataclasses": "helpers.Dataclasses",
    "collections": "helpers.Collections",
    "types": "helpers.Collections",
    "copy": "helpers.Copy",
    "json": "formats.Json",
    "tomllib": "formats.Toml",
    "configparser": "formats.Ini",
    "re": "formats.Re",
    "fnmatch": "formats.Fnmatch",
}


def standard_module(rt: Interpreter, name: str) -> Any:
    """The model of a module, an unknown for the rest of the standard library, or None if there is no such module."""
    top, models = name.partition(".")[0], rt.importer.models
    standard = top in sys.stdlib_module_names
    if name == rt.files.paths.__name__:
        name = "os.path"
    if name == "builtins":
        return rt.builtins
    if standard:
        rt.process.imported_standard(top)
    # Models of other projects' modules stand in only where those are installed, and are not the subject.
    elif name not in _MODELS or not (found := rt.importer.find(name)) or rt.machine.is_own(found.file):
        return None
    if name in _MODELS and name not in models:
        file, _, cls = _MODELS[name].partition(".")
        models[name] = getattr(import_module(f"{__name__}.{file}"), cls)(rt)
    if name in models:
        return models[name]
    return None if top in rt.target.platform.absent_modules else Unknown(f"the module {name}, which is not modelled")


class Package(Model):
    """A model whose attributes may be the models of submodules."""

    _name: str

    def _unmodelled(self, name: str) -> Any:
        full = f"{self._name}.{name}"
        return self._rt.importer.import_module(full) if full in _MODELS else super()._unmodelled(name)
