"""This module edits a WebAssembly module, so that it loads the libraries that a repair has copied and renamed.

Only the `dylink.0` section changes, since it lists the needed libraries and the run paths. It may grow freely: no
section refers to another by its offset in the file, so the rest is copied as it is.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from wheelcheck.binary.base import BytesImage, Reader
from wheelcheck.binary.edit import Edit
from wheelcheck.binary.wasm_layout import (
    DYLINK,
    HEADER_SIZE,
    SectionId,
    Subsection,
    dylink_subsections,
    listed_names,
    sections,
)


def apply(path: Path, edit: Edit) -> None:
    data = path.read_bytes()
    file = Reader(BytesImage(data))
    first = next(sections(file))
    subsections = dylink_subsections(file, first)

    needed = []
    for name in listed_names(subsections, Subsection.NEEDED):
        if name not in edit.dropped_imports:
            needed.append(edit.renames.get(name, name))
    _set_names(subsections, Subsection.NEEDED, needed)
    run_paths = edit.run_paths(listed_names(subsections, Subsection.RUNTIME_PATH))
    _set_names(subsections, Subsection.RUNTIME_PATH, run_paths)

    content = _sized(DYLINK.encode())
    for kind in sorted(subsections):
        content += bytes([kind]) + _sized(subsections[kind])
    section = bytes([SectionId.CUSTOM]) + _sized(content)
    path.write_bytes(data[:HEADER_SIZE] + section + data[first.offset + first.size :])


def _set_names(subsections: dict[int, bytes], kind: Subsection, names: Sequence[str]) -> None:
    if names:
        subsections[kind] = _number(len(names)) + b"".join(_sized(name.encode()) for name in names)
    else:
        subsections.pop(kind, None)


def _sized(data: bytes) -> bytes:
    return _number(len(data)) + data


def _number(value: int) -> bytes:
    """Encode a number as unsigned LEB128."""
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
