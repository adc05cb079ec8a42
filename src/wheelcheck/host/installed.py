"""This module reads what is installed in a real folder: a venv, a user site, a conda environment, or loose files."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name

from wheelcheck.errors import InputError, describe
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.wheelfile.metadata import Metadata, parse_headers
from wheelcheck.wheelfile.record import Row, parse_record

_SITES = ("Lib/site-packages", "lib/py*3*/*-packages", "Python3*/site-packages", "lib/python/site-packages")
_LIBRARY_FOLDERS = ("Library", "bin", "Scripts")
_SCRIPT_FOLDERS = re.compile(r"(?i)(Python3[^/]*/)?Scripts/")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(path, describe(error)) from None


class InstalledDistribution(Distribution):
    """This distribution has the files on disk that its RECORD lists. `root` is its environment's prefix."""

    def __init__(self, dist_info: Path, root: Path) -> None:
        metadata = Metadata(_read(dist_info / "METADATA"), dist_info)
        name = canonicalize_name(metadata.name or dist_info.name.partition("-")[0])
        super().__init__(name, metadata.version, metadata, dist_info.name, str(dist_info.parent))
        self._dist_info = dist_info
        self._root = root
        # The base class's empty list would hide the property, which finds the files only when they are needed.
        del self.files

    @cached_property
    def record(self) -> Mapping[str, Row]:
        path = self._dist_info / "RECORD"
        if not path.is_file():
            return {}
        return parse_record(_read(path), path)

    @cached_property
    def tags(self) -> frozenset[Tag]:
        """Return the tags of the wheel that it came from, or none if WHEEL cannot be read."""
        tags: set[Tag] = set()
        try:
            for line in parse_headers(_read(self._dist_info / "WHEEL")).get("tag", []):
                tags.update(parse_tag(line))
        except (InputError, ValueError):
            return frozenset()
        return frozenset(tags)

    @property
    def installer(self) -> str:
        """Return the tool that installed it, such as "pip" or "conda", or "" if none has left its name."""
        with suppress(InputError):
            return _read(self._dist_info / "INSTALLER").decode("utf-8", "replace").strip()
        return ""

    @property
    def direct_url(self) -> str | None:
        """Return where it was installed from, without credentials, if that was not an index (PEP 610)."""
        with suppress(InputError, ValueError, LookupError, TypeError):
            url = json.loads(_read(self._dist_info / "direct_url.json"))["url"]
            return re.sub(r"(?<=://)[^/]*@|[?#].*", "", url)
        return None

    @cached_property
    def files(self) -> list[File]:  # type: ignore[override]
        files = []
        for name in self.record:
            if name.endswith(".pyc"):
                continue
            scheme, relative, path = self._place(name)
            if os.path.isfile(path):
                files.append(File(name, scheme, relative, self, path))
        return files

    def _place(self, name: str) -> tuple[str, str, Path]:
        """Return the scheme of a name in RECORD, its path within that scheme, and its path on disk."""
        site = self._dist_info.parent
        # Some installers leave RECORD as it was in the wheel.
        if unmoved := re.fullmatch(r"[^/]+\.data/(\w+)/(.+)", name):
            scripts = "Scripts" if (self._root / "Scripts").is_dir() else "bin"
            base = {"data": self._root, "scripts": self._root / scripts}.get(unmoved[1], site)
            name = os.path.relpath(base / unmoved[2], site).replace(os.sep, "/")
        if not name.startswith(("../", "/")):
            return "site", name, site / name
        if site == self._root:
            # pip moves a --target folder's data files after it has written RECORD.
            name = re.sub(r"^(\.\./)+", "", name)
            if name.startswith("bin/"):
                return "scripts", name.removeprefix("bin/"), site / name
            return "data", name, site / name
        path = Path(os.path.normpath(site / name))
        relative = os.path.relpath(path, self._root).replace(os.sep, "/")
        # Only the POSIX layout has site-packages in a folder such as python3.12.
        if site.parent.name.startswith("py"):
            scripts_folder = re.match("bin/", relative)
        else:
            scripts_folder = _SCRIPT_FOLDERS.match(relative)
        if scripts_folder:
            return "scripts", relative[scripts_folder.end() :], path
        return "data", relative, path


