"""Wheels read back as they were written, and a file that is no usable wheel is refused with the reason."""

import io
import os
import random
import struct
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wheelcheck
from tests.support.wheels import app, core, core_with_codec, make_wheel, members, record_hash
from wheelcheck.wheelfile import archive_writer, compression, writer
from wheelcheck.wheelfile.record import parse_record
from wheelcheck.wheelfile.wheel import Wheel

NAMES = st.text('abc ,"é数-', min_size=1, max_size=8).map(lambda name: f"app/{name}x")
FILES = st.dictionaries(NAMES, st.binary(max_size=200), max_size=6)
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


def rewritten(path, changes, digests=(), **options):
    sink = io.BytesIO()
    with closing(Wheel.open(path)) as wheel, ThreadPoolExecutor() as pool:
        new = {name: writer.NewMember(data, name if name in wheel.members else None) for name, data in changes.items()}
        size = writer.write_wheel(
            writer.prepare(wheel, new, io.BytesIO(), pool, **options).knowing(dict(digests)), sink
        )
    assert size == len(sink.getvalue())
    return sink


@given(files=FILES, changes=FILES, method=st.sampled_from(METHODS))
def test_a_written_wheel_reads_back_the_same(files, changes, method):
    with tempfile.TemporaryDirectory() as folder:
        result = members(rewritten(make_wheel(folder, files, method=method), changes))
    record = parse_record(result.pop("app-1.0.dist-info/RECORD"), "")
    assert {name: data for name, data in result.items() if name.startswith("app/")} == files | changes
    assert record == {name: (record_hash(data), len(data)) for name, data in result.items()} | {
        "app-1.0.dist-info/RECORD": ("", None)
    }


def test_digests_that_are_known_give_the_wheel_that_hashing_gives(tmp_path):
    files = {"app/small": b"a", "app/large": bytes(1 << 20), "app/other": b"b", "app/changed": b"c"}
    path, changes = make_wheel(tmp_path, files), {"app/changed": b"d"}
    known = {name: record_hash(data) for name, data in files.items()} | {"app/other": "md5=abc"}
    assert rewritten(path, changes, digests=known).getvalue() == rewritten(path, changes).getvalue()


@pytest.mark.parametrize("whole_below", [0, compression.WHOLE_BELOW])
def test_zip64_and_many_blocks(tmp_path, monkeypatch, whole_below):
    monkeypatch.setattr(archive_writer, "ZIP64_FROM", 0)
    monkeypatch.setattr(compression, "WHOLE_BELOW", whole_below)
    large = random.Random(0).randbytes(50_000) * 70
    path = tmp_path / "app-1.0-py3-none-any.whl"
    path.write_bytes(rewritten(make_wheel(tmp_path, {"app/a": "a"}), {"app/large": large, "app/empty": b""}).getvalue())
    assert (members(path)["app/large"], members(path)["app/empty"]) == (large, b"")
    with closing(Wheel.open(path)) as wheel:
        assert b"".join(wheel.archive.chunks(wheel.members["app/large"])) == large


@pytest.mark.parametrize("method", METHODS)
def test_a_large_binary_is_read_however_it_is_packed(project, method):
    small = core_with_codec()
    table = small.index(b".text\0")
    # Move every section 20 MB back, so that the tables lie far into the stream.
    large, gap = bytearray(small[:1024] + bytes(20 << 20) + small[1024:]), 20 << 20
    for header in range(table, table + 40 * small[int.from_bytes(small[0x3C:0x40], "little") + 6], 40):
        struct.pack_into("<I", large, header + 20, struct.unpack_from("<I", small, header + 20)[0] + gap)
    expected = ["error missing-library codec.dll"]
    if method in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        expected.append("error uninstallable compression-method")
    assert project.verdict(project.wheel(app(core_dll=bytes(large)), method=method)) == expected


def refusal(path):
    report = wheelcheck.audit(path)
    assert report.exit_code == 2
    assert os.path.basename(path) in report.targets[0].error
    return report.targets[0].error


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"<html>", "HTML"), (b"version https://git-lfs", "LFS"), (b"PK\3\4" + bytes(99), "cut short")],
)
def test_what_is_not_a_wheel(content, cause):
    Path("app-1.0-py3-none-any.whl").write_bytes(content)
    assert cause in refusal("app-1.0-py3-none-any.whl")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        *(
            ({name: "x"}, "outside")
            for name in ("../x", "app/../../x", "app\\..\\..\\x", "/x", "C:/x", "app/C:x", "app/.. /x")
        ),
        ({"app/./__init__.py": "x"}, "duplicate"),
        ({"app-1.0.dist-info/RECORD": None}, "RECORD is missing"),
        ({"app-0.9.dist-info/METADATA": "x"}, "one .dist-info"),
        ({"app-1.0.dist-info/WHEEL": "Wheel-Version: 2.0"}, "Wheel-Version"),
        ({"app-1.0.dist-info/METADATA": "Requires-Dist: base => 1"}, "base => 1"),
        ({"app-1.0.data/elsewhere/x": "x"}, "is not below"),
    ],
)
def test_unusable_wheels(project, changes, cause):
    assert cause in refusal(project.wheel(app(core_dll=core()), after=changes))


def test_a_member_that_lies_about_its_size(project):
    wheel = project.wheel(app(core_dll=core()))
    data = bytearray(wheel.read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 1 << 30)
    wheel.write_bytes(data)
    assert "claims 1,073,741,824 bytes" in refusal(wheel)


def test_a_symbolic_link_is_the_text_file_that_installers_make_of_it(project):
    wheel = project.wheel(app(core_dll="real.dll"), after={"app/core.dll": None})
    with zipfile.ZipFile(wheel, "a") as archive:
        link = zipfile.ZipInfo("app/core.dll")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, "real.dll")
    assert "symbolic link" in project.audit(wheel).findings[0].message
