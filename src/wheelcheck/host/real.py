"""A real Python with a real loader, for `verify`: the host's, or a Windows one under Wine."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import NamedTuple

from wheelcheck.errors import InputError, UsageError, describe
from wheelcheck.host.libraries import is_host
from wheelcheck.loader.trace import Entry, How
from wheelcheck.systems.base import System
from wheelcheck.target.platforms import WINDOWS
from wheelcheck.target.target import Target

# Both run in the Python under test, which may be far older than ours.
_DESCRIBE = """import json, platform, sys, sysconfig
free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
kind = sys.implementation.name, "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
print(json.dumps([sysconfig.get_platform(), platform.machine(), sys.version_info[:2], free_threaded, kind]))"""
_PROBE = """import ctypes, importlib, os, re, sys
module, path = sys.argv[1:]
LOADER = ("DLL load failed|WinError (126|127|182|193|1114)|Could not find module|cannot open shared|undefined symbol"
          "|version `|dlopen|ELF|file too short|cannot load library|Error (loading|relocating)|executable stack"
          "|static TLS|cannot dynamically load|DT_RELR|ISA level|multiarray failed to import|dtype size changed")
def attempt(action, argument):
    try:
        action(argument)
    except BaseException as error:
        seen = []
        while error is not None and error not in seen:
            seen.append(error)
            error = error.__cause__ or error.__context__
        texts = ["%s: %s" % (type(e).__name__, e) for e in seen]
        loader = [text for text in texts if re.search(LOADER, text)]
        print("\\nwheelcheck: " + ascii((loader or texts)[0])[1:-1], flush=True)
        if loader:
            os._exit(3)
        return False
    return True
# After an error of Python's own, the file itself is tried: its package has prepared the search by then.
if not (module != "-" and attempt(importlib.import_module, module)) and path != "-":
    attempt(ctypes.CDLL, path)
