"""The page size and the x86-64 level that an ELF file needs follow from its segments and notes."""

import struct

import pytest

from wheelcheck.binary import elf_hardware
from wheelcheck.binary.base import BytesImage, Reader
from wheelcheck.binary.elf_layout import PF_R, PF_W, PF_X, PT_LOAD, PT_NOTE, Segment

KIB = 1024


def load(flags, offset, address, size=KIB, alignment=64 * KIB):
    return Segment(PT_LOAD, flags, offset, address, size, size, alignment)


@pytest.mark.parametrize(
    ("data", "page"),
    [
        pytest.param(load(PF_R | PF_W, KIB, 65 * KIB), 64 * KIB, id="on its own large page"),
        pytest.param(load(PF_R | PF_W, KIB, 17 * KIB), 16 * KIB, id="moved by 16 KiB"),
        pytest.param(load(PF_R | PF_W, KIB, 65 * KIB, alignment=4 * KIB), 4 * KIB, id="aligned to small pages"),
        pytest.param(load(PF_R | PF_W, 4 * KIB, 4 * KIB), 4 * KIB, id="takes the code's permission away"),
        pytest.param(load(PF_R | PF_X, 4 * KIB, 4 * KIB), 64 * KIB, id="shares a page without harm"),
        pytest.param(load(PF_R | PF_W, KIB, 66 * KIB), 0, id="moved by less than a page"),
    ],
)
def test_the_largest_page_depends_on_where_the_data_lies(data, page):
    code = load(PF_R | PF_X, 0, 0)
    assert elf_hardware.largest_page([code, data]) == page


@pytest.mark.parametrize(("alignment", "levels"), [(8, (2, 4)), (4, (1, 1))])
def test_levels_are_read_only_from_a_note_that_glibc_would_read(alignment, levels):
    properties = struct.pack("<3I4x3I4x", 0xC0008002, 4, 0b0011, 0xC0010002, 4, 0b1001)
    note = struct.pack("<3I4s", 4, len(properties), 5, b"GNU\0") + properties
    segment = Segment(PT_NOTE, PF_R, 0, 0, len(note), len(note), alignment)
    assert elf_hardware.levels(Reader(BytesImage(note)), [segment]) == levels


@pytest.mark.parametrize(
    ("code", "flags", "symbols", "expected"),
    [
        pytest.param(b"\x31\xc0\x0f\xa2", PF_X, [], True, id="cpuid after clearing eax"),
        pytest.param(b"\x90\x90\x0f\xa2", PF_X, [], False, id="its bytes alone"),
        pytest.param(b"\x31\xc0\x0f\xa2", PF_R, [], False, id="in data"),
        pytest.param(b"\x90", PF_X, ["cpuinfo_initialize"], True, id="through a library"),
    ],
)
def test_a_file_may_test_the_processor(code, flags, symbols, expected):
    segment = load(flags, 0, 0, len(code))
    assert elf_hardware.tests_cpu(Reader(BytesImage(code)), [segment], symbols) is expected
