"""This module models distributions and their files, whether those lie in a wheel, on disk or in memory."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Self

from wheelcheck.binary import format_of
from wheelcheck.errors import InputError, describe
from wheelcheck.target.platforms import PLATFORMS
from wheelcheck.wheelfile.archive import CHUNK, Archive, DamagedMemberError
from wheelcheck.wheelfile.metadata import Metadata
from wheelcheck.wheelfile.record import Row, hash_chunks
from wheelcheck.wheelfile.wheel import Wheel
from wheelcheck.wheelfile.zip_format import Member

# A file with one of these suffixes is never opened to see whether it is a binary.
_SOURCE_OR_DATA = frozenset(
    """py pyi pyc pyx pxd pxi typed pth start h hh hpp hxx cuh inl inc ipp tcc c cc cpp cxx cu f f90 rs java js mjs
    ts map css html xml xsd json jsonl yaml yml toml ini cfg txt md rst csv tsv cmake pc in qml qmltypes qm po
    mo tcl sh bat ps1 proto jinja j2 a lib o obj pdb png jpg jpeg gif svg ico bmp tif tiff webp pdf wav ogg
    mp3 mp4 ttf otf woff woff2 afm npy npz mat h5 nc pkl onnx parquet zip gz bz2 xz zst tar whl jar class pem""".split()  # noqa: SIM905
)


class File:
    """This class stands for an installed file. Nothing is read until it is asked for."""

    __slots__ = ("content", "name", "owner", "relative", "scheme")

    def __init__(self, name: str, scheme: str, relative: str, owner: Distribution, content: Member | Path | bytes):
        self.name = name
        """Its name in the wheel, which is what reports call it."""
        self.scheme = scheme
        self.relative = relative
        """Its path below the scheme's folder, with forward slashes."""
        self.owner = owner
        self.content = content

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def basename(self) -> str:
        return self.relative.rpartition("/")[2]

    @property
    def size(self) -> int:
        if isinstance(self.content, Path):
            try:
                return self.content.stat().st_size
            except OSError:
                return 0
        if isinstance(self.content, bytes):
            return len(self.content)
        return self.content.size

    @property
    def expected(self) -> Row:
        """Return the hash and size that RECORD gives. A file that a repair has put in has neither."""
        if not self.owner.is_original(self):
            return "", None
        return self.owner.record.get(self.name, ("", None))

    def chunks(self) -> Iterator[bytes]:
        if isinstance(self.content, bytes):
            yield self.content
        elif isinstance(self.content, Member):
            yield from self.owner.archive.chunks(self.content)
        else:
            try:
                with self.content.open("rb") as file:
                    yield from iter(lambda: file.read(CHUNK), b"")
            except OSError as error:
                raise InputError(self.content, describe(error)) from None

    def read(self) -> bytes:
        if not isinstance(self.content, Member):
            return b"".join(self.chunks())
        archive = self.owner.archive
        data = archive.read(self.content)
        # The wheel's own hash does not cover a member that was downloaded as a range.
        if not archive.source.verified:
            digest, _ = self.expected
            if not hash_chunks([data], digest).matches():
                raise DamagedMemberError(archive.label, self.name, "does not have the hash that RECORD gives")
        return data


