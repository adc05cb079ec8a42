"""This module groups a report's wheels into releases, and the findings of a release into causes.

If twelve wheels of one release all lack core.dll, people are shown one cause with its twelve wheels.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from wheelcheck.context.baseline import identity
from wheelcheck.model import Change, Finding, Report, TargetReport

T = TypeVar("T", bound=Hashable)
Wheels = tuple[TargetReport, ...]


class ReleaseCause(NamedTuple):
    """A finding, as the first of its wheels has it, with all the wheels that have it."""

    finding: Finding
    wheels: Wheels

    @property
    def breaks(self) -> bool:
        """Tell whether this cause makes a wheel fail. Under `strict`, a warning fails a wheel that has no error."""
        if self.finding.severity == "error":
            return True
        for wheel in self.wheels:
            has_error = any(finding.severity == "error" for finding in wheel.findings)
            if not wheel.ok and not has_error:
                return True
        return False


class ChangeGroup(NamedTuple):
    """One change that `diff` found, as each of several wheels has it."""

    changes: list[Change]
    wheels: Wheels


class Release(NamedTuple):
    """The wheels of one version of one project, or else one target on its own."""

    wheels: Wheels

    @property
    def has_several_wheels(self) -> bool:
        return len(self.wheels) > 1

    @property
    def notes(self) -> dict[str, Wheels]:
        """Return each note with the wheels that have it."""
        pairs = []
        for wheel in self.wheels:
            for note in wheel.notes:
                pairs.append((note, wheel))
        return _wheels_by_key(pairs)

    @property
    def changes(self) -> list[ChangeGroup]:
        """Return the changes that `diff` found, with those that are alike in one group."""
        changes_by_key: dict[Hashable, list[Change]] = {}
        pairs = []
        for wheel in self.wheels:
            for change in wheel.changes or ():
                # A new finding is among the causes already.
                if change.kind == "finding" and change.change == "added":
                    continue
                key = _change_key(change, wheel)
                changes_by_key.setdefault(key, []).append(change)
                pairs.append((key, wheel))
        return [ChangeGroup(changes_by_key[key], wheels) for key, wheels in _wheels_by_key(pairs).items()]


def _change_key(change: Change, wheel: TargetReport) -> Hashable:
    """Return a value that is equal for the changes which are shown as one."""
    if change.kind == "export":
        # Each system has a file of its own, under a name of its own.
        return change.kind, _stem(change.subject), wheel.systems
    if change.kind == "platform":
        return change.kind, change.change
    return change


def _stem(binary: str | None) -> str:
    """Return the name that a binary has in every wheel, such as "_ext" for both _ext.pyd and _ext.abi3.so."""
    _, name = identity("", None, binary)
    return name.partition(".")[0]


def _wheels_by_key(pairs: Iterable[tuple[T, TargetReport]]) -> dict[T, Wheels]:
    """Collect the wheels of each key, each wheel once."""
    # Reports are told apart by `id`, since hashing a whole report is slow.
    found: dict[T, dict[int, TargetReport]] = {}
    for key, wheel in pairs:
        found.setdefault(key, {})[id(wheel)] = wheel
    return {key: tuple(wheels.values()) for key, wheels in found.items()}


def releases_of(report: Report) -> list[Release]:
    """Group the targets into releases. Targets on their own come first, so that a report ends with its grids."""
    pairs: list[tuple[Hashable, TargetReport]] = []
    for position, target in enumerate(report.targets):
        # What `repair` wrote and what `verify` loaded differ from wheel to wheel.
        if target.build is None or target.repair is not None or target.runs is not None:
            pairs.append((position, target))
        else:
            pairs.append(((target.build.project, target.build.version), target))
    releases = [Release(wheels) for wheels in _wheels_by_key(pairs).values()]
    return sorted(releases, key=lambda release: release.has_several_wheels)


def cause_key(finding: Finding) -> tuple[str, ...]:
    """Return what stays the same of a cause from wheel to wheel, and from version to version."""
    owner = ""
    if finding.owner and finding.involves:
        owner = finding.involves[-1]
    binary = _stem(finding.binary)
    if finding.code == "missing-gpu-code":
        # The finding names only the first of the binaries that lack the GPU.
        binary = ""
    return *identity(finding.code, finding.library, None), binary, owner


def causes_of(wheels: Sequence[TargetReport]) -> list[ReleaseCause]:
    """Return each cause once: the wheels' own before those inside dependencies, and errors before warnings."""
    first_findings: dict[Hashable, Finding] = {}
    pairs: list[tuple[Hashable, TargetReport]] = []
    for wheel in wheels:
        seen: Counter[Hashable] = Counter()
        for finding in wheel.findings:
            # Only its message tells apart a finding that names no file.
            message = "" if finding.library or finding.binary else finding.message
            likeness = cause_key(finding), finding.severity, finding.symbols, message
            # Two findings of one wheel are two causes, however alike.
            seen[likeness] += 1
            key = likeness, seen[likeness]
            first_findings.setdefault(key, finding)
            pairs.append((key, wheel))
    causes = [ReleaseCause(first_findings[key], affected) for key, affected in _wheels_by_key(pairs).items()]
    return sorted(causes, key=lambda cause: (bool(cause.finding.owner), cause.finding.severity))


def is_gone(wheel: TargetReport) -> bool:
    """Tell whether the report stands for a wheel that only the older side of a `diff` has."""
    return any(change.kind == "platform" and change.change == "removed" for change in wheel.changes or ())
