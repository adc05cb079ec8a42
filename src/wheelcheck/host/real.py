"""This module runs a real Python with a real loader, for `verify`. It is the host's, or a Windows one under Wine."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from threading import Thread
from typing import IO, NamedTuple

from wheelcheck.errors import InputError, UsageError, describe
from wheelcheck.host.libraries import is_host
from wheelcheck.host.mapped import Mapped, read_records, watching_variables
from wheelcheck.target.platforms import WINDOWS
from wheelcheck.target.target import Target

# This runs in the Python under test, which may be far older than ours.
_DESCRIBE = """import json, os, platform, sys, sysconfig
print("wheelcheck: " + json.dumps({
    "platform": sysconfig.get_platform(),
    "machine": platform.machine(),
    "python": sys.version_info[:2],
    "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    "implementation": sys.implementation.name,
    "musl": "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or ""),
    "executable": getattr(sys, "_base_executable", sys.executable),
    "library_folders": [folder for folder in sys.path if folder != sys.base_prefix],
    "system_folder": os.environ.get("SYSTEMROOT"),
}))"""
_KEPT_VARIABLES = ("HOME", "USERPROFILE", "SYSTEMROOT", "WINDIR", "TEMP", "TMP", "TMPDIR", "LANG", "KMP_AFFINITY")
_WINDOWS_MACHINES = {"win32": "x86", "win-amd64": "AMD64", "win-arm64": "ARM64"}
_SYS_PLATFORMS = {"win": "win32", "win32": "win32", "macosx": "darwin"}
_SECONDS_TO_DRAIN = 5
_WINE_LOG = re.compile(r"[0-9a-f]{4}:\w+:module:")


class Description(NamedTuple):
    """A description is what a real Python says of itself."""

    sys_platform: str
    machine: str
    python: tuple[int, int]
    free_threaded: bool
    implementation: str
    musl: bool
    executable: Path
    library_folders: tuple[Path, ...]
    """The folders of the standard library and its extension modules."""
    system_folder: Path | None
    """The folder of Windows itself."""

    @property
    def has_loader_log(self) -> bool:
        """Tell whether this Python runs on glibc, whose loader can log what it loads."""
        return self.sys_platform == "linux" and not self.musl

    @property
    def platform_tag(self) -> str:
        if self.sys_platform == "win32":
            platforms = {machine: name for name, machine in _WINDOWS_MACHINES.items()}
            return platforms[self.machine].replace("-", "_")
        if self.sys_platform == "darwin":
            return f"macosx_11_0_{self.machine}"
        if self.musl:
            return f"musllinux_1_2_{self.machine}"
        return f"linux_{self.machine}"

    def runs(self, target: Target) -> bool:
        """Tell whether this Python is the target's, on the target's system."""
        system = target.platform.sys_platform, target.machine
        python = target.implementation, target.python, target.free_threaded
        # A plain `linux` tag is for either C library.
        has_libc = target.family == "linux" or self.musl == (target.family == "musllinux")
        has_python = python == (self.implementation, self.python, self.free_threaded)
        return system == (self.sys_platform, self.machine) and has_python and has_libc

    def is_in_system_folder(self, path: Path) -> bool:
        return self.system_folder is not None and str(path).lower().startswith(f"{self.system_folder}{os.sep}".lower())


class Finished(NamedTuple):
    """This record says how a real program ended."""

    status: int | None
    """The exit status, or None if the program was ended at the time limit."""
    output: str
    processes: list[list[Mapped]]
    """What it and its children mapped, if they were watched."""

    @property
    def own_lines(self) -> list[str]:
        """Return the lines of the output, without Wine's log."""
        return [line.rstrip() for line in self.output.splitlines() if line.strip() and not _WINE_LOG.match(line)]

    @property
    def last_words(self) -> str:
        """Return the end of the output as one line, for an error message."""
        return " ".join(line.strip() for line in self.own_lines)[-300:]


