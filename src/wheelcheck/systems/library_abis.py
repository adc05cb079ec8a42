"""This module lists the packages whose C API broke at a major version, and the signs of a build for the old one."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from wheelcheck.systems.tables import DATA


class LibraryAbi(NamedTuple):
    """This record is an entry of data/library-abis.json. A clue is a string that `binary.clues` finds in a file."""

    title: str
    breaks_at: int
    """The major version that extensions for earlier ones do not work with."""
    built_for_it: list[str]
    """Any of these clues shows a build for that version or a later one."""
    checks_at_start: list[list[str]]
    """All clues of one list show an older build that fails as it is imported."""
    fails_its_importer: list[list[str]]
    """These show the same of a library that is no module: its check raises, and is not merely tested."""
    reaches_on_use: list[list[str]]
    """These show an older build that imports, and fails only when it uses the API."""
    users_see: str

    def is_broken_by(self, version: str) -> bool:
        major = version.partition(".")[0]
        return major.isdecimal() and int(major) >= self.breaks_at

    def shown_by(self, signs: Iterable[list[str]], clues: Iterable[str]) -> bool:
        """Tell whether a file with these clues is an older build, and has all the clues of one of the signs."""
        held = set(clues)
        if held.intersection(self.built_for_it):
            return False
        return any(held.issuperset(sign) for sign in signs)


@cache
def library_abis() -> Mapping[str, LibraryAbi]:
    """Return the entries by the name of their distribution."""
    entries = json.loads((DATA / "library-abis.json").read_bytes())
    return {name: LibraryAbi(**entry) for name, entry in entries.items()}
