"""This module warns of what a vendored library uses on this machine, and the repaired wheel does not hold.

A library's tables list only what it links to. What it opens by itself shows in its strings:

| the string | example | it counts if |
|---|---|---|
| a library's name | `libmkl_avx2.so.2` | that file is here, and belongs with the library |
| a folder of plug-ins | `/usr/lib/sasl2` | the folder holds libraries, and the library can open one |
| data | `/usr/share/proj` | it is here, and belongs with the library |

Nothing of this is copied unasked, since strings do not say what is required, and all of MKL is over 600 MB.
"""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import closing
from enum import Enum
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from wheelcheck.binary.base import Binary, Reader
from wheelcheck.host import libraries as host
from wheelcheck.host.packages import packages_of
from wheelcheck.model import Finding
from wheelcheck.quantities import counted, sized, some_of
from wheelcheck.repairs.includes import data_sources
from wheelcheck.repairs.library_search import may_be_vendored
from wheelcheck.repairs.plan import Item
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.systems.base import System
from wheelcheck.systems.names import name_pattern, stem
from wheelcheck.systems.tables import DATA
from wheelcheck.wheelfile.source import LocalFile

# Only a path of this machine's kind can lead anywhere.
_PATH = re.compile(rb":[\\/][ -~]{3,}" if os.name == "nt" else rb"/[\w.+-]{2,}/[ -~]+")
_DRIVE_LETTERS = 1 if os.name == "nt" else 0
_VARIABLE = re.compile(rb"[A-Z][A-Z0-9_]{3,63}")
_NAMES_A_FOLDER = ("_PATH", "_DIR", "_DATA", "_DATADIR", "_MODULES", "_PLUGINS")
_GENERAL_FOLDER = re.compile(r"(lib(32|64|exec)?|s?bin|share|\w+-linux-\w+|system32|syswow64|tmp|temp)", re.IGNORECASE)
_NEVER_SHIPPED = ("/dev/", "/proc/", "/sys/", "/etc/", "/run/", "/var/run/", "/System/")
_NOT_NEEDED_TO_RUN = frozenset(("locale", "man", "doc", "info", "zoneinfo", "include", "src"))
_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".f", ".f90", ".rs", ".go", ".pyx", ".pdb")
_CA_BUNDLES = ("ca-certificates.crt", "ca-bundle.crt", "cert.pem", "cacert.pem")
_MOST_FILES = 20_000
_PRINTABLE = range(ord(" "), ord("~") + 1)


class _Kind(Enum):
    PLUGINS = "plug-ins"
    DATA = "data"


class _Resource(NamedTuple):
    """A resource is a folder or file of this machine that a library names."""

    kind: _Kind
    path: Path
    files: list[Path]


class _Library(NamedTuple):
    """This is a binary of the repaired wheel whose strings are looked at."""

    item: Item
    binary: Binary


def left_behind(strategy: Strategy, system: System) -> list[Finding]:
    """Return the warnings for a draft that is installed on `system`."""
    inspector = _Inspector(strategy, system)
    findings = []
    for file, binary in strategy.binaries(system.target):
        library = _Library(strategy.plan.item_of(file), binary)
        findings += inspector.check_libraries(library)
        if library.item.origin:
            findings += inspector.check_paths(library, library.item.origin)
    return findings


