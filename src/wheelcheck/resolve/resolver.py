"""This module decides which distributions get installed with a wheel.

It chooses as pip does, but it does not stop at a requirement that cannot be met. Suppose that a wheel needs `numpy` and
`gdal`, and that `gdal` has no wheel for the target. The resolution then holds a wheel of `numpy`, and lists `gdal` as
unresolved with the reason, so that the audit can still check everything else.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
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
from wheelcheck.resolve.needs import Candidate, Demand, Need, by_name, merge, needs_of, version_of
from wheelcheck.resolve.remarks import Remark, Unhonoured
from wheelcheck.resolve.unresolved import source_only, unmet
from wheelcheck.target.installable import installable_on
from wheelcheck.target.target import Target

if TYPE_CHECKING:
    from wheelcheck.host.installed import InstalledDistribution
    from wheelcheck.resolve.lock import Lock


class Resolution(NamedTuple):
    """The dependencies that were chosen for one wheel on one target."""

    distributions: tuple[Distribution, ...]
    declared: frozenset[str]
    """The names that the subject requires directly."""
    unresolved: tuple[Unresolved, ...]
    remarks: tuple[Remark, ...]


class Resolver:
    """One resolver serves all wheels of a run. The other wheels of the run are called a wheel's siblings."""

    def __init__(self, options: Environment, catalog: Catalog) -> None:
        self._options = options
        self._catalog = catalog
        self._additions = read_additions(options.with_, catalog.opener)
        self._constraints: dict[Target, dict[str, list[Need]]] = {}
        self._siblings: Sequence[WheelDistribution] = ()
        self._siblings_by_project: dict[str, list[WheelDistribution]] = {}
        self._lock: Lock | None = None
        if options.lock:
            from wheelcheck.resolve import lock

            self._lock = lock.Lock(Path(options.lock), options.extra, catalog.remarks)

    @cached_property
    def installed(self) -> Mapping[str, InstalledDistribution]:
        """Return the distributions in the environment of --env, by name."""
        if not self._options.env:
            return {}
        from wheelcheck.host.installed import Installation

        installation = Installation(Path(self._options.env))
        if not installation.is_environment:
            raise InputError(self._options.env, "holds no site-packages folder (--env)")
        return installation.distributions

    def on_locked_python(self, target: Target) -> Target:
        """Return the target with a patch release of Python that the lock file allows, if there is a lock file."""
        if self._lock is None:
            return target
        return self._lock.on_locked_python(target)

    def _by_project(self, siblings: Sequence[WheelDistribution]) -> Mapping[str, list[WheelDistribution]]:
        """Group the siblings by project. The result is kept, since every wheel of a run has the same siblings."""
        if self._siblings is not siblings:
            self._siblings = siblings
            self._siblings_by_project = {}
            for sibling in siblings:
                self._siblings_by_project.setdefault(sibling.name, []).append(sibling)
        return self._siblings_by_project

    def _preferred(self, target: Target, siblings: Sequence[WheelDistribution], name: str) -> Iterator[Distribution]:
        """Yield a project's local distributions that fit the target: the siblings, and then the one in --env."""
        installable = installable_on(target)
        ranks = {}
        for sibling in self._by_project(siblings).get(name, ()):
            rank = installable.rank(sibling.wheel.tags)
            if rank is not None:
                ranks[sibling] = rank
        # The second sort is stable, so the best tags stay first within each version.
        fitting = sorted(ranks, key=lambda sibling: ranks[sibling])
        fitting.sort(key=lambda sibling: sibling.wheel.version, reverse=self._options.resolution != "lowest")
        yield from fitting
        present = self.installed.get(name)
        if present and (not present.tags or installable.rank(present.tags)):
            yield present

    def _constraints_on(self, target: Target) -> Mapping[str, list[Need]]:
        """Return the constraints on the target by project. An exact version or a URL from --with wins over them."""
        if target in self._constraints:
            return self._constraints[target]
        constraints = by_name(needs_of(self._catalog.constraints, target))
        added = [Need(wheel.name, SpecifierSet(f"=={wheel.version}")) for wheel in self._additions.wheels]
        added += needs_of(self._additions.requirements, target)
        for pin in added:
            if not pin.exact:
                continue
            for constraint in constraints.pop(pin.name, ()):
                if not _allows(constraint, pin):
                    self._catalog.remarks.append(Unhonoured(f"the constraint {constraint}", f"--with {pin} wins"))
        self._constraints[target] = constraints
        return constraints

    def _added_wheels(self, subject: Distribution, target: Target) -> dict[str, Distribution]:
        """Return the wheels of --with that fit the target. Each of their projects must have one."""
        installable = installable_on(target)
        wheels = self._additions.wheels
        fitting: dict[str, Distribution] = {added.name: added for added in wheels if installable.rank(added.wheel.tags)}
        for added in wheels:
            if added.name not in fitting:
                raise InputError(added.wheel.label, f"cannot be installed beside {subject.filename} (--with)")
        return fitting

    def _overrides(self, target: Target, pins: Iterable[Need]) -> dict[str, Need]:
        """Return the needs that replace what any distribution requires of the same project."""
        added = by_name(needs_of(self._additions.requirements, target))
        needs = [merge(group) for group in added.values()]
        needs += pins
        return {need.name: need for need in needs if need.specifier or need.url}

    def _chooser(
        self, subject: Distribution, target: Target, siblings: Sequence[WheelDistribution], pins: Iterable[Need] = ()
    ) -> Chooser:
        fixed = self._added_wheels(subject, target)
        fixed[subject.name] = subject
        if self._lock:
            self._lock.check_covers(target)
        source = self._lock or self._catalog
        terms = SearchTerms(
            subject=subject,
            fixed=fixed,
            preferred=partial(self._preferred, target, siblings),
            offers=partial(source.offers, target=target),
            constraints=self._constraints_on(target),
            lowest=self._options.resolution == "lowest",
            prereleases=self._catalog.settings.prereleases,
        )
        finder = CandidateFinder(self._catalog.opener, target, terms)
        return Chooser(finder, target, self._overrides(target, pins), follow=not self._options.no_deps)

    def added_names(self) -> set[str]:
        """Return the names of the projects that `--with` installs."""
        names: set[str] = {wheel.name for wheel in self._additions.wheels}
        return names | {canonicalize_name(requirement.name) for requirement in self._additions.requirements}

    def resolve(
        self,
        subject: Distribution,
        target: Target,
        siblings: Sequence[WheelDistribution],
        extras: Iterable[str],
        pin: tuple[str, Version] | None = None,
    ) -> Resolution:
        """Choose and open the subject's dependencies. `pin` forces one project to one version."""
        pins = []
        if pin is not None:
            name, version = pin
            pins.append(Need(name, SpecifierSet(f"==={version}")))
        chooser = self._chooser(subject, target, siblings, pins)

        # The user asks for the subject, which comes first, and for everything in --with.
        roots = [Need(subject.name, SpecifierSet(), frozenset(map(canonicalize_name, extras)))]
        roots += [Need(wheel.name, SpecifierSet()) for wheel in self._additions.wheels]
        roots += needs_of(self._additions.requirements, target)
        chosen, unresolved = _resolve_what_can_be(chooser, roots, subject, target)

        # A project with extras is a second candidate for the same wheel, so only the plain ones are installed.
        declared: set[str] = set()
        dependencies = []
        for candidate in chosen:
            if candidate.name == subject.name:
                declared.update(need.name for need in chooser.stated_needs(candidate))
            elif not candidate.extras:
                dependencies.append(candidate)
        dependencies.sort(key=lambda candidate: candidate.name)

        # Tell the user where pip would choose otherwise, or has passed a release over.
        needs = chooser.effective(roots, None)
        for candidate in chosen:
            needs += chooser.dependencies(candidate)
        remarks: list[Remark] = list(chooser.finder.passed_over)
        if not self._catalog.settings.prefer_binary:
            needs_by_name = by_name(needs)
            for candidate in dependencies:
                newer = chooser.finder.newer_source(candidate, needs_by_name[candidate.name])
                if newer is not None:
                    remarks.append(newer)

        distributions = [chooser.finder.open(candidate) for candidate in dependencies]
        return Resolution(tuple(distributions), frozenset(declared), tuple(dict.fromkeys(unresolved)), tuple(remarks))

    def versions(
        self, subject: Distribution, target: Target, siblings: Sequence[WheelDistribution], name: str
    ) -> list[Candidate]:
        """Return a candidate for every version of a dependency that the subject allows, the newest first."""
        chooser = self._chooser(subject, target, siblings)
        extras = frozenset(map(canonicalize_name, self._options.extra))
        stated = chooser.stated_needs(Candidate(subject.name, version_of(subject), subject, extras))
        on_dependency = [need for need in stated if need.name == name]
        needs = chooser.effective(on_dependency or [Need(name, SpecifierSet())], None)
        if not needs:
            return []
        unique = {candidate.version: candidate for candidate in chooser.finder.candidates(needs)}
        return [unique[version] for version in sorted(unique, reverse=True)]