class RealPython:
    """This class runs a Python, and the programs of its venvs, in a scrubbed environment."""

    def __init__(self, executable: Path | None, wine: str | None) -> None:
        self._executable = executable or Path(sys.executable)
        self._wine: list[str] = []
        if not self._executable.is_file():
            raise InputError(self._executable, "no such file (--python)")
        if self._executable.suffix.lower() == ".exe" and not is_host(WINDOWS):
            found = _find_wine(wine)
            if found is None:
                raise UsageError(f"{self._executable} needs Wine, which was not found; name it with --wine")
            self._wine = [found]
        self.system_path = "/usr/bin:/bin"
        """The PATH of a machine on which nothing is installed."""
        if windows := os.environ.get("SYSTEMROOT"):
            self.system_path = f"{windows}\\System32;{windows}"

    def path(self, path: Path) -> str:
        """Return a path of this machine as the Python under test spells it."""
        if self._wine:
            return "Z:" + str(path.absolute()).replace("/", "\\")
        return str(path.absolute())

    def _host_path(self, text: str, scripts: Path | None = None) -> Path:
        """Return a path of the Python under test as this machine spells it."""
        text = text.removeprefix("\\\\?\\")
        if self._wine:
            text = re.sub(r"(?i)^z:", "", text).replace("\\", "/")
        # The loader's log calls a program by the name that it was started with.
        if scripts and not os.path.dirname(text) and (scripts / text).is_file():
            return scripts / text
        return Path(os.path.normpath(text))

    def _real_path(self, text: str) -> Path:
        path = self._host_path(text)
        if path.is_absolute():
            return path.resolve()
        return path

    @cached_property
    def description(self) -> Description:
        done = self.run(self._executable, ["-I", "-S", "-c", _DESCRIBE], timeout=120)
        line = re.search(r"wheelcheck: (\{.*\})", done.output)
        if not line:
            raise InputError(self._executable, f"does not start as a Python: {done.last_words}")
        answer = json.loads(line[1])
        system = answer["platform"].partition("-")[0]
        system_folder = None
        if answer["system_folder"]:
            system_folder = self._host_path(answer["system_folder"])
        return Description(
            sys_platform=_SYS_PLATFORMS.get(system, system),
            machine=_WINDOWS_MACHINES.get(answer["platform"], answer["machine"]),
            python=tuple(answer["python"]),
            free_threaded=answer["free_threaded"],
            implementation=answer["implementation"],
            musl=answer["musl"],
            executable=self._real_path(answer["executable"]),
            library_folders=tuple(map(self._real_path, answer["library_folders"])),
            system_folder=system_folder,
        )

    def make_venv(self, root: Path) -> None:
        done = self.run(self._executable, ["-I", "-m", "venv", "--without-pip", self.path(root)], timeout=300)
        if done.status != 0:
            raise InputError(self._executable, f"cannot make a venv: {done.last_words}")

    def run(
        self, program: Path, arguments: Sequence[str], *, timeout: float | None, scripts: Path | None = None
    ) -> Finished:
        """Run a program in an empty folder. Given the `scripts` folder of a venv, it runs there and is watched."""
        with tempfile.TemporaryDirectory(prefix="wheelcheck-", ignore_cleanup_errors=True) as temporary:
            records = Path(temporary)
            work = records / "work"
            work.mkdir()
            env = self._environment(scripts)
            if scripts:
                env |= watching_variables(self.path(records), has_loader_log=self.description.has_loader_log)
            try:
                if self._wine:
                    # Wine's background services would inherit the first program's pipes, and hold them open.
                    warm_up = [*self._wine, "cmd", "/c", "exit"]
                    subprocess.run(warm_up, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, env=env)
                status, output = _wait_for([*self._wine, self.path(program), *arguments], env, work, timeout)
            except OSError as error:
                said = f"error while loading shared libraries, or the program itself: {describe(error)}"
                return Finished(127, said, [])
            processes = read_records(records, partial(self._host_path, scripts=scripts))
            return Finished(status, output, processes)

    def _environment(self, scripts: Path | None) -> dict[str, str]:
        env = {}
        for name, value in os.environ.items():
            if name.upper() in _KEPT_VARIABLES or name.startswith("WINE"):
                env[name] = value
        env |= {"PATH": self.system_path, "WINEDEBUG": "-all,warn+module,err+module"}
        if scripts and self._wine:
            env |= {"VIRTUAL_ENV": self.path(scripts.parent), "WINEPATH": self.path(scripts)}
        elif scripts:
            env |= {"VIRTUAL_ENV": str(scripts.parent), "PATH": f"{scripts}{os.pathsep}{self.system_path}"}
        return env


def _find_wine(chosen: str | None) -> str | None:
    """Return the path of the Wine that the user chose, or else of the first usual one that is installed."""
    if chosen:
        return shutil.which(chosen)
    for name in ("wine64", "wine", "/usr/lib/wine/wine64"):
        if found := shutil.which(name):
            return found
    return None


def _wait_for(command: list[str], env: dict[str, str], work: Path, timeout: float | None) -> tuple[int | None, str]:
    """Run a command. Return its status, or None if it was ended at the time limit, and its output."""
    process = subprocess.Popen(
        command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, env=env, cwd=work, start_new_session=True
    )
    assert process.stdin is not None
    process.stdin.close()
    lines: list[bytes] = []
    reader = Thread(target=_read_lines, args=(process.stdout, lines), daemon=True)
    reader.start()
    status = None
    try:
        with suppress(subprocess.TimeoutExpired):
            status = process.wait(timeout)
    finally:
        if status is None:
            _end(process)
    # What the command leaves running may hold the pipe open for good.
    reader.join(_SECONDS_TO_DRAIN)
    return status, b"".join(lines).decode("utf-8", "replace")


def _read_lines(pipe: IO[bytes], lines: list[bytes]) -> None:
    with pipe:
        lines.extend(pipe)


def _end(process: subprocess.Popen[bytes]) -> None:
    """End a process, with those that it has started."""
    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
