"""This module defines the records of a zip archive, as PKWARE's APPNOTE describes them."""

from __future__ import annotations

import struct
from typing import NamedTuple

# These are the compression methods.
STORED = 0
DEFLATED = 8
BZIP2 = 12
LZMA = 14

OVERFLOW = 0xFFFFFFFF
"""A size or an offset with this value has its true value in the ZIP64 record of the extra field."""
ZIP64_EXTRA_ID = 1

ENCRYPTED_FLAG = 1
UTF8_FLAG = 0x800
DATA_DESCRIPTOR_FLAG = 8
DATA_DESCRIPTOR_SIZES: tuple[int, ...] = (12, 16, 20, 24)
"""A descriptor may have a signature, and its sizes may be those of ZIP64."""

LOCAL_HEADER = struct.Struct("<4s3H4I2H")
CENTRAL_HEADER = struct.Struct("<4s4H4I5H2I")
END_RECORD = struct.Struct("<4s4H2IH")
END_RECORD_64 = struct.Struct("<4sQ2H2I4Q")
LOCATOR_64 = struct.Struct("<4sIQI")


class Member(NamedTuple):
    """A member is an entry of the zip directory. `offset` is where its local header starts."""

    name: str
    size: int
    packed_size: int
    crc: int
    method: int
    offset: int
    flags: int
    timestamp: int
    made_by: int
    attributes: int

    @property
    def mode(self) -> int:
        """Return the Unix file type and permissions."""
        return self.attributes >> 16
