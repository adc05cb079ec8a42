"""Defaults that keep the user's machine, files and CI job safe."""

import hashlib
import os
import random
import signal
import subprocess
import sys

import pytest

from tests.support.index import Index
from tests.support.native import elf
from tests.support.wheels import app, core

as_root = pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root gives files away")
NOBODY = 65534


@pytest.fixture
def config_further_up(tmp_path, monkeypatch):
    path = tmp_path / "pyproject.toml"
    path.write_text("[tool.wheelcheck]\nstrict = true\n")
    (tmp_path / "job").mkdir()
    monkeypatch.chdir(tmp_path / "job")
    os.chown(path, NOBODY, NOBODY)
    return path


@as_root
def test_a_strangers_configuration_is_refused_unless_it_is_named(project, cli, config_further_up):
    wheel = project.wheel({"app.py": ""}, tag="py3-none-any")
    refused = cli("audit", wheel)
    assert refused.status == 2 and f"{config_further_up}: belongs to another user" in refused.err
    assert cli("audit", wheel, "--config", config_further_up).status == 0


@as_root
def test_the_owner_of_the_working_folder_is_trusted(project, cli, config_further_up):
    os.chown(".", NOBODY, NOBODY)
    # The wheel has only a warning, so it fails only if the configuration's `strict` is read.
    assert cli("audit", project.wheel({}, tag="py3-none-any")).status == 1


@as_root
def test_replace_needed_keeps_the_owner_and_the_mode(tmp_path, cli):
    path = tmp_path / "program"
    path.write_bytes(elf("libapp.so", (), {"libdep.so": ["dep"]}))
    os.chown(path, NOBODY, NOBODY)
    path.chmod(0o4755)
    assert cli("replace-needed", "-change", "libdep.so", "libnew.so", path).status == 0
    after = path.stat()
    assert (after.st_uid, after.st_gid, after.st_mode & 0o7777) == (NOBODY, NOBODY, 0o4755)
    assert b"libnew.so" in path.read_bytes()


WRONG = "0" * 64


@pytest.fixture
def served(project, monkeypatch):
    """An index with one wheel that is large enough to be read in ranges."""
    monkeypatch.delenv("PIP_NO_INDEX")
    files = {"base/__init__.py": "", "base/a.npy": random.Random(0).randbytes(900_000)}
    wheel = project.dependency(files, tag="py3-none-any")
    with Index(project.deps) as index:
        index.wheel, index.wheel_url = wheel, f"{index.root}/files/{wheel.name}"
        yield index


def _flags_that_give(digest, way, index, folder):
    if way == "url":
        return ["--with", f"{index.wheel_url}#sha256={digest}"]
    if way == "hash":
        (folder / "pins.txt").write_text(f"base==1.0 --hash=sha256:{'1' * 64} --hash=sha256:{digest}")
        return ["-c", "pins.txt"]
    entry = f'{{url = "{index.wheel_url}", hashes = {{sha256 = "{digest}"}}}}'
    head = 'lock-version = "1.0"\ncreated-by = "x"\n[[packages]]\nname = "base"\nversion = "1.0"\n'
    (folder / "pylock.toml").write_text(f"{head}wheels = [{entry}]")
    return ["--lock", "pylock.toml"]


@pytest.mark.parametrize("way", ["url", "hash", "lock"])
def test_a_hash_that_the_user_gave_is_checked_on_the_whole_file(project, cli, served, tmp_path, way):
    command = "audit", project.wheel(app(core_dll=core()), requires=["base"]), "--index-url", served.url
    # The ranges that this run caches must not stand in for the file.
    assert cli(*command).status == 0
    refused = cli(*command, *_flags_that_give(WRONG, way, served, tmp_path))
    assert refused.status == 2 and "hash" in refused.out + refused.err
    right = hashlib.sha256(served.wheel.read_bytes()).hexdigest()
    assert cli(*command, *_flags_that_give(right, way, served, tmp_path)).status == 0


@pytest.mark.parametrize("command", ["audit", "repair", "verify"])
def test_a_published_target_is_checked_against_its_listed_hash(cli, served, command):
    served.listed[served.wheel.name] = {"hashes": {"sha256": WRONG}}
    refused = cli(command, "base==1.0", "--index-url", served.url)
    assert refused.status == 2 and "sha256 hash" in refused.out + refused.err
    assert not os.path.exists("wheelhouse")


@pytest.mark.skipif(sys.platform != "linux", reason="the wheel is for this machine")
def test_verify_checks_the_listed_hash_of_each_dependency(project, cli, served):
    served.listed[served.wheel.name] = {"hashes": {"sha256": WRONG}}
    wheel = project.wheel({"app.py": "import base"}, tag=f"py3-none-linux_{os.uname().machine}", requires=["base"])
    refused = cli("verify", wheel, "--index-url", served.url)
    assert refused.status == 2 and "sha256 hash" in refused.out + refused.err


BUSY_WORKERS = """
import os, sys, time
from wheelcheck.context import workers

def work(path):
    os.write(1, b"started\\n")
    time.sleep(300)

if __name__ == "__main__":
    workers.start_method = lambda: sys.argv[1]
    try:
        list(workers.run_jobs(work, [workers.Job(name, 1, name, frozenset()) for name in "ab"], 2))
    except KeyboardInterrupt:
        sys.exit(130)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it signals a process group, and forks")
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("interrupt", [True, False])
def test_workers_end_quietly_with_their_parent(tmp_path, method, interrupt):
    (tmp_path / "busy.py").write_text(BUSY_WORKERS)
    process = subprocess.Popen(
        [sys.executable, "busy.py", method],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdout.readline()
    process.stdout.readline()
    if interrupt:
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.kill()
    # This returns only once no worker holds the pipes.
    _, errors = process.communicate(timeout=100)
    assert "Traceback" not in errors
    assert process.returncode == (130 if interrupt else -signal.SIGKILL)
