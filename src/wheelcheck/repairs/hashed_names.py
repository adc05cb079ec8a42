"""This module puts a hash into a vendored library's name, so that no other library in the process can share it.

Loaders take two libraries of one name for the same library. If two wheels vendor the same `core.dll`, each linked to
its own `codec.dll`, the two copies must therefore get different names. So a hash covers a library's content and,
in turn, that of every library that it links to.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

Library = TypeVar("Library")

_HASH_LENGTH = 16


def hashed_name(name: str, label: str, hashed_texts: Iterable[str]) -> str:
    """Return a name such as `core-HASH.dll`, or with a label `libcore-LABEL-HASH.so.1`."""
    stem, suffix = _split_name(name)
    words = [word for word in (stem, label, _hash(hashed_texts)) if word]
    return "-".join(words) + suffix


def deep_digests(digests: Mapping[Library, str], links: Mapping[Library, Collection[Library]]) -> dict[Library, str]:
    """Return for each library a digest of its own digest and those of all that it links to, directly or not."""
    # Libraries that link to each other have no order, so they are merged into one group until no cycle is left.
    group_of = {library: frozenset([library]) for library in digests}
    order = None
    while order is None:
        needs = _links_between_groups(group_of, links)
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = error.args[1]
            merged = frozenset[Library]().union(*cycle)
            group_of.update(dict.fromkeys(merged, merged))

    group_digests: dict[frozenset[Library], str] = {}
    for group in order:
        of_members = sorted(digests[library] for library in group)
        of_needs = sorted(group_digests[needed] for needed in needs[group])
        group_digests[group] = _hash(of_members + of_needs)
    return {library: group_digests[group_of[library]] for library in digests}


def _links_between_groups(
    group_of: Mapping[Library, frozenset[Library]], links: Mapping[Library, Collection[Library]]
) -> dict[frozenset[Library], set[frozenset[Library]]]:
    needs: dict[frozenset[Library], set[frozenset[Library]]] = {}
    for library, group in group_of.items():
        needed = needs.setdefault(group, set())
        needed.update(group_of[linked] for linked in links[library])
        needed.discard(group)
    return needs


def _split_name(name: str) -> tuple[str, str]:
    """Split a library's name where its hash goes: before ".dll", or else before ".so.1" and the like."""
    if name.lower().endswith(".dll"):
        dot = name.rfind(".")
    else:
        dot = name.find(".")
    if dot <= 0:
        return name, ""
    return name[:dot], name[dot:]


def _hash(texts: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(texts).encode()).hexdigest()[:_HASH_LENGTH]
