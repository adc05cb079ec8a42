"""Where a wheel is judged: on what its tags promise, or, if it is tagged `any`, on what its binaries are for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from packaging.tags import Tag

from wheelcheck.context.resources import Resources
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.machine import binaries_of
from wheelcheck.systems.tags import tag_for
from wheelcheck.target.platforms import DESKTOPS
from wheelcheck.target.target import Target, targets_for

_MUSL_MODULE = re.compile(r"-linux-musl\w*\.so$")


def targets_of(
    resources: Resources, wheel: WheelDistribution, python: tuple[int, int] | None = None
) -> tuple[Target, ...]:
    """Empty for a pure wheel without --platform, and for a platform that is not modelled."""
    python = python or resources.python
    if not wheel.wheel.pure:
        targets = targets_for(wheel.wheel.tags, python, resources.options.layout, wheel.metadata.allows_python)
        return tuple(_with_its_c_library(resources, wheel, target) for target in targets)
    return portable_targets(resources, wheel, resources.options.platform or platforms_served(resources, wheel), python)


def _with_its_c_library(resources: Resources, wheel: WheelDistribution, target: Target) -> Target:
    """Puts a wheel with a plain `linux` tag, which names no C library, on musl if it was built there."""
    if target.family != "linux":
        return target
    from wheelcheck.systems.linux import needs_glibc
    from wheelcheck.systems.musl import needs_musl

    files = binaries_of(wheel, target.platform)
    resources.facts.prefetch(files, fresh=True)
    binaries = [binary for file in files for binary in resources.facts.get(file).slices]
    has_musl_module = any(_MUSL_MODULE.search(file.name) for file in files)
    links_only_to_musl = any(map(needs_musl, binaries)) and not any(map(needs_glibc, binaries))
    if has_musl_module or links_only_to_musl:
        return target._replace(family="musllinux")
    return target


def other_systems(resources: Resources, wheel: WheelDistribution, judged: Iterable[Target]) -> tuple[Target, ...]:
    """One machine of each system that a pure wheel is promised to, and not judged on."""
    covered = {target.platform for target in judged}
    return portable_targets(resources, wheel, (p.commonest_tag for p in DESKTOPS if p not in covered), resources.python)


def portable_targets(
    resources: Resources, wheel: WheelDistribution, platforms: Iterable[str], python: tuple[int, int] | None
) -> tuple[Target, ...]:
    """Return the targets of a wheel that is tagged `any` on these platforms."""

    def on(platform: str) -> tuple[Target, ...]:
        tags = (Tag(tag.interpreter, tag.abi, platform) for tag in wheel.wheel.tags)
        return targets_for(tags, python, resources.options.layout, wheel.metadata.allows_python)

    return tuple(dict.fromkeys(t._replace(floor=None, portable=True) for platform in platforms for t in on(platform)))


def native_files(wheel: WheelDistribution) -> list[File]:
    """For any system."""
    return list(dict.fromkeys(file for platform in DESKTOPS for file in binaries_of(wheel, platform)))


def _served(resources: Resources, wheel: WheelDistribution) -> Iterator[tuple[File, str | None]]:
    files = native_files(wheel)
    resources.facts.prefetch(files, fresh=True)
    for file in files:
        facts = resources.facts.get(file)
        yield from ((file, tag_for(part)) for part in facts.slices if part.loadable)
        if facts.unreadable:
            # A damaged file is placed by its name.
            yield from [(file, p.commonest_tag) for p in DESKTOPS if p.binary_names.search(file.name)][:1]


def platforms_served(resources: Resources, wheel: WheelDistribution) -> list[str]:
    """The platform tags that the wheel's binaries are for."""
    return sorted({tag for _, tag in _served(resources, wheel) if tag})


def unmodelled_binaries(resources: Resources, wheel: WheelDistribution) -> list[File]:
    """Those of a pure wheel that are for a processor which is not modelled."""
    return [file for file, tag in _served(resources, wheel) if tag is None]
