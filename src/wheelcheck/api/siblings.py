"""Clashes between wheels that are audited together, and do not require each other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from wheelcheck.api.batch import Batch
from wheelcheck.api.policy import identity
from wheelcheck.api.resources import Resources
from wheelcheck.machine.distribution import Distribution
from wheelcheck.machine.machine import Machine, binaries_of
from wheelcheck.model import Finding
from wheelcheck.rules import Examination
from wheelcheck.systems.names import is_openmp, leaf

_CLASHES = (
    "name-collision",
    "duplicate-runtime",
    "duplicate-library",
    "missing-symbol",
    "old-runtime",
    "file-conflict",
)


def sibling_clashes(resources: Resources, batch: Batch, examination: Examination) -> Iterator[Finding]:
    """What goes wrong when another wheel of this call is imported first. That wheel's report has the other order."""
    machine, setup = examination.machine, examination.machine.setup
    installed = {distribution.name for distribution in machine.distributions}
    strangers = [sibling for sibling in batch.wheels if sibling.name not in installed]
    installable = machine.target.installable_tags() if strangers else {}
    known = {identity(f.code, f.library, f.binary) for f in examination.findings}
    ours = _names(link.name for load in examination.trace.loads for link in load.links) | _libraries(
        machine, machine.subject
    )
    for sibling in (sibling for sibling in strangers if not sibling.wheel.tags.isdisjoint(installable)):
        files = machine.files
        overlaps = any(machine.is_own(files.find(files.folders[file.scheme], file.relative)) for file in sibling.files)
        if not (overlaps or ours & _libraries(machine, sibling)):
            continue
        theirs = resources.setup(sibling, machine.target, batch.wheels).dependencies
        both = (*setup.dependencies, *(d for d in theirs if d.name not in installed), sibling)
        together = resources.examine(setup._replace(dependencies=both), first=_imports(machine, sibling))
        for finding in together.findings:
            if (
                finding.code in _CLASHES
                and not finding.owner
                and identity(finding.code, finding.library, finding.binary) not in known
            ):
                yield replace(
                    finding, details=(*finding.details, ("when", f"{sibling} is installed too, and imported first"))
                )


def _names(names: Iterable[str]) -> set[str]:
    return {"OpenMP" if is_openmp(name) else leaf(name).lower() for name in names}


def _libraries(machine: Machine, distribution: Distribution) -> set[str]:
    """By name alone, so that no other wheel's binaries are read. A plain .so may be either, and counts."""
    platform = machine.target.platform
    modules = tuple(suffix for suffix in machine.target.extension_suffixes if suffix != ".so")
    return _names(file.basename for file in binaries_of(distribution, platform) if not file.name.endswith(modules))


def _imports(machine: Machine, distribution: Distribution) -> list[str]:
    """What brings its libraries in: its top-level packages and modules, and its extension modules."""
    names = []
    for file in distribution.files:
        stem, dot, suffix = file.relative.partition(".")
        name = stem.removesuffix("/__init__")
        if file.scheme == "site" and (
            (suffix == "py" and name.isidentifier()) or dot + suffix in machine.target.extension_suffixes
        ):
            names.append(name.replace("/", "."))
    return sorted(names)
