"""This module outlines a file: it finds what the file imports and calls at its top level, without parsing it.

Parsing all that `import torch` runs takes many seconds, and an outline takes a small part of that.
"""

from __future__ import annotations

import re
from typing import NamedTuple

_FROM_IMPORT = rb"from +(\.*) *([\w.]*) +import *(\((?:[^)#]++|#.*+)*+\)|(?:[^\n\\#;]++|\\\n)*+)"
_PLAIN_IMPORT = rb"import +([\w.]++(?:(?: *, *| +as +)[\w.]++)*+)[ \t]*+(?![^\n#;])"
_IMPORT = rb"(?:%b|%b)" % (_FROM_IMPORT, _PLAIN_IMPORT)
_BLOCK = rb".*+(?:\n(?:[ \t)\]}#].*+|(?:else|elif|except|finally)\b.*+|(?=\n)))*+"
_STATEMENT = re.compile(rb"\n(?=[\w(\[\f\x80-\xff])(?:%b(?![;\\])|(?!def |class |async )(%b))" % (_IMPORT, _BLOCK))
# These are compiled on first use, which a small wheel may never come to.
_NESTED_IMPORT = rb"(?:^|[\n;:])[ \t\f]*+" + _IMPORT
_ODD_IMPORT = rb"(?:^|[\n;:])[ \t\f]*+(?=(?:from|import)\b)(?!%b)" % _IMPORT
_SHALLOW_IMPORT = rb"\n(?: {2,4}+|\t)(?=[fi])" + _IMPORT
_ANY_IMPORT = rb"\n[ \t]*+(?:(?:try|else|if\b.*): *)?(?=[fi])" + _IMPORT
_COMMENT_OR_STRING = rb"""#.*|("{3}|'{3}|["'])(?:[^"'\\]++|\\[\s\S]|(?!\1)["'])*+\1"""
_TOP_LEVEL = re.compile(rb"\n(\w+)")
_CALL = re.compile(rb"(?<![\w.])([\w.]++)\(")
_DOCSTRING = rb'"""[^"]*+(?:"(?!"")[^"]*+)*+"""'
_REST = re.compile(_BLOCK)
_COMPOUND = re.compile(rb"(?:if|try|with|for|while)\b")
_DOUBLE, _SINGLE = b'"' * 3, b"'" * 3
_TRIPLE_QUOTE = re.compile(b"%b|%b" % (_DOUBLE, _SINGLE))
_NEVER_RUNS = re.compile(rb"if +(?:\w+\.)?(?:TYPE_CHECKING|False|__name__ *== *.__main__.) *:")
_CONSTANT_NAME = rb"""\(['"](\w[\w.]*)['"]\)"""
_IMPORTS_BY_CALL = re.compile(b"import_module" + _CONSTANT_NAME)
_IMPORTS_BY_NAME = re.compile(rb"import_module(?!%b)|__import__|spec_from_" % _CONSTANT_NAME)
_STEERS = re.compile(
    rb"sys\.(?:path|meta_path|modules\[[^=\n]*\] *=[^=])|__path__|addsitedir|chdir\("
    rb"|putenv\(|environ(?:\[[^=\n]*\] *\+?=[^=]|\.update|\.setdefault)"
)
_STEERING_NEEDLES = (b"__path__", b"sys.", b"env", b"chdir", b"addsitedir")
_FILE_TESTS = b"exists( isfile( is_file( glob( listdir( find_library( find_spec(".split()
_NESTED_FUNCTION = rb"\n([ \t]++)(?:async +)?def .*+(?:\n(?:\1[ \t)].*+|(?=\n)))*+"
_GIVES_UP = re.compile(rb"(?:^|[\n:])[ \t]*+(?:raise|(?:sys\.|os\._)?exit)\b")
_STEERS_BY_BARE_NAME = rb"from (?:sys|os) import [^\n]*\b(?:modules|meta_path|environ)\b|from sys import [^\n]*\bpath\b"
_BUILT_IN = frozenset("isinstance len hasattr getattr tuple list dict set str int type range super TypeVar".split())  # noqa: SIM905
_ALIAS_OR_COMMENT = re.compile(rb"#.*|\bas +\w+")
_PUNCTUATION_TO_SPACE = bytes.maketrans(b"(),\\", b"    ")

Import = tuple[int, str, tuple[str, ...], bool]
"""The dots, the module, the names taken from it, and whether it stands in a block."""