sys.stdout.flush()
os._exit(0)"""
_KEPT_VARIABLES = ("HOME", "USERPROFILE", "SYSTEMROOT", "WINDIR", "TEMP", "TMP", "TMPDIR", "LANG", "KMP_AFFINITY")
_NEVER_STARTED = (0xC0000135, 0xC0000139, 0xC000007B, 0xC0000142)
_LOADER_SAYS = re.compile(
    r".*(error while loading shared libraries|symbol lookup error|Library not loaded|err:module:import_dll).*"
)
_UNBOUND = re.compile(r'No implementation for (\S+?\.(?:dll|pyd))\.(\S+) imported from L"(.*?)"', re.IGNORECASE)


class Description(NamedTuple):
    sys_platform: str
    machine: str
    python: tuple[int, int]
    free_threaded: bool
    implementation: str
    musl: bool

    def runs(self, target: Target) -> bool:
        described = target.platform.sys_platform, target.machine, target.python, target.free_threaded
        # A plain `linux` tag is for either C library.
        musl = self.musl if target.family == "linux" else target.family == "musllinux"
        return self == (*described, target.implementation, musl)


class RealPython:
    def __init__(self, executable: Path | None, wine: str | None, timeout: float) -> None:
        self._executable = executable or Path(sys.executable)
        self._timeout = timeout
        self._wine: list[str] = []
        if not self._executable.is_file():
            raise InputError(self._executable, "no such file (--python)")
        if self._executable.suffix.lower() == ".exe" and not is_host(WINDOWS):
            names = [wine] if wine else ["wine64", "wine", "/usr/lib/wine/wine64"]
            if not (found := next(filter(None, map(shutil.which, names)), None)):
                raise UsageError(f"{self._executable} needs Wine, which was not found; name it with --wine")
            self._wine = [found]

    def _path(self, path: Path) -> str:
        return "Z:" + str(path.absolute()).replace("/", "\\") if self._wine else str(path.absolute())

    def _run(self, program: Path, *args: str, timeout: float) -> tuple[int | None, str]:
        """The exit status, or None after the time limit, and the output."""
        command, env = [*self._wine, self._path(program), *args], _scrubbed_environment()
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cwd:
            try:
                if self._wine:
                    # Wine's background services would inherit the first program's pipes, and hold them open.
                    warm_up = [*self._wine, "cmd", "/c", "exit"]
                    subprocess.run(warm_up, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, env=env)
                done = subprocess.run(command, input=b"", stdout=PIPE, stderr=STDOUT, env=env, cwd=cwd, timeout=timeout)
            except subprocess.TimeoutExpired:
                return None, ""
            except OSError as error:
                return 127, f"error while loading shared libraries, or the program itself: {describe(error)}"
        return done.returncode, done.stdout.decode("utf-8", "replace")

    def describe(self) -> Description:
        _, output = self._run(self._executable, "-I", "-c", _DESCRIBE, timeout=120)
        if not (line := re.search(r'\["(win|linux|macosx).*\]', output)):
            raise InputError(self._executable, f"does not start as a Python: {_own_lines(output)}")
        name, machine, python, free_threaded, (implementation, musl) = json.loads(line[0])
        machine = {"win32": "x86", "win-amd64": "AMD64", "win-arm64": "ARM64"}.get(name, machine)
        sys_platform = {"win": "win32", "macosx": "darwin"}.get(line[1], line[1])
        return Description(sys_platform, machine, tuple(python), bool(free_threaded), implementation, musl)

    def make_venv(self, root: Path) -> None:
        status, output = self._run(self._executable, "-I", "-m", "venv", "--without-pip", self._path(root), timeout=300)
        if status != 0:
            raise InputError(self._executable, f"cannot make a venv: {_own_lines(output)}")

    def try_entry(self, python: Path, entry: Entry, file: Path | None, system: System) -> tuple[bool | None, str]:
        """Whether it loads (None if Wine cannot tell), and what was said."""
        if entry.how is How.PROGRAM and file:
            # It has loaded if it gets to run at all.
            status, output = self._run(file, "--version", timeout=min(self._timeout, 10))
            complaint = _LOADER_SAYS.search(output)
            loaded = not complaint and status not in _NEVER_STARTED
            said = "" if loaded else complaint[0] if complaint else f"exit status {status:#x}"
        else:
            arguments = entry.module or "-", self._path(file) if file else "-"
            status, output = self._run(python, "-I", "-B", "-c", _PROBE, *arguments, timeout=self._timeout)
            messages = re.findall(r"^wheelcheck: (.*?)\r?$", output, re.MULTILINE)
            loaded, said = status == 0, messages[-1] if messages else ""
            if status is None:
                said = f"no answer in {self._timeout:g} s"
            elif status not in (0, 3):
                said = f"it ended with status {status}: {_own_lines(output)}"
        # Wine binds a missing symbol to a stub where Windows fails with error 127.
        for library, symbol, _ in _UNBOUND.findall(output):
            if system.machine.files.named(library) and not system.stock(library):
                return False, f"{library} lacks {symbol} (WinError 127 on Windows)"
        absent = re.findall(r"Library (\S+) \(which is needed by", output)
        if not loaded and absent and (gap := next(filter(system.stock, absent), None)):
            return None, f"Wine lacks {gap}, which Windows has"
        return loaded, said


def _scrubbed_environment() -> dict[str, str]:
    kept = {name: text for name, text in os.environ.items() if name.upper() in _KEPT_VARIABLES or name[:4] == "WINE"}
    system = os.environ.get("SYSTEMROOT")
    path = f"{system}\\System32;{system}" if system else "/usr/bin:/bin"
    return kept | {"PATH": path, "WINEDEBUG": "-all,warn+module,err+module"}


def _own_lines(output: str) -> str:
    lines = (line.strip() for line in output.splitlines() if not re.match(r"[0-9a-f]{4}:\w+:module:", line))
    return " ".join(lines).strip()[-300:]
