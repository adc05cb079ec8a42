"""This module plans what is shipped although no load asks for it: --include, --include-data and --set-env."""

from __future__ import annotations

import os
import posixpath
from pathlib import Path
from typing import NamedTuple

from wheelcheck.binary import format_of
from wheelcheck.errors import InputError, UsageError, describe
from wheelcheck.host import libraries as host
from wheelcheck.machine.distribution import File
from wheelcheck.machine.facts import FactStore
from wheelcheck.machine.machine import Machine
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.library_search import LibrarySearch, host_file
from wheelcheck.repairs.plan import FlagError, Item, Place, RefusalError
from wheelcheck.repairs.strategy import Strategy, matches
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf
from wheelcheck.systems.tags import tag_for


class DataSource(NamedTuple):
    """This record is one use of --include-data. `destination` is a path below site-packages."""

    source: Path
    destination: str


def data_sources(options: RepairOptions) -> list[DataSource]:
    """Read --include-data. Raises `UsageError` or `InputError` for one that cannot work."""
    sources = []
    for setting in map(os.fspath, options.include_data):
        source, _, destination = setting.rpartition("=")
        if not source or not destination:
            raise UsageError(f"--include-data {setting} is not of the form SOURCE=DEST")
        path = Path(source)
        if not path.exists():
            raise InputError(source, "no such file or folder (--include-data)")
        if destination.endswith(("/", "\\")) and path.is_file():
            destination += path.name
        sources.append(DataSource(path, _path_in_wheel(destination, f"--include-data {setting}")))
    return sources


def variables(options: RepairOptions) -> dict[str, str]:
    """Read --set-env. Raises `UsageError` for one that cannot work."""
    destinations = {}
    for name, destination in options.set_env.items():
        if not (name.isascii() and name.isidentifier()):
            raise UsageError(f"--set-env {name}={destination}: {name} is not the name of a variable")
        destinations[name] = _path_in_wheel(destination, f"--set-env {name}={destination}")
    return destinations


def _path_in_wheel(text: str, setting: str) -> str:
    path = posixpath.normpath(text.replace("\\", "/"))
    top = path.partition("/")[0]
    if top in ("", ".", "..") or top.endswith((".dist-info", ".data")) or set(path) & set(':<>"|?*'):
        raise UsageError(f"{setting}: DEST must be a path below site-packages, such as app/data")
    return path


def _data_files(options: RepairOptions) -> dict[str, Path]:
    """Return the files that --include-data names, by their paths below site-packages."""
    files = {}
    for source, destination in data_sources(options):
        found = _files_below(source) if source.is_dir() else [source]
        if not found:
            raise InputError(source, "holds no file (--include-data)")
        for path in found:
            files[posixpath.normpath(f"{destination}/{path.relative_to(source).as_posix()}")] = path
    return files


