"""`--resolution all`: vary each dependency that supplies a library, one at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from wheelcheck.context.baseline import identity
from wheelcheck.context.batch import Batch
from wheelcheck.context.resources import Resources
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import binaries_of
from wheelcheck.model import Finding
from wheelcheck.quantities import sized
from wheelcheck.rules import Examination
from wheelcheck.wheelfile.zip_format import Member

_Errors = dict[object, Finding]


def across_versions(
    resources: Resources, batch: Batch, base: Examination, findings: list[Finding], notes: list[str]
) -> list[Finding]:
    """`findings` and the errors that other allowed versions bring, with the specifier that avoids them."""
    results = {_key(finding): finding for finding in findings}
    for supplier in _suppliers(base):
        results |= _varying(supplier.name, _errors_by_version(resources, batch, base, supplier, notes))
    return list(results.values())


def _errors_by_version(
    resources: Resources, batch: Batch, base: Examination, supplier: Distribution, notes: list[str]
) -> dict[Version, _Errors]:
    machine, name = base.machine, supplier.name
    allowed = [c.version for c in resources.resolver.versions(machine.subject, machine.target, batch.wheels, name)]
    versions = allowed[: resources.options.max_versions]
    if len(allowed) > len(versions):
        tried = f"the newest {len(versions)} of {len(allowed)} versions"
        notes.append(f"only {tried} of {name} were tried (--max-versions)")
    if len(versions) < 2:
        return {}
    resources.progress.say(f"trying {len(versions)} versions of {name}; {_cost(supplier, base, len(versions) - 1)}")
    errors: dict[Version, _Errors] = {}
    for version in versions:
        setup = resources.setup(machine.subject, machine.target, batch.wheels, pin=(name, version))
        if any(not need.has_source and need not in machine.setup.unresolved for need in setup.unresolved):
            notes.append(f"{name} {version} cannot be installed with the other requirements, and was not tried")
        else:
            errors[version] = {_key(f): f for f in resources.examine(setup).findings if f.severity == "error"}
    return errors


def _varying(name: str, errors: dict[Version, _Errors]) -> Iterator[tuple[object, Finding]]:
    """An error that every version has says nothing about which to choose."""
    constant = set.intersection(*map(set, errors.values())) if errors else set()
    working = sorted(version for version, found in errors.items() if constant.issuperset(found))
    for key, finding in {k: f for found in reversed(errors.values()) for k, f in found.items()}.items():
        if key not in constant:
            failing = sorted(version for version in errors if key in errors[version])
            lists = (("fails with", failing), ("works with", working))
            rows = ((label, f"{name} {', '.join(map(str, versions))}") for label, versions in lists if versions)
            hint = f"require {name}{_specifier(sorted(errors), set(working))}" if working else finding.hint
            yield key, replace(finding, hint=hint, details=(*finding.details, *rows))


def _key(finding: Finding) -> object:
    return identity(finding.code, finding.library, finding.binary), finding.symbols


def _suppliers(base: Examination) -> list[Distribution]:
    machine = base.machine
    links = (link for load in base.trace.loads for link in load.links if machine.is_own(link.importer))
    names = {link.provider.owner.name for link in links if isinstance(link.provider, File)}
    names |= {finding.involves[0] for finding in base.findings if finding.provider}
    if any(finding.code == "missing-library" for finding in base.findings):
        # An older version of any of these may have shipped it.
        direct = (other for other in machine.setup.dependencies if other.name in machine.setup.declared)
        names |= {other.name for other in direct if machine.reaches_native_code(other)}
    return [dependency for dependency in machine.setup.dependencies if dependency.name in names]


def _cost(supplier: Distribution, base: Examination, others: int) -> str:
    if not supplier.origin.startswith("http"):
        return "those in local folders need no download"
    sources = (file for file in supplier.files if file.name.endswith(".py"))
    files = (*binaries_of(supplier, base.machine.target.platform), *sources)
    each = sum(file.content.packed_size for file in files if isinstance(file.content, Member))
    return f"this may download about {sized(each * others)}"


def _specifier(tried: list[Version], working: set[Version]) -> str:
    low, high = min(working), max(working)
    ceiling = [f"<{version.public}" for version in tried if version > high][:1]
    holes = (f"!={version}" for version in tried if low < version < high and version not in working)
    return ",".join((f">={low.public}", *ceiling, *holes))
