"""This module holds `doctor`, which tells why a load fails in an installed environment, a folder or one library."""

from __future__ import annotations

import os
import platform
import site
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.tags import Tag
from packaging.utils import canonicalize_name

from wheelcheck.binary.base import Binary
from wheelcheck.checks.graph import graph_of
from wheelcheck.checks.shared_causes import each_cause_once
from wheelcheck.checks.user_advice import UserAdvice
from wheelcheck.context.policy import Gate
from wheelcheck.context.resources import Resources
from wheelcheck.context.verdicts import conclude
from wheelcheck.errors import InputError
from wheelcheck.host import libraries as host
from wheelcheck.host.installed import Installation
from wheelcheck.host.loose import loose_files
from wheelcheck.machine.distribution import Distribution
from wheelcheck.machine.machine import Host, Setup, binaries_of
from wheelcheck.model import Report, TargetReport
from wheelcheck.options import Environment, Policy, StrPath
from wheelcheck.progress import Progress
from wheelcheck.quantities import counted
from wheelcheck.rules import Examination
from wheelcheck.systems.tags import tag_for
from wheelcheck.target.platforms import PLATFORMS
from wheelcheck.target.target import Target, targets_for
from wheelcheck.version import __version__


def doctor(
    path: StrPath | None = None,
    imports: Sequence[str] = (),
    environment: Environment | None = None,
    policy: Policy | None = None,
    *,
    progress: Progress | None = None,
    graph: bool = False,
) -> Report:
    """Examine an installed environment, a folder, or one library or program.

    The default is the active environment, or else the running one.
    With `imports`, only those modules are followed. Nothing is imported for real.
    """
    if path is None:
        path = _active_environment()
    place = Path(path) if path is not None else Path(sys.prefix)
    if not place.exists():
        raise InputError(place, "no such file or folder")
    gate = Gate(policy or Policy())
    with Resources(environment, progress) as resources:
        place = place.absolute()
        is_running = path is None
        installation, everything, subjects = _read_place(resources, place, is_running=is_running)
        target = _target(resources, installation, everything, place, is_running=is_running)
        real = _host(installation, target)

        # Each module of `imports` is followed on its own. Without any, each distribution with native code is.
        chosen: list[tuple[Distribution, tuple[str, ...]]]
        if imports:
            chosen = [(_owner_of(module, subjects, place), (module,)) for module in imports]
        else:
            chosen = [(subject, ()) for subject in subjects if binaries_of(subject, target.platform)]

        assumed = tuple(resources.on(target.platform.name).options.assume)
        reports = []
        for subject, modules in chosen:
            others = [other for other in everything if other is not subject]
            setup = Setup(target, subject, others, subject.metadata.required_names, assumed=assumed, host=real)
            examination = resources.examine(setup, only=modules)
            report = _report(gate, installation, examination, follows_imports=bool(imports))
            if graph:
                report = replace(report, graph=graph_of([examination]))
            reports.append(report)

        seen = "this machine's system folders" if real.system_libraries is not None else "a clean machine"
        notes = (
            f"wheelcheck {__version__} on {platform.platform()}, Python {platform.python_version()}",
            f"{place}: {counted(len(reports), 'distribution')} with native code, checked against {seen}",
        )
        return Report(tuple(each_cause_once(reports)), (*notes, *gate.unused()))


def _active_environment() -> str | None:
    """Return the activated environment, unless wheelcheck runs in it. pipx and `uv tool` give it one of its own."""
    active = os.environ.get("VIRTUAL_ENV")
    # conda activates its base environment in every shell, so that one says nothing of where the user works.
    if not active and os.environ.get("CONDA_DEFAULT_ENV") != "base":
        active = os.environ.get("CONDA_PREFIX")
    if not active or os.path.realpath(active) == os.path.realpath(sys.prefix):
        return None
    if not os.path.isdir(active):
        raise InputError(active, "is the active environment, and does not exist; name the one to examine")
    return active


class _Contents(NamedTuple):
    installation: Installation
    everything: list[Distribution]
    """All that is installed there."""
    subjects: list[Distribution]
    """The part of it that the user has asked about."""


def _read_place(resources: Resources, place: Path, *, is_running: bool) -> _Contents:
    """Read an environment, a path inside its site-packages, or loose files."""
    enclosing_site = _site_around(place)
    if enclosing_site:
        installation = Installation(enclosing_site)
    elif place.is_dir():
        installation = Installation(place)
    else:
        installation = Installation(place.parent)
    if is_running:
        installation.sites = _running_sites() or installation.sites

    if not enclosing_site and not (place.is_dir() and installation.is_environment):
        loose = loose_files(place, resources.facts)
        return _Contents(installation, loose, subjects=loose[:1])
    everything = [*installation.distributions.values(), installation.unowned()]
    subjects = everything
    if enclosing_site:
        subjects = [distribution for distribution in everything if _has_file_in(distribution, place)]
    return _Contents(installation, everything, subjects)