def _files_below(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Return a folder's files. Links are followed, since a wheel cannot hold them, unless they lead in a circle."""
    if folder.resolve() in above:
        return []
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(folder, f"{describe(error)} (--include-data)") from None
    files = []
    for path in entries:
        if path.is_dir():
            files += _files_below(path, (*above, folder.resolve()))
        elif path.is_file():
            files.append(path)
    return files


def _is_binary(file: File) -> bool:
    return format_of(next(file.chunks(), b"")) is not None


def platform_of_includes(options: RepairOptions, facts: FactStore) -> str | None:
    """Return the platform tag to repair a wheel without binaries for, or None if the options add nothing to it."""
    if not (options.include or options.include_data or options.set_env):
        return None
    folders = [*map(Path, options.add_path), *host.variable_folders("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")]
    candidates = []
    for pattern in options.include:
        searched = list(folders)
        if leaf(pattern) != pattern:
            searched.insert(0, Path(pattern).parent)
        for folder in searched:
            candidates += [path for path in sorted(folder.glob("*")) if matches(path.name, [leaf(pattern)])]
    for path in (*candidates, *_data_files(options).values()):
        file = host_file(path)
        if path.is_file() and _is_binary(file):
            for part in facts.get(file).slices:
                tag = tag_for(part)
                if part.loadable and tag:
                    return tag
    # What is left is in this machine's own folders, or is no binary.
    return host.host_tag()


class Includes:
    """This class adds to one strategy's plan what the three flags ask for."""

    def __init__(self, strategy: Strategy, search: LibrarySearch) -> None:
        self._strategy = strategy
        self._plan = strategy.plan
        self._search = search
        self._libraries: list[Item] = []
        """These are the libraries of this machine that --include names."""

    def add_libraries(self, system: System) -> list[Item]:
        """Plan for --include, and return the libraries that are new. Raises `FlagError`."""
        new = []
        for pattern in self._plan.options.include:
            if self._strategy.is_excluded(pattern):
                self._plan.notes[f"--exclude wins over --include {pattern}"] = None
                continue
            for source in self._matching(system, pattern):
                known = self._plan.copies_of(source)
                if source.owner is self._plan.wheel:
                    known = [self._plan.own(source)]
                elif self._strategy.is_excluded(source.name):
                    self._plan.notes[f"--exclude wins over --include {source.basename}"] = None
                elif not known:
                    place = self._strategy.place_for_included(source.basename)
                    known = [self._plan.add(source, place, source.basename, "--include")]
                    new += known
                for item in known:
                    item.included = True
                    if item.added:
                        self._libraries.append(item)
                    if item.added and self._is_named_in_python(item.name):
                        item.keep_name()
        return new

    def make_findable(self, machine: Machine) -> None:
        """Put the included libraries that keep their names within reach of whatever may open them."""
        unhashed_items = self._plan.unhashed_items()
        for library in self._libraries:
            if library in unhashed_items:
                self._strategy.include(machine, library)

    def _is_named_in_python(self, name: str) -> bool:
        """Return whether Python code holds this name as a string, and so may load it where no replay goes."""
        wheel = self._plan.wheel
        for _, source in wheel.contents(wheel.python_files):
            if f"{name}'".encode() in source or f'{name}"'.encode() in source:
                return True
        return False

    def _matching(self, system: System, pattern: str) -> list[File]:
        """Return the wheel's own libraries that match, and those of this machine that the wheel lacks."""
        binaries = self._strategy.binaries(system.target)
        own = [file for file, _ in binaries if file.owner is self._plan.wheel and matches(file.name, [leaf(pattern)])]
        try:
            found = self._search.find_all(system, pattern)
        except RefusalError as refusal:
            if not own:
                raise FlagError(f"--include {pattern}", leaf(pattern), str(refusal)) from None
            found = []
        shipped = {file.basename.lower() for file in own}
        return own + [file for file in found if file.basename.lower() not in shipped]

    def add_data(self) -> None:
        """Plan for --include-data. Raises `RefusalError` rather than replace a file of the wheel."""
        fold = self._strategy.fold
        shipped = {fold(file.relative): file for file in self._plan.wheel.files if file.scheme == "site"}
        for relative, path in _data_files(self._plan.options).items():
            source = host_file(path)
            old = shipped.get(fold(relative))
            if old and old.read() != source.read():
                raise RefusalError(f"--include-data would replace {old.name} with {path}; choose another DEST")
            if old:
                continue
            if self._is_plugin(source):
                folder, _, name = relative.rpartition("/")
                item = self._plan.add(source, Place("site", folder), name, "--include-data")
                item.included = True
                item.keep_name()
            else:
                self._plan.data[relative] = path

    def _is_plugin(self, file: File) -> bool:
        if not _is_binary(file):
            return False
        for target in self._strategy.targets:
            binary = self._plan.facts.get(file).for_arch(target.arch)
            if binary and binary.loadable and binary.format == target.platform.binary_format:
                return True
        return False

    def set_variables(self) -> None:
        """Plan for --set-env. Raises `RefusalError` if a variable would name nothing."""
        wanted = variables(self._plan.options)
        if not wanted:
            return
        paths = [file.relative for file in self._plan.wheel.files if file.scheme == "site"]
        paths += [item.place.join(item.name) for item in self._plan.items.values() if item.place.scheme == "site"]
        paths += self._plan.data
        for name, destination in wanted.items():
            if not any(f"{path}/".startswith(f"{destination}/") for path in paths):
                advice = f"add it with --include-data SOURCE={destination}"
                raise RefusalError(f"--set-env {name}={destination} names nothing in the wheel; {advice}")
        extensions = []
        for file, binary in self._strategy.binaries(self._strategy.target):
            if file.owner is self._plan.wheel and binary.is_module(file.basename.partition(".")[0]):
                extensions.append(file)
        anchors = self._strategy.anchors.of_every_import(extensions)
        for anchor in anchors:
            self._plan.hook(anchor).variables.update(wanted)
        if None in anchors:
            reason = "the wheel can be imported without running a Python file of its own"
            self._plan.notes[f"{reason}, so a .pth file sets {', '.join(wanted)} in every Python process"] = None
