"""This module chooses the machines that a wheel is judged on.

Those are the machines that its tags promise. A wheel that is tagged `any` is judged on those that its binaries are for.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from packaging.tags import Tag

from wheelcheck.binary.base import Binary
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
    """Return the wheel's targets. An unmodelled platform has none, nor has a wheel without binaries or --platform."""
    python = python or resources.python
    if wheel.wheel.pure:
        platforms = resources.options.platform or platforms_served(resources, wheel)
        return portable_targets(resources, wheel, platforms, python)
    targets = targets_for(wheel.wheel.tags, python, resources.options.layout, wheel.metadata.allows_python)
    return tuple(_with_its_c_library(resources, wheel, target) for target in targets)


def _with_its_c_library(resources: Resources, wheel: WheelDistribution, target: Target) -> Target:
    """Put a wheel with a plain `linux` tag, which names no C library, on musl if it was built there."""
    if target.family != "linux":
        return target
    from wheelcheck.systems.linux import needs_glibc
    from wheelcheck.systems.musl import needs_musl

    files = binaries_of(wheel, target.platform)
    resources.facts.prefetch(files, fresh=True)
    binaries: list[Binary] = []
    for file in files:
        binaries += resources.facts.get(file).slices
    has_musl_module = any(_MUSL_MODULE.search(file.name) for file in files)
    links_only_to_musl = any(map(needs_musl, binaries)) and not any(map(needs_glibc, binaries))
    if has_musl_module or links_only_to_musl:
        return target._replace(family="musllinux")
    return target


def other_systems(resources: Resources, wheel: WheelDistribution, judged: Iterable[Target]) -> tuple[Target, ...]:
    """Return one target for each desktop system that a pure wheel is promised to, and not judged on."""
    covered = {target.platform for target in judged}
    tags = [platform.commonest_tag for platform in DESKTOPS if platform not in covered]
    return portable_targets(resources, wheel, tags, resources.python)


def portable_targets(
    resources: Resources, wheel: WheelDistribution, platforms: Iterable[str], python: tuple[int, int] | None
) -> tuple[Target, ...]:
    """Return the targets of a wheel that is tagged `any` on these platforms."""
    targets = []
    for platform in platforms:
        tags = [Tag(tag.interpreter, tag.abi, platform) for tag in wheel.wheel.tags]
        for target in targets_for(tags, python, resources.options.layout, wheel.metadata.allows_python):
            # The tag `any` promises no oldest version of a system.
            targets.append(target._replace(floor=None, portable=True))
    return tuple(dict.fromkeys(targets))


def native_files(wheel: WheelDistribution) -> list[File]:
    """Return the files that may be binaries for any of the desktop systems."""
    files: list[File] = []
    for platform in DESKTOPS:
        files += binaries_of(wheel, platform)
    return list(dict.fromkeys(files))


def _binaries_with_tags(resources: Resources, wheel: WheelDistribution) -> Iterator[tuple[File, str | None]]:
    """Yield each binary with the platform tag of each of its slices, or with None where that is not modelled."""
    files = native_files(wheel)
    resources.facts.prefetch(files, fresh=True)
    for file in files:
        facts = resources.facts.get(file)
        for part in facts.slices:
            if part.loadable:
                yield file, tag_for(part)
        if facts.unreadable:
            # A damaged file is placed by its name.
            for platform in DESKTOPS:
                if platform.binary_names.search(file.name):
                    yield file, platform.commonest_tag
                    break


def platforms_served(resources: Resources, wheel: WheelDistribution) -> list[str]:
    """Return the platform tags that the wheel's binaries are for."""
    return sorted({tag for _, tag in _binaries_with_tags(resources, wheel) if tag})


def unmodelled_binaries(resources: Resources, wheel: WheelDistribution) -> list[File]:
    """Return the binaries of a pure wheel that are for a processor which is not modelled."""
    return [file for file, tag in _binaries_with_tags(resources, wheel) if tag is None]
