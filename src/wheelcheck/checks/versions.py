"""This module carries out `--resolution all`, which varies each dependency that supplies a library, one at a time.

If a wheel works with torch 2.6 and 2.7, and lacks a symbol with 2.8, then the finding's fix is "require
torch>=2.6,<2.8".
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from packaging.version import Version

from wheelcheck.context.baseline import identity
from wheelcheck.context.batch import Batch
from wheelcheck.context.resources import Resources
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import binaries_of
from wheelcheck.model import Finding
from wheelcheck.quantities import sized
from wheelcheck.rules import Examination
from wheelcheck.systems.names import leaf
from wheelcheck.wheelfile.zip_format import Member


class _Trial(NamedTuple):
    """What the audit gives with one version of a dependency."""

    errors: dict[object, Finding]
    files: frozenset[str]
    """The names of the binaries that this version ships."""


def across_versions(
    resources: Resources, batch: Batch, base: Examination, findings: list[Finding], notes: list[str]
) -> list[Finding]:
    """Add the errors that other allowed versions bring, with the specifier that avoids them. This may add `notes`."""
    results = {_key(finding): finding for finding in findings}
    for supplier in _suppliers(base):
        results |= _errors_of_some_versions(supplier.name, _try_versions(resources, batch, base, supplier, notes))
    return list(results.values())


def _try_versions(
    resources: Resources, batch: Batch, base: Examination, supplier: Distribution, notes: list[str]
) -> dict[Version, _Trial]:
    """Audit the wheel with each allowed version of one dependency, from the newest down."""
    machine = base.machine
    name = supplier.name
    candidates = resources.resolver.versions(machine.subject, machine.target, batch.wheels, name)
    allowed = [candidate.version for candidate in candidates]
    versions = allowed[: resources.options.max_versions]
    if len(allowed) > len(versions):
        tried = f"the newest {len(versions)} of {len(allowed)} versions"
        notes.append(f"only {tried} of {name} were tried (--max-versions)")
    if len(versions) < 2:
        return {}
    resources.progress.say(f"trying {len(versions)} versions of {name}; {_cost(supplier, base, len(versions) - 1)}")
    trials: dict[Version, _Trial] = {}
    for version in versions:
        setup = resources.setup(machine.subject, machine.target, batch.wheels, pin=(name, version))
        if any(not need.has_source and need not in machine.setup.unresolved for need in setup.unresolved):
            notes.append(f"{name} {version} cannot be installed with the other requirements, and was not tried")
            continue
        findings = resources.examine(setup).findings
        errors = {_key(finding): finding for finding in findings if finding.severity == "error"}
        files: set[str] = set()
        for dependency in setup.dependencies:
            if dependency.name == name:
                files.update(file.basename for file in binaries_of(dependency, machine.target.platform))
        trials[version] = _Trial(errors, frozenset(files))
    return trials


def _errors_of_some_versions(name: str, trials: dict[Version, _Trial]) -> Iterator[tuple[object, Finding]]:
    """Yield the errors that only some versions have. One that all have says nothing about which to choose."""
    errors: dict[object, Finding] = {}
    for trial in reversed(trials.values()):
        errors |= trial.errors
    varying = []
    for key in errors:
        if any(key not in trial.errors for trial in trials.values()):
            varying.append(key)
    working = sorted(version for version, trial in trials.items() if trial.errors.keys().isdisjoint(varying))
    for key in varying:
        finding = errors[key]
        failing = sorted(version for version, trial in trials.items() if key in trial.errors)
        rows = [("fails with", f"{name} {', '.join(map(str, failing))}")]
        hint = finding.hint
        if working:
            rows.append(("works with", f"{name} {', '.join(map(str, working))}"))
            hint = f"require {name}{_specifier(trials, working)}"
        yield key, replace(finding, hint=hint, details=(*finding.details, *rows))


def _key(finding: Finding) -> object:
    return identity(finding.code, finding.library, finding.binary), finding.symbols


def _suppliers(base: Examination) -> list[Distribution]:
    """Return the dependencies whose version could decide whether the subject's binaries load."""
    machine = base.machine
    names = set()
    for load in base.trace.loads:
        for link in load.links:
            if machine.is_own(link.importer) and isinstance(link.provider, File):
                names.add(link.provider.owner.name)
    for finding in base.findings:
        if finding.provider:
            names.add(finding.involves[0])
    if any(finding.code == "missing-library" for finding in base.findings):
        # An older version of any direct dependency with native code may have shipped it.
        for dependency in machine.setup.dependencies:
            if dependency.name in machine.setup.declared and machine.reaches_native_code(dependency):
                names.add(dependency.name)
    return [dependency for dependency in machine.setup.dependencies if dependency.name in names]


def _cost(supplier: Distribution, base: Examination, other_versions: int) -> str:
    """Say how much the other versions may download, if each is as large as this one."""
    if not supplier.origin.startswith("http"):
        return "those in local folders need no download"
    sources = [file for file in supplier.files if file.name.endswith(".py")]
    size = 0
    for file in (*binaries_of(supplier, base.machine.target.platform), *sources):
        if isinstance(file.content, Member):
            size += file.content.packed_size
    return f"this may download about {sized(size * other_versions)}"


def _specifier(trials: dict[Version, _Trial], working: list[Version]) -> str:
    """Return the range that holds the working versions, and none that is known or bound to fail."""
    tried = sorted(trials)
    low, high = working[0], working[-1]
    clauses = [f">={low.public}"]
    later = [version for version in tried if version > high]
    earlier = [version for version in tried if version < low]
    if later:
        clauses.append(f"<{later[0].public}")
    elif earlier and _has_renamed_library(trials[earlier[-1]]):
        clauses.append(f"<{_next_break(earlier[-1], low, high)}")
    clauses += [f"!={version}" for version in tried if low < version < high and version not in working]
    return ",".join(clauses)


def _has_renamed_library(trial: _Trial) -> bool:
    """Tell whether a version fails because its library has another number in its name, as libarrow.so.2600 has."""
    shipped = {re.sub(r"[\d.]+", "", name).lower() for name in trial.files}
    for error in trial.errors.values():
        wanted = leaf(error.library or "")
        if error.code == "missing-library" and re.sub(r"[\d.]+", "", wanted).lower() in shipped:
            return True
    return False


def _next_break(failing: Version, low: Version, high: Version) -> str:
    """Foresee the next renaming by the last: a break from 26.0 to 27.0 gives 28, and from 2.6 to 2.7 gives 2.8."""
    shared = 0
    for old, new in zip_longest(failing.release, low.release, fillvalue=0):
        if old != new:
            break
        shared += 1
    # Raise the same number of the highest version, which may lack it, as 27 lacks the second.
    length = shared + 1
    numbers = list(high.release[:length])
    numbers += [0] * (length - len(numbers))
    numbers[-1] += 1
    return ".".join(map(str, numbers))