def _allows(constraint: Need, pin: Need) -> bool:
    """Tell whether a constraint agrees with an exact need."""
    if constraint.url:
        return False
    return all(constraint.specifier.contains(clause.version, prereleases=True) for clause in pin.specifier)


def _resolve_what_can_be(
    chooser: Chooser, roots: Sequence[Need], subject: Distribution, target: Target
) -> tuple[list[Candidate], list[Unresolved]]:
    """Return the candidates to install, and the projects that had to be left out."""
    unresolved = []

    # Leave out what plainly cannot be had, since each such project would cost a search of its own.
    for name, causes in _unsatisfiable(chooser, roots[0]).items():
        unresolved.append(unmet(name, causes, chooser.finder, target))
        chooser.abandon(name)

    # Leave out one project of each conflict, until a search succeeds.
    chosen, conflict = _search(chooser, roots, subject)
    while conflict:
        name = _project_to_abandon(conflict, subject)
        failure = unmet(name, conflict, chooser.finder, target)
        if not chooser.abandon(name):
            raise InputError(subject.filename, failure.reason)
        unresolved.append(failure)
        chosen, conflict = _search(chooser, roots, subject)

    # Add what the chosen candidates need, and only an sdist offers.
    for parent in (None, *chosen):
        for need in chooser.source_only.get(parent, ()):
            unresolved.append(source_only((need, parent), chooser.finder, target))
    return chosen, unresolved


