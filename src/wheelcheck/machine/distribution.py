"""Distributions and their files, whether they lie in a wheel, on disk or in memory."""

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

_SOURCE_OR_DATA = frozenset(
    """py pyi pyc pyx pxd pxi typed pth start h hh hpp hxx cuh inl inc ipp tcc c cc cpp cxx cu f f90 rs java js mjs
    ts map css html xml xsd json jsonl yaml yml toml ini cfg txt md rst csv tsv cmake pc in qml qmltypes qm po
    mo tcl sh bat ps1 proto jinja j2 a lib o obj pdb png jpg jpeg gif svg ico bmp tif tiff webp pdf wav ogg
    mp3 mp4 ttf otf woff woff2 afm npy npz mat h5 nc pkl onnx parquet zip gz bz2 xz zst tar whl jar class pem""".split()  # noqa: SIM905
)


class File:
    """An installed file. Nothing is read until it is asked for."""

    __slots__ = ("content", "name", "owner", "relative", "scheme")

    def __init__(self, name: str, scheme: str, relative: str, owner: Distribution, content: Member | Path | bytes):
        self.name = name
        """As reports call it: its name in the wheel."""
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
        return len(self.content) if isinstance(self.content, bytes) else self.content.size

    @property
    def expected(self) -> Row:
        """What RECORD says of it."""
        return self.owner.record.get(self.name, ("", None)) if self.owner.is_original(self) else ("", None)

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
        data, fetched_alone = self.owner.archive.read(self.content), not self.owner.archive.source.verified
        if fetched_alone and not hash_chunks([data], self.expected[0]).matches():
            raise DamagedMemberError(self.owner.archive.label, self.name, "does not have the hash that RECORD gives")
        return data


class Distribution:
    archive: Archive

    def __init__(self, name: str, version: str, metadata: Metadata, filename: str, origin: str = "") -> None:
        self.name = name
        """Normalised, as in requirements."""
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
        """What RECORD lists, and is not there."""
        present = {file.name for file in self.files}
        return [name for name in self.record if name not in present and not name.endswith(("/", ".pyc"))]

    @cached_property
    def python_files(self) -> list[File]:
        return [file for file in self.files if file.scheme == "site" and file.name[-3:].lower() == ".py"]

    @cached_property
    def top_level_modules(self) -> set[str]:
        """The modules and packages that it puts into site-packages."""
        names = set()
        for file in self.files:
            if file.scheme == "site" and file.relative.endswith((".py", ".so", ".pyd")):
                top, slash, _ = file.relative.partition("/")
                names.add(top if slash else top.partition(".")[0])
        return {name for name in names if name.isidentifier()}

    @cached_property
    def native_candidates(self) -> dict[File, str | None]:
        """What is named as a binary of any system; and, with its format, what has another name and starts as one."""
        files = sorted(
            (f for f in self.files if f.name.rpartition(".")[2].lower() not in _SOURCE_OR_DATA), key=lambda f: f.name
        )
        named = {file for file in files if any(platform.binary_names.search(file.name) for platform in PLATFORMS)}
        unusual = [file for file in files if file not in named and ".dist-info/" not in file.name]
        self.prefetch(unusual)
        formats = {file: kind for file in unusual if (kind := _format(file))}
        return {file: formats.get(file) for file in files if file in named or file in formats}

    def is_original(self, file: File) -> bool:
        """False for what a repair has put in."""
        return True

    def prefetch(self, files: Iterable[File]) -> None:
        """Announce reads, so that a remote wheel can fetch them together."""

    def contents(self, files: Iterable[File]) -> Iterator[tuple[File, bytes]]:
        """Of many small files."""
        return ((file, file.read()) for file in files)

    def overlaid(self, added: Iterable[File], removed: Iterable[str] = ()) -> Self:
        """This distribution as it would be after a repair."""
        new = {file.name: file for file in added}
        gone = {*removed, *new}
        twin = copy.copy(self)
        twin.absent = self.absent
        for derived in ("native_candidates", "python_files"):
            vars(twin).pop(derived, None)
        twin.files = [*(file for file in self.files if file.name not in gone), *new.values()]
        return twin


def _format(file: File) -> str | None:
    try:
        return format_of(next(file.chunks(), b""))
    except InputError:
        # The check against RECORD reports it.
        return None


class WheelDistribution(Distribution):
    def __init__(self, wheel: Wheel, origin: str = "") -> None:
        super().__init__(wheel.name, str(wheel.version), wheel.metadata, wheel.filename, origin)
        self.wheel = wheel
        self.archive = wheel.archive
        self.files = [
            File(name, *wheel.place(name), self, member) if ".data/" in name else File(name, "site", name, self, member)
            for name, member in wheel.members.items()
        ]

    @cached_property
    def record(self) -> Mapping[str, Row]:
        return self.wheel.record

    def is_original(self, file: File) -> bool:
        return isinstance(file.content, Member)

    def prefetch(self, files: Iterable[File]) -> None:
        self.archive.prefetch(file.content for file in files if isinstance(file.content, Member))

    def contents(self, files: Iterable[File]) -> Iterator[tuple[File, bytes]]:
        view = self.archive.in_order() if self.archive.source.verified else None
        for file in files:
            yield (
                file,
                view.read(file.content) if view and isinstance(file.content, Member) else file.read(),
            )


class Shelf:
    """The wheels of one run, each opened once."""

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