class Installation:
    """An installation is an environment on disk, given by its prefix or by a site-packages folder."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(path, "is not a folder")
        path = Path(os.path.abspath(path))
        prefix = _prefix_of_site(path)
        if prefix is None:
            self.root = path
            # A folder of `pip install --target` is its own site-packages.
            self.sites = _sites_of(path) or [path]
        else:
            self.root = prefix
            self.sites = [path]
        self.conda = (self.root / "conda-meta").is_dir()
        self.is_environment = self.sites != [self.root] or any(path.glob("*.dist-info"))

    @property
    def layout(self) -> str:
        if self.sites == [self.root]:
            return "target"
        if self.sites[0].parent.name.startswith("Python3"):
            return "user-site"
        return "venv"

    @cached_property
    def settings(self) -> dict[str, str]:
        """Return the keys and values of pyvenv.cfg, if there is one."""
        path = self.root / "pyvenv.cfg"
        settings = {}
        if path.is_file():
            for line in _read(path).decode("utf-8", "replace").splitlines():
                key, _, value = line.partition("=")
                settings[key.strip()] = value.strip()
        return settings

    @property
    def python(self) -> tuple[int, int] | None:
        """Return the version of Python, if pyvenv.cfg or the name of a folder or DLL gives it."""
        clues = [self.settings.get("version", ""), self.settings.get("version_info", ""), self.sites[0].parent.name]
        clues += [path.name for path in self.root.glob("python3?*.dll")]
        for clue in clues:
            if version := re.match(r"(?i)(?:python|pypy)?3\.?(\d{1,2})", clue):
                return 3, int(version[1])
        return None

    @cached_property
    def distributions(self) -> dict[str, InstalledDistribution]:
        distributions = {}
        for site in self.sites:
            for metadata in sorted(site.glob("*.dist-info/METADATA")):
                if metadata.is_file():
                    distribution = InstalledDistribution(metadata.parent, self.root)
                    distributions[distribution.name] = distribution
        return distributions

    def unowned(self) -> Distribution:
        """Return a distribution of the files that no RECORD lists, which were copied in by hand or by conda."""
        owned: set[object] = set()
        for distribution in self.distributions.values():
            owned.update(file.content for file in distribution.files)
        loose = loose_distribution("unowned files", self.root)
        for scheme, name, path in self._files_on_disk():
            if path not in owned:
                loose.files.append(File(name, scheme, name, loose, path))
        return loose

    def _files_on_disk(self) -> Iterator[tuple[str, str, Path]]:
        """Yield the scheme, name and path of each file in site-packages and in the folders that hold libraries."""
        for site in self.sites:
            for name, path in walk(site):
                yield "site", name, path
        if self.layout == "target":
            return
        for folder in _LIBRARY_FOLDERS:
            for name, path in walk(self.root / folder):
                yield "data", f"{folder}/{name}", path
        if self.sites[0].parent.parent == self.root / "lib":
            for path in sorted(self.root.glob("lib/*.*")):
                if path.is_file():
                    yield "data", f"lib/{path.name}", path


def _sites_of(root: Path) -> list[Path]:
    """Return the site-packages folders of a prefix, without those that a link such as python3.1 repeats."""
    sites = []
    for pattern in _SITES:
        for site in sorted(root.glob(pattern)):
            if site.is_dir() and not site.parent.is_symlink():
                sites.append(site)
    return sites


def _prefix_of_site(path: Path) -> Path | None:
    """Return the prefix whose site-packages folder this is, or None if it is no such folder."""
    for parent in path.parents[:3]:
        if path in _sites_of(parent):
            return parent
    return None


def loose_distribution(name: str, folder: Path) -> Distribution:
    """Return an empty distribution without metadata, to hold files that belong to no package."""
    return Distribution(name, "", Metadata(b"", folder), name, str(folder))


def walk(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield each file below a folder, with its relative name."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in ("__pycache__", ".git"))
        prefix = os.path.relpath(parent, folder).replace(os.sep, "/") + "/"
        for name in sorted(names):
            path = Path(parent, name)
            if path.is_file():
                yield (prefix + name).removeprefix("./"), path


def installed_owner(path: Path) -> str | None:
    """Return the name of the installed distribution whose RECORD lists this file, if there is one."""
    path = Path(os.path.abspath(path))
    for folder in list(path.parents)[:8]:
        for site in (folder, *_sites_of(folder)):
            for installer in site.glob("*.dist-info/INSTALLER"):
                with suppress(OSError, ValueError):
                    listed = os.path.relpath(path, site).replace(os.sep, "/").lower()
                    text = installer.with_name("RECORD").read_text("utf-8", "replace").replace("\\", "/").lower()
                    if f"\n{listed}," in f"\n{text}":
                        return canonicalize_name(installer.parent.name.partition("-")[0])
    return None