def _site_around(place: Path) -> Path | None:
    """Return the site-packages or dist-packages that the place lies in."""
    for folder in place.parents:
        if folder.name.endswith("-packages") and any(folder.glob("*.dist-info")):
            return folder
    return None


def _has_file_in(distribution: Distribution, place: Path) -> bool:
    return any(isinstance(file.content, Path) and file.content.is_relative_to(place) for file in distribution.files)


def _running_sites() -> list[Path]:
    folders = list(site.getsitepackages())
    if site.ENABLE_USER_SITE:
        folders.append(site.getusersitepackages())
    return [Path(folder) for folder in folders if folder.endswith("-packages") and Path(folder).is_dir()]


def _target(
    resources: Resources, installation: Installation, everything: list[Distribution], place: Path, *, is_running: bool
) -> Target:
    """Work out the machine and the Python from the tags of what is installed, or else from the first binary."""
    tags: Counter[Tag] = Counter()
    for distribution in installation.distributions.values():
        tags.update(tag for tag in distribution.tags if tag.platform != "any")
    example = _target_of_one_python(tags)
    python = resources.python or installation.python
    if example and not python:
        python = example.python

    # A universal2 tag does not say which architecture this machine has.
    platforms = Counter(tag.platform for tag in tags.elements() if "universal" not in tag.platform)
    if is_running:
        platform_tag = host.host_tag()
        python = sys.version_info[:2]
    elif platforms:
        platform_tag = min(platforms, key=lambda name: (-platforms[name], name))
    else:
        binary = _first_binary(resources, everything)
        if binary:
            platform_tag = tag_for(binary) or binary.arch
            python = python or _linked_python(binary)
        elif not place.is_dir():
            raise InputError(place, "is not a native library or program")
        elif not installation.is_environment:
            raise InputError(place, "holds no native library or program")
        else:
            platform_tag = host.host_tag()

    minor = (python or sys.version_info)[1]
    targets = targets_for([Tag(f"cp3{minor}", "none", platform_tag)], layout=installation.layout)
    if not targets:
        raise InputError(place, f"is for {platform_tag}, which is not modelled")
    target = targets[0]._replace(floor=None)
    if example is None:
        return target
    return target._replace(
        free_threaded=example.free_threaded, implementation=example.implementation, abi_tag=example.abi_tag
    )


def _target_of_one_python(tags: Counter[Tag]) -> Target | None:
    """Return the target of the commonest tag that fits a single Python, and so shows which one is installed."""
    for tag, _ in tags.most_common():
        if not tag.abi.startswith(("abi3", "none")):
            targets = targets_for([tag])
            if targets:
                return targets[0]
    return None


def _first_binary(resources: Resources, distributions: Sequence[Distribution]) -> Binary | None:
    for distribution in distributions:
        for system in PLATFORMS:
            for file in binaries_of(distribution, system):
                slices = resources.facts.get(file).slices
                if slices:
                    return slices[0]
    return None


def _linked_python(binary: Binary) -> tuple[int, int] | None:
    """Return the version of the python3NN.dll that a binary imports."""
    for entry in binary.imports:
        minor = entry.library.lower().removeprefix("python3").removesuffix(".dll")
        if minor.isdecimal():
            return 3, int(minor)
    return None


def _host(installation: Installation, target: Target) -> Host:
    """List the libraries that this machine really has, in its system folders and beside the venv's Python."""
    python_folders = []
    if installation.layout == "venv":
        python_folders.append(Path(installation.settings.get("home") or installation.root))
    beside_python = host.listing(python_folders, target.platform)
    system_folders = host.system_folders(target)
    libraries = None
    if system_folders is not None:
        libraries = host.listing(system_folders, target.platform)
    return Host(libraries, frozenset(beside_python), installation.conda)


def _owner_of(module: str, subjects: Sequence[Distribution], place: Path) -> Distribution:
    """Return the distribution that holds a module."""
    path = module.replace(".", "/")
    for subject in subjects:
        for file in subject.files:
            if file.relative.startswith((f"{path}.", f"{path}/")):
                return subject
    # A .pth file may have put a subfolder on the path.
    for subject in subjects:
        for file in subject.files:
            stem = file.relative.partition(".")[0]
            if f"/{stem}".endswith(f"/{path}"):
                return subject
    raise InputError(place, f"holds no module named {module}")


def _report(gate: Gate, installation: Installation, examination: Examination, *, follows_imports: bool) -> TargetReport:
    """Return the report on one distribution, with fixes that its user can follow."""
    machine = examination.machine
    findings = list(examination.findings)
    if not follows_imports:
        # A warning inside another distribution is in that one's own report.
        findings = [finding for finding in findings if finding.owner is None or finding.severity == "error"]
    findings = UserAdvice(installation, machine).reworded(findings)
    report = conclude(gate, str(machine.subject), [machine], findings, [examination.trace])

    # The whole environment is installed beside it, so only the packages that a finding names are listed.
    involved: set[str] = set()
    for finding in report.findings:
        involved.update(finding.involves)
    shown = [package for package in report.environment if canonicalize_name(package.name) in involved]
    return replace(report, environment=tuple(shown))
