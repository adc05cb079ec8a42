"""Where in a Python file the patch goes."""

from __future__ import annotations

import codecs
import io
import re
import tokenize
from collections.abc import Iterator

from wheelcheck.repairs.anchors import CUSTOM_MARKER
from wheelcheck.repairs.plan import RefusalError

_SKIPPED = (tokenize.COMMENT, tokenize.NL)


def _statements(text: str) -> Iterator[list[tokenize.TokenInfo]]:
    """The tokens of each simple statement, with the `;` or line end after it. Newer syntax further on is never read."""
    tokens: list[tokenize.TokenInfo] = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type not in _SKIPPED:
            tokens.append(token)
            # Only a docstring or an import can have to stay first, so other statements are not read to their end.
            ends = token.type in (tokenize.NEWLINE, tokenize.ENDMARKER) or token.string == ";"
            if ends or not _may_stay_first(tokens):
                yield tokens
                tokens = []


def _may_stay_first(tokens: list[tokenize.TokenInfo]) -> bool:
    words = [token.string for token in tokens[:2]]
    docstring = all(token.type == tokenize.STRING or token.string in "()" for token in tokens)
    return docstring or words == ["from", "__future__"][: len(words)]


def _insertion_point(text: str) -> tuple[int, int | None]:
    """The line before which the patch goes; with a column if it goes into the middle of that line."""
    point: tuple[int, int | None] | None = None
    for tokens in _statements(text):
        *body, end = tokens
        if not body or not _may_stay_first(body) or not (end.type == tokenize.NEWLINE or end.string == ";"):
            if point and point[1] is not None and end.type == tokenize.NEWLINE and not body:
                return end.end[0], None
            return point or (tokens[0].start[0] - 1, None)
        point = (end.end[0] - 1, end.end[1]) if end.string == ";" else (end.end[0], None)
    return point or (0, None)


def insert(source: bytes, patch: str, *, at_markers: bool) -> bytes:
    """Put the patch after the docstring and the `__future__` imports. Every other byte stays."""
    newline = ending[0] if (ending := re.search(rb"\r\n|\n|\r", source)) else b"\n"
    block = patch.encode().replace(b"\n", newline)
    if at_markers:
        return CUSTOM_MARKER.sub(lambda _: block, source)
    mark = codecs.BOM_UTF8 if source.startswith(codecs.BOM_UTF8) else b""
    lines = source[len(mark) :].splitlines(keepends=True)
    try:
        encoding = tokenize.detect_encoding(iter(lines).__next__)[0]
        line, column = _insertion_point("".join(raw.rstrip(b"\r\n").decode(encoding) + "\n" for raw in lines))
    except (SyntaxError, ValueError, LookupError, tokenize.TokenError) as error:
        raise RefusalError(f"it is not valid Python: {error}") from None
    before, after = b"".join(lines[:line]), b"".join(lines[line:])
    if column is not None:
        cut = len(lines[line].decode(encoding)[:column].encode(encoding))
        before, after = before + after[:cut], re.sub(rb"\A([ \t]|\\\r?\n)*", b"", after[cut:])
    return mark + before + (newline if before and not before.endswith((b"\n", b"\r")) else b"") + block + after
