"""This module checks the libraries that cannot work without companions, which they open by name."""

from __future__ import annotations

import json
import re
from functools import cache
from typing import NamedTuple

from wheelcheck.binary.base import Binary
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf, stem, unhashed
from wheelcheck.systems.tables import DATA


class _Row(NamedTuple):
    """This record is a row of data/companions.json. Its patterns are regular expressions for a library's `stem`."""

    title: str
    library: str
    needs: str
    """Each name in the library that matches this is required. So the library itself says which versions."""
    stand_ins: str = ""
    """With one of these, the library works on some machines or with some settings."""


class Lacking(NamedTuple):
    """This record lists the companions of one library that are not installed."""

    title: str
    names: tuple[str, ...]
    is_fatal: bool
    """Whether the library cannot work at all."""


@cache
def _table() -> list[_Row]:
    return [_Row(**row) for row in json.loads((DATA / "companions.json").read_text(encoding="utf-8"))]


def lacking_companions(system: System, name: str, binary: Binary) -> list[Lacking]:
    """Return what the library of this file name needs, and neither the machine has nor is assumed."""
    if not binary.opened_names:
        return []
    found = []
    for row in _table():
        if not re.fullmatch(row.library, stem(name)):
            continue
        needed = _named(name, binary, row.needs)
        absent = [companion for companion in needed if not _is_supplied(system, binary, companion)]
        if not absent:
            continue
        has_stand_in = any(_is_supplied(system, binary, other) for other in _named(name, binary, row.stand_ins))
        found.append(Lacking(row.title, tuple(absent), is_fatal=absent == needed and not has_stand_in))
    return found


def _named(name: str, binary: Binary, pattern: str) -> list[str]:
    """Return the names in a library that match a pattern of the table."""
    major = re.search(r"\.so(\.\d+)", name)
    names = []
    for opened in map(leaf, binary.opened_names):
        if "%" in opened or not re.fullmatch(pattern, stem(opened)):
            continue
        # cuDNN holds "libcudnn_ops.so", and appends its own version.
        if major and opened.endswith(".so"):
            opened += major[1]
        names.append(opened)
    return list(dict.fromkeys(names))


def _is_supplied(system: System, binary: Binary, name: str) -> bool:
    if system.assumed(name) or system.machine.files.named(name):
        return True
    # A renamed copy of a name that the library holds in full is a finding of its own.
    if name not in map(leaf, binary.opened_names):
        return False
    old_names = [unhashed(file.basename) for file in system.machine.own_binaries]
    return any(f"{old_name}.".startswith(f"{name.lower()}.") for old_name in old_names)
