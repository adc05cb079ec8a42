"""This module reads a wheel in place, without unpacking it."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, NormalizedName, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from wheelcheck.errors import InputError
from wheelcheck.wheelfile.archive import Archive
from wheelcheck.wheelfile.metadata import Metadata, parse_headers
from wheelcheck.wheelfile.record import Row, parse_record
from wheelcheck.wheelfile.source import ByteSource, LocalFile
from wheelcheck.wheelfile.zip_format import Member

MAX_METADATA_SIZE = 128 << 20
_SCHEMES = {"purelib": "site", "platlib": "site", "scripts": "scripts", "data": "data", "headers": "headers"}


def _variant_label(filename: str) -> str | None:
    """Return the label that follows the platform tag in the file name of a wheel variant."""
    match = re.fullmatch(r"(.+)-([0-9a-z_.]+)\.whl", filename)
    if match is None:
        return None
    try:
        parse_wheel_filename(f"{match[1]}.whl")
    except InvalidWheelFilename:
        return None
    return match[2]


def _parse_filename(filename: str, label: str) -> tuple[NormalizedName, Version, frozenset[Tag]]:
    """Return the name, version and tags in a wheel's file name, or explain why installers refuse it."""
    try:
        name, version, _, tags = parse_wheel_filename(filename)
    except InvalidWheelFilename:
        if variant := _variant_label(filename):
            raise InputError(
                label,
                f"is named as the wheel variant {variant!r} (PEP 817), which wheelcheck does not support;"
                f" to check its binaries, copy it to {filename.removesuffix(f'-{variant}.whl')}.whl",
            ) from None
        raise InputError(label, "a wheel's file name must be NAME-VERSION-PYTHON-ABI-PLATFORM.whl") from None
    # `packaging` takes any text for a tag, such as the " (1)" that a browser adds.
    if stray := re.search(r"[^\w.+!-].*(?=\.whl)", filename):
        raise InputError(label, f"installers refuse this file name, because of {stray[0]!r}; rename the file")
    return name, version, tags


class Wheel:
    """This class opens a wheel, and raises `InputError` for one that no installer would accept."""

    def __init__(self, source: ByteSource, filename: str, label: str) -> None:
        self.filename = filename
        self.label = label
        self.archive = Archive(source, label)
        self.name, self.version, self.tags = _parse_filename(filename, label)

        self.members: dict[str, Member] = {}
        """The files by name. Folders are left out."""
        for member in self.archive.members:
            name = member.name
            if name.endswith("/"):
                continue
            if name in self.members:
                raise InputError(label, f"has a duplicate member: {name}")
            self.members[name] = member

        self.dist_info = self._find_dist_info()
        self.archive.prefetch(self._dist_info_member(name) for name in ("METADATA", "WHEEL", "RECORD"))
        self.metadata = Metadata(self.read_dist_info("METADATA"), label)
        version = parse_headers(self.read_dist_info("WHEEL")).get("wheel-version", ["1.0"])[0]
        if version.partition(".")[0] != "1":
            raise InputError(label, f"WHEEL gives Wheel-Version {version}; only version 1 is known")

    @classmethod
    def open(cls, path: Path) -> Wheel:
        source = LocalFile(path)
        try:
            return cls(source, path.name, str(path))
        except InputError:
            source.close()
            raise

    def _find_dist_info(self) -> str:
        tops = {name.partition("/")[0] for name in self.members if ".dist-info/" in name}
        found = sorted(top for top in tops if top.endswith(".dist-info"))
        if len(found) != 1:
            raise InputError(self.label, f"must have one .dist-info folder, and has {', '.join(found) or 'none'}")
        stem = canonicalize_name(found[0].removesuffix(".dist-info"))
        if stem != self.name and not stem.startswith(f"{self.name}-"):
            raise InputError(self.label, f"{found[0]} is not named after the wheel, so installers refuse it")
        return found[0]

    def _dist_info_member(self, name: str) -> Member:
        member = self.members.get(f"{self.dist_info}/{name}")
        if member is None:
            raise InputError(self.label, f"{self.dist_info}/{name} is missing")
        if member.size > MAX_METADATA_SIZE:
            raise InputError(self.label, f"{member.name} is beyond the limit of {MAX_METADATA_SIZE >> 20} MiB")
        return member

    def read_dist_info(self, name: str) -> bytes:
        return self.archive.read(self._dist_info_member(name))

    @cached_property
    def record(self) -> dict[str, Row]:
        return parse_record(self.read_dist_info("RECORD"), self.label)

    @property
    def normal_stem(self) -> str:
        """Return NAME-VERSION as PyPI wants the file name and the .dist-info folder to start."""
        return f"{self.name.replace('-', '_')}-{self.filename.split('-')[1]}"

    def normal_name(self, member: str) -> str:
        """Return the name that a member has in a rewritten wheel, whose own folders start with `normal_stem`."""
        old_stem = self.dist_info.removesuffix(".dist-info")
        if member.startswith((f"{old_stem}.dist-info/", f"{old_stem}.data/")):
            return self.normal_stem + member.removeprefix(old_stem)
        return member

    @property
    def pure(self) -> bool:
        return all(tag.platform == "any" for tag in self.tags)

    def place(self, name: str) -> tuple[str, str]:
        """Return the scheme ("site", "scripts", "data" or "headers") that a member goes to, and its path there."""
        top, _, rest = name.partition("/")
        if not top.endswith(".data") or not rest:
            return "site", name
        key, _, relative = rest.partition("/")
        if key not in _SCHEMES or not relative:
            raise InputError(self.label, f"{name} is not below one of {top}/{{{','.join(_SCHEMES)}}}/")
        if key == "headers":
            relative = f"{self.name}/{relative}"
        return _SCHEMES[key], relative

    def member_name(self, scheme: str, relative: str) -> str:
        """Return the name of the member that would be installed at this place."""
        if scheme == "site":
            return relative
        return f"{self._data_folder()}/{scheme}/{relative}"

    def _data_folder(self) -> str:
        """Return the wheel's .data folder, or the name that it would have."""
        for name in self.members:
            if ".data/" in name:
                top = name.partition("/")[0]
                if top.endswith(".data"):
                    return top
        return self.dist_info.removesuffix(".dist-info") + ".data"

    def close(self) -> None:
        self.archive.source.close()