class _Inspector:
    """An inspector compares the strings of binaries with this machine, and reports each path only once."""

    def __init__(self, strategy: Strategy, system: System) -> None:
        self._strategy = strategy
        self._system = system
        self._platform = system.target.platform
        self._reported: set[Path] = set()
        self._listings: dict[Path, dict[str, Path]] = {}

    # Libraries.

    def check_libraries(self, library: _Library) -> list[Finding]:
        paths = self._named_libraries(library)
        if not paths:
            return []
        self._reported.update(path.resolve() for path in paths)
        searched = set(map(Path, self._strategy.options.add_path))
        if library.item.origin:
            searched.add(library.item.origin.parent)
        folders = dict.fromkeys(path.parent for path in paths if path.parent not in searched)
        flags = [_flag("--add-path", str(folder)) for folder in folders]
        flags += [_flag("--include", path.name) for path in paths]
        names = some_of([path.name for path in paths])
        message = f"{library.item.name} may open {names} by name, which this machine has and the wheel lacks"
        return [_finding(library, paths[0].name, message, f"add `{' '.join(flags)}` ({_size(paths)})")]

    def _named_libraries(self, library: _Library) -> list[Path]:
        """Return the libraries of this machine that a binary names, and that would not be found on another."""
        if not library.binary.opened_names:
            return []
        origin = library.item.origin
        folders = [origin.parent, origin.resolve().parent] if origin else []
        folders += [Path(path) for path in library.binary.run_paths if Path(path).is_absolute()]
        folders += map(Path, self._strategy.options.add_path)

        # Code often tries several names that are links to one file. The one with the longest name stands for it.
        by_file: dict[Path, Path] = {}
        settled = set(self._reported)
        if origin:
            settled.add(origin.resolve())
        for opened in library.binary.opened_names:
            for path in self._files_matching(name_pattern(opened), folders):
                if self._is_settled(path.name):
                    settled.add(path.resolve())
                else:
                    by_file[path.resolve()] = path
        paths = [path for real, path in by_file.items() if real not in settled]
        return [path for path in paths if self._belongs_with(library, path)]

    def _files_matching(self, pattern: str, folders: Iterable[Path]) -> list[Path]:
        found: dict[str, Path] = {}
        for folder in folders:
            if folder not in self._listings:
                self._listings[folder] = host.listing([folder], self._platform)
            listing = self._listings[folder]
            wanted = self._system.machine.files.fold(pattern)
            names = [wanted]
            if "*" in wanted:
                names = [name for name in listing if fnmatchcase(name, wanted)]
            for name in names:
                if name in listing and listing[name].is_file():
                    found.setdefault(name, listing[name])
        return list(found.values())

    def _is_settled(self, name: str) -> bool:
        """Return whether users have a library of this name, or the publisher has decided about it."""
        system = self._system
        if system.machine.files.named(name) or system.assumed(name) or self._strategy.is_excluded(name):
            return True
        return not may_be_vendored(system, name)

    def _belongs_with(self, library: _Library, path: Path) -> bool:
        """Return whether a library of this machine is part of the same product as the binary that names it.

        In a folder that many packages share, most names that a library holds are of optional strangers.
        """
        if _family(path.name) == _family(library.item.name):
            return True
        origin = library.item.origin
        packages = packages_of([path, origin] if origin else [path])
        if path in packages:
            return origin in packages and packages[origin].name == packages[path].name
        return path.parent.resolve() not in self._shared_folders

    @cached_property
    def _shared_folders(self) -> set[Path]:
        return {folder.resolve() for folder in host.system_folders(self._system.target) or ()}

    # Folders and data.

    def check_paths(self, library: _Library, origin: Path) -> list[Finding]:
        findings = []
        resources = []
        for path in _absolute_paths(origin, library.binary):
            if path.name in _CA_BUNDLES:
                findings += self._check_ca_bundle(library, path)
            elif resource := self._resource(library, origin, path):
                self._reported.add(path.resolve())
                resources.append(resource)
        if resources:
            findings.append(self._resources_finding(library, resources, _variable_names(origin, library.binary)))
        return findings

    def _check_ca_bundle(self, library: _Library, path: Path) -> list[Finding]:
        """Warn of libcurl's one path for the trusted certificates, on which Linux distributions do not agree."""
        has_certifi = "certifi" in self._strategy.plan.wheel.metadata.required_names
        if not _family(library.item.name).startswith("curl") or has_certifi or self._is_shipped(path):
            return []
        message = f"{library.item.name} reads its CA certificates from {path}, which many machines lack"
        advice = "require certifi, and give certifi.where() to libcurl as CURLOPT_CAINFO"
        return [_finding(library, path.name, message, advice)]

    def _resource(self, library: _Library, origin: Path, path: Path) -> _Resource | None:
        real = path.resolve()
        is_general = _GENERAL_FOLDER.fullmatch(path.name) or real in self._shared_folders
        if is_general or path.as_posix().startswith(_NEVER_SHIPPED) or origin.resolve().is_relative_to(real):
            return None
        if self._is_shipped(path) or any(real.is_relative_to(reported) for reported in self._reported):
            return None
        if self._holds_plugins(library, path):
            return _Resource(_Kind.PLUGINS, path, _files_of(path))
        if _is_data_of(library, origin, path):
            files = _files_of(path)
            if files:
                return _Resource(_Kind.DATA, path, files)
        return None

    def _holds_plugins(self, library: _Library, path: Path) -> bool:
        if not library.binary.opens_libraries:
            return False
        is_library = self._platform.binary_names.search
        if path.is_file():
            return bool(is_library(path.name)) and not self._is_settled(path.name)
        # Only a folder that is called so is searched in depth, or any prefix with a lib folder would count.
        if "plugin" in path.name.lower():
            return any(is_library(file.name) for file in _files_of(path))
        return any(map(is_library, host.listing([path], self._platform)))

    def _is_shipped(self, path: Path) -> bool:
        """Return whether --include-data copies this, or the installed wheels hold files of all its names."""
        for source, _ in data_sources(self._strategy.options):
            if path.resolve().is_relative_to(source.resolve()):
                return True
        return all(self._system.machine.files.named(file.name) for file in _files_of(path))

    def _resources_finding(self, library: _Library, resources: list[_Resource], variables: set[str]) -> Finding:
        uses = []
        flags = []
        steps = []
        all_files = []
        for kind, path, files in resources:
            all_files += files
            uses.append(f"{kind.value} in {path} ({counted(len(files), 'file')})")
            destination = f"{self._strategy.libs.folder}/{_family(library.item.name)}/{path.name}"
            flags.append(_flag("--include-data", f"{path}={destination}"))
            variable = _variable_for(path, variables, is_only_one=len(resources) == 1)
            if variable:
                flags.append(_flag("--set-env", f"{variable}={destination}"))
            else:
                steps.append(f", and have your code tell the library where {destination} is installed")
        message = f"{library.item.name} uses {' and '.join(uses)}, which the wheel lacks"
        advice = f"add `{' '.join(flags)}` ({_size(all_files)}){''.join(steps)}"
        return _finding(library, str(resources[0].path), message, advice)


