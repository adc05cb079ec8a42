"""This module explains why a requirement has no wheel."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from wheelcheck.machine.machine import Unresolved
from wheelcheck.resolve.finder import CandidateFinder
from wheelcheck.resolve.needs import Demand, Need
from wheelcheck.resolve.offer import Offer
from wheelcheck.target.installable import installable_on
from wheelcheck.target.mobile import pyodide_abi
from wheelcheck.target.platforms import PYODIDE
from wheelcheck.target.target import Target


def source_only(demand: Demand, finder: CandidateFinder, target: Target) -> Unresolved:
    """Describe a need that only an sdist meets."""
    need, _ = demand
    if hosted := _hosted(need.name, _binding([demand], finder, target), target):
        return hosted
    if target.platform is PYODIDE:
        return Unresolved(need.name, f"{need} has no wheel for {_describe(target)}, and Pyodide cannot build one")
    reason = f"{need} must be built from source: it has no wheel for {_describe(target)}"
    return Unresolved(need.name, reason, has_source=True)


def unmet(name: str, causes: Iterable[Demand], finder: CandidateFinder, target: Target) -> Unresolved:
    """Describe a project that cannot be resolved: who requires what of it, and what is on offer."""
    demands = [(need, parent) for need, parent in causes if need.name == name]
    constraints = finder.terms.constraints.get(name, ())
    if hosted := _hosted(name, [*_binding(demands, finder, target), *constraints], target):
        return hosted

    clauses = []
    for need, parent in demands:
        if parent is None:
            clause = f"--with requires {need}"
        else:
            clause = f"{parent.name} {parent.version} requires {need}"
        if clause not in clauses:
            clauses.append(clause)
    reason = "; ".join(clauses[:4])
    for constraint in constraints:
        reason += f"; a constraint says {constraint}"

    needs = [need for need, _ in demands]
    url = _first_url([*needs, *constraints])
    return Unresolved(name, f"{reason}, and {_describe_offers(name, finder.offers(name, url), target)}")


def _first_url(needs: Iterable[Need]) -> str | None:
    for need in needs:
        if need.url:
            return need.url
    return None


def _describe_offers(name: str, offers: Sequence[Offer], target: Target) -> str:
    """Say why none of a project's files will do."""
    if not offers:
        return f"no source offers {name}"
    installable = installable_on(target)
    versions = [offer.version for offer in offers if offer.version and installable.rank(offer.tags)]
    if versions:
        return f"no version from {min(versions)} to {max(versions)} satisfies that on {_describe(target)}"
    tags: set[str] = set()
    for offer in offers:
        tags.update(map(str, offer.tags))
    text = f"no wheel of {name} fits {_describe(target)}"
    if tags:
        examples = sorted(tags, reverse=True)[:3]
        text += f" (there is {', '.join(examples)})"
    return text


def _binding(demands: Sequence[Demand], finder: CandidateFinder, target: Target) -> list[Need]:
    """Return the needs that hold for users.

    Those of a dependency that Pyodide hosts do not, since users get Pyodide's build of it, with what that build needs.
    """
    needs = []
    for need, parent in demands:
        if parent is None or parent.name == finder.terms.subject.name or not _hosted(parent.name, [], target):
            needs.append(need)
    return needs


def _hosted(name: str, needs: Sequence[Need], target: Target) -> Unresolved | None:
    """Describe the package that Pyodide itself hosts under this name, if there is one and it meets the needs."""
    if target.platform is not PYODIDE:
        return None
    from wheelcheck.systems.pyodide import hosted_packages

    package = hosted_packages(pyodide_abi(target.tag)).get(name)
    if package is None:
        return None
    for need in needs:
        if need.url or not need.specifier.contains(package.version, prereleases=True):
            return None
    reason = f"{name} {package.version} comes from Pyodide's own distribution, and its files were not read"
    return Unresolved(name, reason, hosted_modules=package.modules)


def _describe(target: Target) -> str:
    return f"{target.abi} on {target.tag}"
