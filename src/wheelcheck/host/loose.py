"""This module models a library, a program or a folder that belongs to no environment."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from wheelcheck.binary.base import Binary
from wheelcheck.host.installed import loose_distribution, walk
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.facts import FactStore

_OWN_FOLDER = re.compile(r"(\$ORIGIN|\$\{ORIGIN\}|@loader_path|@executable_path)/")


def loose_files(place: Path, facts: FactStore) -> list[Distribution]:
    """Return a distribution for the file or folder to examine. For a file, a second one holds what lies around it."""
    named = _named_files(place)
    binaries = _binaries(place, named, facts)

    # Programs without any Python code land among the scripts, and so are run as programs.
    has_modules = any(binary.is_module(file.basename.partition(".")[0]) for file, binary in binaries)
    has_sources = any(name.endswith(".py") for name, _ in named)
    has_programs = any(binary.program for _, binary in binaries)
    scheme = "site"
    if has_programs and not has_modules and not has_sources:
        scheme = "scripts"

    subject = loose_distribution(place.name, place)
    _add_files(subject, scheme, named)
    if place.is_dir():
        return [subject]

    neighbours = loose_distribution("its folder", place.parent)
    beside = [(path.name, path) for path in _files_in(place.parent) if path != place and path.suffix != ".pth"]
    _add_files(neighbours, scheme, beside)
    if scheme == "scripts":
        for _, binary in binaries:
            _add_files(neighbours, "data", _on_run_paths(place, binary))
    return [subject, neighbours]


def _named_files(place: Path) -> list[tuple[str, Path]]:
    """Return the files to examine with their names. Those of a package start with the package's own name."""
    if not place.is_dir():
        return [(place.name, place)]
    if (place / "__init__.py").is_file():
        return [(f"{place.name}/{name}", path) for name, path in walk(place)]
    return list(walk(place))


def _add_files(distribution: Distribution, scheme: str, named: Iterable[tuple[str, Path]]) -> None:
    for name, path in named:
        distribution.files.append(File(name, scheme, name, distribution, path))


def _binaries(place: Path, named: list[tuple[str, Path]], facts: FactStore) -> list[tuple[File, Binary]]:
    """Read the binaries among the files. Of a universal one, the first slice is enough."""
    probe = loose_distribution(place.name, place)
    _add_files(probe, "site", named)
    facts.prefetch(probe.native_candidates)
    binaries = []
    for file in probe.native_candidates:
        slices = facts.get(file).slices
        if slices:
            binaries.append((file, slices[0]))
    return binaries


def _files_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    return sorted(filter(Path.is_file, folder.iterdir()))


def _on_run_paths(program: Path, binary: Binary) -> Iterator[tuple[str, Path]]:
    """Yield the files in the folders that a program names relative to itself, named as if it lay in `bin`."""
    folders = list(binary.run_paths)
    folders += [posixpath.dirname(entry.library) for entry in binary.imports]
    relative_folders = {_OWN_FOLDER.sub("", folder) for folder in folders if _OWN_FOLDER.match(folder)}
    for relative in relative_folders:
        placed = posixpath.normpath(f"bin/{relative}")
        if placed != "bin" and not placed.startswith(".."):
            for file in _files_in(program.parent / relative):
                yield posixpath.normpath(f"{placed}/{file.name}"), file
