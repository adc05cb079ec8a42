"""This lexer reads every version of Python 3 in the same way, whichever one it runs on.

`tokenize` follows the host's grammar, and so misreads an f-string such as `f"{row["name"]}"` before Python 3.12.
This lexer tells only as much as is needed to find statements and to rewrite newer syntax. It accepts any text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

_MAX_NESTING = 32
_TOKEN = re.compile(
    r"""(?:[ \t\f]++|\\\n|\#.*+)*+
    (?: (?P<string>(?P<prefix>[rRbBuUfFtT]{0,2})(?P<quote>"{3}|'{3}|["']))
      | (?P<name>\w++)
      | (?P<opening>[(\[{])
      | (?P<closing>[)\]}])
      | (?P<newline>\n)
      | (?P<operator>\*\*|[=!<>]=|.)
    )""",
    re.VERBOSE,
)
_REST_OF_STRING = {
    '"': re.compile(r'(?:[^"\\\n]++|\\[\s\S])*+"?'),
    "'": re.compile(r"(?:[^'\\\n]++|\\[\s\S])*+'?"),
    '"""': re.compile(r'(?:[^"\\]++|\\[\s\S]|"(?!""))*+(?:""")?'),
    "'''": re.compile(r"(?:[^'\\]++|\\[\s\S]|'(?!''))*+(?:''')?"),
}
# A backslash does not escape a brace, but the braces of \N{DASH} open no field.
_MARK = re.compile(r"""\\N\{[\w -]*+\}|\\[^{}]|[{}'"\n]""")
_MARK_IF_RAW = re.compile(r"""\\[^{}]|[{}'"\n]""")
_CONVERSION = re.compile(r"(?:!(\w+))?(?:\s|#.*)*+")
_SPACE = re.compile(r"(?:\s|#.*)*+")
_CLAUSES = frozenset({"else", "elif", "except", "finally"})


class Kind(Enum):
    STRING = "string"
    NAME = "name"
    """This stands for a name, a keyword or a number."""
    OPENING = "opening"
    CLOSING = "closing"
    NEWLINE = "newline"
    OPERATOR = "operator"


_KINDS: dict[str | None, Kind] = {kind.value: kind for kind in Kind}


class Field(NamedTuple):
    """This is the part of a replacement field, such as `{width=!r:>10}`, that lies between the brace and the format."""

    start: int
    end: int
    expression: str
    label: str
    """This is the text that the field prints before its value, such as `width=`."""
    conversion: str


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int
    end: int
    prefix: str = ""
    """These are the letters before a string's opening quote."""
    fields: tuple[Field, ...] = ()


def tokens(text: str, position: int = 0, nesting: int = 0) -> Iterator[Token]:
    """Yields the tokens from `position` on, without spaces and comments."""
    while match := _TOKEN.match(text, position):
        kind = _KINDS[match.lastgroup]
        if kind is Kind.STRING:
            token = _string(text, match, nesting)
        else:
            start, end = match.span(match.lastindex or 0)
            token = Token(kind, text[start:end], start, end)
        position = token.end
        yield token


def _string(text: str, opening: re.Match[str], nesting: int) -> Token:
    prefix, quote, start = opening["prefix"], opening["quote"], opening.start("string")
    fields: list[Field] = []
    if nesting < _MAX_NESTING and not set(prefix).isdisjoint("fFtT"):
        end = _read_formatted(text, opening, fields, nesting)
    else:
        end = _end_of(_REST_OF_STRING[quote], text, opening.end())
    return Token(Kind.STRING, text[start:end], start, end, prefix, tuple(fields))


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _read_formatted(text: str, opening: re.Match[str], fields: list[Field], nesting: int) -> int:
    """Returns where an f-string or a t-string ends, and adds its fields to `fields`."""
    quote, position = opening["quote"], opening.end()
    marks = _MARK_IF_RAW if "r" in opening["prefix"].lower() else _MARK
    open_fields = 0
    while mark := marks.search(text, position):
        position = mark.end()
        if text.startswith(quote, mark.start()):
            return mark.start() + len(quote)
        if mark[0] == "\n" and len(quote) == 1 and not open_fields:
            return mark.start()
        if mark[0] == "{" and text.startswith("{", position) and not open_fields:
            position += 1
        elif mark[0] == "{":
            field = _read_field(text, position, nesting + 1)
            fields.append(field)
            position = field.end
            open_fields += 1
        elif mark[0] == "}" and open_fields:
            open_fields -= 1
    return len(text)


def _read_field(text: str, start: int, nesting: int) -> Field:
    end, depth = len(text), 0
    for token in tokens(text, start, nesting):
        if depth == 0 and token.text in ("}", "!", ":", "="):
            end = token.start
            break
        if token.kind is Kind.OPENING:
            depth += 1
        elif token.kind is Kind.CLOSING:
            depth -= 1
    expression, label = text[start:end], ""
    if text.startswith("=", end):
        end = _end_of(_SPACE, text, end + 1)
        label = text[start:end]
    conversion = _CONVERSION.match(text, end)
    assert conversion is not None
    return Field(start, conversion.end(), expression, label, conversion[1] or "")


def statement_starts(text: str) -> Iterator[int]:
    """Yields where each statement at the top level begins, except the first. A decorator begins its definition."""
    depth, at_line_start, follows_decorator = 0, True, True
    for token in tokens(text):
        if token.kind is Kind.NEWLINE:
            at_line_start = depth == 0
            continue
        is_unindented = token.start == 0 or text[token.start - 1] == "\n"
        if at_line_start and is_unindented and token.text not in _CLAUSES:
            if not follows_decorator:
                yield token.start
            follows_decorator = token.text == "@"
        at_line_start = False
        if token.kind is Kind.OPENING:
            depth += 1
        elif token.kind is Kind.CLOSING and depth:
            depth -= 1
