"""Distributions that are installed in a real folder: a venv, a user site, a conda environment, or loose files."""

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
    def __init__(self, dist_info: Path, root: Path) -> None:
        metadata = Metadata(_read(dist_info / "METADATA"), dist_info)
        name = canonicalize_name(metadata.name or dist_info.name.partition("-")[0])
        super().__init__(name, metadata.version, metadata, dist_info.name, str(dist_info.parent))
        self._dist_info, self._root = dist_info, root
        del self.files

    @cached_property
    def record(self) -> Mapping[str, Row]:
        path = self._dist_info / "RECORD"
        return parse_record(_read(path), path) if path.is_file() else {}

    @cached_property
    def tags(self) -> frozenset[Tag]:
        with suppress(InputError, ValueError):
            lines = parse_headers(_read(self._dist_info / "WHEEL")).get("tag", [])
            return frozenset(tag for line in lines for tag in parse_tag(line))
        return frozenset()

    @property
    def installer(self) -> str:
        """The tool that installed it, such as "pip" or "conda". It is empty if none has left its name."""
        with suppress(InputError):
            return _read(self._dist_info / "INSTALLER").decode("utf-8", "replace").strip()
        return ""

    @property
    def direct_url(self) -> str | None:
        """Where it was installed from, without credentials, if that was not an index (PEP 610)."""
        with suppress(InputError, ValueError, LookupError, TypeError):
            url = json.loads(_read(self._dist_info / "direct_url.json"))["url"]
            return re.sub(r"(?<=://)[^/]*@|[?#].*", "", url)
        return None

    @cached_property
    def files(self) -> list[File]:  # type: ignore[override]
        places = ((name, *self._place(name)) for name in self.record if not name.endswith(".pyc"))
        present = (place for place in places if os.path.isfile(place[-1]))
        return [File(name, scheme, relative, self, path) for name, scheme, relative, path in present]

    def _place(self, name: str) -> tuple[str, str, Path]:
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
            scheme, relative = ("scripts", name.removeprefix("bin/")) if name.startswith("bin/") else ("data", name)
            return scheme, relative, site / name
        path = Path(os.path.normpath(site / name))
        relative = os.path.relpath(path, self._root).replace(os.sep, "/")
        posix = site.parent.name.startswith("py")
        scripts_folder = re.match("bin/", relative) if posix else _SCRIPT_FOLDERS.match(relative)
        return ("scripts", relative[scripts_folder.end() :], path) if scripts_folder else ("data", relative, path)


class Installation:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(path, "is not a folder")
        path = Path(os.path.abspath(path))
        self.root = next((up for up in list(path.parents)[:3] if path in _sites_of(up)), path)
        self.sites = [path] if self.root != path else _sites_of(path) or [path]
        self.conda = (self.root / "conda-meta").is_dir()
        self.is_environment = self.sites != [self.root] or any(path.glob("*.dist-info"))

    @property
    def layout(self) -> str:
        if self.sites == [self.root]:
            return "target"
        return "user-site" if self.sites[0].parent.name.startswith("Python3") else "venv"

    @cached_property
    def settings(self) -> dict[str, str]:
        """What pyvenv.cfg says."""
        path = self.root / "pyvenv.cfg"
        lines = _read(path).decode("utf-8", "replace").splitlines() if path.is_file() else []
        return {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}

    @property
    def python(self) -> tuple[int, int] | None:
        clues = [self.settings.get("version", ""), self.settings.get("version_info", ""), self.sites[0].parent.name]
        clues += (path.name for path in self.root.glob("python3?*.dll"))
        found = next(filter(None, (re.match(r"(?i)(?:python|pypy)?3\.?(\d{1,2})", clue) for clue in clues)), None)
        return (3, int(found[1])) if found else None

    @cached_property
    def distributions(self) -> dict[str, InstalledDistribution]:
        metadata = (path for site in self.sites for path in sorted(site.glob("*.dist-info/METADATA")))
        infos = (path.parent for path in metadata if path.is_file())
        return {found.name: found for found in (InstalledDistribution(info, self.root) for info in infos)}

    def unowned(self) -> Distribution:
        """What no RECORD lists: files copied in by hand, or put there by conda."""
        owned = {file.content for distribution in self.distributions.values() for file in distribution.files}
        loose = loose_distribution("unowned files", self.root)
        for site in self.sites:
            loose.files += (File(name, "site", name, loose, path) for name, path in walk(site) if path not in owned)
        for folder in _LIBRARY_FOLDERS if self.layout != "target" else ():
            found = ((f"{folder}/{name}", path) for name, path in walk(self.root / folder) if path not in owned)
            loose.files += (File(name, "data", name, loose, path) for name, path in found)
        libraries = (path for path in sorted(self.root.glob("lib/*.*")) if path.is_file() and path not in owned)
        if self.layout != "target" and self.sites[0].parent.parent == self.root / "lib":
            loose.files += (File(f"lib/{path.name}", "data", f"lib/{path.name}", loose, path) for path in libraries)
        return loose


def _sites_of(root: Path) -> list[Path]:
    found = (site for pattern in _SITES for site in sorted(root.glob(pattern)) if site.is_dir())
    return [site for site in found if not site.parent.is_symlink()]


def loose_distribution(name: str, folder: Path) -> Distribution:
    return Distribution(name, "", Metadata(b"", folder), name, str(folder))


def walk(folder: Path) -> Iterator[tuple[str, Path]]:
    """Each file below a folder, with its relative name."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in ("__pycache__", ".git"))
        prefix = os.path.relpath(parent, folder).replace(os.sep, "/") + "/"
        paths = (Path(parent, name) for name in sorted(names))
        yield from (((prefix + path.name).removeprefix("./"), path) for path in paths if path.is_file())


def installed_owner(path: Path) -> str | None:
    """The installed distribution whose RECORD lists this file."""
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
