"""This module describes what each ABI of Pyodide supplies: symbols, standard modules and hosted packages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import ClassVar, NamedTuple

from wheelcheck.binary.base import Binary
from wheelcheck.binary.wasm import Wasm
from wheelcheck.model import Floor
from wheelcheck.systems.base import Supplied, System
from wheelcheck.systems.tables import table
from wheelcheck.target.mobile import PyodideAbi, pyodide_abi

JAVASCRIPT_EXCEPTIONS = ("invoke_", "__cxa_find_matching_catch_")
"""Code that was built with -fexceptions imports functions whose names begin so."""
WASM_EXCEPTIONS = ("__cpp_exception", "__c_longjmp")
"""Code that was built with -fwasm-exceptions imports these tags."""
_FROM_THE_LOADER = ("memory", "__memory_base", "__table_base")


class HostedPackage(NamedTuple):
    """A hosted package is one that Pyodide's own distribution holds, and that micropip takes from there."""

    version: str
    modules: tuple[str, ...]


def _words(kind: str, abi: PyodideAbi) -> list[str]:
    """Return an ABI's "symbols", "modules" or "packages". A heading has that kind, and then the ABIs."""
    words: list[str] = []
    for heading, listed in table("pyodide.txt").items():
        its_kind, *abis = heading.split()
        if its_kind == kind and str(abi) in abis:
            words += listed
    return words


@cache
def main_symbols(abi: PyodideAbi) -> dict[str, str]:
    """Return the global symbols, each with the signature that an import must have. It is empty if any will do."""
    symbols = dict.fromkeys(_FROM_THE_LOADER, "")
    for word in _words("symbols", abi):
        name, _, signature = word.partition(":")
        symbols[name] = signature
    return symbols


@cache
def standard_modules(abi: PyodideAbi) -> frozenset[str]:
    return frozenset(_words("modules", abi))


@cache
def hosted_packages(abi: PyodideAbi) -> dict[str, HostedPackage]:
    packages = {}
    for word in _words("packages", abi):
        pin, _, modules = word.partition(":")
        name, _, version = pin.partition("==")
        packages[name] = HostedPackage(version, tuple(filter(None, modules.split(","))))
    return packages


class PyodideSystem(System):
    classes: ClassVar = {"python": r"libpython3[\d.]*\.so[\d.]*"}

    @property
    def abi(self) -> PyodideAbi:
        return pyodide_abi(self.target.tag)

    def system_library(self, name: str) -> Supplied | None:
        """Return None, because Python and the C and C++ libraries are all linked into the main module."""
        return None

    def may_define(self, symbol: str) -> bool:
        if symbol in main_symbols(self.abi):
            return True
        # The loader makes these functions on demand.
        return not self.abi.has_wasm_exceptions and symbol.startswith(JAVASCRIPT_EXCEPTIONS)

    def floor(self, binaries: Sequence[Binary]) -> Floor:
        return Floor(f"{self.title} ABI {self.abi}")

    def imported_names(self, binary: Binary) -> Iterable[str]:
        assert isinstance(binary, Wasm)
        return [entry.name for entry in binary.undefined]
