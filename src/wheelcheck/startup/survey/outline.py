"""What a module imports at its top level, found without parsing it."""

from __future__ import annotations

import re
from typing import NamedTuple

_IMPORT = rb"(?:from +(\.*) *([\w.]*) +import *(\((?:[^)#]++|#.*+)*+\)|(?:[^\n\\#;]++|\\\n)*+)|import +([^\n#;\\]*+))"
_BLOCK = rb".*+(?:\n(?:[ \t)\]}#].*+|(?:else|elif|except|finally)\b.*+|(?=\n)))*+"
_STATEMENT = re.compile(rb"\n(?=[\w(\[])(?:%b(?![;\\])|(?!def |class |async )(%b))" % (_IMPORT, _BLOCK))
_NESTED_IMPORT = re.compile(rb"(?:^|[\n;:])[ \t]*" + _IMPORT)
_TRIPLE_QUOTE = re.compile(b"\"\"\"|'''")
_NEVER_RUNS = re.compile(rb"if +(?:\w+\.)?(?:TYPE_CHECKING|False|__name__ *== *.__main__.) *:")
_ONLY_BINDS = re.compile(rb"\w+ *[:,=]|del |[a-z]{1,2}['\"]")
_STEERS_IMPORTS = re.compile(rb"import_module|__import__|sys\.(?:path|meta_path|modules\[)|__path__")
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
    steers_imports: bool = False
    """Whether a statement imports by a computed name, or changes where modules are found."""


def normalised(source: bytes) -> bytes:
    """With a line end before the first line and after the last, and only one kind of them."""
    source = source.removeprefix(b"\xef\xbb\xbf")
    return b"\n%b\n" % (source.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in source else source)


def outline(text: bytes) -> Outline:
    imports: list[Import] = []
    kept: list[re.Match[bytes]] = []
    position, inside, mixed = 0, None, b"'''" in text
    has_effects = steers = has_blocks = False
    for match in _STATEMENT.finditer(text):
        for quote in _TRIPLE_QUOTE.findall(text, position, match.start()) if mixed else ():
            inside = None if quote == inside else inside or quote
        if not mixed and text.count(b'"""', position, match.start()) % 2:
            inside = None if inside else b'"""'
        position, block = match.start(), match[5]
        if inside or (block and _NEVER_RUNS.match(block) and b"\nel" not in block):
            continue
        if block is None:
            imports += _imports(match, conditional=False)
            kept.append(match)
            continue
        has_effects = has_effects or not _ONLY_BINDS.match(block)
        steers = steers or ((b"_" in block or b"sys." in block) and bool(_STEERS_IMPORTS.search(block)))
        start = block.find(b"\nel") if _NEVER_RUNS.match(block) else 0
        if b"import" in block and (nested := list(_NESTED_IMPORT.finditer(block, start))):
            imports += (entry for statement in nested for entry in _imports(statement, conditional=True))
            kept.append(match)
            has_blocks = True
    return Outline(tuple(imports), _only(text, kept) if has_blocks else "", has_effects, steers)


def _only(text: bytes, statements: list[re.Match[bytes]]) -> str:
    parts, position = list[bytes](), 0
    for match in statements:
        parts += (b"\n" * text.count(b"\n", position, match.start()), match[0])
        position = match.end()
    return b"".join(parts)[1:].decode("utf-8", "replace")


def _imports(match: re.Match[bytes], *, conditional: bool) -> list[Import]:
    dots, module, names, plain = match.group(1, 2, 3, 4)
    words = names or plain or b""
    words = _ALIAS_OR_COMMENT.sub(b"", words) if b"#" in words or b" as " in words else words
    listed = words.translate(_PUNCTUATION_TO_SPACE).decode("utf-8", "replace").split()
    if plain is None:
        return [(len(dots), module.decode(), tuple(listed), conditional)]
    return [(0, name, (), conditional) for name in listed]
