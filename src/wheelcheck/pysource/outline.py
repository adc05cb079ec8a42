"""This module outlines a file: it finds what the file imports and calls at its top level, without parsing it.

    import os                       imports: os
    try:
        from . import _fast         imports: ._fast, in a block
    except ImportError:
        warn("slow")                calls: warn
    def load():
        import yaml                 This does not run on import, and is left out.

Parsing all that `import torch` runs takes many seconds, and an outline takes a small part of that. It rests on regular
expressions, so whatever they might misread marks the outline as incomplete, and the file is then parsed after all.
"""

from __future__ import annotations

import re
from typing import NamedTuple

# The groups of an import are its dots, its module and its names, or else the modules of a plain `import`.
_FROM_IMPORT = rb"from +(\.*) *([\w.]*) +import *(\((?:[^)#]++|#.*+)*+\)|(?:[^\n\\#;]++|\\\n)*+)"
_PLAIN_IMPORT = rb"import +([\w.]++(?:(?: *, *| +as +)[\w.]++)*+)[ \t]*+(?![^\n#;])"
_IMPORT = rb"(?:%b|%b)" % (_FROM_IMPORT, _PLAIN_IMPORT)
# A block is the rest of a line, and the lines that are indented, are empty, or continue the statement.
_BLOCK = rb".*+(?:\n(?:[ \t)\]}#].*+|(?:else|elif|except|finally)\b.*+|(?=\n)))*+"
# A top-level statement is an import, or else group 5. Functions and classes are passed over.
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
# Code steers if it changes where later imports or loads look. A needle is a quick test before such a pattern.
_STEERS = re.compile(
    rb"sys\.(?:path|meta_path|modules\[[^=\n]*\] *=[^=])|__path__|addsitedir|chdir\("
    rb"|putenv\(|environ(?:\[[^=\n]*\] *\+?=[^=]|\.update|\.setdefault)"
)
_STEERING_NEEDLES = (b"__path__", b"sys.", b"env", b"chdir", b"addsitedir")
_FILE_TESTS = b"exists( isfile( is_file( glob( listdir( find_library( find_spec( find_loader(".split()
_NESTED_FUNCTION = rb"\n([ \t]++)(?:async +)?def .*+(?:\n(?:\1[ \t)].*+|(?=\n)))*+"
_GIVES_UP = re.compile(rb"(?:^|[\n:])[ \t]*+(?:raise|(?:sys\.|os\._)?exit)\b")
_STEERS_BY_BARE_NAME = rb"from (?:sys|os) import [^\n]*\b(?:modules|meta_path|environ)\b|from sys import [^\n]*\bpath\b"
_BUILT_IN = frozenset("isinstance len hasattr getattr tuple list dict set str int type range super TypeVar".split())  # noqa: SIM905
_ALIAS_OR_COMMENT = re.compile(rb"#.*|\bas +\w+")
_PUNCTUATION_TO_SPACE = bytes.maketrans(b"(),\\", b"    ")

Import = tuple[int, str, tuple[str, ...], bool]
"""An import holds its dots, its module, the names taken from it, and whether it stands in a block.

It is a plain tuple, because the cache stores many thousands.
"""


class Outline(NamedTuple):
    imports: tuple[Import, ...] = ()
    reduced: str = ""
    """If any import stands in a block, this is the text with only the statements that import, at their own lines."""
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
    """Return the source with one kind of line end, which also comes before the first line and after the last."""
    source = source.removeprefix(b"\xef\xbb\xbf")
    if b"\r" in source:
        source = source.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return b"\n%b\n" % source


def outline(text: bytes) -> Outline:
    """Outline a module from its normalised text."""
    imports: list[Import] = []
    calls: list[str] = []
    importing: list[tuple[int, int]] = []
    may_stop = has_import_in_block = False
    incomplete = _has_unlisted_imports(text)
    has_both_quotes = _SINGLE in text

    previous_start = end = 0
    quote = None
    for match in _STATEMENT.finditer(text):
        start, other_statement = match.start(), match[5]
        if start < end:
            continue

        # A line of a long string may look like a statement. If the two ways to tell disagree, the file is parsed.
        quote = _open_quote(text, previous_start, start, quote, mixed=has_both_quotes)
        previous_start = start
        if quote:
            if not incomplete and (other_statement is None or _may_import(other_statement)):
                incomplete = not _is_quoted(text, start)
            continue

        if other_statement is None:
            imports += _imports(match, conditional=False)
            importing.append(match.span())
            continue

        end = match.end()
        if _COMPOUND.match(other_statement):
            end = _end_of_block(text, start, end)
        code = _running_part(text[start + 1 : end])
        calls += _calls(code)
        may_stop = may_stop or _gives_up(code) or _tests_file(code)
        incomplete = incomplete or _hides_imports(code)
        nested = _nested_imports(code)
        if nested:
            imports += nested
            importing.append((start, end))
            has_import_in_block = True

    reduced = _only(text, importing) if has_import_in_block else ""
    return Outline(tuple(imports), reduced, tuple(dict.fromkeys(calls)), may_stop, incomplete)


def _has_unlisted_imports(text: bytes) -> bool:
    """Tell whether the module imports, or steers imports, in a way that the search for statements does not see."""
    if _imports_in_class(text) or b"\nlazy " in text or b"__lazy_modules__" in text:
        return True
    may_steer = b"from sys import" in text or b"from os import" in text
    return may_steer and re.search(_STEERS_BY_BARE_NAME, text) is not None


