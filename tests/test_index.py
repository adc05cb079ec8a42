"""A package index is asked for as little as possible, and its faults are never blamed on a wheel."""

import base64
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conftest import tool
from tests.support.index import Index
from tests.support.wheels import ADDS_LIB, app, core

BASE = {"base/__init__.py": ADDS_LIB, "base/lib/core.dll": core()}


@pytest.fixture
def index(project):
    project.dependency(BASE)
    with Index(project.deps) as server:
        yield server


@pytest.fixture
def audit(project, index, cli):
    wheel = project.wheel(app("import base"), requires=["base"])
    return lambda *flags, url=index.url: cli("audit", "--format", "json", "-i", url, *flags, wheel)


def version(done):
    assert done.status == 0, done.out
    return done.json()["targets"][0]["environment"][0]["version"]


def heavy(project):
    return project.dependency(
        {"base/a.lib": random.Random(0).randbytes(4 << 20), **BASE, "base/z.lib": random.Random(1).randbytes(4 << 20)}
    )


@pytest.mark.parametrize("as_json", [True, False])
def test_yanked_files_are_taken_only_when_pinned(project, index, audit, as_json):
    index.json, index.listed = as_json, {project.dependency(BASE, version="2.0").name: {"yanked": "broken"}}
    assert version(audit()) == "1.0"
    assert version(audit("--with", "base==2.0")) == "2.0"


def test_only_what_matters_is_fetched_and_only_once(project, index, audit):
    size = heavy(project).stat().st_size
    assert version(audit()) == "1.0"
    assert 0 < index.sent < size / 10
    index.requests.clear()
    assert version(audit("--offline")) == "1.0"
    assert index.requests == []
    index.sent = 0
    assert version(audit()) == "1.0"
    assert (len(index.requests), index.sent) == (2, 0)


def test_a_range_answered_with_the_whole_file(project, index, audit):
    size, index.ranges = heavy(project).stat().st_size, False
    assert version(audit()) == "1.0"
    assert size < index.sent < size * 1.01


def test_members_fetched_by_range_are_checked_against_record(project, audit):
    project.dependency(
        {"base/a.lib": random.Random(0).randbytes(1 << 20), **BASE},
        after={"base/__init__.py": ADDS_LIB.replace("lib", "LIB")},
    )
    assert "RECORD" in audit().json()["targets"][0]["error"]


def test_a_version_that_is_passed_over_costs_only_its_metadata(project, index, audit):
    project.dependency(BASE, version="2.0", requires=["absent"])
    assert version(audit()) == "1.0"
    assert [path for path, _ in index.requests if "2.0" in path] == ["/files/base-2.0-py3-none-win_amd64.whl.metadata"]


def test_exclude_newer(project, index, audit):
    index.listed = {project.dependency(BASE, version="2.0").name: {"upload-time": "2024-06-01T10:00:00Z"}}
    assert version(audit("--exclude-newer", "2024-05-31")) == "1.0"
    assert version(audit("--exclude-newer", "2024-06-01")) == "2.0"


def test_an_index_for_one_package(project, index, audit, tmp_path):
    (tmp_path / "empty").mkdir()
    assert version(audit("--index-for", f"Base={index.url}", url=(tmp_path / "empty").as_uri())) == "1.0"


def test_a_file_index_that_lacks_the_project(audit, index, tmp_path):
    assert version(audit("--extra-index-url", (tmp_path / "nothing").as_uri())) == "1.0"


def test_an_absent_project_is_a_finding(audit, index):
    index.faults = [("/simple/", lambda request: request.answer(404))]
    assert audit().json()["targets"][0]["findings"][0]["code"] == "unresolvable-dependency"


