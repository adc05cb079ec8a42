"""Source to syntax trees, keeping as much as the host's Python can parse."""

from __future__ import annotations

import ast
import re
import warnings
from importlib.util import decode_source
from typing import NamedTuple

from wheelcheck.machine.distribution import File

MAX_SOURCE_SIZE = 16 << 20
# A syntax tree takes some hundred times the memory of its source.
MAX_PARSED_SIZE = 1 << 20
_MAX_REPAIRS = 20
_STATEMENT_START = re.compile(r"(?!else\b|elif\b|except\b|finally\b)[A-Za-z_@]")
_AFTER_A_GAP = re.compile(rf"\n\n(?={_STATEMENT_START.pattern})")


class Parsed(NamedTuple):
    body: list[ast.stmt]
    lines: list[str]
    skipped: str = ""
    """The text that could not be parsed: newer syntax, or the end of a very long file."""


def parse_file(file: File) -> Parsed | None:
    """None if nothing of it can be parsed. Of generated bindings, the start is enough to see what they load."""
    if file.size > MAX_SOURCE_SIZE:
        return None
    try:
        text = decode_source(file.read())
    except (SyntaxError, ValueError, LookupError):
        return None
    if len(text) <= MAX_PARSED_SIZE:
        return parse_text(text)
    end = max((match.start() for match in _AFTER_A_GAP.finditer(text, 0, MAX_PARSED_SIZE)), default=0)
    start = parse_text(text[:end])
    return start and start._replace(skipped=start.skipped + text[end:])


def parse_text(text: str, repairs: int = _MAX_REPAIRS) -> Parsed | None:
    """Up to `repairs` statements that cannot be parsed are left out."""
    lines = text.split("\n")
    kept, skipped = list(lines), list[str]()
    for _ in range(repairs + 1):
        try:
            with warnings.catch_warnings(action="ignore"):
                return Parsed(ast.parse(text).body, lines, "\n".join(skipped))
        except (ValueError, RecursionError, MemoryError):
            return None
        except SyntaxError as error:
            at = min(max((error.lineno or 1) - 1, 0), len(kept) - 1)
        start = next((n for n in range(at, -1, -1) if _STATEMENT_START.match(kept[n])), 0)
        end = next((n for n in range(at + 1, len(kept)) if _STATEMENT_START.match(kept[n])), len(kept))
        skipped += kept[start:end]
        kept[start:end] = [""] * (end - start)
        text = "\n".join(kept)
    return None
