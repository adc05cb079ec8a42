"""Reading binaries, and writing tables."""

import textwrap
from pathlib import Path

from wheelcheck.binary import read_binary
from wheelcheck.binary.base import BytesImage

DATA = Path(__file__).resolve().parents[2] / "src" / "wheelcheck" / "systems" / "data"


def binary(path: Path):
    return read_binary(BytesImage(path.read_bytes()))[0]


def write_groups(name: str, groups: dict[str, set[str]]) -> None:
    """Paragraphs of words, each under a `[heading]`."""
    blocks = (
        f"[{heading}]\n{textwrap.fill(' '.join(sorted(words)), 120, break_on_hyphens=False, break_long_words=False)}\n"
        for heading, words in sorted(groups.items())
    )
    (DATA / name).write_text("\n".join(blocks), encoding="utf-8")
