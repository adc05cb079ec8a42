"""This module reads the note in which Android's toolchain records the API level that a file was built for."""

from __future__ import annotations

import struct

from wheelcheck.binary.elf_layout import PT_NOTE, Layout

_OWNER = b"Android\0"
_IDENT = 1
_LARGEST_NOTES = 4 << 10


def api_level(layout: Layout) -> int:
    """Return the API level, or 0 for a file without the note."""
    for segment in layout.segments_of(PT_NOTE):
        size = min(segment.file_size, _LARGEST_NOTES)
        if segment.offset + size > layout.file.size:
            continue
        layout.file.spend(size)
        notes = layout.file.read(segment.offset, size)
        # A note is the sizes of its owner's name and of its content, its type, the name, and the content.
        position = notes.find(struct.pack(f"{layout.order}I", _IDENT) + _OWNER)
        content = position + 4 + len(_OWNER)
        if position >= 0 and content + 4 <= len(notes):
            return int(struct.unpack_from(f"{layout.order}I", notes, content)[0])
    return 0