def _strings(path: Path, binary: Binary, pattern: re.Pattern[bytes], lead: int = 0) -> Iterator[str]:
    """Yield the string constants of a binary that match a pattern, which starts `lead` characters into the string."""
    with closing(LocalFile(path)) as image:
        file = Reader(image)
        for offset, size in binary.constants or [(0, file.size)]:
            for number, piece in enumerate(file.pieces(offset, size)):
                for match in pattern.finditer(piece):
                    start = match.start() - lead
                    end = match.end()
                    if start > 0:
                        starts_here = piece[start - 1] not in _PRINTABLE
                    else:
                        # A string at the very start of a later piece may be cut. The piece before held it whole.
                        starts_here = number == 0
                    if starts_here and piece[end : end + 1] == b"\0":
                        yield piece[start:end].decode("ascii", "replace")


def _absolute_paths(origin: Path, binary: Binary) -> list[Path]:
    """Return the files and folders of this machine that a binary's string constants name, outermost first."""
    texts = set()
    for text in _strings(origin, binary, _PATH, _DRIVE_LETTERS):
        texts.update(text.split(os.pathsep))
    paths = set()
    for text in texts.difference(binary.run_paths, (entry.library for entry in binary.imports)):
        if "%" in text:
            # Of a format such as "/usr/lib/foo/%s.so", the folder is known.
            text = os.path.dirname(text.partition("%")[0])
        if Path(text).is_absolute() and os.path.exists(text):
            paths.add(Path(os.path.normpath(text)))
    return sorted(paths)


def _is_data_of(library: _Library, origin: Path, path: Path) -> bool:
    """Return whether a path is where data is installed, and is named after the library or installed with it."""
    parts = [part.lower() for part in path.parts]
    if "share" in parts:
        own_parts = parts[parts.index("share") + 1 :]
    elif "data" in parts[-1]:
        own_parts = parts[-1:]
    else:
        return False
    if _NOT_NEEDED_TO_RUN.intersection(own_parts) or parts[-1].endswith(_SOURCE_SUFFIXES):
        return False
    if any(_family(library.item.name) in part for part in own_parts):
        return True
    # A library that was built into a prefix of its own has its data there, under whatever name.
    prefix = origin.resolve().parent.parent
    is_own_prefix = len(prefix.parts) > 2 and not prefix.is_relative_to("/usr/lib")
    return is_own_prefix and path.resolve().is_relative_to(prefix)


@cache
def _known_variables() -> dict[str, str]:
    """Return, for each variable that redirects a well-known library, a pattern for the end of the usual path."""
    known: dict[str, str] = json.loads((DATA / "path-variables.json").read_text(encoding="utf-8"))
    return known


def _variable_names(origin: Path, binary: Binary) -> set[str]:
    """Return the strings of a binary that could be the names of environment variables."""
    return set(_strings(origin, binary, _VARIABLE)) - {"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"}


def _variable_for(path: Path, variables: set[str], *, is_only_one: bool) -> str | None:
    """Return the one of `variables` that the library reads in place of this path, if that can be told."""
    for variable, pattern in _known_variables().items():
        if variable in variables and re.search(f"/(?:{pattern})$", path.as_posix()):
            return variable
    # A library that names one folder, and one variable for a folder, is taken to mean the same by both.
    likely = [variable for variable in variables if variable.endswith(_NAMES_A_FOLDER)]
    if is_only_one and len(likely) == 1:
        return likely[0]
    return None


def _family(name: str) -> str:
    """Return the first word of a library's name, such as "mkl" for libmkl_core.so.2."""
    word = re.match(r"[a-z]{3,}", stem(name))
    return word[0] if word else stem(name)


def _files_of(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    files: list[Path] = []
    for folder, _, names in os.walk(path):
        files += filter(os.path.isfile, (Path(folder, name) for name in names))
        if len(files) > _MOST_FILES:
            break
    return files


def _size(files: Iterable[Path]) -> str:
    return sized(sum(file.stat().st_size for file in files))


def _flag(name: str, value: str) -> str:
    """Return a flag as it is typed in this machine's shell."""
    if os.name != "nt":
        return f"{name} {shlex.quote(value)}"
    return f'{name} "{value}"' if " " in value else f"{name} {value}"


def _finding(library: _Library, lost: str, message: str, advice: str) -> Finding:
    ignore = _flag("--ignore", f"left-behind:{library.item.name}")
    hint = f"{advice}; or, if your users do not need that, `{ignore}`"
    return Finding(
        code="left-behind", severity="warning", message=message, hint=hint, binary=library.item.name, library=lost
    )
