"""The distributions that get installed with a wheel."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import resolvelib
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelcheck.errors import InputError, UsageError
from wheelcheck.machine.distribution import Distribution, Shelf, WheelDistribution
from wheelcheck.machine.machine import Unresolved
from wheelcheck.options import Environment
from wheelcheck.resolve.catalog import Catalog
from wheelcheck.resolve.chooser import Candidate, Chooser, Need, Rules, needs_of
from wheelcheck.resolve.offer import Offer
from wheelcheck.resolve.settings import read_constraints, redact
from wheelcheck.target import Target

if TYPE_CHECKING:
    from wheelcheck.resolve.lock import Lock

_MAX_ROUNDS = 5_000


class Resolution(NamedTuple):
    distributions: tuple[Distribution, ...]
    declared: frozenset[str]
    unresolved: tuple[Unresolved, ...]


class Resolver:
    def __init__(self, options: Environment, catalog: Catalog, shelf: Shelf) -> None:
        self._options, self._catalog = options, catalog
        self._constraints = [c for path in options.constraint for c in read_constraints(Path(path))]
        self._with_wheels: list[WheelDistribution] = []
        self._with_requirements: list[Requirement] = []
        for text in (os.fspath(entry) for entry in options.with_):
            if text.endswith(".whl") and "@" not in text:
                self._with_wheels.append(shelf.open(Path(text)))
            else:
                try:
                    self._with_requirements.append(Requirement(text))
                except InvalidRequirement:
                    raise UsageError(f"--with {redact(text)} is neither a wheel nor a requirement") from None
        self._lock: Lock | None = None
        if options.lock:
            from wheelcheck.resolve import lock

            self._lock = lock.Lock(Path(options.lock))

    @cached_property
    def installed(self) -> Mapping[str, Any]:
        if not self._options.env:
            return {}
        from wheelcheck.host.installed import Installation

        installation = Installation(Path(self._options.env))
        if not installation.is_environment:
            raise InputError(self._options.env, "holds no site-packages folder (--env)")
        return installation.distributions

    def _chooser(
        self, subject: Distribution, target: Target, siblings: Sequence[WheelDistribution], pins: Iterable[Need] = ()
    ) -> Chooser:
        installable, options = target.installable_tags(), self._options
        fitting = {d.name: d for d in self._with_wheels if not d.wheel.tags.isdisjoint(installable)}
        for misfit in self._with_wheels:
            if misfit.name not in fitting:
                raise InputError(misfit.wheel.label, f"cannot be installed beside {subject.filename} (--with)")

        def preferred(name: str) -> Iterable[Distribution]:
            named = [d for d in siblings if d.name == name and not d.wheel.tags.isdisjoint(installable)]
            named.sort(key=lambda d: min(installable.get(tag, len(installable)) for tag in d.wheel.tags))
            yield from sorted(named, key=lambda d: d.wheel.version, reverse=options.resolution != "lowest")
            present = self.installed.get(name)
            if present and not (present.tags and present.tags.isdisjoint(installable)):
                yield present

        def offers(name: str) -> list[Offer]:
            return (
                self._lock.offers(name, target, frozenset(options.extra)) if self._lock else self._catalog.offers(name)
            )

        also = needs_of(self._with_requirements, target)
        rules = Rules(
            fixed={**fitting, subject.name: subject},
            preferred=preferred,
            offers=offers,
            overrides={need.name: need for need in (*also, *pins) if need.specifier or need.url},
            constraints=needs_of(self._constraints, target),
            lowest=options.resolution == "lowest",
            prereleases=options.pre,
            follow=not options.no_deps,
        )
        return Chooser(self._catalog, target, rules)

    def resolve(
        self,
        subject: Distribution,
        target: Target,
        siblings: Sequence[WheelDistribution],
        extras: Iterable[str],
        pin: tuple[str, Version] | None = None,
    ) -> Resolution:
        chooser = self._chooser(subject, target, siblings, [Need(pin[0], SpecifierSet(f"==={pin[1]}"))] if pin else [])
        roots = [Need(subject.name, SpecifierSet(), frozenset(map(canonicalize_name, extras)))]
        roots += (Need(wheel.name, SpecifierSet()) for wheel in self._with_wheels)
        roots += needs_of(self._with_requirements, target)
        unresolved: list[Unresolved] = []
        while True:
            try:
                resolver = resolvelib.Resolver(chooser, resolvelib.BaseReporter())
                chosen = resolver.resolve(chooser.effective(roots, None), _MAX_ROUNDS).mapping.values()
                break
            except resolvelib.ResolutionImpossible as conflict:
                unresolved.append(self._explain(conflict.causes, chooser, target, subject))
                if unresolved[-1].name in chooser.abandoned:
                    raise InputError(subject.filename, unresolved[-1].reason) from None
                chooser.abandoned.add(unresolved[-1].name)
            except resolvelib.ResolutionTooDeep:
                raise InputError(
                    subject.filename, "its requirements take too long to resolve; pin some with -c"
                ) from None
        for parent in (None, *chosen):
            for need in chooser.source_only.get(parent, ()):
                reason = f"{need} has a source archive, and no wheel for {_describe(target)}"
                unresolved.append(Unresolved(need.name, reason, has_source=True))
        declared = {need.name for c in chosen if c.name == subject.name for need in chooser.stated_needs(c)}
        sources = {candidate.name: candidate.source for candidate in chosen if candidate.name != subject.name}
        opened = (s if isinstance(s, Distribution) else self._catalog.open(s) for _, s in sorted(sources.items()))
        return Resolution(tuple(opened), frozenset(declared), tuple(dict.fromkeys(unresolved)))

    def _explain(self, causes: Iterable[Any], chooser: Chooser, target: Target, subject: Distribution) -> Unresolved:
        pairs: list[tuple[Need, Candidate | None]] = [(cause.requirement, cause.parent) for cause in causes]
        name = next((need.name for need, _ in pairs if need.name != subject.name), subject.name)
        pairs = [(need, parent) for need, parent in pairs if need.name == name]
        asks = {f"{parent.name} {parent.version}" if parent else "--with": need for need, parent in pairs}
        wanted = "; ".join(f"{who} requires {need}" for who, need in list(asks.items())[:4])
        limits = "".join(f"; a constraint says {c}" for c in needs_of(self._constraints, target) if c.name == name)
        offers = chooser.offers([pairs[0][0]])
        if not offers:
            found = f"no source offers {name}"
        elif versions := [c.version for c in chooser.candidates([Need(name, SpecifierSet())])]:
            found = f"no version from {min(versions)} to {max(versions)} satisfies that"
        else:
            tags = sorted({str(tag) for offer in offers for tag in offer.tags}, reverse=True)
            found = f"no wheel of {name} fits {_describe(target)}" + (
                f" (there is {', '.join(tags[:3])})" if tags else ""
            )
        return Unresolved(name, f"{wanted}{limits}, and {found}")

    def versions(
        self, subject: Distribution, target: Target, siblings: Sequence[WheelDistribution], name: str
    ) -> list[Candidate]:
        """Every version of a dependency that the subject allows, newest first."""
        chooser = self._chooser(subject, target, siblings)
        extras = frozenset(map(canonicalize_name, self._options.extra))
        stated = chooser.stated_needs(Candidate(subject.name, Version("0"), subject, extras))
        needs = chooser.effective([need for need in stated if need.name == name] or [Need(name, SpecifierSet())], None)
        unique = {candidate.version: candidate for candidate in chooser.candidates(needs)} if needs else {}
        return [unique[version] for version in sorted(unique, reverse=True)]


def _describe(target: Target) -> str:
    return f"{target.abi} on {target.tag}"
