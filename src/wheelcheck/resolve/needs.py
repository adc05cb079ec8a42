"""What is wanted, and what could satisfy it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelcheck.errors import InputError
from wheelcheck.machine.distribution import Distribution
from wheelcheck.resolve.offer import Download
from wheelcheck.resolve.urls import redact
from wheelcheck.target.target import Target


class Need(NamedTuple):
    """A requirement whose marker holds."""

    name: str
    specifier: SpecifierSet
    extras: frozenset[str] = frozenset()
    url: str | None = None

    def __str__(self) -> str:
        return f"{self.name} @ {redact(self.url)}" if self.url else f"{self.name}{self.specifier}"

    @property
    def exact(self) -> bool:
        return bool(self.url) or any(s.operator in ("==", "===") and "*" not in s.version for s in self.specifier)

    def __and__(self, other: Need) -> Need:
        return Need(self.name, self.specifier & other.specifier, self.extras | other.extras, self.url or other.url)


class Candidate:
    """Compared by identity, which keeps backtracking cheap. There is one for each file and set of extras."""

    __slots__ = ("extras", "name", "source", "url", "version")

    def __init__(
        self,
        name: str,
        version: Version,
        source: Download | Distribution,
        extras: frozenset[str] = frozenset(),
        url: str | None = None,
    ) -> None:
        self.name, self.version, self.source, self.extras = name, version, source, extras
        self.url = url
        """The direct reference that it comes from."""


Demand = tuple[Need, Candidate | None]
"""A need, and who has it. None stands for the user."""


def identify(item: Need | Candidate) -> str:
    """A project with extras is resolved as another one, which requires the plain project."""
    return f"{item.name}[{','.join(sorted(item.extras))}]" if item.extras else item.name


def needs_of(requirements: Iterable[Requirement], target: Target, extras: frozenset[str] = frozenset()) -> list[Need]:
    """The requirements whose markers hold on the target."""
    worlds, needs = [target.markers() | {"extra": extra} for extra in ("", *extras)], []
    for requirement in requirements:
        marker = requirement.marker
        try:
            applies = marker is None or any(map(marker.evaluate, worlds))
        except (ValueError, KeyError):
            cause = f"the marker of this requirement cannot be evaluated: {marker}"
            raise InputError(requirement.name, cause) from None
        if applies:
            wanted = frozenset(map(canonicalize_name, requirement.extras))
            needs.append(Need(canonicalize_name(requirement.name), requirement.specifier, wanted, requirement.url))
    return needs


def by_name(needs: Iterable[Need]) -> dict[str, list[Need]]:
    grouped: dict[str, list[Need]] = {}
    for need in needs:
        grouped.setdefault(need.name, []).append(need)
    return grouped


def version_of(distribution: Distribution) -> Version:
    try:
        return Version(distribution.version)
    except InvalidVersion:
        return Version("0")
