"""What a module imports at its top level, found without parsing it."""

from __future__ import annotations

import re
from typing import NamedTuple

_FROM_IMPORT = rb"from +(\.*) *([\w.]*) +import *(\((?:[^)#]++|#.*+)*+\)|(?:[^\n\\#;]++|\\\n)*+)"
_PLAIN_IMPORT = rb"import +([\w.]++(?:(?: *, *| +as +)[\w.]++)*+)[ \t]*+(?![^\n#;])"
_IMPORT = rb"(?:%b|%b)" % (_FROM_IMPORT, _PLAIN_IMPORT)
_BLOCK = rb".*+(?:\n(?:[ \t)\]}#].*+|(?:else|elif|except|finally)\b.*+|(?=\n)))*+"
_STATEMENT = re.compile(rb"\n(?=[\w(\[\f\x80-\xff])(?:%b(?![;\\])|(?!def |class |async )(%b))" % (_IMPORT, _BLOCK))
# These five are compiled on first use, which a small wheel may never come to.
_NESTED_IMPORT = rb"(?:^|[\n;:])[ \t\f]*+" + _IMPORT
_ODD_IMPORT = rb"(?:^|[\n;:])[ \t\f]*+(?=(?:from|import)\b)(?!%b)" % _IMPORT
_SHALLOW_IMPORT = rb"\n(?: {2,4}+|\t)(?=[fi])" + _IMPORT
_INDENTED_IMPORT = rb"\n[ \t]++(?=[fi])" + _IMPORT
_COMMENT_OR_STRING = rb"""#.*|("{3}|'{3}|["'])(?:[^"'\\]++|\\[\s\S]|(?!\1)["'])*+\1"""
_TOP_LEVEL = re.compile(rb"\n(\w+)")
_BARE_CALL = re.compile(rb"\n[ \t]*+(?:\w++ *= *|if (?:not )?)?(\w++)\(\)")
_REST = re.compile(_BLOCK)
_COMPOUND = re.compile(rb"(?:if|try|with|for|while)\b")
_DOUBLE, _SINGLE = b'"' * 3, b"'" * 3
_TRIPLE_QUOTE = re.compile(b"%b|%b" % (_DOUBLE, _SINGLE))
_NEVER_RUNS = re.compile(rb"if +(?:\w+\.)?(?:TYPE_CHECKING|False|__name__ *== *.__main__.) *:")
_ONLY_BINDS = re.compile(rb"\w+ *[:,=]|del |[a-z]{1,2}['\"]")
_CONSTANT_NAME = rb"""\(['"](\w[\w.]*)['"]\)"""
_IMPORTS_BY_CALL = re.compile(b"import_module" + _CONSTANT_NAME)
_STEERS_IMPORTS = re.compile(
    rb"import_module(?!%b)|__import__|sys\.(?:path|meta_path|modules\[[^=\n]*\] *=[^=])|__path__" % _CONSTANT_NAME
)
_ALIAS_OR_COMMENT = re.compile(rb"#.*|\bas +\w+")
_PUNCTUATION_TO_SPACE = bytes.maketrans(b"(),\\", b"    ")

Import = tuple[int, str, tuple[str, ...], bool]
"""The dots, the module, the names taken from it, and whether it stands in a block."""


class Outline(NamedTuple):
    imports: tuple[Import, ...] = ()
    reduced: str = ""
    """If any import stands in a block: the statements that import, each at its own line, and no others."""
    has_effects: bool = False
    """Whether a statement does more than bind a name."""
    incomplete: bool = False
    """Whether it may import more: by a computed name, from another place, or in a form that is not read here."""


def normalised(source: bytes) -> bytes:
    """With a line end before the first line and after the last, and only one kind of them."""
    source = source.removeprefix(b"\xef\xbb\xbf")
    return b"\n%b\n" % (source.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in source else source)


def outline(text: bytes) -> Outline:
    imports: list[Import] = []
    kept: list[tuple[int, int]] = []
    position, end, inside, mixed = 0, 0, None, _SINGLE in text
    has_effects = has_blocks = False
    incomplete = _imports_in_class(text)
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
        has_effects = has_effects or not _ONLY_BINDS.match(block)
        incomplete = incomplete or _hides_imports(block) or _calls_importer(block, text)
        if b"import" in block and (nested := _nested_imports(block, running)):
            imports += nested
            kept.append((start, end))
            has_blocks = True
    return Outline(tuple(imports), _only(text, kept) if has_blocks else "", has_effects, incomplete)


def _hides_imports(block: bytes) -> bool:
    steers = (b"_" in block or b"sys." in block) and _STEERS_IMPORTS.search(block)
    return bool(steers or (b"import" in block and re.search(_ODD_IMPORT, block)))


def _may_import(block: bytes) -> bool:
    return _hides_imports(block) or bool(_nested_imports(block, 0))


def _calls_importer(block: bytes, text: bytes) -> bool:
    """Whether a statement calls, without arguments, a function of its own module that imports."""
    for name in _BARE_CALL.findall(b"\n" + block) if b"()" in block else ():
        start = text.find(b"\ndef %b(" % name)
        if start >= 0 and (function := _REST.match(text, start + 1)) and _may_import(function[0]):
            return True
    return False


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


def indented_imports(text: bytes) -> list[Import]:
    """In functions too, and perhaps in strings."""
    matches = re.finditer(_INDENTED_IMPORT, text) if re.search(rb"\n[ \t]++(?:from|import) ", text) else ()
    return [entry for match in matches for entry in _imports(match, conditional=True)]


def _nested_imports(block: bytes, start: int) -> list[Import]:
    matches = re.compile(_NESTED_IMPORT).finditer(block, start)
    stated = (entry for match in matches for entry in _imports(match, conditional=True))
    return [*stated, *((0, name.decode(), (), True) for name in _IMPORTS_BY_CALL.findall(block, start))]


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