class Distribution:
    """A distribution is one version of a project, with its metadata and the files that it installs."""

    archive: Archive

    def __init__(self, name: str, version: str, metadata: Metadata, filename: str, origin: str = "") -> None:
        self.name = name
        """The project's normalised name."""
        self.version = version
        self.metadata = metadata
        self.filename = filename
        self.origin = origin
        self.files: list[File] = []

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()

    @cached_property
    def record(self) -> Mapping[str, Row]:
        return {}

    @cached_property
    def absent(self) -> list[str]:
        """Return the names that RECORD lists and that are not there."""
        present = {file.name for file in self.files}
        return [name for name in self.record if name not in present and not name.endswith(("/", ".pyc"))]

    @cached_property
    def python_files(self) -> list[File]:
        return [file for file in self.files if file.scheme == "site" and file.name[-3:].lower() == ".py"]

    @cached_property
    def top_level_modules(self) -> set[str]:
        """Return the names of the modules and packages that it puts into site-packages."""
        names = set()
        for file in self.files:
            if file.scheme == "site" and file.relative.endswith((".py", ".so", ".pyd")):
                top, slash, _ = file.relative.partition("/")
                names.add(top if slash else top.partition(".")[0])
        return {name for name in names if name.isidentifier()}

    @cached_property
    def native_candidates(self) -> dict[File, str | None]:
        """Return the files that may be binaries of some system, in the order of their names.

        A file that is named like a binary is not read, and maps to None. Any other is included only if its first
        bytes are those of a binary, and maps to that format.
        """
        files = [file for file in self.files if file.name.rpartition(".")[2].lower() not in _SOURCE_OR_DATA]
        files.sort(key=lambda file: file.name)
        named = {file for file in files if _is_named_like_binary(file)}
        to_inspect = [file for file in files if file not in named and ".dist-info/" not in file.name]
        self.prefetch(to_inspect)
        formats = {file: _format(file) for file in to_inspect}
        return {file: formats.get(file) for file in files if file in named or formats.get(file)}

    def is_original(self, file: File) -> bool:
        """Tell whether a file came with the distribution, and was not put in by a repair."""
        return True

    def prefetch(self, files: Iterable[File]) -> None:
        """Announce reads, so that a remote wheel can fetch them together."""

    def contents(self, files: Iterable[File]) -> Iterator[tuple[File, bytes]]:
        """Yield each file with its content. For many small files, this is quicker than reading each."""
        for file in files:
            yield file, file.read()

    def overlaid(self, added: Iterable[File], removed: Iterable[str] = ()) -> Self:
        """Return a copy of this distribution as it would be after a repair."""
        new = {file.name: file for file in added}
        gone = {*removed, *new}
        repaired = copy.copy(self)
        repaired.files = [file for file in self.files if file.name not in gone]
        repaired.files += new.values()
        # What the repair removes is not missing, though the old RECORD still lists it.
        repaired.absent = self.absent
        for cached_property_name in ("native_candidates", "python_files"):
            vars(repaired).pop(cached_property_name, None)
        return repaired


def _is_named_like_binary(file: File) -> bool:
    return any(platform.binary_names.search(file.name) for platform in PLATFORMS)


def _format(file: File) -> str | None:
    """Return the binary format that a file's first bytes show, if any."""
    try:
        return format_of(next(file.chunks(), b""))
    except InputError:
        # The check against RECORD reports it.
        return None


class WheelDistribution(Distribution):
    """This distribution reads its files from a wheel."""

    def __init__(self, wheel: Wheel, origin: str = "") -> None:
        super().__init__(wheel.name, str(wheel.version), wheel.metadata, wheel.filename, origin)
        self.wheel = wheel
        self.archive = wheel.archive
        for name, member in wheel.members.items():
            # Nearly every member goes to site-packages under its own name, and is spared the call.
            if ".data/" in name:
                scheme, relative = wheel.place(name)
                self.files.append(File(name, scheme, relative, self, member))
            else:
                self.files.append(File(name, "site", name, self, member))

    @cached_property
    def record(self) -> Mapping[str, Row]:
        return self.wheel.record

    def is_original(self, file: File) -> bool:
        return isinstance(file.content, Member)

    def prefetch(self, files: Iterable[File]) -> None:
        self.archive.prefetch(file.content for file in files if isinstance(file.content, Member))

    def contents(self, files: Iterable[File]) -> Iterator[tuple[File, bytes]]:
        if not self.archive.source.verified:
            # Each member must be checked against RECORD, which `File.read` does.
            yield from super().contents(files)
            return
        view = self.archive.in_order()
        for file in files:
            if isinstance(file.content, Member):
                yield file, view.read(file.content)
            else:
                yield file, file.read()


class Shelf:
    """This class opens each local wheel of a run once, and closes them all at the end."""

    def __init__(self) -> None:
        self.wheels: dict[str, WheelDistribution] = {}

    def open(self, path: Path) -> WheelDistribution:
        key = os.path.realpath(path)
        if key not in self.wheels:
            wheel = Wheel.open(path)
            try:
                self.wheels[key] = WheelDistribution(wheel, str(path.parent))
            except InputError:
                wheel.close()
                raise
        return self.wheels[key]

    def close(self) -> None:
        for distribution in self.wheels.values():
            distribution.wheel.close()
