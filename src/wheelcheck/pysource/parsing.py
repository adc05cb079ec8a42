"""This module turns source into syntax trees, in the same way on every host and for a file of any length.

A statement that cannot be parsed becomes an `Unparsed` node in its place, and costs no other statement.
"""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from importlib.util import decode_source
from typing import NamedTuple

from wheelcheck.machine.distribution import File
from wheelcheck.pysource.lexing import statement_starts
from wheelcheck.pysource.newer_syntax import rewrite

MAX_SOURCE_SIZE = 16 << 20
MAX_PARSED_SIZE = 1 << 20
"""A tree takes about a hundred times the memory of its source, so the tree of a longer text is not kept."""
_PIECE_SIZE = 256 << 10
_MAX_PUNCTUATION = 600_000
"""This limits the tree of one statement. Punctuation predicts its size better than length, which counts comments."""
_GRAMMAR = (3, 11)
_NAME = re.compile(r"[^\W\d]\w*")
_ASSIGNED = re.compile(r"\b(\w++) *+[-+*/%|&]?=(?!=)")


class Unparsed(ast.stmt):
    """This is a statement that is not valid in any known version of Python, or is too large to parse."""

    _fields = ("mentions",)
    mentions: list[ast.expr]
    """Each word is here as a name and as an attribute, so that code which looks for references finds it."""
    words: frozenset[str] | None
    """This is None if the text could not even be read."""
    assigned: frozenset[str]
    """These are the names that it seems to assign to."""
    reason: str


class _Piece(NamedTuple):
    """A piece is a run of whole statements."""

    text: str
    first_line: int
    last_line: int


class Parsed:
    """This holds the statements of a module. Those of a long one are parsed piece by piece, each time they are read."""

    def __init__(self, body: list[ast.stmt], lines: list[str], pieces: tuple[_Piece, ...] = ()) -> None:
        self.lines = lines
        self._body = body
        self._pieces = pieces

    @property
    def body(self) -> list[ast.stmt]:
        return list(self.statements())

    def statements(self) -> Iterator[ast.stmt]:
        """Yields the body without holding all of it in memory."""
        yield from self._body
        for piece in self._pieces:
            yield from _parse_piece(piece)

    def between(self, first_line: int, last_line: int) -> list[ast.stmt]:
        """Returns the statements that have a part in these lines."""
        nodes = list(self._body)
        for piece in self._pieces:
            if piece.first_line <= last_line and first_line <= piece.last_line:
                nodes += _parse_piece(piece)
        return [node for node in nodes if node.lineno <= last_line and first_line <= (node.end_lineno or first_line)]


def parse_file(file: File) -> Parsed:
    if file.size > MAX_SOURCE_SIZE:
        return _unread(f"a file of more than {MAX_SOURCE_SIZE >> 20} MiB")
    try:
        text = decode_source(file.read())
    except (SyntaxError, ValueError, LookupError):
        return _unread("a file that is not in the encoding that it declares")
    lines = text.split("\n")
    if len(text) <= MAX_PARSED_SIZE:
        return Parsed(_parse_piece(_Piece(text, 1, len(lines))), lines)
    return Parsed([], lines, tuple(_split(text, 1, _PIECE_SIZE)))


def parse_text(text: str) -> Parsed | None:
    """Returns None unless all of the text is valid."""
    body = _parse(text)
    if body is None:
        return None
    return Parsed(body, text.split("\n"))


def _split(text: str, line: int, size: int) -> Iterator[_Piece]:
    """Cuts a text that begins at `line` between its statements, into pieces of at least `size` characters."""
    start = 0
    for end in (*statement_starts(text), len(text)):
        if end - start >= size or end == len(text):
            line_ends = text.count("\n", start, end)
            yield _Piece(text[start:end], line, line + max(line_ends - 1, 0))
            start, line = end, line + line_ends


def _parse_piece(piece: _Piece) -> list[ast.stmt]:
    if not _is_too_large(piece.text):
        body = _parse("\n" * (piece.first_line - 1) + piece.text)
        if body is not None:
            return body
    body = []
    for statement in _split(piece.text, piece.first_line, 1):
        body += _parse_statement(statement)
    return body


def _parse_statement(statement: _Piece) -> list[ast.stmt]:
    if _is_too_large(statement.text):
        return [_unparsed(statement, "a statement that is too large to parse")]
    body = _parse(statement.text)
    if body is None:
        return [_unparsed(statement, "code that cannot be parsed")]
    for node in body:
        ast.increment_lineno(node, statement.first_line - 1)
    return body


def _is_too_large(text: str) -> bool:
    return len(text) > _MAX_PUNCTUATION and sum(map(text.count, "\n([,.=")) > _MAX_PUNCTUATION


def _parse(text: str) -> list[ast.stmt] | None:
    # Python 3.15 accepts its own additions under any `feature_version`, so there the text is always rewritten.
    if sys.version_info < (3, 15) and (tree := _parse_as_written(text)):
        return tree.body
    rewritten = rewrite(text)
    tree = _parse_as_written(rewritten.text)
    if tree is None:
        return None
    rewritten.annotate(tree)
    return tree.body


def _parse_as_written(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, feature_version=_GRAMMAR)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _unparsed(piece: _Piece, reason: str) -> Unparsed:
    words = frozenset(_NAME.findall(piece.text))
    node = _placeholder(piece, words, reason)
    node.assigned = frozenset(_ASSIGNED.findall(piece.text))
    for word in sorted(words):
        node.mentions.append(ast.Attribute(ast.Name(word, ast.Load()), word, ast.Load()))
    return node


def _unread(reason: str) -> Parsed:
    return Parsed([_placeholder(_Piece("", 1, 1), None, reason)], [])


def _placeholder(piece: _Piece, words: frozenset[str] | None, reason: str) -> Unparsed:
    node = Unparsed.__new__(Unparsed)
    node.lineno, node.end_lineno = piece.first_line, piece.last_line
    node.mentions, node.assigned = [], frozenset()
    node.words, node.reason = words, reason
    return node