FAULTS = {
    "401": ("/simple/", lambda request: request.answer(401), "credentials"),
    "403": ("/simple/", lambda request: request.answer(403), "403"),
    "429": ("/simple/", lambda request: request.answer(429, Retry_After=3600), "429"),
    "503": ("/simple/", lambda request: request.answer(503), "503"),
    "stall": ("/simple/", lambda request: time.sleep(3), "in time"),
    "bad JSON": (
        "/simple/",
        lambda request: request.answer(200, b"{", Content_Type="application/vnd.pypi.simple.v1+json"),
        "valid index page",
    ),
    "gone": (".whl", lambda request: request.answer(404), "404"),
    "cut": (".whl", lambda request: request.answer(200, b"PK", Content_Length=999), "cut short"),
    "wrong hash": (".whl", lambda request: request.answer(200, b"other"), "hash"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_failing_index_is_never_a_finding(audit, index, monkeypatch, name):
    monkeypatch.setenv("PIP_TIMEOUT", "1")
    index.metadata, index.faults = False, [FAULTS[name][:2]] * 2
    done = audit()
    (target,) = done.json()["targets"]
    assert (done.status, target["findings"]) == (2, [])
    assert FAULTS[name][2] in target["error"]
    index.faults = []
    assert version(audit()) == "1.0"


def test_an_index_that_is_down(project, audit):
    with Index(project.deps) as stopped:
        pass
    assert "cannot be reached" in audit(url=stopped.url).json()["targets"][0]["error"]


def test_passing_faults_are_tried_again(audit, index, monkeypatch):
    waits = []
    monkeypatch.setattr("wheelcheck.resolve.http.time.sleep", waits.append)
    index.metadata, index.faults = (
        False,
        [("/simple/", lambda request: request.answer(429, Retry_After=7)), FAULTS["cut"][:2]],
    )
    assert version(audit()) == "1.0"
    assert waits[0] == 7


def test_offline_with_an_empty_cache(audit, index):
    assert "--offline" in audit("--offline").json()["targets"][0]["error"]
    assert index.requests == []


def test_credentials_reach_their_own_host_and_nothing_else(project, index, audit, tmp_path):
    index.authorization, index.metadata = "Basic " + base64.b64encode(b"me:s3cret").decode(), False
    with Index(project.deps) as other:
        index.faults = [(".whl", lambda request: request.answer(302, Location=other.root + request.path))]
        done = audit("-v", url=index.url.replace("//", "//me:s3cret@"))
    assert version(done) == "1.0"
    assert [headers["Authorization"] for _, headers in other.requests] == [None]
    refused = audit("--no-cache", url=index.url.replace("//", "//me:s3cret2@"))
    cached = b"".join(
        path.name.encode() + path.read_bytes() for path in (tmp_path / "cache").rglob("*") if path.is_file()
    )
    assert refused.status == 2
    assert b"s3cret" not in cached + (done.out + done.err + refused.out + refused.err).encode()


def test_a_damaged_cache_is_rebuilt(project, audit, tmp_path):
    project.dependency(BASE | {"base/lib/core.dll": core() + random.Random(0).randbytes(1 << 20)})
    assert version(audit()) == "1.0"
    entries = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert {path.relative_to(tmp_path / "cache/wheelcheck").parts[0] for path in entries} == {
        "binaries",
        "metadata",
        "pages",
        "wheels",
    }
    for path in entries:
        path.write_bytes(path.read_bytes()[:8] + bytes(path.stat().st_size - 8))
    assert audit("--offline").status == 2
    assert version(audit()) == "1.0"
    assert version(audit("--offline")) == "1.0"


def test_parallel_runs_share_a_cache_that_is_too_small(project, index, audit, cli, monkeypatch):
    heavy(project)
    monkeypatch.setenv("WHEELCHECK_CACHE_LIMIT", "100kB")
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: tool("wheelcheck", "audit", "-i", index.url, "dist"), range(6)))
    assert [run.returncode for run in runs] == [0] * 6, [run.stdout + run.stderr for run in runs]
    assert sum(path.stat().st_size for path in (project.root / "cache").rglob("*") if path.is_file()) <= 100_000
    assert cli("cache", "clean").status == 0
    assert "0 entries" in cli("cache").out


def test_a_published_release_is_a_target(project, index, cli):
    project.dependency(BASE, tag="py3-none-win32")
    targets = cli("audit", "--format", "json", "-i", index.url, "--platform", "win_amd64", "base==1.0").json()[
        "targets"
    ]
    assert [(target["path"], target["ok"]) for target in targets] == [("base-1.0-py3-none-win_amd64.whl", True)]
    assert cli("audit", "-i", index.url, "base==9").status == 2
