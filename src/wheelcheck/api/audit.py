"""Will these wheels load in a clean venv, on a clean machine?"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from packaging.utils import canonicalize_name

from wheelcheck.api.graph import graph_of
from wheelcheck.api.session import Examination, Session, Targets, unmodelled
from wheelcheck.api.siblings import sibling_clashes
from wheelcheck.errors import WheelcheckError
from wheelcheck.loader.system import leaf
from wheelcheck.machine.distribution import Distribution, WheelDistribution
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, Report, TargetReport
from wheelcheck.options import Environment, Policy, Progress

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
        subjects, work = session.subjects(targets), partial(audit_wheel, graph=graph)
        if len(session.siblings) > 1:
            from wheelcheck.api.parallel import settled_in_parallel

            subjects = settled_in_parallel(session, subjects, work)
        return session.each(subjects, work)


def tree(targets: Targets, environment: Environment | None = None, *, progress: Progress | None = None) -> Report:
    """An audit whose reports hold the graph of what loads what."""
    return audit(targets, environment, progress=progress, graph=True)


def audit_wheel(session: Session, path: str, wheel: WheelDistribution, *, graph: bool = False) -> TargetReport:
    examinations = [session.examine(session.setup(wheel, target)) for target in session.targets_of(wheel)]
    if not examinations:
        return unmodelled(path, wheel)
    findings: list[Finding] = []
    notes = [f"the wheel has no extra named {extra}" for extra in session.options.extra if not _has_extra(wheel, extra)]
    if session.options.no_deps and wheel.metadata.requires_dist:
        notes.append("--no-deps: what the requirements would supply is not installed")
    if not examinations[0].machine.own_binaries:
        notes.append("the wheel is tagged for a platform, and holds no native code for it")
    for examination in examinations:
        found = [*_with_extra_hints(session, examination), *sibling_clashes(session, examination)]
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
                hint = (
                    f"{owner.name} ships it, and comes only with the extra [{extra}]: require it always,"
                    f" or pass --extra {extra}"
                )
                finding = replace(finding, hint=hint)
                break
        yield finding


def _machine_with(session: Session, machine: Machine, extra: str) -> Machine | None:
    try:
        return Machine(session.setup(machine.subject, machine.target, [extra]), session.facts)
    except WheelcheckError:
        # The verdict stands without the hint.
        return None