def _running_part(statement: bytes) -> bytes:
    """Return what runs of a statement: not its functions, and of `if TYPE_CHECKING:` only the `else` branch."""
    if _NEVER_RUNS.match(statement):
        other_branch = statement.find(b"\nel")
        if other_branch < 0:
            return b""
        statement = statement[other_branch:]
    return _without_functions(statement)


def function_outline(text: bytes, name: str) -> FunctionOutline | None:
    """Outline a top-level function, or the constructor of a class. Return None if the module defines neither."""
    found = _function_text(text, name.encode()) or _constructor_text(text, name.encode())
    if found is None:
        return None
    code = re.sub(_DOCSTRING, b"", _without_functions(found.lstrip())).partition(b"(")[2]

    # Every import is listed as conditional. Those that stand in no block are listed again as certain.
    imports = _nested_imports(code)
    indent = re.search(rb":[ \t]*(?:#.*)?\n+([ \t]+)", code)
    if imports and indent:
        for match in re.finditer(rb"\n%b%b" % (indent[1], _IMPORT), code):
            imports += _imports(match, conditional=False)

    imports_by_name = _IMPORTS_BY_NAME.search(code) or _IMPORTS_BY_CALL.search(code)
    demands_file = _tests_file(code) and (_gives_up(code) or b"assert " in code)
    calls = tuple(dict.fromkeys(_calls(code)))
    return FunctionOutline(tuple(imports), calls, _steers(code), bool(imports_by_name or demands_file))


def _function_text(text: bytes, name: bytes) -> bytes | None:
    """Return a function's text. One at the top level is preferred, but one in an `if` is a global too."""
    first = text.find(b"def %b(" % name)
    if first < 0:
        return None
    at_top_level = text.find(b"\ndef %b(" % name, first - 1)
    if at_top_level >= 0:
        match = _REST.match(text, at_top_level + 1)
    else:
        match = re.compile(_NESTED_FUNCTION).match(text, text.rfind(b"\n", 0, first))
    return match[0] if match else None


def _constructor_text(text: bytes, name: bytes) -> bytes | None:
    heading = b"\nclass %b" % name
    first = text.find(heading)
    if first < 0:
        return None
    start = max(text.find(heading + b"(", first), text.find(heading + b":", first))
    body = _REST.match(text, start + 1) if start >= 0 else None
    return _function_text(body[0], b"__init__") if body else None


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
    """Tell whether the body of a class has an import, which runs with the module."""
    start = 0
    for match in re.finditer(_SHALLOW_IMPORT, text) if b"\nclass " in text else ():
        statements = _TOP_LEVEL.findall(text, start, match.start())
        if statements[-1:] == [b"class"]:
            return True
        start = match.start()
    return False


def _open_quote(text: bytes, start: int, end: int, inside: bytes | None = None, *, mixed: bool = True) -> bytes | None:
    """Return the quotes of the long string that is open at `end`. `inside` are those of the one open at `start`."""
    if not mixed:
        # The file has only one kind of triple quotes, so counting them is enough.
        if text.count(_DOUBLE, start, end) % 2 == 0:
            return inside
        return None if inside else _DOUBLE
    for quote in _TRIPLE_QUOTE.findall(text, start, end):
        if inside is None:
            inside = quote
        elif quote == inside:
            inside = None
    return inside


def _is_quoted(text: bytes, position: int) -> bool:
    """Tell whether the position lies in a string. Unlike `_open_quote` this is slow, and no stray quote misleads it."""
    for match in re.finditer(_COMMENT_OR_STRING, text):
        if match.end() > position:
            return match.start() < position
    return False


def _end_of_block(text: bytes, start: int, end: int) -> int:
    """Return where a block really ends. A line of a string ends none, although it is not indented."""
    while True:
        quote = _open_quote(text, start, end)
        close = text.find(quote, end) if quote else -1
        if quote is None or close < 0:
            return end
        rest = _REST.match(text, close + len(quote))
        assert rest is not None
        start, end = rest.span()


def line_importing(text: bytes, entry: Import) -> tuple[int, str]:
    """Return the number and the text of the first line at the top level that states this import."""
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
    """Return the imports anywhere in a block, with the calls of `import_module` that name a constant."""
    if b"import" not in block:
        return []
    imports = []
    for match in re.finditer(_NESTED_IMPORT, block):
        imports += _imports(match, conditional=True)
    for name in _IMPORTS_BY_CALL.findall(block):
        imports.append((0, name.decode(), (), True))
    return imports


def _only(text: bytes, statements: list[tuple[int, int]]) -> str:
    """Return the text with only these statements, each at its own line."""
    parts = []
    position = 0
    for start, end in statements:
        parts.append(b"\n" * text.count(b"\n", position, start))
        parts.append(text[start:end])
        position = end
    return b"".join(parts)[1:].decode("utf-8", "replace")


def _imports(match: re.Match[bytes], *, conditional: bool) -> list[Import]:
    """Return the imports of one statement that `_IMPORT` has matched."""
    dots, module, names, plain = match.group(1, 2, 3, 4)
    words = names or plain or b""
    if b"#" in words or b" as " in words:
        words = _ALIAS_OR_COMMENT.sub(b"", words)
    listed = words.translate(_PUNCTUATION_TO_SPACE).decode("utf-8", "replace").split()
    if plain is None:
        return [(len(dots), module.decode(), tuple(listed), conditional)]
    return [(0, name, (), conditional) for name in listed]
