"""This module makes symbol names readable in reports. It demangles them, and finds the export nearest to a lost one.

There are two ways to mangle the C++ function `at::add(int)`:

    _ZN2at3addEi      Itanium (GCC and Clang) gives each part's length; macOS adds another underscore in front
    ?add@at@@YAHH@Z   Microsoft gives the parts from the inside out, and ends them with "@@"
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

_MANGLED_PREFIXES = ("?", "_Z", "__Z", "_R")
_MAX_DEMANGLED = 4096
_MAX_CANDIDATES = 50
_MAX_COMPARED = 500
_NOISE = re.compile(r"\b(?:public|protected|private): |\b(?:class|struct|enum|virtual|__\w+call|__cdecl|__ptr64) ")
_ITANIUM_START = re.compile(r"_?_Z(?P<nested>N[KVr]*)?")
_ITANIUM_LENGTH = re.compile(r"\d{1,4}")
_MICROSOFT_NAME = re.compile(r"\?(?P<parts>\w+(?:@[A-Za-z_]\w*)*)@@(?P<kind>.)")
_C_VERSION_SUFFIX = re.compile(r"(_v?\d+_?|@.*)$")


class _ItaniumName(NamedTuple):
    """This record is the qualified name at the start of an Itanium symbol."""

    parts: list[str]
    mangled: str
    """The parts as the symbol spells them, such as "2at3add"."""
    nested: bool
    rest: str
    """What follows the parts. An "E" ends a nested name, and then come a function's parameters."""


def demangle(symbol: str) -> str:
    """Return the declaration of a mangled symbol, or only its qualified name if no demangler is installed."""
    # The demangler recurses in native code, so a name of hostile depth must not reach it.
    if not symbol.startswith(_MANGLED_PREFIXES) or len(symbol) > _MAX_DEMANGLED or not symbol.isascii():
        return symbol
    demangler = _demangler()
    if demangler is None:
        return _qualified_name(symbol)

    # An ELF symbol may end with "@" and a version. In Microsoft's names, "@" is part of the mangling.
    name = symbol
    if not symbol.startswith("?"):
        name = symbol.partition("@")[0]
    version = symbol.removeprefix(name)
    if name.startswith("__Z"):
        name = name.removeprefix("_")
    try:
        declaration = demangler(name)
    except ValueError:
        return symbol
    if not declaration:
        return symbol
    return _NOISE.sub("", declaration) + version


def _demangler() -> Callable[[str], str | None] | None:
    """Return LLVM's demangler. Two packages wrap it, and pydemumble is the one with wheels for 32-bit Pythons."""
    for package in ("pycxxfilt", "pydemumble"):
        with suppress(ImportError):
            demangler: Callable[[str], str | None] = import_module(package).demangle
            return demangler
    return None


def _itanium_name(symbol: str) -> _ItaniumName | None:
    start = _ITANIUM_START.match(symbol)
    if start is None:
        return None
    nested = bool(start["nested"])
    parts = []
    at = start.end()
    while length := _ITANIUM_LENGTH.match(symbol, at):
        at = length.end() + int(length[0])
        parts.append(symbol[length.end() : at])
        if not nested:
            break
    return _ItaniumName(parts, symbol[start.end() : at], nested, symbol[at:])


def _qualified_name(symbol: str) -> str:
    """Demangle a plain name, such as "at::add(...)". Operators, templates and constructors stay as they are."""
    if microsoft := _MICROSOFT_NAME.match(symbol):
        parts = microsoft["parts"].split("@")[::-1]
        is_function = not microsoft["kind"].isdigit()
    else:
        itanium = _itanium_name(symbol)
        if itanium is None or not itanium.parts:
            return symbol
        if itanium.nested and not itanium.rest.startswith("E"):
            return symbol
        parts = itanium.parts
        is_function = bool(itanium.rest.removeprefix("E"))
    name = "::".join(parts)
    if is_function:
        name += "(...)"
    return name


def without_result(declaration: str) -> str:
    """Return a function's declaration from its name on. The type of its result can be most of a line."""
    template_depth = 0
    name_start = 0
    for position, character in enumerate(declaration):
        if character == "<":
            template_depth += 1
        elif character == ">":
            template_depth -= 1
        starts_parameters = character == "(" and template_depth == 0
        if starts_parameters or declaration.startswith("operator", position):
            if name_start < position:
                return declaration[name_start:]
            break
        if character in " *&" and template_depth == 0:
            name_start = position + 1
    return declaration


def _stem(symbol: str) -> str:
    """Return a symbol's qualified name, still mangled, without its signature or its version."""
    if symbol.startswith("?"):
        return symbol.partition("@@")[0] + "@@"
    if itanium := _itanium_name(symbol):
        return itanium.mangled
    return _C_VERSION_SUFFIX.sub("", symbol)


def nearest(symbol: str, exports: Iterable[str]) -> str | None:
    """Return the export that `symbol` most likely became: the same function with another signature."""
    from difflib import SequenceMatcher

    stem = _stem(symbol)
    is_ordinal = symbol.startswith("#")
    if not stem or is_ordinal:
        return None

    def similarity(name: str) -> float:
        return SequenceMatcher(None, symbol[:_MAX_COMPARED], name[:_MAX_COMPARED]).ratio()

    # The first test is there for speed: it rules out nearly every export.
    candidates = sorted(name for name in exports if stem in name and _stem(name) == stem and name != symbol)
    return max(candidates[:_MAX_CANDIDATES], key=similarity, default=None)
