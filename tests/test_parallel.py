import multiprocessing.spawn
import os
import random
import subprocess
import sys
from collections import Counter

import pytest

import wheelcheck
from tests.support.index import Index
from tests.support.wheels import ADDS_LIB, app, core
from wheelcheck.context import parallel, workers
from wheelcheck.context.resources import Resources


@pytest.fixture
def wheels(project):
    """Every other one fails."""
    project.dependency({"base/__init__.py": ADDS_LIB, "base/lib/core.dll": core()})
    return [project.wheel(app("import base" * (n % 2)), version=f"1.{n}", requires=["base"]) for n in range(4)]


@pytest.fixture
def shared_out(monkeypatch):
    """Even the smallest wheels go to workers. Returns what the calling process examines."""
    examined, examine = [], Resources.examine
    monkeypatch.setattr(parallel, "WORTH_A_PROCESS", 0)
    monkeypatch.setattr(Resources, "examine", lambda *args: examined.append(args) or examine(*args))
    return examined


@pytest.mark.parametrize("ignore", [["needs-driver"], ["unreachable-library"]])
def test_workers_give_the_report_of_one_process(project, wheels, request, monkeypatch, ignore):
    monkeypatch.setattr(workers, "start_method", lambda: "spawn")
    arguments = [*wheels, "absent.whl"], project.environment(), wheelcheck.Policy(ignore=ignore, max_size="1kB")
    alone = wheelcheck.audit(*arguments, graph=True)
    examined = request.getfixturevalue("shared_out")
    assert wheelcheck.audit(*arguments, graph=True, processes=2) == alone
    assert examined == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_process_without_threads_forks_and_says_the_same(project, wheels):
    script = """if True:
        import os, sys, threading, wheelcheck
        from wheelcheck.context import parallel
        parallel.WORTH_A_PROCESS = 0
        os.register_at_fork(after_in_parent=lambda: print("forked", file=sys.stderr))
        if sys.argv[1] == "threaded":
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        report = wheelcheck.audit(sys.argv[2:], wheelcheck.Environment(no_index=True, find_links=["deps"]), processes=2)
        print(wheelcheck.render(report, "json"), end="")
    """
    alone = wheelcheck.render(wheelcheck.audit(wheels, project.environment(find_links=["deps"])), "json")
    for kind, forks in (("single", 2), ("threaded", 0)):
        done = subprocess.run([sys.executable, "-c", script, kind, *wheels], capture_output=True, text=True)
        assert (done.stdout, done.stderr) == (alone, "forked\n" * forks)


@pytest.mark.parametrize("no_cache", [False, True])
def test_a_shared_dependency_is_fetched_once(project, wheels, shared_out, no_cache):
    padded = core() + random.Random(0).randbytes(1 << 20)
    project.dependency({"base/__init__.py": ADDS_LIB, "base/lib/core.dll": padded})
    with Index(project.deps) as index:
        report = wheelcheck.audit(wheels, wheelcheck.Environment(index_url=index.url, no_cache=no_cache), processes=2)
    assert [target.ok for target in report.targets] == [False, True, False, True]
    assert shared_out == []
    ranges = Counter(headers["Range"] for path, headers in index.requests if path.endswith(".whl"))
    # Each worker that gets a wheel asks for the start of the file, to learn whether the cached ranges still hold.
    assert ranges.pop("bytes=0-262143") in (1, 2)
    assert set(ranges.values()) == {1}


@pytest.mark.parametrize("fault", ["no Python", "a broken Python"])
def test_the_caller_does_what_workers_cannot(project, wheels, shared_out, monkeypatch, fault):
    monkeypatch.setattr(workers, "start_method", lambda: "spawn")
    if fault == "no Python":
        monkeypatch.setattr(multiprocessing.spawn, "_python_exe", b"absent")
    else:
        monkeypatch.setenv("PYTHONIOENCODING", "absent")
    report = wheelcheck.audit(wheels, project.environment(), processes=2)
    assert [target.ok for target in report.targets] == [False, True] * 2
    assert len(shared_out) == 4


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_constraints_from_a_pipe_are_not_lost(project, wheels, shared_out):
    project.dependency({}, version="2.0")
    reader, writer = os.pipe()
    os.write(writer, b"base<2")
    os.close(writer)
    report = wheelcheck.audit(wheels, project.environment(constraint=[f"/dev/fd/{reader}"]), processes=2)
    os.close(reader)
    assert [package.version for target in report.targets for package in target.environment] == ["1.0"] * 4


def test_a_published_release_is_shared_out_and_its_progress_told(project, wheels, shared_out):
    for tag in ("cp311-cp311-win_amd64", "cp313-cp313-win_amd64"):
        project.wheel(app("import base"), version="1.3", requires=["base"], tag=tag)
    told = []

    class Listener(wheelcheck.Progress):
        def finished(self, done, total):
            told.append((done, total))

    report = wheelcheck.audit(
        "app>=0", project.environment(find_links=["dist", "deps"]), progress=Listener(), processes=2
    )
    assert [target.requires.python for target in report.targets if target.ok] == ["3.11", "3.12", "3.13"]
    assert (told, shared_out) == ([(1, 3), (2, 3), (3, 3)], [])


def test_what_workers_add_to_the_cache_is_pruned(project, wheels, shared_out, monkeypatch):
    project.dependency({"base/__init__.py": ADDS_LIB, "base/lib/core.dll": core() + bytes(1 << 20)})
    monkeypatch.setenv("WHEELCHECK_CACHE_LIMIT", "0")
    wheelcheck.audit(wheels, project.environment(), processes=2)
    assert list((project.root / "cache/wheelcheck/binaries").iterdir()) == shared_out == []


def test_a_worker_stays_with_its_kind_and_waits_for_what_another_fetches():
    a1, a2, b1, b2, c1 = (workers.Job(n, 0, n[0], frozenset(n[0])) for n in ("a1", "a2", "b1", "b2", "c1"))
    assert workers.next_job([a2], [a1], set(), None) is None
    assert workers.next_job([a2, c1, b2], [a1], {"a", "b"}, b1) == b2
    assert workers.next_job([a2, c1], [a1], {"a", "b"}, b2) == c1
    assert workers.next_job([a2], [a1], {"a", "b", "c"}, c1) == a2
