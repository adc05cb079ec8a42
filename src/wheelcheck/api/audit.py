"""Will these wheels load in a clean venv, on a clean machine?"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from packaging.utils import canonicalize_name

from wheelcheck.api.graph import graph_of
from wheelcheck.api.policy import identity
from wheelcheck.api.session import Examination, Session, Targets, unmodelled
from wheelcheck.errors import WheelcheckError
from wheelcheck.loader.system import is_openmp, leaf
from wheelcheck.machine.distribution import Distribution, WheelDistribution
from wheelcheck.machine.machine import Machine, binaries_of
from wheelcheck.model import Finding, Report, TargetReport
from wheelcheck.options import Environment, Policy, Progress

_CLASHES = ("name-collision", "duplicate-runtime", "duplicate-library", "missing-symbol", "old-runtime", "file-conflict")
_DEVELOPMENT_EXTRAS = re.compile(r"dev|test|doc|lint|typ(e|ing)|bench|ci$")
_MAX_EXTRAS = 12


def audit(
    targets: Targets,
    environment: Environment | None = None,
    policy: Policy | None = None,
    *,
    progress: Progress | None = None,
    graph: bool = False,
) -> Report:
    """Audit wheels, folders of wheels, globs or published releases (`name==version`).

    With `graph`, each target's report also says what loads what.
    """
    with Session(environment, policy, progress) as session:
        return session.each(session.subjects(targets), partial(audit_wheel, session, graph=graph))


def tree(
    targets: Targets, environment: Environment | None = None, *, progress: Progress | None = None
) -> Report:
    """An audit whose reports hold the graph of what loads what."""
    return audit(targets, environment, progress=progress, graph=True)


def audit_wheel(session: Session, path: str, wheel: WheelDistribution, *, graph: bool = False) -> TargetReport:
    examinations = [session.examine(session.setup(wheel, target)) for target in session.targets_of(wheel)]
    if not examinations:
        return unmodelled(path, wheel)
    findings: list[Finding] = []
    notes = [f"the wheel has no extra named {extra}" for extra in session.options.extra if not _has_extra(wheel, extra)]
    for examination in examinations:
        found = [*_with_extra_hints(session, examination), *_sibling_clashes(session, examination)]
        if session.options.resolution == "all":
            from wheelcheck.api.versions import across_versions

            found = across_versions(session, examination, found, notes)
        findings += found
    report = session.conclude(path, [examination.machine for examination in examinations], findings)
    return replace(report, notes=tuple(dict.fromkeys(notes)), graph=graph_of(examinations) if graph else None)


def _has_extra(wheel: Distribution, extra: str) -> bool:
    return canonicalize_name(extra) in map(canonicalize_name, wheel.metadata.extras)


def _with_extra_hints(session: Session, examination: Examination) -> Iterator[Finding]:
    """Name the extra that would supply a missing library."""
    machine = examination.machine
    extras = [extra for extra in machine.subject.metadata.extras if not _DEVELOPMENT_EXTRAS.match(extra)]
    extras.sort(key=lambda extra: extra in ("all", "full"))
    with_extra: dict[str, Machine | None] = {}
    for finding in examination.findings:
        wanted = (finding.code, finding.severity) == ("missing-library", "error") and not session.options.no_deps
        for extra in extras[:_MAX_EXTRAS] if wanted else ():
            if extra not in with_extra:
                with_extra[extra] = _machine_with(session, machine, extra)
            if (other := with_extra[extra]) and (copies := other.files.named(leaf(finding.library or ""))):
                owner = copies[0].owner
                hint = f"{owner.name} ships it, and comes only with the extra [{extra}]: require it always, or pass --extra {extra}"
                finding = replace(finding, hint=hint)
                break
        yield finding


def _machine_with(session: Session, machine: Machine, extra: str) -> Machine | None:
    try:
        return Machine(session.setup(machine.subject, machine.target, [extra]), session.facts)
    except WheelcheckError:
        # The verdict stands without the hint.
        return None


def _sibling_clashes(session: Session, examination: Examination) -> Iterator[Finding]:
    """What goes wrong when another wheel of this call is imported first. That wheel's report has the other order."""
    machine, setup = examination.machine, examination.machine.setup
    installed = {distribution.name for distribution in machine.distributions}
    strangers = [sibling for sibling in session.siblings if sibling.name not in installed]
    if not strangers:
        return
    installable = machine.target.installable_tags()
    known = {identity(f.code, f.library, f.binary) for f in examination.findings}
    loaded = _clashing_names(link.name for load in examination.trace.loads for link in load.links)
    ours = _clashing_names(file.basename for file in machine.own_binaries) | loaded
    for sibling in strangers:
        if sibling.wheel.tags.isdisjoint(installable):
            continue
        libraries = (file for file in binaries_of(sibling, machine.target.platform) if not _is_module(machine, file.basename))
        overlaps = any(machine.is_own(machine.files.get(machine.files.path_of(file))) for file in sibling.files)
        if not (overlaps or ours & _clashing_names(file.basename for file in libraries)):
            continue
        theirs = session.setup(sibling, machine.target).dependencies
        both = (*setup.dependencies, *(d for d in theirs if d.name not in installed), sibling)
        together = session.examine(setup._replace(dependencies=both), first=_packages(sibling, machine))
        for finding in together.findings:
            if finding.code in _CLASHES and identity(finding.code, finding.library, finding.binary) not in known:
                order = f"with {sibling} installed and imported first"
                yield replace(finding, details=(*finding.details, ("when", order)))


def _clashing_names(names: Iterable[str]) -> set[str]:
    return {"OpenMP" if is_openmp(name) else leaf(name).lower() for name in names}


def _is_module(machine: Machine, name: str) -> bool:
    return name.endswith(machine.target.extension_suffixes[:-1])


def _packages(distribution: Distribution, machine: Machine) -> list[str]:
    """The imports that bring its libraries in: its extension modules, and its top-level packages."""
    suffixes = machine.target.extension_suffixes
    names = []
    for file in distribution.files:
        stem, dot, suffix = file.relative.partition(".")
        is_top = suffix == "py" and stem.removesuffix("/__init__").isidentifier()
        if file.scheme == "site" and (is_top or dot + suffix in suffixes):
            names.append(stem.removesuffix("/__init__").replace("/", "."))
    return sorted(names)
