"""Which package of this machine a library came from."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from wheelcheck.host.packages_base import LICENCE_NAME, HostPackage, files_below, paragraphs, text_of
from wheelcheck.host.packages_system import system_packages


def packages_of(paths: Iterable[Path]) -> dict[Path, HostPackage]:
    """For those of the files that dpkg, rpm, apk, conda, vcpkg or Homebrew installed."""
    real = {path: path.resolve() for path in paths}
    found: dict[Path, HostPackage] = {}
    for lookup in (_conda, _vcpkg, _homebrew, system_packages):
        if left := [path for path in dict.fromkeys(real.values()) if path not in found]:
            found.update(lookup(left))
    return {path: found[target] for path, target in real.items() if target in found}


def _by_root(paths: Sequence[Path], marker: str) -> dict[Path, dict[str, Path]]:
    """The files by the nearest folder above them that holds `marker`, and by their lower-case path from there."""
    roots: dict[Path, dict[str, Path]] = {}
    for path in paths:
        if root := next((folder for folder in path.parents if os.path.isdir(folder / marker)), None):
            roots.setdefault(root, {})[path.relative_to(root).as_posix().lower()] = path
    return roots


def _conda(paths: Sequence[Path]) -> Iterator[tuple[Path, HostPackage]]:
    for prefix, wanted in _by_root(paths, "conda-meta").items():
        for file in sorted(prefix.glob("conda-meta/*.json")):
            # A damaged record costs only its provenance.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                record = json.loads(text_of(file))
                if not (owned := wanted.keys() & {name.replace("\\", "/").lower() for name in record["files"]}):
                    continue
                unpacked = record.get("extracted_package_dir") or (record.get("link") or {}).get("source")
                info = Path(unpacked, "info") if unpacked else None
                texts = (*files_below(info / "licenses"), *info.glob("LICENSE*")) if info else ()
                # Of a channel's URL only the name is kept: the rest may hold a token, or a folder of this machine.
                subdir, url = record.get("subdir") or "", (record.get("channel") or "").rstrip("/")
                channel = url.removesuffix(f"/{subdir}").rpartition("/")[2] if url.count("/") != 2 else ""
                qualifiers = {"build": record.get("build") or "", "channel": channel, "subdir": subdir}
                name, version, licence = str(record["name"]), str(record["version"]), str(record.get("license") or "")
                package = HostPackage("conda", name, version, qualifiers=qualifiers, licence=licence, texts=texts)
                yield from ((wanted[name], package) for name in owned)


def _vcpkg(paths: Sequence[Path]) -> Iterator[tuple[Path, HostPackage]]:
    for root, wanted in _by_root(paths, "vcpkg/info").items():
        records = (root / "vcpkg/status", *sorted(root.glob("vcpkg/updates/*")))
        stanzas = (stanza for record in records for stanza in paragraphs(text_of(record)) if "Feature" not in stanza)
        revisions = {(s.get("Package"), s.get("Architecture")): s.get("Port-Version", "") for s in stanzas}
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
        if keg := next((folder for folder in path.parents if folder.parent.parent.name == "Cellar"), None):
            name = keg.parent.name
            stated = re.search(r'(?m)^  license "([^"]+)"', text_of(keg / ".brew" / f"{name}.rb"))
            texts = tuple(file for file in sorted(keg.glob("*")) if LICENCE_NAME.match(file.name) and file.is_file())
            # After an underscore comes the formula's revision, which is no part of the library's version.
            version = re.sub(r"_\d+$", "", keg.name)
            yield path, HostPackage("brew", name, version, licence=stated[1] if stated else "", texts=texts)
