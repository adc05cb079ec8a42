"""A report by release: each cause once, with the wheels that have it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from wheelcheck.context.baseline import identity
from wheelcheck.model import Change, Finding, Report, TargetReport

T = TypeVar("T", bound=Hashable)
Wheels = tuple[TargetReport, ...]


class ReleaseCause(NamedTuple):
    finding: Finding
    """As the first of its wheels has it."""
    wheels: Wheels

    @property
    def breaks(self) -> bool:
        """A warning does so under `strict`, where no error has."""
        return self.finding.severity == "error" or any(
            not wheel.ok and all(finding.severity != "error" for finding in wheel.findings) for wheel in self.wheels
        )


class Release(NamedTuple):
    """The wheels of one version of one project, or else one target on its own."""

    wheels: Wheels

    @property
    def several(self) -> bool:
        return len(self.wheels) > 1

    @property
    def notes(self) -> dict[str, Wheels]:
        return _shared((note, wheel) for wheel in self.wheels for note in wheel.notes)

    @property
    def changes(self) -> list[tuple[list[Change], Wheels]]:
        """Of `diff`, with those that are alike together. A new finding is among the causes already."""
        alike: dict[Hashable, list[Change]] = {}
        having = []
        for wheel in self.wheels:
            for change in wheel.changes or ():
                if (change.kind, change.change) != ("finding", "added"):
                    key = _change_likeness(change, wheel)
                    alike.setdefault(key, []).append(change)
                    having.append((key, wheel))
        return [(alike[key], wheels) for key, wheels in _shared(having).items()]


def _change_likeness(change: Change, wheel: TargetReport) -> Hashable:
    if change.kind == "export":
        # Each system has a file of its own, under a name of its own.
        return change.kind, _stem(change.subject), wheel.systems
    return (change.kind, change.change) if change.kind == "platform" else change


def _stem(binary: str | None) -> str:
    """One module is _ext.pyd here and _ext.abi3.so there."""
    return identity("", None, binary)[1].partition(".")[0]


def _shared(pairs: Iterable[tuple[T, TargetReport]]) -> dict[T, Wheels]:
    found: dict[T, dict[int, TargetReport]] = {}
    for item, wheel in pairs:
        found.setdefault(item, {})[id(wheel)] = wheel
    return {item: tuple(wheels.values()) for item, wheels in found.items()}


def releases_of(report: Report) -> list[Release]:
    """Targets on their own come first, so that a report ends with its grids."""

    def key(number: int, target: TargetReport) -> Hashable:
        # What `repair` wrote and what `verify` loaded differ from wheel to wheel.
        alone = target.repair is not None or target.runs is not None
        return number if alone or target.build is None else (target.build.project, target.build.version)

    groups = _shared((key(number, target), target) for number, target in enumerate(report.targets))
    return sorted(map(Release, groups.values()), key=lambda release: release.several)


def likeness(finding: Finding) -> tuple[str, ...]:
    """What a cause keeps from wheel to wheel and from version to version."""
    owner = finding.involves[-1] if finding.owner and finding.involves else ""
    # Of the binaries that lack a GPU, only the first is named.
    binary = "" if finding.code == "missing-gpu-code" else _stem(finding.binary)
    return *identity(finding.code, finding.library, None), binary, owner


def causes_of(wheels: Sequence[TargetReport]) -> list[ReleaseCause]:
    """The wheels' own come before those inside dependencies, and errors before warnings."""
    first: dict[Hashable, Finding] = {}

    def keyed(wheel: TargetReport) -> Iterator[tuple[Hashable, TargetReport]]:
        seen = Counter[Hashable]()
        for finding in wheel.findings:
            subject = "" if finding.library or finding.binary else finding.message
            alike = likeness(finding), finding.severity, finding.symbols, subject
            # Two findings of one wheel are two causes, however alike.
            seen[alike] += 1
            first.setdefault((alike, seen[alike]), finding)
            yield (alike, seen[alike]), wheel

    shared = _shared(pair for wheel in wheels for pair in keyed(wheel))
    causes = (ReleaseCause(first[key], having) for key, having in shared.items())
    return sorted(causes, key=lambda cause: (bool(cause.finding.owner), cause.finding.severity))


def is_gone(wheel: TargetReport) -> bool:
    """Whether it stands for a wheel that only the older side of a `diff` has."""
    return any((change.kind, change.change) == ("platform", "removed") for change in wheel.changes or ())
