"""This module reads binaries and writes tables."""

import textwrap
from pathlib import Path

from wheelcheck.binary import read_binary
from wheelcheck.binary.base import Binary, BytesImage

DATA = Path(__file__).resolve().parents[2] / "src" / "wheelcheck" / "systems" / "data"


def binary(path: Path) -> Binary:
    return read_binary(BytesImage(path.read_bytes()))[0]


def write_groups(name: str, groups: dict[str, set[str]]) -> None:
    """Write a table, which has a paragraph of words under each `[heading]`."""
    blocks = []
    for heading, words in sorted(groups.items()):
        paragraph = textwrap.fill(" ".join(sorted(words)), 120, break_on_hyphens=False, break_long_words=False)
        blocks.append(f"[{heading}]\n{paragraph}\n")
    (DATA / name).write_text("\n".join(blocks), encoding="utf-8")
