"""Mach-O code signatures: checking the page hashes, and making an ad hoc signature."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterable

from wheelcheck.binary.base import FormatError, Reader

_SUPERBLOB, _CODE_DIRECTORY = 0xFADE0CC0, 0xFADE0C02
_AD_HOC = 0x2
_ENTITLEMENT_SLOTS = (5, 7)
"""As a property list, and in DER."""
_ALGORITHMS = {1: "sha1", 2: "sha256", 3: "sha256", 4: "sha384"}
_PAGE_BITS = 12
_DIRECTORY = struct.Struct(">9I4B4I4Q")
_PREAMBLE = struct.Struct(">5I")


def check(file: Reader, offset: int, size: int) -> tuple[bool, bool]:
    """Whether every page has its hash, and whether a publisher signed it (rather than ad hoc)."""
    try:
        blob = file.read(offset, size)
        magic, _, count = struct.unpack_from(">3I", blob)
        at = next(at for slot, at in struct.iter_unpack(">2I", blob[12 : 12 + 8 * count]) if slot == 0)
        flags, hashes_at, pages, limit, width, kind, bits = struct.unpack_from(">12x2I8x2I2BxB", blob, at)
        page = 1 << bits if bits else limit
        if magic != _SUPERBLOB or limit > offset or not width or page < 512 or pages != -(-limit // page):
            return False, False
        for number, start in enumerate(range(0, limit, page)):
            digest = hashlib.new(_ALGORITHMS[kind], file.read(start, min(page, limit - start))).digest()
            if not blob.startswith(digest[:width], at + hashes_at + number * width):
                return False, False
    except (FormatError, StopIteration, KeyError, struct.error):
        return False, False
    return True, not flags & _AD_HOC


def has_entitlements(file: Reader, offset: int) -> bool:
    """Whether the signature at this offset grants the program any, such as the use of the hypervisor."""
    try:
        magic, _, count = file.unpack(">3I", offset)
        slots = {slot for slot, _ in file.table(">2I", offset + 12, count)}
    except FormatError:
        return False
    return magic == _SUPERBLOB and not slots.isdisjoint(_ENTITLEMENT_SLOTS)


def signature_size(code_size: int, identifier: bytes) -> int:
    return _PREAMBLE.size + _DIRECTORY.size + len(identifier) + 1 + 32 * -(-code_size // (1 << _PAGE_BITS))


def ad_hoc_signature(blocks: Iterable[bytes], identifier: bytes, text: tuple[int, int], program: bool) -> bytes:
    """The signature of the code in `blocks` of whole pages. Its header must already describe the signature.

    `text` is __TEXT's offset and size.
    """
    hashes, length, page = list[bytes](), 0, 1 << _PAGE_BITS
    for block in blocks:
        hashes += (hashlib.sha256(block[at : at + page]).digest() for at in range(0, len(block), page))
        length += len(block)
    size = signature_size(length, identifier)
    hashes_at = _DIRECTORY.size + len(identifier) + 1
    directory = _DIRECTORY.pack(
        *(_CODE_DIRECTORY, size - _PREAMBLE.size, 0x20400, _AD_HOC, hashes_at, _DIRECTORY.size),
        *(0, len(hashes), length, 32, 2, 0, _PAGE_BITS, 0, 0, 0, 0, 0, *text, program),
    )
    return _PREAMBLE.pack(_SUPERBLOB, size, 1, 0, _PREAMBLE.size) + directory + identifier + b"\0" + b"".join(hashes)