def _project_to_abandon(conflict: Sequence[Demand], subject: Distribution) -> str:
    for need, _ in conflict:
        if need.name != subject.name:
            return need.name
    return subject.name


def _unsatisfiable(chooser: Chooser, root: Need) -> dict[str, list[Demand]]:
    """Find the needs that nothing satisfies, among those of the candidates that have no alternative."""
    finder = chooser.finder
    forced = [next(finder.candidates([root]))]
    seen = set(forced)
    found: dict[str, list[Demand]] = {}
    # The list grows while it is walked.
    for parent in forced:
        for need in chooser.dependencies(parent):
            best = finder.best([need])
            if best is None:
                found.setdefault(need.name, []).append((need, parent))
            elif best not in seen and finder.is_only_choice(best, [need]):
                seen.add(best)
                forced.append(best)
    return found


def _search(chooser: Chooser, roots: Sequence[Need], subject: Distribution) -> tuple[list[Candidate], Sequence[Demand]]:
    """Return the candidates to install, and the demands that conflict. One of the two is empty."""
    needs = chooser.effective(roots, None)
    chosen = first_choices(chooser, needs)
    if chosen is not None:
        return chosen, []
    from wheelcheck.resolve.backtrack import Conflict, search

    result = search(chooser, needs)
    if not isinstance(result, Conflict):
        return result, []
    if not result.causes:
        raise InputError(subject.filename, "its requirements take too long to resolve; pin some with -c")
    return [], result.causes
