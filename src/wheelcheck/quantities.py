"""Numbers of things, as people write and read them."""

import re
from collections.abc import Sequence

from wheelcheck.errors import UsageError


def parse_size(text: str, setting: str) -> int:
    """In bytes. `setting` is the flag or the variable, as it stands before the text."""
    if not (match := re.fullmatch(r"(\d{1,18}(?:\.\d{1,9})?) *(?:([kmgt])(i?))?b?", text.strip().lower())):
        raise UsageError(f"{setting}{text} is not a size such as 100MB or 1.5GiB")
    scale: int = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    return round(float(match[1]) * scale)


def counted(count: int, noun: str) -> str:
    """Such as "1 symbol", "3 libraries"."""
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def sized(size: int) -> str:
    """Such as "1.2 MB"."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if abs(size) >= scale:
            return f"{size / scale:.1f} {unit}"
    return counted(size, "byte")


def some_of(names: Sequence[str], shown: int = 3) -> str:
    """Such as "a, b, c and 4 more"."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if names[shown:] else "")
