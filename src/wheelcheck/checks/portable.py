"""This module checks a wheel that is tagged `any` on the systems that it has no binaries for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from wheelcheck.context.batch import Batch
from wheelcheck.context.resources import Resources, imports_for
from wheelcheck.context.targets import native_files, other_systems, platforms_served, unmodelled_binaries
from wheelcheck.context.verdicts import not_checked
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.machine.machine import Setup
from wheelcheck.model import Finding
from wheelcheck.quantities import some_of
from wheelcheck.target.target import Target


def _findings_alone(
    resources: Resources, batch: Batch, wheel: WheelDistribution, target: Target, code: str
) -> list[Finding]:
    """Return the findings with this code that the wheel's own imports meet, with no dependency installed."""
    options = resources.options
    # The requirements are not read, so any of them may supply a module that is absent.
    requirements = wheel.metadata.requirements_for(frozenset(map(canonicalize_name, options.extra)))
    declared: set[str] = {canonicalize_name(requirement.name) for requirement in requirements}
    if options.with_:
        declared |= resources.resolver.added_names()
    setup = Setup(target, wheel, declared=frozenset(declared), imports=imports_for(options, wheel, batch.wheels))
    return [finding for finding in resources.examine(setup).findings if finding.code == code]


def findings_elsewhere(
    resources: Resources, batch: Batch, wheel: WheelDistribution, judged: Sequence[Target]
) -> Iterator[Finding]:
    """Yield the findings on the systems other than `judged`, which are the targets that it is audited on in full."""
    wheel.metadata.validate()
    yield from not_checked(unmodelled_binaries(resources, wheel))
    others = other_systems(resources, wheel, judged)
    if native_files(wheel):
        failures = []
        for target in others:
            failures += _findings_alone(resources, batch, wheel, target, "wrong-tag")
        yield from failures or _for_one_platform(resources, wheel)
    elif others and not judged:
        # The platform is unknown, so only what is missing on every system counts.
        missing = _findings_alone(resources, batch, wheel, others[0], "missing-module")
        for target in others[1:]:
            if not missing:
                break
            here = _findings_alone(resources, batch, wheel, target, "missing-module")
            modules = {finding.library for finding in here}
            missing = [finding for finding in missing if finding.library in modules]
        yield from missing


def _for_one_platform(resources: Resources, wheel: WheelDistribution) -> Iterator[Finding]:
    """Warn of a wheel that imports everywhere, and yet has binaries or programs for a single platform."""
    platforms = platforms_served(resources, wheel)
    is_universal2 = len(platforms) == 2 and all(platform.startswith("macosx") for platform in platforms)
    if not (len(platforms) == 1 or is_universal2) or unmodelled_binaries(resources, wheel):
        return
    names = []
    for file in native_files(wheel):
        if any(part.loadable for part in resources.facts.get(file).slices):
            names.append(file.name)
    if names:
        served = " and ".join(platforms)
        yield Finding(
            code="wrong-tag",
            severity="warning",
            message=f"the wheel is tagged any, and has native code only for {served}: {some_of(names)}",
            hint="build one wheel for each platform; if the others need no such files, pass --ignore wrong-tag",
            binary=names[0],
        )


def notes_on(resources: Resources, wheel: WheelDistribution, judged: Sequence[Target]) -> Iterator[str]:
    """Say what the audit of a wheel that is tagged `any` has left out."""
    if not judged:
        yield "a pure wheel: only its own imports were followed"
        if wheel.metadata.requirements_for(frozenset()):
            yield "its requirements were not checked; pass --platform TAG to import it with them"
    elif resources.options.platform and platforms_served(resources, wheel):
        yield f"--platform: judged only there; its binaries are for {', '.join(platforms_served(resources, wheel))}"
