"""The records of a zip archive."""

from __future__ import annotations

import struct
from typing import NamedTuple

STORED, DEFLATED, BZIP2, LZMA = 0, 8, 12, 14
OVERFLOW = 0xFFFFFFFF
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
        return self.attributes >> 16
