"""`--resolution all`: vary each dependency that supplies a library, one at a time."""

from __future__ import annotations

from dataclasses import replace

from packaging.version import Version

from wheelcheck.api.batch import Batch
from wheelcheck.api.policy import identity
from wheelcheck.api.resources import Resources
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import binaries_of
from wheelcheck.model import Finding, counted, sized
from wheelcheck.rules import Examination
from wheelcheck.wheelfile.archive import Member


def across_versions(
    resources: Resources, batch: Batch, base: Examination, findings: list[Finding], notes: list[str]
) -> list[Finding]:
    """`findings` and the errors that other allowed versions bring, with the specifier that avoids them."""
    machine, results = base.machine, {_key(finding): finding for finding in findings}
    for supplier in _suppliers(base):
        name = supplier.name
        allowed = [c.version for c in resources.resolver.versions(machine.subject, machine.target, batch.wheels, name)]
        versions = allowed[: resources.options.max_versions]
        if len(allowed) > len(versions):
            notes.append(
                f"only the newest {len(versions)} of {len(allowed)} versions of {name} were tried (--max-versions)"
            )
        if len(versions) < 2:
            continue
        resources.progress.say(
            f"trying {counted(len(versions), 'version')} of {name}; {_cost(supplier, base, len(versions) - 1)}"
        )
        errors: dict[Version, dict[object, Finding]] = {}
        for version in versions:
            setup = resources.setup(machine.subject, machine.target, batch.wheels, pin=(name, version))
            if any(not need.has_source and need not in machine.setup.unresolved for need in setup.unresolved):
                notes.append(f"{name} {version} cannot be installed with the other requirements, and was not tried")
            else:
                errors[version] = {_key(f): f for f in resources.examine(setup).findings if f.severity == "error"}
        # An error that every version has says nothing about which to choose.
        constant = set.intersection(*map(set, errors.values())) if errors else set()
        working = [version for version, found in errors.items() if constant.issuperset(found)]
        for key, finding in {k: f for found in reversed(errors.values()) for k, f in found.items()}.items():
            if key not in constant:
                failing = ", ".join(str(version) for version in sorted(errors) if key in errors[version])
                rows = [
                    ("fails with", f"{name} {failing}"),
                    ("works with", f"{name} {', '.join(map(str, sorted(working)))}"),
                ]
                hint = f"require {name}{_specifier(sorted(errors), set(working))}" if working else finding.hint
                results[key] = replace(finding, hint=hint, details=(*finding.details, *rows[: 1 + bool(working)]))
    return list(results.values())


def _key(finding: Finding) -> object:
    return identity(finding.code, finding.library, finding.binary), finding.symbols


def _suppliers(base: Examination) -> list[Distribution]:
    machine = base.machine
    links = (link for load in base.trace.loads for link in load.links if machine.is_own(link.importer))
    names = {link.provider.owner.name for link in links if isinstance(link.provider, File)}
    names |= {finding.involves[0] for finding in base.findings if finding.provider}
    if any(finding.code == "missing-library" for finding in base.findings):
        # An older version of any of these may have shipped it.
        names |= {
            d.name
            for d in machine.setup.dependencies
            if d.name in machine.setup.declared and machine.reaches_native_code(d)
        }
    return [dependency for dependency in machine.setup.dependencies if dependency.name in names]


def _cost(supplier: Distribution, base: Examination, others: int) -> str:
    if not supplier.origin.startswith("http"):
        return "those in local folders need no download"
    files = [
        *binaries_of(supplier, base.machine.target.platform),
        *(f for f in supplier.files if f.name.endswith(".py")),
    ]
    each = sum(file.content.packed_size for file in files if isinstance(file.content, Member))
    return f"this may download about {sized(each * others)}"


def _specifier(tried: list[Version], working: set[Version]) -> str:
    low, high = min(working), max(working)
    ceiling = [f"<{version.public}" for version in tried if version > high][:1]
    holes = (f"!={version}" for version in tried if low < version < high and version not in working)
    return ",".join((f">={low.public}", *ceiling, *holes))
