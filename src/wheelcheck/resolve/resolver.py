"""The distributions that get installed with a wheel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial, reduce
from operator import and_
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelcheck.errors import InputError
from wheelcheck.machine.distribution import Distribution, WheelDistribution
from wheelcheck.machine.machine import Unresolved
from wheelcheck.options import Environment
from wheelcheck.resolve.additions import read_additions
from wheelcheck.resolve.catalog import Catalog
from wheelcheck.resolve.chooser import Chooser
from wheelcheck.resolve.finder import CandidateFinder, SearchTerms
from wheelcheck.resolve.greedy import first_choices
from wheelcheck.resolve.needs import Candidate, Demand, Need, by_name, needs_of, version_of
from wheelcheck.resolve.remarks import Remark, Unhonoured
from wheelcheck.resolve.unresolved import source_only, unmet
from wheelcheck.target.installable import installable_on
from wheelcheck.target.target import Target

if TYPE_CHECKING:
    from wheelcheck.host.installed import InstalledDistribution
    from wheelcheck.resolve.lock import Lock


class Resolution(NamedTuple):
    distributions: tuple[Distribution, ...]
    declared: frozenset[str]
    unresolved: tuple[Unresolved, ...]
    remarks: tuple[Remark, ...]


class Resolver:
    def __init__(self, options: Environment, catalog: Catalog) -> None:
        self._options, self._catalog = options, catalog
        self._additions = read_additions(options.with_, catalog.opener)
        self._constraints: dict[Target, dict[str, list[Need]]] = {}
        self._siblings: tuple[Sequence[WheelDistribution], dict[str, list[WheelDistribution]]] = (), {}
        self._lock: Lock | None = None
        if options.lock:
            from wheelcheck.resolve import lock

            self._lock = lock.Lock(Path(options.lock), options.extra, catalog.remarks)

    @cached_property
    def installed(self) -> Mapping[str, InstalledDistribution]:
        if not self._options.env:
            return {}
        from wheelcheck.host.installed import Installation

        installation = Installation(Path(self._options.env))
        if not installation.is_environment:
            raise InputError(self._options.env, "holds no site-packages folder (--env)")
        return installation.distributions

    def on_locked_python(self, target: Target) -> Target:
        """Returns the target with a patch release of Python that the lock file allows, if there is a lock file."""
        if self._lock is None:
            return target
        return self._lock.on_locked_python(target)

    def _by_project(self, siblings: Sequence[WheelDistribution]) -> Mapping[str, list[WheelDistribution]]:
        if self._siblings[0] is not siblings:
            self._siblings = siblings, {}
            for sibling in siblings:
                self._siblings[1].setdefault(sibling.name, []).append(sibling)
        return self._siblings[1]

    def _preferred(self, target: Target, siblings: Sequence[WheelDistribution], name: str) -> Iterator[Distribution]:
        """What is at hand: the call's other wheels, then the installed environment."""
        installable, wheels = installable_on(target), self._by_project(siblings).get(name, ())
        ranks = {wheel: rank for wheel in wheels if (rank := installable.rank(wheel.wheel.tags))}
        named = sorted(ranks, key=ranks.__getitem__)
        yield from sorted(named, key=lambda d: d.wheel.version, reverse=self._options.resolution != "lowest")
        present = self.installed.get(name)
        if present and (not present.tags or installable.rank(present.tags)):
            yield present

    def _constraints_on(self, target: Target) -> Mapping[str, list[Need]]:
        """An exact version or a URL from --with wins over them."""
        if target not in self._constraints:
            constraints = by_name(needs_of(self._catalog.constraints, target))
            pins = [Need(wheel.name, SpecifierSet(f"=={wheel.version}")) for wheel in self._additions.wheels]
            for pin in (need for need in (*pins, *needs_of(self._additions.requirements, target)) if need.exact):
                for constraint in constraints.pop(pin.name, ()):
                    if constraint.url or not all(constraint.specifier.contains(c.version, True) for c in pin.specifier):
                        self._catalog.remarks.append(Unhonoured(f"the constraint {constraint}", f"--with {pin} wins"))
            self._constraints[target] = constraints
        return self._constraints[target]

    def _chooser(
        self, subject: Distribution, target: Target, siblings: Sequence[WheelDistribution], pins: Iterable[Need] = ()
    ) -> Chooser:
        installable, options, wheels = installable_on(target), self._options, self._additions.wheels
        fitting = {d.name: d for d in wheels if installable.rank(d.wheel.tags)}
        for misfit in wheels:
            if misfit.name not in fitting:
                raise InputError(misfit.wheel.label, f"cannot be installed beside {subject.filename} (--with)")
        if self._lock:
            self._lock.check_covers(target)
        terms = SearchTerms(
            subject=subject,
            fixed={**fitting, subject.name: subject},
            preferred=partial(self._preferred, target, siblings),
            offers=partial((self._lock or self._catalog).offers, target=target),
            constraints=self._constraints_on(target),
            lowest=options.resolution == "lowest",
            prereleases=self._catalog.settings.prereleases,
        )
        also = (reduce(and_, needs) for needs in by_name(needs_of(self._additions.requirements, target)).values())
        overrides = {need.name: need for need in (*also, *pins) if need.specifier or need.url}
        finder = CandidateFinder(self._catalog.opener, target, terms)
        return Chooser(finder, target, overrides, follow=not options.no_deps)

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
        roots += (Need(wheel.name, SpecifierSet()) for wheel in self._additions.wheels)
        roots += needs_of(self._additions.requirements, target)
        hopeless = _hopeless(chooser, roots[0])
        unresolved = [unmet(name, causes, chooser.finder, target) for name, causes in hopeless.items()]
        for name in hopeless:
            chooser.abandon(name)
        while not isinstance(chosen := _search(chooser, roots, subject), list):
            name = next((need.name for need, _ in chosen if need.name != subject.name), subject.name)
            unresolved.append(unmet(name, chosen, chooser.finder, target))
            if not chooser.abandon(name):
                raise InputError(subject.filename, unresolved[-1].reason)
        for parent in (None, *chosen):
            for need in chooser.source_only.get(parent, ()):
                unresolved.append(source_only((need, parent), chooser.finder, target))
        declared = {need.name for c in chosen if c.name == subject.name for need in chooser.stated_needs(c)}
        taken = sorted((c for c in chosen if c.name != subject.name and not c.extras), key=lambda c: c.name)
        wanted = by_name([*chooser.effective(roots, None), *(n for c in chosen for n in chooser.dependencies(c))])
        open_to_source = () if self._catalog.settings.prefer_binary else taken
        newer = filter(None, (chooser.finder.newer_source(c, wanted[c.name]) for c in open_to_source))
        remarks: tuple[Remark, ...] = (*chooser.finder.passed_over, *newer)
        distributions = tuple(map(chooser.finder.open, taken))
        return Resolution(distributions, frozenset(declared), tuple(dict.fromkeys(unresolved)), remarks)

    def versions(
        self, subject: Distribution, target: Target, siblings: Sequence[WheelDistribution], name: str
    ) -> list[Candidate]:
        """Every version of a dependency that the subject allows, newest first."""
        chooser = self._chooser(subject, target, siblings)
        extras = frozenset(map(canonicalize_name, self._options.extra))
        stated = chooser.stated_needs(Candidate(subject.name, version_of(subject), subject, extras))
        needs = chooser.effective([need for need in stated if need.name == name] or [Need(name, SpecifierSet())], None)
        unique = {candidate.version: candidate for candidate in chooser.finder.candidates(needs)} if needs else {}
        return [unique[version] for version in sorted(unique, reverse=True)]


def _hopeless(chooser: Chooser, root: Need) -> dict[str, list[Demand]]:
    """Needs that nothing satisfies, of candidates that have no alternative. Each would cost a search of its own."""
    finder = chooser.finder
    forced = [next(finder.candidates([root]))]
    seen, found = set(forced), dict[str, list[Demand]]()
    for parent in forced:
        for need in chooser.dependencies(parent):
            if (first := next(finder.candidates([need]), None)) is None:
                found.setdefault(need.name, []).append((need, parent))
            elif first not in seen and finder.is_only_choice(first, [need]):
                seen.add(first)
                forced.append(first)
    return found


def _search(chooser: Chooser, roots: Sequence[Need], subject: Distribution) -> list[Candidate] | tuple[Demand, ...]:
    """What to install, or else the needs that cannot all be met."""
    needs = chooser.effective(roots, None)
    if (chosen := first_choices(chooser, needs)) is not None:
        return chosen
    from wheelcheck.resolve.backtrack import Conflict, search

    if not isinstance(found := search(chooser, needs), Conflict):
        return found
    if not found.causes:
        raise InputError(subject.filename, "its requirements take too long to resolve; pin some with -c")
    return tuple(found.causes)