class Outline(NamedTuple):
    imports: tuple[Import, ...] = ()
    reduced: str = ""
    """If any import stands in a block: the statements that import, each at its own line, and no others."""
    calls: tuple[str, ...] = ()
    """These are the dotted names that its statements call."""
    may_stop: bool = False
    """This tells whether a statement raises, or tests for a file."""
    incomplete: bool = False
    """This tells whether it may import more than is listed, or change what later imports and loads find."""


class FunctionOutline(NamedTuple):
    imports: tuple[Import, ...]
    calls: tuple[str, ...]
    steers: bool
    """This tells whether it may change what imports and loads find."""
    may_fail: bool
    """This tells whether it imports a module by a computed name, or may give up for want of a file."""


def normalised(source: bytes) -> bytes:
    """With a line end before the first line and after the last, and only one kind of them."""
    source = source.removeprefix(b"\xef\xbb\xbf")
    return b"\n%b\n" % (source.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in source else source)


def outline(text: bytes) -> Outline:
    imports: list[Import] = []
    kept: list[tuple[int, int]] = []
    position, end, inside, mixed = 0, 0, None, _SINGLE in text
    calls: list[str] = []
    may_stop = has_blocks = False
    incomplete = _imports_in_class(text) or b"\nlazy " in text or b"__lazy_modules__" in text
    if b"from sys import" in text or b"from os import" in text:
        incomplete = incomplete or re.search(_STEERS_BY_BARE_NAME, text) is not None
    for match in _STATEMENT.finditer(text):
        if (start := match.start()) < end:
            continue
        inside, position = _open_quote(text, position, start, inside, mixed=mixed), start
        if inside:
            imports_there = match[5] is None or _may_import(match[5])
            incomplete = incomplete or (imports_there and not _is_quoted(text, start))
            continue
        if match[5] is None:
            imports += _imports(match, conditional=False)
            kept.append(match.span())
            continue
        end = _end_of_block(text, start, match.end()) if _COMPOUND.match(match[5]) else match.end()
        block = text[start + 1 : end]
        running = block.find(b"\nel") if _NEVER_RUNS.match(block) else 0
        if running < 0:
            continue
        code = _without_functions(block[running:])
        calls += _calls(code)
        may_stop = may_stop or _gives_up(code) or _tests_file(code)
        incomplete = incomplete or _hides_imports(code)
        if b"import" in code and (nested := _nested_imports(code)):
            imports += nested
            kept.append((start, end))
            has_blocks = True
    reduced = _only(text, kept) if has_blocks else ""
    return Outline(tuple(imports), reduced, tuple(dict.fromkeys(calls)), may_stop, incomplete)


def function_outline(text: bytes, name: str) -> FunctionOutline | None:
    """Outline a top-level function, or the constructor of a class. Return None if the module defines neither."""
    found = _function_text(text, name.encode())
    if found is None:
        start = max(text.find(b"\nclass %b%b" % (name.encode(), after)) for after in (b"(", b":"))
        body = _REST.match(text, start + 1) if start >= 0 else None
        found = _function_text(body[0], b"__init__") if body else None
    if found is None:
        return None
    code = re.sub(_DOCSTRING, b"", _without_functions(found.lstrip())).partition(b"(")[2]
    imports = _nested_imports(code) if b"import" in code else []
    indent = re.search(rb":[ \t]*(?:#.*)?\n+([ \t]+)", code)
    for match in re.finditer(rb"\n%b%b" % (indent[1], _IMPORT), code) if indent and imports else ():
        imports += _imports(match, conditional=False)
    may_fail = bool(_IMPORTS_BY_NAME.search(code) or _IMPORTS_BY_CALL.search(code))
    may_fail = may_fail or (_tests_file(code) and (_gives_up(code) or b"assert " in code))
    return FunctionOutline(tuple(imports), tuple(dict.fromkeys(_calls(code))), _steers(code), may_fail)


def _function_text(text: bytes, name: bytes) -> bytes | None:
    """A function at the top level comes first. One in a block, such as an `if`, is a global too."""
    start = text.find(b"\ndef %b(" % name)
    if start >= 0:
        match = _REST.match(text, start + 1)
    else:
        start = text.find(b"def %b(" % name)
        match = re.compile(_NESTED_FUNCTION).match(text, text.rfind(b"\n", 0, start)) if start >= 0 else None
    return match[0] if match else None


def _without_functions(block: bytes) -> bytes:
    return re.sub(_NESTED_FUNCTION, b"", block) if b"def " in block else block


def _gives_up(code: bytes) -> bool:
    return (b"raise" in code or b"exit" in code) and bool(_GIVES_UP.search(code))


def _tests_file(code: bytes) -> bool:
    return any(test in code for test in _FILE_TESTS)


