"""This module reads the relocations of an ELF file, which tell what symbols the loader binds, and when."""

from __future__ import annotations

import sys
from array import array

from wheelcheck.binary.elf_layout import Layout, Tag

NO_SYMBOL = 0
"""A relocation has this symbol number if it is for something that the file does not export."""

_INITIAL_EXEC = {
    "x86": (14, 37),
    "x86_64": (18,),
    "arm64": (1030,),
    "armv7l": (19,),
    "ppc64": (73,),
    "ppc64le": (73,),
    "s390x": (56,),
    "riscv64": (11,),
    "loongarch64": (11,),
}
"""These types of relocation ask for a thread-local variable at a fixed offset."""
_INDIRECT_RELATIVE = {
    "x86": 42,
    "x86_64": 37,
    "arm64": 1032,
    "armv7l": 160,
    "ppc64": 248,
    "ppc64le": 248,
    "s390x": 61,
    "riscv64": 58,
    "loongarch64": 12,
}
"""This type of relocation asks the loader to call an IFUNC resolver."""

_Relocation = tuple[int, int]
"""Only a relocation's symbol number and type matter here."""


class Relocations:
    """This class sums up a file's relocations. Symbols are given by their numbers in the symbol table."""

    def __init__(self, layout: Layout, arch: str, symbol_count: int) -> None:
        tags = layout.tags
        data = _read(layout, Tag.RELA, Tag.RELASZ, has_addends=True, skip=tags.get(Tag.RELACOUNT, 0))
        data |= _read(layout, Tag.REL, Tag.RELSZ, has_addends=False, skip=tags.get(Tag.RELCOUNT, 0))
        calls = _read(layout, Tag.JMPREL, Tag.PLTRELSZ, has_addends=tags.get(Tag.PLTREL) == Tag.RELA)

        # Some linkers count the relocations of calls into the size of the other table too.
        self.eager = {number for number, _ in data - calls}
        """The symbols that are bound at once, even under lazy binding."""
        if Tag.ANDROID_REL in tags or Tag.ANDROID_RELA in tags:
            # Android's compressed relocations are not read. A linker lists only the symbols that it uses.
            self.eager = set(range(symbol_count))
        self.used = self.eager | {number for number, _ in calls}
        """The symbols that any relocation uses."""

        initial_exec_types = _INITIAL_EXEC.get(arch, ())
        self.initial_exec = {number for number, kind in data if kind in initial_exec_types}
        """The thread-local variables that are reached by the initial-exec model."""
        self.calls_own_resolver = (NO_SYMBOL, _INDIRECT_RELATIVE.get(arch)) in data | calls
        """Whether the loader must call an IFUNC resolver that is not exported."""


def _read(layout: Layout, tag: Tag, size_tag: Tag, *, has_addends: bool, skip: int = 0) -> set[_Relocation]:
    """Read one table. Its first `skip` rows are relative, name no symbol, and are most of a large table."""
    # A row has the words r_offset and r_info, and perhaps r_addend.
    words_per_row = 3 if has_addends else 2
    row_size = words_per_row * layout.word_size
    count = layout.tags.get(size_tag, 0) // row_size - skip
    if count <= 0 or tag not in layout.tags:
        return set()

    # An array gives the r_info column of a million rows without a loop in Python.
    words = array(layout.word, layout.file.read(layout.offset(tag) + skip * row_size, count * row_size))
    file_order = "little" if layout.order == "<" else "big"
    if file_order != sys.byteorder:
        words.byteswap()
    infos = set(words[1::words_per_row])

    # r_info has the type in its low bits, and the symbol number above them.
    type_count = 1 << 32 if layout.is_64_bit else 1 << 8
    return {divmod(info, type_count) for info in infos}
