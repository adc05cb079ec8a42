"""This module checks the code signature of a Mach-O slice, and makes an ad hoc one.

A signature is a "superblob", a list of blobs in numbered slots. The one that matters is the code directory, which holds
a hash of each page of the slice. An ad hoc signature has nothing else, so making one needs no key. Unlike the rest of
the file, a signature is big-endian.
"""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterable
from typing import NamedTuple

from wheelcheck.binary.base import FormatError, Reader, Span

_SUPERBLOB_MAGIC = 0xFADE0CC0
_CODE_DIRECTORY_MAGIC = 0xFADE0C02
_CODE_DIRECTORY_SLOT = 0
_ENTITLEMENT_SLOTS = (5, 7)
"""One slot has the entitlements as a property list, and the other in DER."""
_CS_ADHOC = 0x2
_SHA256 = 2
_ALGORITHMS = {1: "sha1", _SHA256: "sha256", 3: "sha256", 4: "sha384"}
_SMALLEST_PAGE = 512

# These describe the signatures that are made here.
_VERSION_WITH_EXECUTABLE_SEGMENT = 0x20400
_HASH_SIZE = 32
_PAGE_BITS = 12
_PAGE_SIZE = 1 << _PAGE_BITS
_SUPERBLOB_OF_ONE = struct.Struct(">5I")
_DIRECTORY = struct.Struct(">9I4B24x3Q")


class Validity(NamedTuple):
    valid: bool
    """Whether every page has its hash."""
    by_publisher: bool = False
    """Whether it is valid, and not merely ad hoc."""


class _Directory(NamedTuple):
    """These are the fields of a code directory that a check needs."""

    flags: int
    hashes_at: int
    page_count: int
    code_size: int
    hash_size: int
    algorithm: int
    page_bits: int


def check(file: Reader, offset: int, size: int) -> Validity:
    """Check the signature that lies in this part of a slice. A damaged one is not valid."""
    try:
        data = _code_directory(file.read(offset, size))
        directory = _Directory._make(struct.unpack_from(">12x2I8x2I2BxB", data))
        if directory.code_size <= offset and _hashes_match(file, directory, data[directory.hashes_at :]):
            return Validity(valid=True, by_publisher=not directory.flags & _CS_ADHOC)
    except (FormatError, KeyError, struct.error):
        pass
    return Validity(valid=False)


def _code_directory(superblob: bytes) -> bytes:
    """Return the signature from the start of its code directory on."""
    magic, _, count = struct.unpack_from(">3I", superblob)
    if magic == _SUPERBLOB_MAGIC:
        for slot, offset in struct.iter_unpack(">2I", superblob[12 : 12 + 8 * count]):
            if slot == _CODE_DIRECTORY_SLOT:
                return superblob[offset:]
    raise FormatError("has a signature without a code directory")


def _hashes_match(file: Reader, directory: _Directory, hashes: bytes) -> bool:
    # Without a page size, all the code is one page.
    page_size = directory.code_size
    if directory.page_bits:
        page_size = 1 << directory.page_bits
    if directory.hash_size == 0 or page_size < _SMALLEST_PAGE:
        return False
    page_starts = range(0, directory.code_size, page_size)
    if directory.page_count != len(page_starts):
        return False
    for number, start in enumerate(page_starts):
        page = file.read(start, min(page_size, directory.code_size - start))
        digest = hashlib.new(_ALGORITHMS[directory.algorithm], page).digest()
        if not hashes.startswith(digest[: directory.hash_size], number * directory.hash_size):
            return False
    return True


def has_entitlements(file: Reader, offset: int) -> bool:
    """Tell whether the signature at this offset grants any entitlements, such as the use of the hypervisor."""
    try:
        magic, _, count = file.unpack(">3I", offset)
        slots = {slot for slot, _ in file.table(">2I", offset + 12, count)}
    except FormatError:
        return False
    return magic == _SUPERBLOB_MAGIC and not slots.isdisjoint(_ENTITLEMENT_SLOTS)


def signature_size(code_size: int, identifier: bytes) -> int:
    """Return the size that `ad_hoc_signature` will have. The load commands hold it, and are hashed themselves."""
    page_count = (code_size + _PAGE_SIZE - 1) // _PAGE_SIZE
    return _SUPERBLOB_OF_ONE.size + _DIRECTORY.size + len(identifier) + 1 + _HASH_SIZE * page_count


def ad_hoc_signature(blocks: Iterable[bytes], identifier: bytes, text_segment: Span, is_program: bool) -> bytes:
    """Sign the code that comes in `blocks` of whole pages. Its load commands must already describe the signature."""
    hashes = []
    code_size = 0
    for block in blocks:
        for at in range(0, len(block), _PAGE_SIZE):
            hashes.append(hashlib.sha256(block[at : at + _PAGE_SIZE]).digest())
        code_size += len(block)

    size = signature_size(code_size, identifier)
    directory_at = _SUPERBLOB_OF_ONE.size
    blob_count = 1
    superblob = _SUPERBLOB_OF_ONE.pack(_SUPERBLOB_MAGIC, size, blob_count, _CODE_DIRECTORY_SLOT, directory_at)

    identifier_at = _DIRECTORY.size
    hashes_at = identifier_at + len(identifier) + 1
    special_slot_count = 0
    platform = 0
    directory = _DIRECTORY.pack(
        _CODE_DIRECTORY_MAGIC,
        size - directory_at,
        _VERSION_WITH_EXECUTABLE_SEGMENT,
        _CS_ADHOC,
        hashes_at,
        identifier_at,
        special_slot_count,
        len(hashes),
        code_size,
        _HASH_SIZE,
        _SHA256,
        platform,
        _PAGE_BITS,
        *text_segment,
        is_program,
    )
    return superblob + directory + identifier + b"\0" + b"".join(hashes)
