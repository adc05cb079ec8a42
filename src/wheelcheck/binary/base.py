"""What PE, ELF, Mach-O and WebAssembly files have in common."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import starmap
from typing import Any, ClassVar, NamedTuple, Protocol, Self

READER_VERSION = 9
"""Part of every cache key. Raise it when a reader's output changes."""
MAX_TABLE_SIZE = 256 << 20
MAX_NAME_LENGTH = 1 << 20
_PIECE, _OVERLAP = 2 << 20, 256


class FormatError(Exception):
    """A binary cannot be read or edited. The text completes a sentence that begins with the file's name."""


class Image(Protocol):
    """Random access to a file that may be too large to hold."""

    size: int

    def read(self, offset: int, size: int) -> bytes: ...


class BytesImage:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


class Reader:
    """Bounds-checked reads from an image, or from one slice of it."""

    def __init__(self, image: Image, start: int = 0, size: int | None = None) -> None:
        self._image, self._start = image, start
        self.size = image.size - start if size is None else size
        if start + self.size > image.size:
            raise FormatError("is cut short")
        # Tables may point at one long name many times over. What is extracted stays in proportion to the file.
        self._allowance = min(8 * self.size + MAX_NAME_LENGTH, 2 * MAX_TABLE_SIZE)

    def spend(self, size: int) -> None:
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
        size = struct.calcsize(layout)
        self.spend(size)
        return struct.unpack(layout, self.read(offset, size))

    def table(self, layout: str, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        return struct.iter_unpack(layout, self.read(offset, count * struct.calcsize(layout)))

    def pieces(self, offset: int, size: int) -> Iterator[bytes]:
        """A range of any size, to search. The pieces overlap, so that a short pattern lies whole in one."""
        end = min(offset + size, self.size)
        for start in range(offset, end, _PIECE):
            piece = self.read(start, min(_PIECE + _OVERLAP, end - start))
            self.spend(len(piece) // 8)
            yield piece

    def string(self, offset: int) -> str:
        for span in (256, 8192, MAX_NAME_LENGTH):
            data = self.read(offset, min(span, self.size - offset))
            if (end := data.find(0)) >= 0:
                self.spend(end)
                return data[:end].decode("utf-8", "replace")
        raise FormatError("has a name without an end")

    def strings(self, table: bytes, offsets: Iterable[int]) -> list[str]:
        """The names at these offsets of a string table."""
        names, find, left = [], table.find, self._allowance
        for offset in offsets:
            end = find(0, offset)
            left -= end - offset
            if end < 0 or left < 0:
                raise FormatError("has a damaged table of names")
            names.append(table[offset:end].decode("utf-8", "replace"))
        self._allowance = left
        return names


class Import(NamedTuple):
    library: str
    symbols: tuple[str, ...] = ()
    """Those that are bound to this library and must be there. "#7" is an ordinal."""
    kind: str = "import"
    """"import", or "delay" or "weak" for those that do not stop the load."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Binary:
    """The facts that a loader reads. Every field is plain data, so that it can be cached."""

    format: ClassVar[str]
    records: ClassVar[Mapping[str, type]] = {"imports": Import}
    """The fields that hold named tuples."""

    arch: str
    imports: tuple[Import, ...] = ()
    export_names: str = ""
    """Joined by NULs: one string is far quicker to store and load than a set, and most are never searched."""
    program: bool = False
    signed: bool = False
    """Whether it carries a publisher's signature, which an edit would void."""
    loadable: bool = True
    """False for what only looks like a library: .NET assemblies, resource files, object files, debug symbols."""
    gpu_code: tuple[str, ...] = ()
    """Its CUDA code, such as "sm_80" and "compute_90"."""
    clues: tuple[str, ...] = ()
    """Those of `clues.CLUES` that it holds."""
    opens_libraries: bool = False
    """Whether it imports a function such as `dlopen`."""
    opened_names: tuple[str, ...] = ()
    """If it does: the strings that are a library's name or path, which it may open."""
    constants: tuple[tuple[int, int], ...] = ()
    """The offset and size of the sections with its strings, where debugging data could be mistaken for those."""

    @cached_property
    def exports(self) -> frozenset[str]:
        return frozenset(self.export_names.split("\0"))

    def has_export(self, name: str) -> bool:
        """For one name, without building the set."""
        names = self.export_names
        return names == name or names.startswith(f"{name}\0") or names.endswith(f"\0{name}") or f"\0{name}\0" in names

    def is_module(self, name: str) -> bool:
        """Whether `import` finds its entry point."""
        # Non-ASCII names are exported in Punycode.
        spelled = f"_{name}" if name.isascii() else "U_" + name.encode("punycode").decode().replace("-", "_")
        return any(self.has_export(self.c_name(hook + spelled)) for hook in ("PyInit", "PyModExport"))

    @property
    def run_paths(self) -> tuple[str, ...]:
        """The folders that the file itself adds to the search."""
        return ()

    def c_name(self, name: str) -> str:
        return name

    def dump(self) -> dict[str, Any]:
        """The fields, in the types that `marshal` takes."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {name: tuple(map(tuple, values[name])) for name in self.records}

    @classmethod
    def load(cls, dumped: dict[str, Any]) -> Self:
        records: dict[str, Any] = {name: tuple(starmap(kind, dumped[name])) for name, kind in cls.records.items()}
        return cls(**dumped | records)