def _calls(block: bytes) -> list[str]:
    return [name for name in map(bytes.decode, _CALL.findall(block)) if name not in _BUILT_IN]


def _steers(block: bytes) -> bool:
    return any(needle in block for needle in _STEERING_NEEDLES) and bool(_STEERS.search(block))


def _hides_imports(block: bytes) -> bool:
    if _steers(block):
        return True
    may_import = b"import" in block or b"spec_from_" in block
    return may_import and bool(_IMPORTS_BY_NAME.search(block) or re.search(_ODD_IMPORT, block))


def _may_import(block: bytes) -> bool:
    return _hides_imports(block) or bool(_nested_imports(block))


def _imports_in_class(text: bytes) -> bool:
    """A class's body runs with its module."""
    start = 0
    for match in re.finditer(_SHALLOW_IMPORT, text) if b"\nclass " in text else ():
        statements = _TOP_LEVEL.findall(text, start, match.start())
        if statements[-1:] == [b"class"]:
            return True
        start = match.start()
    return False


def _open_quote(text: bytes, start: int, end: int, inside: bytes | None = None, *, mixed: bool = True) -> bytes | None:
    """Of the string that is still open at `end`. Unless the two kinds are `mixed`, counting is enough."""
    if not mixed:
        return inside if text.count(_DOUBLE, start, end) % 2 == 0 else None if inside else _DOUBLE
    for quote in _TRIPLE_QUOTE.findall(text, start, end):
        inside = None if quote == inside else inside or quote
    return inside


def _is_quoted(text: bytes, position: int) -> bool:
    """Slower than `_open_quote`, which quotes in a comment or in another string can mislead."""
    reaching = (match for match in re.finditer(_COMMENT_OR_STRING, text) if match.end() > position)
    return (first := next(reaching, None)) is not None and first.start() < position


def _end_of_block(text: bytes, start: int, end: int) -> int:
    """A line of a string ends no block, though it is not indented."""
    while (quote := _open_quote(text, start, end)) and (close := text.find(quote, end)) >= 0:
        rest = _REST.match(text, close + len(quote))
        assert rest is not None
        start, end = rest.span()
    return end


def line_importing(text: bytes, entry: Import) -> tuple[int, str]:
    """The number and the text of the first line at the top level that states this import."""
    for match in _STATEMENT.finditer(text):
        if match[5] is None and entry in _imports(match, conditional=False):
            return text.count(b"\n", 0, match.start()) + 1, match[0].split(b"\n")[1].decode("utf-8", "replace")
    return 0, ""


def imported_names(text: bytes) -> dict[str, tuple[str, ...]]:
    """Return what the imports anywhere in a module bind: `from .a import b as c` gives {"c": (".a.b",)}."""
    bound: dict[str, tuple[str, ...]] = {}
    for dots, module, members, plain in re.findall(_ANY_IMPORT, text):
        prefix = (dots + module + b"." if module else dots).decode()
        listed = re.sub(rb"#.*|[()\\]", b"", members or plain).decode("utf-8", "replace")
        for words in filter(None, map(str.split, listed.split(","))):
            # `import a.b` binds `a`.
            target = words[0].partition(".")[0] if len(words) == 1 else words[0]
            name = target if len(words) == 1 else words[-1]
            bound[name] = tuple(dict.fromkeys((*bound.get(name, ()), prefix + target)))
    return bound


def _nested_imports(block: bytes) -> list[Import]:
    matches = re.compile(_NESTED_IMPORT).finditer(block)
    stated = (entry for match in matches for entry in _imports(match, conditional=True))
    return [*stated, *((0, name.decode(), (), True) for name in _IMPORTS_BY_CALL.findall(block))]


def _only(text: bytes, statements: list[tuple[int, int]]) -> str:
    parts, position = list[bytes](), 0
    for start, end in statements:
        parts += (b"\n" * text.count(b"\n", position, start), text[start:end])
        position = end
    return b"".join(parts)[1:].decode("utf-8", "replace")


def _imports(match: re.Match[bytes], *, conditional: bool) -> list[Import]:
    dots, module, names, plain = match.group(1, 2, 3, 4)
    words = names or plain or b""
    words = _ALIAS_OR_COMMENT.sub(b"", words) if b"#" in words or b" as " in words else words
    listed = words.translate(_PUNCTUATION_TO_SPACE).decode("utf-8", "replace").split()
    if plain is None:
        return [(len(dots), module.decode(), tuple(listed), conditional)]
    return [(0, name, (), conditional) for name in listed]
