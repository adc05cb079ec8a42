"""The data files, which tools/make_tables.py derives."""

from functools import cache
from pathlib import Path

DATA = Path(__file__).with_name("data")


@cache
def table(name: str) -> dict[str, frozenset[str]]:
    """The words under each `[heading]` of a data file."""
    blocks = (block.partition("]") for block in (DATA / name).read_text(encoding="utf-8").split("[")[1:])
    return {heading: frozenset(words.split()) for heading, _, words in blocks}
