"""This module reads WebAssembly side modules as Emscripten's loader does."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar, NamedTuple

from wheelcheck.binary.base import Binary, FormatError, Image, Import, Reader
from wheelcheck.binary.clues import clues
from wheelcheck.binary.wasm_layout import Cursor, SectionId, Subsection, dylink_subsections, listed_names, sections

_FUNCTION_TYPE = 0x60
_HAS_MAXIMUM = 1
_SHARED = 2
_ADDRESS_64 = 4
_BINDING_MASK = 3
_BINDING_WEAK = 1
_TYPED_REFERENCES = (0x63, 0x64)
# These are the letters of Emscripten's own signatures.
_LETTERS = {0x7F: "i", 0x7E: "j", 0x7D: "f", 0x7C: "d", 0x7B: "V", 0x6F: "e"}
_JAVASCRIPT_BODY = "__em_js__"


class External(IntEnum):
    """These are the kinds of thing that a module can import or export."""

    FUNCTION = 0
    TABLE = 1
    MEMORY = 2
    GLOBAL = 3
    TAG = 4


class WasmImport(NamedTuple):
    module: str
    """This is "env", or "GOT.mem" or "GOT.func" for an address. It never names a library."""
    name: str
    kind: int
    """One of `External`."""
    signature: str = ""
    """A function's result and then its parameters, a letter each, such as "vii"."""
    weak: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Wasm(Binary):
    """This record holds what Emscripten's loader reads in a side module."""

    format = "WebAssembly"
    records: ClassVar[Mapping[str, type]] = {**Binary.records, "undefined": WasmImport}

    runtime_paths: tuple[str, ...] = ()
    undefined: tuple[WasmImport, ...] = ()
    signatures: Mapping[str, str] = field(default_factory=dict)
    """The signature of each function that it exports."""
    shared_memory: bool = False
    """Whether it was built with -pthread."""

    @property
    def run_paths(self) -> tuple[str, ...]:
        return self.runtime_paths


def read(image: Image) -> tuple[Wasm]:
    return (_Parser(Reader(image)).parse(),)


class _Parser:
    def __init__(self, file: Reader) -> None:
        self._file = file
        listed = list(sections(file))
        self._dylink = dylink_subsections(file, listed[0])
        self._sections = {section.id: section for section in listed}
        self._types = self._read_types()
        self._memory_flags = 0

    def parse(self) -> Wasm:
        undefined = self._read_imports()
        exports, signatures = self._read_exports(undefined)
        constants = []
        if data := self._sections.get(SectionId.DATA):
            constants.append((data.offset, data.size))
        return Wasm(
            arch="wasm64" if self._memory_flags & _ADDRESS_64 else "wasm32",
            imports=tuple(map(Import, listed_names(self._dylink, Subsection.NEEDED))),
            export_names="\0".join(exports),
            runtime_paths=listed_names(self._dylink, Subsection.RUNTIME_PATH),
            undefined=tuple(undefined),
            signatures=signatures,
            shared_memory=bool(self._memory_flags & _SHARED),
            clues=clues(self._file, [entry.name for entry in undefined], constants),
        )

    def _open(self, section_id: SectionId) -> tuple[Cursor, range]:
        """Return a cursor at a section's first entry, and a range over its entries."""
        section = self._sections.get(section_id)
        if section is None:
            return Cursor(b""), range(0)
        cursor = Cursor(self._file.read(section.offset, section.size))
        return cursor, range(cursor.number())

    def _read_types(self) -> list[str]:
        cursor, entries = self._open(SectionId.TYPE)
        types = []
        for _ in entries:
            if cursor.byte() != _FUNCTION_TYPE:
                raise FormatError("has a type that is not a function's, which Emscripten does not write")
            parameters = _value_types(cursor)
            results = _value_types(cursor)
            types.append((results or "v") + parameters)
        return types

    def _weak_names(self) -> set[str]:
        cursor = Cursor(self._dylink.get(Subsection.IMPORT_INFO, b"\0"))
        weak = set()
        for _ in range(cursor.number()):
            cursor.name()  # The loader ignores the module's name.
            name = cursor.name()
            if cursor.number() & _BINDING_MASK == _BINDING_WEAK:
                weak.add(name)
        return weak

    def _read_imports(self) -> list[WasmImport]:
        weak = self._weak_names()
        cursor, entries = self._open(SectionId.IMPORT)
        imports = []
        for _ in entries:
            module = cursor.name()
            name = cursor.name()
            kind = cursor.byte()
            signature = ""
            if kind == External.FUNCTION:
                signature = self._types[cursor.number()]
            elif kind == External.TABLE:
                _value_type(cursor)
                _limits(cursor)
            elif kind == External.MEMORY:
                self._memory_flags = _limits(cursor)
            elif kind == External.GLOBAL:
                _value_type(cursor)
                cursor.byte()  # Whether it is mutable.
            elif kind == External.TAG:
                cursor.byte()  # An attribute, which is always 0.
                cursor.number()
            else:
                raise FormatError(f"has an import of the unknown kind {kind}")
            imports.append(WasmImport(module, name, kind, signature, name in weak))
        return imports

    def _read_exports(self, imports: list[WasmImport]) -> tuple[list[str], dict[str, str]]:
        # Functions are numbered through: first those that are imported, and then the module's own.
        functions = [entry.signature for entry in imports if entry.kind == External.FUNCTION]
        cursor, entries = self._open(SectionId.FUNCTION)
        for _ in entries:
            functions.append(self._types[cursor.number()])

        names = []
        signatures = {}
        cursor, entries = self._open(SectionId.EXPORT)
        for _ in entries:
            name = cursor.name()
            kind = cursor.byte()
            index = cursor.number()
            # The loader makes a function NAME from the JavaScript that EM_JS exports as __em_js__NAME.
            names.append(name.removeprefix(_JAVASCRIPT_BODY))
            if kind == External.FUNCTION:
                signatures[name] = functions[index]
        return names, signatures


def _value_type(cursor: Cursor) -> str:
    code = cursor.byte()
    if code in _TYPED_REFERENCES:
        cursor.number()
    return _LETTERS.get(code, "r")


def _value_types(cursor: Cursor) -> str:
    return "".join(_value_type(cursor) for _ in range(cursor.number()))


def _limits(cursor: Cursor) -> int:
    """Read the sizes of a table or a memory, and return their flags."""
    flags = cursor.byte()
    cursor.number()
    if flags & _HAS_MAXIMUM:
        cursor.number()
    return flags
