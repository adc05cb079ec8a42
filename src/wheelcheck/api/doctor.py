"""Why does it fail in this installed environment, folder or DLL?"""

from __future__ import annotations

import os
import platform
import site
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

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
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Host, Setup, binaries_of
from wheelcheck.model import Report, TargetReport
from wheelcheck.options import Environment, Policy, StrPath
from wheelcheck.progress import Progress
from wheelcheck.quantities import counted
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
        around = next(filter(_is_site, place.parents), None)
        installation = Installation(around or (place if place.is_dir() else place.parent))
        if path is None:
            installation.sites = _running_sites() or installation.sites
        if around or (place.is_dir() and installation.is_environment):
            everything = [*installation.distributions.values(), installation.unowned()]
            subjects = [d for d in everything if not around or any(_lies_in(file, place) for file in d.files)]
        else:
            everything = loose_files(place, resources.facts)
            subjects = everything[:1]
        target = _target(resources, installation, everything, place, running=path is None)
        real = _host(installation, target)
        native = ((subject, ()) for subject in subjects if binaries_of(subject, target.platform))
        chosen = list(_importers(subjects, imports, place) if imports else native)
        assumed = tuple(resources.on(target.platform.name).options.assume)
        reports: list[TargetReport] = []
        for subject, modules in chosen:
            others = [d for d in everything if d is not subject]
            setup = Setup(target, subject, others, subject.metadata.required_names, (), assumed, real)
            examination = resources.examine(setup, only=modules)
            # A fault inside another distribution is in that one's report.
            findings = [f for f in examination.findings if modules or f.owner is None or f.severity == "error"]
            findings = UserAdvice(installation, examination.machine).reworded(findings)
            report = conclude(gate, str(subject), [examination.machine], findings, [examination.trace])
            involved = {name for finding in report.findings for name in finding.involves}
            shown = tuple(package for package in report.environment if canonicalize_name(package.name) in involved)
            reports.append(replace(report, environment=shown, graph=graph_of([examination]) if graph else None))
        seen = "this machine's system folders" if real.system_libraries is not None else "a clean machine"
        notes = (
            f"wheelcheck {__version__} on {platform.platform()}, Python {platform.python_version()}",
            f"{place}: {counted(len(reports), 'distribution')} with native code, checked against {seen}",
        )
        return Report(tuple(each_cause_once(reports)), (*notes, *gate.unused()))


def _active_environment() -> str | None:
    """Returns the activated environment, unless wheelcheck runs in it. pipx and `uv tool` give it one of its own."""
    active = os.environ.get("VIRTUAL_ENV")
    # conda activates its base environment in every shell, so that one says nothing of where the user works.
    if not active and os.environ.get("CONDA_DEFAULT_ENV") != "base":
        active = os.environ.get("CONDA_PREFIX")
    if not active or os.path.realpath(active) == os.path.realpath(sys.prefix):
        return None
    if not os.path.isdir(active):
        raise InputError(active, "is the active environment, and does not exist; name the one to examine")
    return active


def _is_site(folder: Path) -> bool:
    return folder.name.endswith("-packages") and any(folder.glob("*.dist-info"))


def _lies_in(file: File, place: Path) -> bool:
    return isinstance(file.content, Path) and file.content.is_relative_to(place)


def _running_sites() -> list[Path]:
    folders = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    return [Path(folder) for folder in folders if folder.endswith("-packages") and Path(folder).is_dir()]


def _target(
    resources: Resources, installation: Installation, found: list[Distribution], place: Path, *, running: bool
) -> Target:
    """From the tags of what is installed, or else from the first binary."""
    tags = Counter(tag for d in installation.distributions.values() for tag in d.tags if tag.platform != "any")
    platforms = Counter(tag.platform for tag in tags.elements() if "universal" not in tag.platform)
    tied = (t for tag, _ in tags.most_common() if not tag.abi.startswith(("abi3", "none")) for t in targets_for([tag]))
    like = next(tied, None)
    python = resources.python or installation.python or (like.python if like else None)
    if running:
        name, python = host.host_tag(), sys.version_info[:2]
    elif platforms:
        name = min(platforms, key=lambda name: (-platforms[name], name))
    else:
        files = (file for d in found for kind in PLATFORMS for file in binaries_of(d, kind))
        binary = next((part for file in files for part in resources.facts.get(file).slices), None)
        if binary is None and not (place.is_dir() and installation.is_environment):
            raise InputError(place, f"{'holds no' if place.is_dir() else 'is not a'} native library or program")
        name = (tag_for(binary) or binary.arch) if binary else host.host_tag()
        python = python or (_linked_python(binary) if binary else None)
    targets = targets_for([Tag(f"cp3{(python or sys.version_info)[1]}", "none", name)], layout=installation.layout)
    if not targets:
        raise InputError(place, f"is for {name}, which is not modelled")
    target = targets[0]._replace(floor=None)
    if like is None:
        return target
    return target._replace(free_threaded=like.free_threaded, implementation=like.implementation, abi_tag=like.abi_tag)


def _linked_python(binary: Binary) -> tuple[int, int] | None:
    minors = (entry.library.lower().removeprefix("python3").removesuffix(".dll") for entry in binary.imports)
    return next(((3, int(minor)) for minor in minors if minor.isdecimal()), None)


def _host(installation: Installation, target: Target) -> Host:
    folders = host.system_folders(target)
    home = Path(installation.settings.get("home") or installation.root)
    beside_python = host.listing([home] if installation.layout == "venv" else [], target.platform)
    libraries = None if folders is None else host.listing(folders, target.platform)
    return Host(libraries, frozenset(beside_python), installation.conda)


def _importers(
    subjects: Sequence[Distribution], imports: Sequence[str], place: Path
) -> Iterator[tuple[Distribution, tuple[str, ...]]]:
    for module in imports:
        path = "/" + module.replace(".", "/")
        exact = (d for d in subjects for f in d.files if f"/{f.relative}".startswith((f"{path}.", f"{path}/")))
        # A .pth file may have put a subfolder on the path.
        nested = (d for d in subjects for f in d.files if f"/{f.relative}".partition(".")[0].endswith(path))
        if (owner := next(exact, None) or next(nested, None)) is None:
            raise InputError(place, f"holds no module named {module}")
        yield owner, (module,)
