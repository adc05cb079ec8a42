"""This module checks the zip archive as a whole, by its directory.

pip reads a wheel through its directory. uv also reads it as a stream, from the first byte on, and PyPI refuses
whatever those two ways could read differently (warehouse/utils/zipfiles.py).
"""

from __future__ import annotations

from collections.abc import Iterator

from wheelcheck.checks.acceptance.problems import REBUILD, Kind, Problem, packing_problem
from wheelcheck.quantities import counted
from wheelcheck.wheelfile.archive import CHUNK, Archive
from wheelcheck.wheelfile.zip_format import DATA_DESCRIPTOR_FLAG, DEFLATED, STORED

_MAX_RATIO = 50
_RATIO_COUNTS_FROM = 64 << 20
_SIGNS_OF_AN_ARCHIVE = frozenset(range(1, 9))
"""uv takes a comment with one of these bytes for an embedded archive, since every zip signature has them."""


def problems(archive: Archive) -> Iterator[Problem]:
    yield from _of_the_ends(archive)
    yield from _of_the_members(archive)
    unpacked = sum(member.size for member in archive.members)
    if unpacked > _RATIO_COUNTS_FROM and unpacked > _MAX_RATIO * archive.source.size:
        message = f"PyPI takes the wheel for a zip bomb: it unpacks to more than {_MAX_RATIO} times its size"
        yield Problem(Kind.UPLOAD_REFUSED, "compression-ratio", message, "leave out or shrink the padded files")


def _of_the_ends(archive: Archive) -> Iterator[Problem]:
    directory, source = archive.directory, archive.source
    leading = min(member.offset for member in directory.entries)
    if leading:
        message = f"uv and PyPI refuse the {counted(leading, 'byte')} before the start of the zip archive"
        yield packing_problem(Kind.UNINSTALLABLE, "leading-bytes", message)
    trailing = source.size - directory.archive_end
    if trailing:
        where = f"the {counted(trailing, 'byte')} after the end of the zip archive"
        if any(source.read(directory.archive_end, CHUNK)):
            yield packing_problem(Kind.UNINSTALLABLE, "trailing-bytes", f"uv and PyPI refuse {where}")
        else:
            yield packing_problem(Kind.UPLOAD_REFUSED, "trailing-bytes", f"PyPI refuses {where}")
    if not _SIGNS_OF_AN_ARCHIVE.isdisjoint(directory.comment):
        yield packing_problem(Kind.UNINSTALLABLE, "zip-comment", "uv refuses a zip comment with control characters")
    if directory.declared_count != len(directory.entries):
        counts = f"{directory.declared_count:,} members, and lists {len(directory.entries):,}"
        yield Problem(Kind.UNINSTALLABLE, "member-count", f"the zip directory announces {counts}", REBUILD)
    if directory.has_member_comments:
        yield packing_problem(Kind.UPLOAD_REFUSED, "member-comment", "PyPI refuses zip members that have comments")


def _of_the_members(archive: Archive) -> Iterator[Problem]:
    for member in archive.members:
        name = member.name
        if member.method not in (STORED, DEFLATED):
            message = f"{name} is compressed with bzip2 or LZMA, which uv and PyPI refuse"
            yield packing_problem(Kind.UNINSTALLABLE, "compression-method", message, name)
        if not member.flags & DATA_DESCRIPTOR_FLAG:
            continue
        if member.method == STORED and member.size:
            message = f"{name} is stored with a data descriptor, so uv cannot find its end while it downloads"
            yield packing_problem(Kind.UNINSTALLABLE, "data-descriptor", message, name)
        else:
            message = f"PyPI refuses data descriptors, which a zip tool writes when it streams: {name} has one"
            yield packing_problem(Kind.UPLOAD_REFUSED, "data-descriptor", message, name)
