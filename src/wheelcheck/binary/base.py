"""This module holds what the readers of PE, ELF, Mach-O and WebAssembly files have in common."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import starmap
from typing import Any, ClassVar, NamedTuple, Protocol, Self

READER_VERSION = 9
"""This is part of every cache key. Raise it when a reader's output changes."""
MAX_TABLE_SIZE = 256 << 20
MAX_NAME_LENGTH = 1 << 20
_PIECE_SIZE = 2 << 20
_PIECE_OVERLAP = 256

Span = tuple[int, int]
"""A span is the offset and the size of a part of a file."""


class FormatError(Exception):
    """A binary cannot be read or edited. The text completes a sentence that begins with the file's name."""


def align(value: int, unit: int) -> int:
    """Round a number up to a multiple of `unit`."""
    return (value + unit - 1) // unit * unit


class Image(Protocol):
    """An image gives random access to a file that may be too large to hold in memory."""

    size: int

    def read(self, offset: int, size: int) -> bytes: ...


class BytesImage:
    """This image is a file that is held in memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


class Reader:
    """A reader reads an image, or one slice of it, and trusts no offset or size that the file gives.

    A hostile file's tables may point at one long name a million times, or run in a circle. So a reader has an allowance
    in proportion to the file's size, and what is extracted is paid from it.
    """

    def __init__(self, image: Image, start: int = 0, size: int | None = None) -> None:
        if size is None:
            size = image.size - start
        if start + size > image.size:
            raise FormatError("is cut short")
        self._image = image
        self._start = start
        self.size = size
        self._allowance = min(8 * size + MAX_NAME_LENGTH, 2 * MAX_TABLE_SIZE)

    def spend(self, size: int) -> None:
        """Pay for work on this many bytes from the allowance."""
        self._allowance -= size
        if self._allowance < 0:
            raise FormatError("has tables that are out of all proportion to its size")

    def read(self, offset: int, size: int) -> bytes:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise FormatError("is cut short, or has a table that points outside the file")
        if size > MAX_TABLE_SIZE:
            raise FormatError(f"has a table beyond the limit of {MAX_TABLE_SIZE >> 20} MiB")
        return self._image.read(self._start + offset, size)

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        """Read one record of a `struct` layout."""
        size = struct.calcsize(layout)
        self.spend(size)
        return struct.unpack(layout, self.read(offset, size))

    def table(self, layout: str, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        """Read `count` records of a `struct` layout."""
        return struct.iter_unpack(layout, self.read(offset, count * struct.calcsize(layout)))

    def pieces(self, offset: int, size: int) -> Iterator[bytes]:
        """Yield a span of any size for searching. The pieces overlap, so that a short pattern lies whole in one."""
        end = min(offset + size, self.size)
        for start in range(offset, end, _PIECE_SIZE):
            piece = self.read(start, min(_PIECE_SIZE + _PIECE_OVERLAP, end - start))
            self.spend(len(piece) // 8)
            yield piece

    def string(self, offset: int) -> str:
        """Read a string that ends with a NUL. Most are short, so a short read is tried first."""
        for size in (256, 8192, MAX_NAME_LENGTH):
            data = self.read(offset, min(size, self.size - offset))
            end = data.find(0)
            if end >= 0:
                self.spend(end)
                return data[:end].decode("utf-8", "replace")
        raise FormatError("has a name without an end")

    def strings(self, table: bytes, offsets: Iterable[int]) -> list[str]:
        """Return the names at these offsets of a string table."""
        # This runs for every symbol, so the allowance is counted in a local variable and not with `spend`.
        allowance = self._allowance
        names = []
        for offset in offsets:
            end = table.find(0, offset)
            allowance -= end - offset
            if end < 0 or allowance < 0:
                raise FormatError("has a damaged table of names")
            names.append(table[offset:end].decode("utf-8", "replace"))
        self._allowance = allowance
        return names


class Import(NamedTuple):
    """An import is a library that a binary names in its tables."""

    library: str
    symbols: tuple[str, ...] = ()
    """The symbols that are bound to this library and must be there. "#7" is an ordinal."""
    kind: str = "import"
    """The text of a `LinkKind`, since the cache stores no enums: "import", "delay" or "weak"."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Binary:
    """This record holds the facts that a loader reads in a file. Every field is plain data, so it can be cached."""

    format: ClassVar[str]
    records: ClassVar[Mapping[str, type]] = {"imports": Import}
    """The fields that hold named tuples, each with their class."""

    arch: str
    imports: tuple[Import, ...] = ()
    export_names: str = ""
    """The exports, joined by NULs: one string is far quicker to store and load than a set, and few are searched."""
    program: bool = False
    signed: bool = False
    """Whether it carries a publisher's signature, which an edit would void."""
    loadable: bool = True
    """False for what only looks like a library: .NET assemblies, resource files, object files, debug symbols."""
    gpu_code: tuple[str, ...] = ()
    """Its CUDA code, such as "sm_80" and "compute_90"."""
    clues: tuple[str, ...] = ()
    """The strings of `clues.CLUES` that it holds."""
    opens_libraries: bool = False
    """Whether it imports a function such as `dlopen`."""
    opened_names: tuple[str, ...] = ()
    """If it does: the strings that are a library's name or path, which it may open."""
    constants: tuple[Span, ...] = ()
    """The sections with its strings, where debugging data could be mistaken for those."""

    @cached_property
    def exports(self) -> frozenset[str]:
        return frozenset(self.export_names.split("\0"))

    def has_export(self, name: str) -> bool:
        """Look one name up, without building the set of `exports`."""
        names = self.export_names
        return names == name or names.startswith(f"{name}\0") or names.endswith(f"\0{name}") or f"\0{name}\0" in names

    def is_module(self, name: str) -> bool:
        """Tell whether it exports the function that `import` calls to start an extension module of this name."""
        if name.isascii():
            suffix = f"_{name}"
        else:
            suffix = "U_" + name.encode("punycode").decode().replace("-", "_")
        return any(self.has_export(self.c_name(hook + suffix)) for hook in ("PyInit", "PyModExport"))

    @property
    def run_paths(self) -> tuple[str, ...]:
        """Return the folders that the file itself adds to the search."""
        return ()

    def c_name(self, name: str) -> str:
        """Return the symbol that a C function of this name has in this format."""
        return name

    def dump(self) -> dict[str, Any]:
        """Return the fields, in the types that `marshal` takes."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        for name in self.records:
            values[name] = tuple(map(tuple, values[name]))
        return values

    @classmethod
    def load(cls, dumped: dict[str, Any]) -> Self:
        """Rebuild a record from what `dump` returned."""
        values = dict(dumped)
        for name, record_class in cls.records.items():
            values[name] = tuple(starmap(record_class, dumped[name]))
        return cls(**values)
