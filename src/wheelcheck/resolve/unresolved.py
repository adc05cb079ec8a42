"""Why a requirement has no wheel."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from wheelcheck.machine.machine import Unresolved
from wheelcheck.resolve.finder import CandidateFinder
from wheelcheck.resolve.needs import Demand, Need
from wheelcheck.target.installable import installable_on
from wheelcheck.target.mobile import pyodide_abi
from wheelcheck.target.platforms import PYODIDE
from wheelcheck.target.target import Target


def source_only(demand: Demand, finder: CandidateFinder, target: Target) -> Unresolved:
    need, _ = demand
    if hosted := _hosted(need.name, _binding([demand], finder, target), target):
        return hosted
    if target.platform is PYODIDE:
        return Unresolved(need.name, f"{need} has no wheel for {_describe(target)}, and Pyodide cannot build one")
    reason = f"{need} must be built from source: it has no wheel for {_describe(target)}"
    return Unresolved(need.name, reason, has_source=True)


def unmet(name: str, causes: Iterable[Demand], finder: CandidateFinder, target: Target) -> Unresolved:
    pairs = [(need, parent) for need, parent in causes if need.name == name]
    asks = dict.fromkeys(f"{f'{by.name} {by.version}' if by else '--with'} requires {need}" for need, by in pairs)
    constraints = finder.terms.constraints.get(name, ())
    if hosted := _hosted(name, [*_binding(pairs, finder, target), *constraints], target):
        return hosted
    limits = "".join(f"; a constraint says {constraint}" for constraint in constraints)
    url = next((need.url for need in (*(need for need, _ in pairs), *constraints) if need.url), None)
    offers, installable = finder.offers(name, url), installable_on(target)
    versions = [o.version for o in offers if o.version and installable.rank(o.tags)]
    if not offers:
        found = f"no source offers {name}"
    elif versions:
        found = f"no version from {min(versions)} to {max(versions)} satisfies that on {_describe(target)}"
    else:
        tags = sorted({str(tag) for offer in offers for tag in offer.tags}, reverse=True)
        found = f"no wheel of {name} fits {_describe(target)}" + (f" (there is {', '.join(tags[:3])})" if tags else "")
    return Unresolved(name, f"{'; '.join(list(asks)[:4])}{limits}, and {found}")


def _binding(demands: Sequence[Demand], finder: CandidateFinder, target: Target) -> list[Need]:
    """Leaves out the needs of dependencies that Pyodide hosts. Users get its build of those, with what that needs."""
    needs = []
    for need, parent in demands:
        if parent is None or parent.name == finder.terms.subject.name or not _hosted(parent.name, [], target):
            needs.append(need)
    return needs


def _hosted(name: str, needs: Sequence[Need], target: Target) -> Unresolved | None:
    """Describes the package that Pyodide itself hosts under this name, if there is one and it meets the needs."""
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
