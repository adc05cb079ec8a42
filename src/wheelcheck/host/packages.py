"""This module finds out which of the host's packages a library came from."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from wheelcheck.host.packages_base import LICENCE_NAME, HostPackage, files_below, paragraphs, text_of
from wheelcheck.host.packages_system import system_packages


def packages_of(paths: Iterable[Path]) -> dict[Path, HostPackage]:
    """Return the package of each of the files that dpkg, rpm, apk, conda, vcpkg or Homebrew installed."""
    real_paths = {path: path.resolve() for path in paths}
    found: dict[Path, HostPackage] = {}
    for lookup in (_conda, _vcpkg, _homebrew, system_packages):
        remaining = [path for path in dict.fromkeys(real_paths.values()) if path not in found]
        if remaining:
            found.update(lookup(remaining))
    return {path: found[real] for path, real in real_paths.items() if real in found}


def _by_root(paths: Sequence[Path], marker: str) -> dict[Path, dict[str, Path]]:
    """Group files by the nearest folder above them that holds `marker`, and key them by their lower-case path in it."""
    roots: dict[Path, dict[str, Path]] = {}
    for path in paths:
        for root in path.parents:
            if os.path.isdir(root / marker):
                relative = path.relative_to(root).as_posix().lower()
                roots.setdefault(root, {})[relative] = path
                break
    return roots


def _conda(paths: Sequence[Path]) -> Iterator[tuple[Path, HostPackage]]:
    for prefix, wanted in _by_root(paths, "conda-meta").items():
        for file in sorted(prefix.glob("conda-meta/*.json")):
            # A damaged record costs only its provenance.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                record = json.loads(text_of(file))
                listed = {name.replace("\\", "/").lower() for name in record["files"]}
                owned = wanted.keys() & listed
                if owned:
                    package = _conda_package(record)
                    for name in owned:
                        yield wanted[name], package


def _conda_package(record: dict[str, Any]) -> HostPackage:
    """Describe the package of a record in conda-meta."""
    # The licence texts stay where the package was unpacked, and are not installed.
    unpacked = record.get("extracted_package_dir") or (record.get("link") or {}).get("source")
    texts = []
    if unpacked:
        info = Path(unpacked, "info")
        texts = [*files_below(info / "licenses"), *info.glob("LICENSE*")]

    # Of a channel's URL only the name is kept: the rest may hold a token, or a folder of this machine.
    subdir = record.get("subdir") or ""
    url = (record.get("channel") or "").rstrip("/")
    channel = url.removesuffix(f"/{subdir}").rpartition("/")[2]
    if url.count("/") == 2:
        # The URL has no path, so its last part is the host, perhaps with a login.
        channel = ""

    return HostPackage(
        "conda",
        str(record["name"]),
        str(record["version"]),
        qualifiers={"build": record.get("build") or "", "channel": channel, "subdir": subdir},
        licence=str(record.get("license") or ""),
        texts=tuple(texts),
    )


def _vcpkg_revisions(root: Path) -> dict[tuple[str | None, str | None], str]:
    """Return the revision of each installed port, by its name and triplet."""
    revisions = {}
    for record in (root / "vcpkg/status", *sorted(root.glob("vcpkg/updates/*"))):
        for fields in paragraphs(text_of(record)):
            if "Feature" not in fields:
                revisions[fields.get("Package"), fields.get("Architecture")] = fields.get("Port-Version", "")
    return revisions


def _vcpkg(paths: Sequence[Path]) -> Iterator[tuple[Path, HostPackage]]:
    for root, wanted in _by_root(paths, "vcpkg/info").items():
        revisions = _vcpkg_revisions(root)
        for file in sorted(root.glob("vcpkg/info/*_*_*.list")):
            # A port's name has no underscore; its version may.
            name, _, rest = file.stem.partition("_")
            for listed in wanted.keys() & text_of(file).lower().splitlines():
                triplet = wanted[listed].relative_to(root).parts[0]
                qualifiers = {"port_version": revisions.get((name, triplet), ""), "triplet": triplet}
                texts = tuple((root / triplet / "share" / name).glob("copyright"))
                version = rest.removesuffix(f"_{triplet}")
                yield wanted[listed], HostPackage("vcpkg", name, version, qualifiers=qualifiers, texts=texts)


def _homebrew(paths: Sequence[Path]) -> Iterator[tuple[Path, HostPackage]]:
    for path in paths:
        for folder in path.parents:
            if folder.parent.parent.name == "Cellar":
                yield path, _homebrew_package(folder)
                break


def _homebrew_package(keg: Path) -> HostPackage:
    """Describe the package in a folder Cellar/NAME/VERSION, which Homebrew calls a keg."""
    name = keg.parent.name
    # After an underscore comes the formula's revision, which is no part of the library's version.
    version = re.sub(r"_\d+$", "", keg.name)
    licence = ""
    if stated := re.search(r'(?m)^  license "([^"]+)"', text_of(keg / ".brew" / f"{name}.rb")):
        licence = stated[1]
    texts = [file for file in sorted(keg.glob("*")) if LICENCE_NAME.match(file.name) and file.is_file()]
    return HostPackage("brew", name, version, licence=licence, texts=tuple(texts))
