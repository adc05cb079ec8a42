"""This module defines what the resolver works on: needs, and the candidates that could meet them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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
    """A need is a requirement whose marker holds on the target. Its names are normalised."""

    name: str
    specifier: SpecifierSet
    extras: frozenset[str] = frozenset()
    url: str | None = None

    def __str__(self) -> str:
        if self.url:
            return f"{self.name} @ {redact(self.url)}"
        return f"{self.name}{self.specifier}"

    @property
    def exact(self) -> bool:
        """Tell whether this need pins one version or one URL."""
        if self.url:
            return True
        return any(clause.operator in ("==", "===") and "*" not in clause.version for clause in self.specifier)


def merge(needs: Sequence[Need]) -> Need:
    """Return the one need that asks for all that these needs of one project ask for."""
    name, specifier, extras, url = needs[0]
    for need in needs[1:]:
        specifier = specifier & need.specifier
        extras = extras | need.extras
        url = url or need.url
    return Need(name, specifier, extras, url)


class Candidate:
    """A candidate is a wheel, with a set of extras, that could be installed.

    There is one object for each, and they compare by identity, which keeps backtracking cheap.
    """

    __slots__ = ("extras", "name", "source", "url", "version")

    def __init__(
        self,
        name: str,
        version: Version,
        source: Download | Distribution,
        extras: frozenset[str] = frozenset(),
        url: str | None = None,
    ) -> None:
        self.name = name
        self.version = version
        self.source = source
        self.extras = extras
        self.url = url
        """The direct reference that it comes from."""


Demand = tuple[Need, Candidate | None]
"""A demand is a need and the candidate that has it. None stands for the user."""


def identify(item: Need | Candidate) -> str:
    """Return the key that a search uses. A project with extras counts as another one, which needs the plain one."""
    if not item.extras:
        return item.name
    return f"{item.name}[{','.join(sorted(item.extras))}]"


def needs_of(requirements: Iterable[Requirement], target: Target, extras: frozenset[str] = frozenset()) -> list[Need]:
    """Return a need for each requirement whose marker holds on the target, with these extras."""
    environments = [target.markers() | {"extra": extra} for extra in ("", *extras)]
    needs = []
    for requirement in requirements:
        marker = requirement.marker
        try:
            applies = marker is None or any(map(marker.evaluate, environments))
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
    """Return a distribution's version. One that cannot be parsed counts as 0."""
    try:
        return Version(distribution.version)
    except InvalidVersion:
        return Version("0")
