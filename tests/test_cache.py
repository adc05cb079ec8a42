"""The cache changes no verdict, holds no secret, and leaves other files alone."""

import random
import zipfile
import zlib
from pathlib import Path

import pytest

import wheelcheck
from tests.support.index import Index
from tests.support.native import pe
from tests.support.wheels import ADDS_LIB, app, core, members
from wheelcheck.cache import Cache
from wheelcheck.machine import facts

LARGE_CORE = core() + random.Random(0).randbytes(200_000)
SIGN_IN = b'<!DOCTYPE html><title>Welcome</title><form><input type="password"></form>'


def base(project, *, sound=True, large=False, version="1.0"):
    """Both editions have one size."""
    padding = {"base/a.lib": random.Random(0).randbytes(1 << 20)} if large else {}
    library = core() if sound else pe("core.dll", ("corn",))
    return project.dependency(
        {**padding, "base/__init__.py": ADDS_LIB, "base/lib/core.dll": library}, version=version, method=0
    )


@pytest.fixture
def index(project):
    with Index(project.deps) as server:
        yield server


@pytest.fixture
def audit(project, index):
    wheel = project.wheel(app("import base"), requires=["base"])
    return lambda **options: wheelcheck.audit(wheel, wheelcheck.Environment(**{"index_url": index.url} | options))


def cached(project):
    return [path for path in (project.root / "cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("etags", [False, True])
def test_a_file_without_a_hash_is_revalidated(project, index, audit, etags, large):
    index.hashes, index.etags = False, etags
    for sound in (True, False, True):
        base(project, sound=sound, large=large)
        assert audit().exit_code == audit(offline=True).exit_code == (not sound)


def test_metadata_without_a_hash_is_revalidated(project, index, audit):
    index.hashes = False
    base(project)
    assert audit().exit_code == 0
    project.dependency({"base/__init__.py": ADDS_LIB, "base/lib/core.dll": core()}, requires=["absent"])
    assert "unresolvable-dependency" in [finding.code for finding in audit().targets[0].findings]


def test_a_new_release_counts_at_once_and_a_hashed_file_is_fetched_once(project, index, audit):
    base(project)
    assert audit().exit_code == 0
    index.requests.clear()
    assert audit().exit_code == 0
    assert [path for path, _ in index.requests] == ["/simple/base/"]
    base(project, sound=False, version="2.0")
    assert audit().exit_code == 1


@pytest.mark.parametrize(("part", "status"), [("/simple/", 2), (".metadata", 0), (".whl", 2)])
def test_a_sign_in_page_is_not_kept(project, index, audit, part, status):
    base(project)
    index.hashes, index.metadata = False, part == ".metadata"
    index.faults = [(part, lambda request: request.answer(200, SIGN_IN, Content_Type="text/html", ETag='"x"'))]
    assert audit().exit_code == status
    assert not any(b"password" in path.read_bytes() for path in cached(project))
    assert audit().exit_code == 0


def test_a_spoilt_range_is_not_kept(project, index, audit):
    data = base(project, large=True).read_bytes()

    def spoil(request):
        start, end = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        body = data[start : end + 1].replace(b"add_dll_directory", b"add_dll_directorx")
        request.unless_known(data, 206, body, Content_Range=f"bytes {start}-{end}/{len(data)}")

    index.metadata, index.faults = False, [(".whl", spoil)] * 2
    assert audit().exit_code == 2
    assert audit().exit_code == 0


def test_queries_tell_pages_apart_and_are_not_stored(project, index, audit):
    for version in ("1.0", "2.0"):
        link = f'<a href="/files/{base(project, version=version).name}?signature=s3cret">'.encode()
        index.faults = [("/list", lambda request, link=link: request.answer(200, link, ETag='"same"'))]
        report = audit(no_index=True, find_links=[f"{index.root}/list?token=s3cret&channel={version}"])
        assert report.targets[0].environment[0].version == version
        assert "s3cret" not in wheelcheck.render(report, "json")
    assert not any(headers["If-None-Match"] for _, headers in index.requests)
    assert not any(b"s3cret" in path.read_bytes() for path in cached(project))


def test_an_unwritable_cache_is_only_slower(project, audit):
    base(project, large=True)
    (project.root / "cache").write_text("in the way")
    assert audit().exit_code == 0


def test_only_its_own_files_are_removed(project, audit):
    store = Path("store")
    mine = ["notes.txt", "wheels/old.whl", f"sources/{'a' * 40}", f"wheels/{'b' * 40}/readme", "pages/x/1-2-3"]
    for name in mine:
        (store / name).parent.mkdir(parents=True, exist_ok=True)
        (store / name).write_text("mine, all mine")
    (store / "sources" / ("c" * 40)).write_bytes(zlib.crc32(b"of 0.1").to_bytes(4) + b"of 0.1")
    base(project)
    assert audit(cache_dir=store).exit_code == 0
    assert Cache(store).prune(0) > 0
    assert {path.relative_to(store).as_posix() for path in store.rglob("*") if path.is_file()} == set(mine)


def flip_a_bit(wheel, member):
    """The zip directory and RECORD stay as they were."""
    with zipfile.ZipFile(wheel) as archive:
        entry = archive.getinfo(member)
    data = bytearray(wheel.read_bytes())
    data[entry.header_offset + 30 + len(member) + entry.compress_size // 2] ^= 1
    wheel.write_bytes(data)


@pytest.mark.parametrize("fault", [None, "bytes", "RECORD"])
def test_a_library_that_wheels_share_is_read_once_and_checked_in_each(project, monkeypatch, fault):
    wheels = [project.wheel(app(core_dll=LARGE_CORE), version=f"1.{n}") for n in range(3)]
    monkeypatch.setattr(facts, "cores", lambda: 2)
    if fault == "bytes":
        flip_a_bit(wheels[2], "app/core.dll")
    elif fault == "RECORD":
        name = "app-1.2.dist-info/RECORD"
        record = members(wheels[2])[name].replace(b",%d" % len(LARGE_CORE), b",7")
        project.wheel(app(core_dll=LARGE_CORE), version="1.2", after={name: record})
    alone = tuple(wheelcheck.audit(wheel).targets[0] for wheel in wheels)
    assert [target.ok for target in alone] == [True, True, not fault]
    read, scan = [], facts.scan
    monkeypatch.setattr(facts, "scan", lambda file, observe: read.append(file) or scan(file, observe))
    assert wheelcheck.audit(wheels).targets == alone
    # Two threads may begin on two copies at once.
    assert sum(file.basename == "core.dll" for file in read) < len(wheels) + bool(fault)
