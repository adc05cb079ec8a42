"""This module parses and formats sizes and counts as people write them."""

import re
from collections.abc import Sequence

from wheelcheck.errors import UsageError

_SIZE = re.compile(r"(?P<number>\d{1,18}(?:\.\d{1,9})?) *(?:(?P<prefix>[kmgt])(?P<binary>i?))?b?")
_POWERS = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}


def parse_size(text: str, setting: str) -> int:
    """Return the bytes in a size such as "100MB". In an error, `setting` is the flag or variable before the text."""
    match = _SIZE.fullmatch(text.strip().lower())
    if match is None:
        raise UsageError(f"{setting}{text} is not a size such as 100MB or 1.5GiB")
    base = 1024 if match["binary"] else 1000
    scale: int = base ** _POWERS[match["prefix"]]
    return round(float(match["number"]) * scale)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 symbol" or "3 libraries"."""
    if count == 1:
        return f"1 {noun}"
    if noun.endswith("y"):
        return f"{count:,} {noun[:-1]}ies"
    return f"{count:,} {noun}s"


def sized(size: int) -> str:
    """Return a size with its unit, such as "1.2 MB"."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if abs(size) >= scale:
            return f"{size / scale:.1f} {unit}"
    return counted(size, "byte")


def some_of(names: Sequence[str], shown: int = 3) -> str:
    """Return the first few names and a count of the rest, such as "a, b, c and 4 more"."""
    text = ", ".join(names[:shown])
    if len(names) > shown:
        text += f" and {len(names) - shown:,} more"
    return text
