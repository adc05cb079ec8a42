"""This package checks whether pip and uv install a wheel, and whether PyPI takes it, whatever its code does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from packaging.tags import Tag

from wheelcheck.checks.acceptance import container, dist_info, paths, pypi_metadata, tags
from wheelcheck.checks.acceptance.contents import ContentScan, Scanned
from wheelcheck.checks.acceptance.problems import Kind, Problem, findings_of
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.machine.machine import binaries_of
from wheelcheck.model import Finding
from wheelcheck.target.target import Target
from wheelcheck.wheelfile.archive import DamagedMemberError


class Acceptance:
    """The checks of one wheel. Make this before the replay, so that the members are read in the background.

    `targets` are those that the wheel is judged on. With `hashes`, every member is compared with RECORD's hash too.
    """

    def __init__(
        self, wheel: WheelDistribution, targets: Sequence[Target], facts: FactStore, *, hashes: bool = False
    ) -> None:
        self._distribution = wheel
        self._facts = facts
        self._binaries = {}
        for target in targets:
            for file in binaries_of(wheel, target.platform):
                self._binaries[file.name] = file
        # The binaries go first in the queue, since the replay waits for them.
        facts.prefetch(self._binaries.values(), fresh=True)
        self._scan = ContentScan(wheel.wheel, facts, self._binaries.keys(), hashes=hashes)

    def findings(self, *, rewritten: bool = False, platforms: Sequence[str] = ()) -> list[Finding]:
        """Judge the wheel as it is, or as it will be once a repair has `rewritten` it and given it these platforms."""
        wheel = self._distribution.wheel
        wheel_tags = wheel.tags
        if platforms:
            wheel_tags = frozenset(Tag(tag.interpreter, tag.abi, name) for tag in wheel.tags for name in platforms)
        found = [*self._problems, *tags.problems(wheel_tags), *paths.problems_on_windows(wheel, wheel_tags)]
        if rewritten:
            found = [problem for problem in found if not problem.cured_by_rewriting]
        if pypi_metadata.is_private(wheel):
            found = [problem for problem in found if problem.kind is not Kind.UPLOAD_REFUSED]
        return findings_of(found)

    def digests(self) -> Mapping[str, str]:
        """Return the hash of each member that was hashed, as RECORD spells it."""
        digests = {name: self._facts.get(file).digest for name, file in self._binaries.items()}
        return digests | self._scanned.digests

    def notes(self) -> Iterator[str]:
        """Say what PyPI refuses although the author may well have chosen it."""
        wheel = self._distribution.wheel
        yield from tags.notes(wheel.tags)
        if wheel.version.local:
            yield f"PyPI refuses a local version (+{wheel.version.local})"

    @cached_property
    def _scanned(self) -> Scanned:
        return self._scan.result()

    @cached_property
    def _problems(self) -> list[Problem]:
        """Return the problems that do not depend on the platform tags."""
        wheel = self._distribution.wheel
        found = [
            *container.problems(wheel.archive),
            *paths.problems(self._distribution),
            *pypi_metadata.problems(wheel),
        ]
        # The scan reports a file of .dist-info that cannot be read.
        with suppress(DamagedMemberError):
            found += dist_info.problems(wheel)
        found += self._scanned.problems
        return found
