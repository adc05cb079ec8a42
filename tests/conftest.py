import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import wheelcheck
from tests.support import loaders
from tests.support.wheels import DLLS_ONLY, make_wheel
from wheelcheck.cli import main

ROOT = Path(__file__).resolve().parents[1]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the machine's indexes, cache or configuration."""
    for name in list(os.environ):
        if name.startswith(
            (
                "PIP_",
                "UV_",
                "WHEELCHECK_CACHE",
                "AUDITWHEEL_",
                "MACOSX_",
                "GITHUB_",
                "SOURCE_DATE",
                "FORCE_COLOR",
                "NO_COLOR",
            )
        ):
            monkeypatch.delenv(name)
    for name, value in {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_RETRIES": "1",
        "WHEELCHECK_DEBUG": "1",
        "NO_PROXY": "*",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("XDG_CONFIG_HOME", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    monkeypatch.chdir(tmp_path)


def _real(loader):
    reason = loader.unavailable()
    # CI names the loader that its job is there for, so that a skip cannot pass for a success.
    if reason and os.environ.get("WHEELCHECK_TEST_REQUIRE") == loader.__name__:
        pytest.fail(reason)
    if reason:
        pytest.skip(reason)
    return loader()


@pytest.fixture(scope="session")
def windows():
    return _real(loaders.Windows)


@pytest.fixture(scope="session")
def linux():
    return _real(loaders.Linux)


@pytest.fixture(scope="session")
def mac():
    return _real(loaders.Mac)


class Project:
    """A folder with dist/, deps/ and build/."""

    def __init__(self, root):
        self.root, self.deps, self.build = root, root / "deps", root / "build"
        self.deps.mkdir()
        self.build.mkdir()

    def wheel(self, files, **options):
        return make_wheel(self.root / "dist", files, **options)

    def dependency(self, files, name="base", tag=DLLS_ONLY, **options):
        return make_wheel(self.deps, files, name, tag=tag, **options)

    def built(self, files):
        for name, data in files.items():
            (self.build / name).parent.mkdir(exist_ok=True)
            (self.build / name).write_bytes(data)

    def environment(self, **options):
        return wheelcheck.Environment(**{"no_index": True, "find_links": [self.deps], **options})

    def audit(self, wheel, **options):
        (target,) = wheelcheck.audit(wheel, self.environment(**options)).targets
        assert target.error is None, target.error
        return target

    def verdict(self, wheel, **options):
        return [f"{f.severity} {f.code} {f.library}" for f in self.audit(wheel, **options).findings]

    def repair(self, wheel, environment=None, policy=None, **options):
        options = wheelcheck.RepairOptions(**{"wheel_dir": self.root / "out", "add_path": [self.build], **options})
        (target,) = wheelcheck.repair(wheel, options, self.environment(**environment or {}), policy).targets
        return target

    def repaired(self, wheel, **options):
        target = self.repair(wheel, **options)
        assert target.ok, wheelcheck.render(wheelcheck.Report((target,)))
        return Path(target.repair.output)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=lambda: json.loads(out))

    return run


def tool(*arguments, **options):
    """Run a module of this Python as a process."""
    return subprocess.run([sys.executable, "-m", *map(str, arguments)], capture_output=True, text=True, **options)
