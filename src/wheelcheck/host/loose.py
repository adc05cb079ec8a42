"""A library, a program or a folder that belongs to no environment."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from wheelcheck.binary.base import Binary
from wheelcheck.host.installed import loose_distribution, walk
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.facts import FactStore

_OWN_FOLDER = re.compile(r"(\$ORIGIN|\$\{ORIGIN\}|@loader_path|@executable_path)/")


def loose_files(place: Path, facts: FactStore) -> list[Distribution]:
    """The thing to examine, and what lies around it. Programs land among the scripts, and so are run as such."""
    subject, neighbours = loose_distribution(place.name, place), loose_distribution("its folder", place.parent)
    if place.is_dir():
        prefix = f"{place.name}/" if (place / "__init__.py").is_file() else ""
        named = [(prefix + name, file) for name, file in walk(place)]
    else:
        named = [(place.name, place)]
    binaries = _binaries(place, named, facts)
    has_modules = any(binary.is_module(file.basename.partition(".")[0]) for file, binary in binaries)
    for_python = has_modules or any(name.endswith(".py") for name, _ in named)
    scheme = "scripts" if any(binary.program for _, binary in binaries) and not for_python else "site"
    subject.files += (File(name, scheme, name, subject, file) for name, file in named)
    if place.is_dir():
        return [subject]
    beside = (file for file in _files_in(place.parent) if file != place and file.suffix != ".pth")
    neighbours.files += (File(file.name, scheme, file.name, neighbours, file) for file in beside)
    for _, binary in binaries if scheme == "scripts" else ():
        neighbours.files += (File(name, "data", name, neighbours, file) for name, file in _on_run_paths(place, binary))
    return [subject, neighbours]


def _binaries(place: Path, named: list[tuple[str, Path]], facts: FactStore) -> list[tuple[File, Binary]]:
    probe = loose_distribution(place.name, place)
    probe.files += (File(name, "site", name, probe, file) for name, file in named)
    facts.prefetch(probe.native_candidates)
    return [(file, binary) for file in probe.native_candidates for binary in facts.get(file).slices[:1]]


def _files_in(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.iterdir())) if folder.is_dir() else []


def _on_run_paths(program: Path, binary: Binary) -> Iterator[tuple[str, Path]]:
    """What a program finds from its own folder, as it would lie around a `bin`."""
    folders = (*binary.run_paths, *(posixpath.dirname(entry.library) for entry in binary.imports))
    for relative in {_OWN_FOLDER.sub("", folder) for folder in folders if _OWN_FOLDER.match(folder)}:
        placed = posixpath.normpath(f"bin/{relative}")
        if placed != "bin" and not placed.startswith(".."):
            found = _files_in(program.parent / relative)
            yield from ((posixpath.normpath(f"{placed}/{file.name}"), file) for file in found)
