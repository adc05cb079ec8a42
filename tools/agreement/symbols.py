"""This module reads symbols with pefile and pyelftools, so that no fault depends on wheelcheck's own readers."""

import io
from collections import Counter
from dataclasses import dataclass, field

import pefile
from elftools.elf.elffile import ELFFile


@dataclass
class Symbols:
    # Each export that can be renamed in place, with the position of its name in the file.
    exports: dict[str, int] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)


def read_symbols(content: bytes) -> Symbols | None:
    """Returns the symbols of an ELF or PE file, and None for any other file."""
    if content.startswith(b"\x7fELF"):
        return _read_elf(content)
    if content.startswith(b"MZ"):
        return _read_pe(content)
    return None


def _read_elf(content: bytes) -> Symbols:
    symbols = Symbols()
    for table in ELFFile(io.BytesIO(content)).iter_sections("SHT_DYNSYM"):
        rows = list(table.iter_symbols())
        # A linker may store "open" as the tail of "db_open". To overwrite one of them would rename both.
        names_ending_at = Counter(row["st_name"] + len(row.name) for row in rows)
        for row in rows:
            # A load survives the loss of a weak symbol.
            if row["st_info"]["bind"] != "STB_GLOBAL":
                continue
            if row["st_shndx"] == "SHN_UNDEF":
                symbols.imports.add(row.name)
            elif names_ending_at[row["st_name"] + len(row.name)] == 1:
                symbols.exports[row.name] = table.stringtable["sh_offset"] + row["st_name"]
    return symbols


def _read_pe(content: bytes) -> Symbols:
    image = pefile.PE(data=content, fast_load=True, max_symbol_exports=0x10000)
    image.parse_data_directories(
        [pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_EXPORT"], pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]]
    )
    symbols = Symbols()
    if hasattr(image, "DIRECTORY_ENTRY_EXPORT"):
        for export in image.DIRECTORY_ENTRY_EXPORT.symbols:
            if export.name:
                symbols.exports[export.name.decode()] = export.name_offset
    for library in getattr(image, "DIRECTORY_ENTRY_IMPORT", []):
        for imported in library.imports:
            # pefile makes up names for the ordinals of some system DLLs.
            if not imported.import_by_ordinal:
                symbols.imports.add(imported.name.decode())
    return symbols


def new_name_for(export: str, symbols: Symbols) -> str | None:
    """Returns the export's name with the next letter or digit at its end, or None if that cannot be used.

    Windows finds an export by binary search, so the new name must sort in the same place as the old one.
    """
    new_name = export[:-1] + chr(ord(export[-1]) + 1)
    if not new_name[-1].isalnum():
        return None
    for other in symbols.exports:
        if export < other <= new_name:
            return None
    return new_name
