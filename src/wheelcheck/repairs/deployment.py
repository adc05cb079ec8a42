"""macOS: the oldest release and the processors that a wheel's binaries serve."""

from __future__ import annotations

import re
from collections.abc import Iterator

from wheelcheck.binary.macho import MachO
from wheelcheck.errors import UsageError
from wheelcheck.machine.distribution import File
from wheelcheck.model import Finding
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.plan import RefusalError
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.rules import Examination
from wheelcheck.systems.macos import oldest_macos
from wheelcheck.target.target import Target, parse_platform_tag

Version = tuple[int, int]
_FIRST = {"x86_64": (10, 4), "arm64": (11, 0)}


def required_version(options: RepairOptions) -> Version | None:
    if not (text := (options.require_target_macos_version or "").strip()):
        return None
    if not (match := re.fullmatch(r"([1-9]\d)(?:\.(\d{1,2}))?(?:\.\d+)?", text)):
        raise UsageError(f"--require-target-macos-version or MACOSX_DEPLOYMENT_TARGET is {text}, not such as 11.0")
    return int(match[1]), int(match[2] or 0)


def _as_tagged(version: Version) -> Version:
    """From macOS 11, a tag names only the major version."""
    return version if version[0] == 10 else (version[0], 0)


def _floor(strategy: Strategy, target: Target, changed: bool) -> Version:
    required, first = required_version(strategy.options), _FIRST[target.arch]
    needs = {file: oldest_macos(b) for file, b in strategy.binaries(target) if isinstance(b, MachO)}
    known = {file: version for file, version in needs.items() if version}
    promised = max(first, target.floor or first)
    if not known:
        return promised
    file, needed = max(known.items(), key=lambda pair: pair[1])
    claim = f"{file.basename} needs macOS {needed[0]}.{needed[1]}"
    if required and needed > max(required, first):
        target_text = f"{required[0]}.{required[1]}"
        raise RefusalError(f"{claim}, and the deployment target is {target_text}; raise MACOSX_DEPLOYMENT_TARGET")
    floor = _as_tagged(max(needed, first, required or first))
    if floor < promised and not (changed or required):
        # A tag that is only modest is no reason to touch a wheel.
        return promised
    if floor > promised and target.floor and floor == _as_tagged(needed):
        strategy.plan.notes[f"{claim}, so the tag is raised; set MACOSX_DEPLOYMENT_TARGET to forbid that"] = None
    if needed > floor and not required and (changed or floor != promised):
        strategy.plan.notes[f"{claim}, and a tag can only say {floor[0]}.0"] = None
    return floor


def deployment_tags(strategy: Strategy, *, changed: bool) -> list[str]:
    """Empty if the wheel's own are right. Raises `RefusalError` if a binary exceeds the required version."""
    floors = {target.arch: _floor(strategy, target, changed) for target in strategy.targets}
    if all(t.floor and max(t.floor, _FIRST[t.arch]) == floors[t.arch] for t in strategy.targets):
        return []
    if len(floors) == 2 and max(floors["x86_64"], _FIRST["arm64"]) == floors["arm64"]:
        floors = {"universal2": floors["x86_64"]}
    return sorted(f"macosx_{major}_{minor}_{arch}" for arch, (major, minor) in floors.items())


def lacking_architectures(examination: Examination, options: RepairOptions) -> Iterator[Finding]:
    """What --require-archs and --check-archs ask for."""
    machine = examination.machine

    def architectures(file: File) -> set[str]:
        return {part.arch for part in machine.facts.get(file).slices}

    tags = {name: parse_platform_tag(f"macosx_11_0_{name}") for name in options.require_archs}
    required = {arch for name, tag in tags.items() for arch in (tag.architectures if tag else [name])}
    wanted = {file: set(required) for file in machine.own_binaries if architectures(file)}
    for link in (link for load in examination.trace.loads for link in load.links if options.check_archs):
        if isinstance(link.provider, File) and link.provider in wanted:
            wanted[link.provider] |= architectures(link.importer)
    for file, asked in wanted.items():
        if lacking := asked - architectures(file):
            flag = "--require-archs" if lacking & required else "--check-archs"
            yield Finding(
                code="wrong-architecture",
                severity="error",
                message=f"{file.name} lacks {' and '.join(sorted(lacking))}",
                hint=f"build it for each architecture that {flag} asks for",
                binary=file.name,
                library=file.basename,
            )
