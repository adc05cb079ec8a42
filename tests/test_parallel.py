import multiprocessing.spawn
import random
from collections import Counter

import pytest

import wheelcheck
from tests.support.index import Index
from tests.support.wheels import ADDS_LIB, app, core
from wheelcheck.api import parallel
from wheelcheck.api.resources import Resources


@pytest.fixture
def wheels(project):
    """Every other one fails."""
    project.dependency({"base/__init__.py": ADDS_LIB, "base/lib/core.dll": core()})
    return [project.wheel(app("import base" * (n % 2)), version=f"1.{n}", requires=["base"]) for n in range(4)]


@pytest.fixture
def shared_out(monkeypatch):
    """Even the smallest wheels go to workers. Returns what the calling process examines."""
    examined, examine = [], Resources.examine
    monkeypatch.setattr(parallel, "WORTH_PROCESSES", 0)
    monkeypatch.setattr(parallel, "WORTH_WAITING", 0)
    monkeypatch.setattr(Resources, "examine", lambda *args: examined.append(args) or examine(*args))
    return examined


@pytest.mark.parametrize("ignore", [["needs-driver"], ["unreachable-library"]])
def test_workers_give_the_report_of_one_process(project, wheels, request, ignore):
    arguments = [*wheels, "absent.whl"], project.environment(), wheelcheck.Policy(ignore=ignore)
    alone = wheelcheck.audit(*arguments, graph=True)
    examined = request.getfixturevalue("shared_out")
    assert wheelcheck.audit(*arguments, graph=True, processes=2) == alone
    assert examined == []


@pytest.mark.parametrize("no_cache", [False, True])
def test_a_shared_dependency_is_fetched_once(project, wheels, shared_out, no_cache):
    padded = core() + random.Random(0).randbytes(1 << 20)
    project.dependency({"base/__init__.py": ADDS_LIB, "base/lib/core.dll": padded})
    with Index(project.deps) as index:
        report = wheelcheck.audit(wheels, wheelcheck.Environment(index_url=index.url, no_cache=no_cache), processes=2)
    assert [target.ok for target in report.targets] == [False, True, False, True]
    assert shared_out == []
    assert max(Counter(headers["Range"] for path, headers in index.requests if path.endswith(".whl")).values()) == 1


@pytest.mark.parametrize("fault", ["no Python", "a broken Python"])
def test_the_caller_does_what_workers_cannot(project, wheels, shared_out, monkeypatch, fault):
    if fault == "no Python":
        monkeypatch.setattr(multiprocessing.spawn, "_python_exe", b"absent")
    else:
        monkeypatch.setenv("PYTHONIOENCODING", "absent")
    assert [target.ok for target in wheelcheck.audit(wheels, project.environment(), processes=2).targets] == [
        False,
        True,
    ] * 2
    assert len(shared_out) == 4
