"""What the targets of one call share: open wheels, caches, the resolver."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from wheelcheck.api.policy import Gate
from wheelcheck.cache import Cache
from wheelcheck.errors import InputError, UsageError, WheelcheckError, describe
from wheelcheck.loader import system_of
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import Distribution, Shelf, WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.machine.machine import Machine, Setup, binaries_of
from wheelcheck.model import Finding, Package, Report, TargetReport
from wheelcheck.options import Environment, Policy, Progress, StrPath
from wheelcheck.platforms import LAYOUTS
from wheelcheck.rules import judge
from wheelcheck.startup.replay import Replayer
from wheelcheck.startup.sources import Sources
from wheelcheck.target import Target, targets_for

if TYPE_CHECKING:
    from packaging.version import Version

    from wheelcheck.resolve.catalog import Catalog
    from wheelcheck.resolve.resolver import Resolver

Targets = StrPath | Iterable[StrPath]
Work = Callable[["Session", str, WheelDistribution], TargetReport]
_SOURCE_ARCHIVES = (".tar.gz", ".zip", ".tar.bz2", ".tgz")
_RELEASE = re.compile(r"[\w.-]+ *(===?|[<>]=?|[~!]=)[^/\\]+")


class Subject(NamedTuple):
    """One thing that a target stands for: a wheel to work on, or else the report that ends it."""

    path: str
    wheel: WheelDistribution | None = None
    verdict: TargetReport | None = None


class Examination(NamedTuple):
    machine: Machine
    trace: Trace
    findings: tuple[Finding, ...]


class Session:
    def __init__(self, environment: Environment | None, policy: Policy | None, progress: Progress | None) -> None:
        self.options = options = environment or Environment()
        self.gate = Gate(policy or Policy())
        self.progress = progress or Progress()
        self.python = _python_version(options.python_version)
        if options.layout not in LAYOUTS or options.resolution not in ("highest", "lowest", "all"):
            raise UsageError(f"unknown layout or resolution: {options.layout}, {options.resolution}")
        self.cache = Cache(Path(options.cache_dir) if options.cache_dir else None, enabled=not options.no_cache)
        self.shelf = Shelf()
        self.facts = FactStore(self.cache, self.progress)
        self.replayer = Replayer(Sources(self.cache))
        self.siblings: list[WheelDistribution] = []

    def __enter__(self) -> Self:
        options = self.options
        try:
            if options.constraint or options.with_ or options.lock or options.env or options.exclude_newer:
                # Faults in these are faults of the whole call, not of one target.
                self.resolver.installed  # noqa: B018
        except WheelcheckError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.facts.close()
        self.shelf.close()
        if "catalog" in vars(self):
            self.catalog.close()
        self.cache.close()

    @cached_property
    def catalog(self) -> Catalog:
        from wheelcheck.resolve.catalog import Catalog

        return Catalog(self.options, self.cache, self.progress, self.shelf)

    @cached_property
    def resolver(self) -> Resolver:
        from wheelcheck.resolve.resolver import Resolver

        return Resolver(self.options, self.catalog, self.shelf)

    # From targets to wheels.

    def subjects(
        self, targets: Targets, platforms: Sequence[str] = (), python: tuple[int, int] | None = None
    ) -> list[Subject]:
        """Open every target. They become each other's siblings."""
        found: dict[object, Subject] = {}
        for target in [targets] if isinstance(targets, str | os.PathLike) else targets:
            text = os.fspath(target)
            try:
                for subject in self._expand(text, platforms, python):
                    found.setdefault(subject.wheel or subject.path, subject)
            except WheelcheckError as error:
                found[text] = Subject(text, verdict=failed(text, error))
        self.siblings = [subject.wheel for subject in found.values() if subject.wheel]
        return list(found.values())

    def _expand(self, text: str, platforms: Sequence[str], python: tuple[int, int] | None) -> Iterator[Subject]:
        if os.path.isdir(text):
            try:
                names = sorted(name for name in os.listdir(text) if name.lower().endswith((".whl", *_SOURCE_ARCHIVES)))
            except OSError as error:
                raise InputError(text, describe(error)) from None
            if not any(name.lower().endswith(".whl") for name in names):
                raise InputError(text, "this folder holds no wheel")
            yield from (self._open(os.path.join(text, name)) for name in names)
        elif os.path.lexists(text):
            yield self._open(text)
        elif _RELEASE.fullmatch(text) and not text.endswith(".whl"):
            from wheelcheck.resolve.releases import release_wheels

            python = self.python or python or sys.version_info[:2]
            platforms = self.options.platform or platforms
            for link in release_wheels(self.catalog, text, platforms, python, prereleases=self.options.pre):
                yield Subject(link.filename, self.catalog.open(link))
        elif re.search(r"[*?[]", text):
            folder, pattern = os.path.split(text)
            literal = os.path.join(glob.escape(folder), pattern) if os.path.isdir(folder) else text
            if not (matches := sorted(glob.glob(literal, recursive=True))):
                raise InputError(text, "no file matches this pattern")
            yield from (self._open(match) for match in matches if not os.path.isdir(match))
        else:
            raise InputError(text, "no such file or folder")

    def _open(self, path: str) -> Subject:
        if path.lower().endswith(_SOURCE_ARCHIVES):
            return Subject(
                path, verdict=TargetReport(path=path, ok=True, skipped=True, notes=("skipped: a source archive",))
            )
        try:
            return Subject(path, self.shelf.open(Path(path)))
        except InputError as error:
            return Subject(path, verdict=failed(path, error))

    def targets_of(self, wheel: WheelDistribution) -> tuple[Target, ...]:
        return targets_for(wheel.wheel.tags, self.python, self.options.layout, wheel.metadata.allows_python)

    def each(self, subjects: Sequence[Subject], work: Work) -> Report:
        """One bad target does not stop the others."""
        for _, wheel, _ in subjects:
            if wheel and (machines := self.targets_of(wheel)):
                self.facts.prefetch(binaries_of(wheel, machines[0].platform), fresh=True)
        reports = []
        for subject in subjects:
            try:
                reports.append(work(self, subject.path, subject.wheel) if subject.wheel else subject.verdict)
            except WheelcheckError as error:
                reports.append(failed(subject.path, error))
        return Report(tuple(filter(None, reports)), self.gate.unused())

    # From a wheel to findings.

    def setup(
        self, subject: Distribution, target: Target, extras: Sequence[str] = (), pin: tuple[str, Version] | None = None
    ) -> Setup:
        options = self.options
        setup = Setup(target, subject, assumed=tuple(options.assume))
        if not (subject.metadata.requires_dist or options.with_):
            return setup
        subject.metadata.validate()
        found = self.resolver.resolve(subject, target, self.siblings, (*options.extra, *extras), pin)
        return setup._replace(dependencies=found.distributions, declared=found.declared, unresolved=found.unresolved)

    def examine(self, setup: Setup, *, only: Sequence[str] = (), first: Sequence[str] = ()) -> Examination:
        machine = Machine(setup, self.facts)
        self.facts.prefetch(machine.own_binaries, fresh=True)
        self.replayer.prepare(machine)
        trace = self.replayer.replay(machine, only=only, first=first)
        return Examination(machine, trace, judge(system_of(machine), trace))

    def conclude(self, path: str, machines: Sequence[Machine], findings: Iterable[Finding]) -> TargetReport:
        """The report on one target, after the policy has had its say."""
        kept, suppressed = self.gate.filter(machines[0].subject.name, findings)
        installed = {d.filename: d for machine in machines for d in machine.setup.dependencies if d.version}
        return TargetReport(
            path=path,
            ok=self.gate.passes(kept),
            findings=kept,
            suppressed=suppressed,
            environment=tuple(
                Package(d.metadata.name or d.name, d.version, d.filename, d.origin) for d in installed.values()
            ),
            machine=" and ".join(describe_target(machine.target) for machine in machines),
        )


def describe_target(target: Target) -> str:
    return target.expand(f"{target.platform.name} {target.arch}, Python {{x}}.{{y}}{{t}}, {target.layout}")


def failed(path: str, error: WheelcheckError) -> TargetReport:
    return TargetReport(path=path, ok=False, error=str(error))


def unmodelled(path: str, wheel: WheelDistribution) -> TargetReport:
    """The report on a wheel that has no targets."""
    if wheel.wheel.pure:
        wheel.metadata.validate()
        return TargetReport(path=path, ok=True, notes=("a pure wheel: no native code to check",))
    return TargetReport(
        path=path, ok=True, skipped=True, notes=("skipped: this platform or interpreter is not modelled",)
    )


def _python_version(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"3\.?(\d{1,2})(\.\d+)?t?", text)):
        raise UsageError(f"--python-version {text} is not a version such as 3.12")
    return 3, int(match[1])
