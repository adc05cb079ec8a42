"""This module reads the files that a pylock.toml (PEP 751) pins."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import cast

from packaging.markers import Environment
from packaging.pylock import (
    Package,
    PackageArchive,
    PackageDirectory,
    PackageSdist,
    PackageVcs,
    PackageWheel,
    Pylock,
    PylockSelectError,
    PylockValidationError,
)
from packaging.utils import canonicalize_name

from wheelcheck.errors import InputError
from wheelcheck.resolve.offer import Download, Offer, best_digest, download_at, parse_offer
from wheelcheck.resolve.remarks import Remark, SkippedSource
from wheelcheck.storage import read_text
from wheelcheck.target.installable import installable_tags
from wheelcheck.target.target import Target

_Source = PackageVcs | PackageDirectory | PackageArchive | PackageWheel | PackageSdist


class Lock:
    """A lock file takes the place of the indexes: it offers the one file that it pins for each project."""

    def __init__(self, path: Path, extras: Iterable[str], remarks: list[Remark]) -> None:
        self._path = path
        self._remarks = remarks
        try:
            self._lock = Pylock.from_dict(tomllib.loads(read_text(path)))
        except (tomllib.TOMLDecodeError, PylockValidationError) as error:
            raise InputError(path, f"is not a valid lock file: {error}") from None
        self._extras = set(map(canonicalize_name, extras)).intersection(self._lock.extras or ())
        self._tags = cache(installable_tags)
        self._packages: dict[str, list[Package]] = {}
        for package in self._lock.packages:
            self._packages.setdefault(package.name, []).append(package)

    def _select(self, packages: Sequence[Package], target: Target) -> list[tuple[Package, _Source]]:
        """Select the target's files from some of the packages, so that one that is not needed cannot stop an audit."""
        part = replace(self._lock, packages=packages)
        environment = cast(Environment, target.markers())
        try:
            return list(part.select(environment=environment, tags=self._tags(target), extras=self._extras))
        except (ValueError, KeyError) as error:
            raise InputError(self._path, f"has a marker that cannot be evaluated: {error}") from None

    def _allows_python(self, target: Target) -> bool:
        allowed = self._lock.requires_python
        return allowed is None or allowed.contains(target.full_version)

    def on_locked_python(self, target: Target) -> Target:
        """Move the target to the latest patch release that the lock allows, since a lock may pin one."""
        for patch in range(target.patch, -1, -1):
            earlier = target._replace(patch=patch)
            if self._allows_python(earlier):
                return earlier
        return target

    def check_covers(self, target: Target) -> None:
        """Raise an error if the lock's `requires-python` or `environments` exclude the target, as installers do."""
        advice = ""
        if not target.pinned:
            advice = "; for another Python, pass --python-version"
        if not self._allows_python(target):
            reason = f"its requires-python is {self._lock.requires_python}"
            raise InputError(self._path, f"is not for {target.abi} on {target.tag}: {reason}{advice}")
        try:
            self._select([], target)
        except PylockSelectError as error:
            raise InputError(self._path, f"is not for {target.abi} on {target.tag}: {error}{advice}") from None

    def offers(self, name: str, target: Target) -> list[Offer]:
        try:
            return [self._offer(*selected) for selected in self._select(self._packages.get(name, []), target)]
        except PylockSelectError as error:
            entry = f"{name} of {self._path}, for {target.abi} on {target.tag},"
            self._remarks.append(SkippedSource(entry, str(error)))
            return []

    def _offer(self, package: Package, source: _Source) -> Offer:
        link = self._link(package, source)
        return parse_offer(link) or Offer(package.name, package.version, frozenset(), (), link)

    def _link(self, package: Package, source: _Source) -> Download:
        if isinstance(source, PackageVcs | PackageDirectory):
            # A source tree is never fetched, so it needs no location.
            return Download(package.name, "")
        if source.path:
            link = download_at(str(self._path.parent / source.path))
        else:
            link = download_at(source.url or "")
        if not isinstance(source, PackageArchive):
            link = link._replace(filename=source.filename)
        return link._replace(digest=best_digest(source.hashes), whole=True)
