"""Symbol names for people: demangled, and set beside the nearest export."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module

_MAX_DEMANGLED = 4096
_NOISE = re.compile(r"\b(?:public|protected|private): |\b(?:class|struct|enum|virtual|__\w+call|__cdecl|__ptr64) ")


def demangle(symbol: str) -> str:
    """The C++ declaration, or the name itself if it is not mangled. Without a demangler, only the qualified name."""
    # The demangler recurses in native code, so a name of hostile depth must not reach it.
    if not symbol.startswith(("?", "_Z", "__Z", "_R")) or len(symbol) > _MAX_DEMANGLED or not symbol.isascii():
        return symbol
    demangler = _demangler()
    if demangler is None:
        return _qualified_name(symbol)
    name, at, version = (symbol, "", "") if symbol.startswith("?") else symbol.partition("@")
    try:
        text = demangler(name[1:] if name.startswith("__Z") else name)
    except ValueError:
        return symbol
    return _NOISE.sub("", text) + at + version if text else symbol


def _demangler() -> Callable[[str], str | None] | None:
    """Return LLVM's demangler. Two packages wrap it, and pydemumble is the one with wheels for 32-bit Pythons."""
    for package in ("pycxxfilt", "pydemumble"):
        with suppress(ImportError):
            demangler: Callable[[str], str | None] = import_module(package).demangle
            return demangler
    return None


def _qualified_name(symbol: str) -> str:
    """For plain names only: operators, templates and constructors stay as they are."""
    if microsoft := re.match(r"\?(\w+(?:@[A-Za-z_]\w*)*)@@(.)", symbol):
        return "::".join(reversed(microsoft[1].split("@"))) + ("" if microsoft[2].isdigit() else "(...)")
    start, name = re.match(r"_?_Z(N[KVr]*)?", symbol), _stem(symbol)
    rest = symbol[start.end() + len(name) :] if start else ""
    if not (start and name) or (start[1] and not rest.startswith("E")):
        return symbol
    parts = []
    while length := re.match(r"\d+", name):
        end = length.end() + int(length[0])
        parts.append(name[length.end() : end])
        name = name[end:]
    return "::".join(parts) + ("(...)" if rest.removeprefix("E") else "")


def without_result(declaration: str) -> str:
    """A function's declaration from its name on. The type of its result can be most of a line."""
    depth = start = 0
    for position, character in enumerate(declaration):
        depth += (character == "<") - (character == ">")
        if declaration.startswith("operator", position) or (character == "(" and not depth):
            return declaration[start:] if start < position else declaration
        if character in " *&" and not depth:
            start = position + 1
    return declaration


def _stem(symbol: str) -> str:
    """The qualified name without the signature, still mangled."""
    if symbol.startswith("?"):
        return symbol.partition("@@")[0] + "@@"
    if itanium := re.match(r"_?_Z(N[KVr]*)?", symbol):
        at, parts = itanium.end(), ""
        while length := re.match(r"\d{1,4}", symbol[at:]):
            end = at + length.end() + int(length[0])
            parts, at = parts + symbol[at:end], end
            if not itanium[1]:
                break
        return parts
    return re.sub(r"(_v?\d+_?|@.*)$", "", symbol)


def nearest(symbol: str, exports: Iterable[str]) -> str | None:
    """The export that `symbol` most likely became: the same function with another signature."""
    from difflib import SequenceMatcher

    stem = _stem(symbol)
    if not stem or symbol.startswith("#"):
        return None
    rivals = sorted(name for name in exports if stem in name and _stem(name) == stem and name != symbol)[:50]
    return max(rivals, key=lambda name: SequenceMatcher(None, symbol[:500], name[:500]).ratio(), default=None)
