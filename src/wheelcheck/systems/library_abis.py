"""Packages whose C API changed between major versions, and how an extension for the old one is known."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from wheelcheck.systems.tables import DATA


class LibraryAbi(NamedTuple):
    title: str
    breaks_at: int
    """The major version that extensions for earlier ones do not work with."""
    built_for_it: list[str]
    """Any of these clues shows a build for that version or a later one."""
    checks_at_start: list[list[str]]
    """All clues of one list show an older build that fails as it is imported."""
    fails_its_importer: list[list[str]]
    """The same for a library that is no module: its check raises, and is not merely tested."""
    reaches_on_use: list[list[str]]
    users_see: str

    def is_broken_by(self, version: str) -> bool:
        major = version.partition(".")[0]
        return major.isdecimal() and int(major) >= self.breaks_at

    def shown_by(self, signs: Iterable[list[str]], clues: Iterable[str]) -> bool:
        held = set(clues)
        return held.isdisjoint(self.built_for_it) and any(map(held.issuperset, signs))


@cache
def library_abis() -> Mapping[str, LibraryAbi]:
    """By the name of the distribution."""
    return {name: LibraryAbi(**abi) for name, abi in json.loads((DATA / "library-abis.json").read_bytes()).items()}
