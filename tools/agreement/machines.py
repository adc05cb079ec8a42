"""This module runs code in real venvs, on the loader of Linux or of Windows (which is Wine on other systems)."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support import loaders
from tests.support.wheels import members
from tools.agreement.downloads import download
from tools.agreement.entries import AgreementError, System

REDISTRIBUTABLE = "msvc-runtime==14.51.36231"


@dataclass(frozen=True)
class Run:
    succeeded: bool
    output: str


@dataclass(frozen=True)
class Usage:
    """A usage holds the files that a process had mapped at its end, and the symbols that it asked ctypes for."""

    mapped: list[str]
    looked_up: list[str]


class Machine(ABC):
    """A machine gives each run a new venv. It keeps its files in `scratch`, which the caller removes."""

    python: str
    site_packages: str
    scripts: str

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.empty_venv = scratch / "empty-venv"
        self._unpacked: dict[Path, Path] = {}

    @abstractmethod
    def _start_python(self, root: Path, arguments: list[str]) -> Run:
        """Runs the Python of the venv at `root`."""

    def _spell(self, path: Path) -> str:
        """Returns the path as the machine's Python must be given it."""
        return str(path)

    def run(self, wheels: list[Path], code: str) -> Run:
        with self._venv(wheels) as root:
            return self._start_python(root, ["-c", code])

    def observe(self, wheels: list[Path], code: str) -> Usage:
        """Runs code that must succeed, and returns what it used."""
        probe = Path(__file__).resolve().with_name("probe.py")
        with self._venv(wheels) as root:
            notes = root / "usage.json"
            run = self._start_python(root, [self._spell(probe), code, self._spell(notes)])
            if not run.succeeded:
                raise AgreementError(f"the code fails with the wheels as they are published:\n{run.output}")
            return Usage(**json.loads(notes.read_bytes()))

    @contextmanager
    def _venv(self, wheels: list[Path]) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            root = Path(folder, "venv")
            shutil.copytree(self.empty_venv, root, symlinks=True)
            for wheel in wheels:
                shutil.copytree(self._unpack(wheel), root, copy_function=_link, dirs_exist_ok=True)
            yield root

    def _unpack(self, wheel: Path) -> Path:
        """Returns the wheel's files in the layout of a venv. Most wheels serve many runs, so each is unpacked once."""
        if wheel not in self._unpacked:
            tree = Path(tempfile.mkdtemp(dir=self.scratch))
            for member, content in members(wheel).items():
                if member.endswith("/"):
                    continue
                path = tree / self._path_in_venv(member)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                path.chmod(0o755)
            self._unpacked[wheel] = tree
        return self._unpacked[wheel]

    def _path_in_venv(self, member: str) -> str:
        """Returns the place where an installer puts a wheel's file, relative to the root of the venv."""
        if not member.partition("/")[0].endswith(".data"):
            return f"{self.site_packages}/{member}"
        _, scheme, path = member.split("/", 2)
        if scheme == "data":
            return path
        if scheme == "scripts":
            return f"{self.scripts}/{path}"
        return f"{self.site_packages}/{path}"


def _link(source: str, destination: str) -> None:
    # Where two wheels ship the same file, the later one wins, as it does with pip.
    Path(destination).unlink(missing_ok=True)
    os.link(source, destination)


class LinuxMachine(Machine):
    """This machine is the one that the tool runs on, with its Python and its system libraries."""

    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    site_packages = f"lib/python{python}/site-packages"
    scripts = "bin"

    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        reason = loaders.Linux.unavailable()
        if reason:
            raise AgreementError(reason)
        venv.create(self.empty_venv, symlinks=True)

    def _start_python(self, root: Path, arguments: list[str]) -> Run:
        result = subprocess.run(
            [root / "bin/python", "-I", "-B", *arguments],
            cwd=root,
            env={"PATH": os.defpath, "HOME": str(root)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=300,
        )
        return Run(result.returncode == 0, result.stdout)


class WindowsMachine(Machine):
    """This machine is the Windows Python of the tests."""

    python = "3.12"
    site_packages = "Lib/site-packages"
    scripts = "Scripts"

    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        reason = loaders.Windows.unavailable()
        if reason:
            raise AgreementError(reason)
        self._windows = loaders.Windows()
        status, output = self._windows.start(
            self._windows.python, "-m", "venv", "--without-pip", self._spell(self.empty_venv)
        )
        if status != 0:
            raise AgreementError(f"the Windows Python cannot make a venv:\n{output}")

    def add_redistributable(self) -> None:
        """Gives every venv the DLLs of the Visual C++ Redistributable, which the audit is told to assume."""
        folder = self.scratch / "redistributable"
        folder.mkdir()
        [wheel] = download(System.WINDOWS, self.python, [REDISTRIBUTABLE]).values()
        for member, content in members(wheel).items():
            if member.endswith(".dll"):
                (folder / Path(member).name).write_bytes(content)
        # System32 is shared with the tests, which need it to lack these files.
        start_up_line = f"import os; os.add_dll_directory({self._spell(folder)!a})\n"
        (self.empty_venv / self.site_packages / "redistributable.pth").write_text(start_up_line)

    def _path_in_venv(self, member: str) -> str:
        # mecab-python3 installs its DLL as data in lib/site-packages. On Windows that is the venv's Lib/site-packages,
        # but the file system under Wine would keep the two apart.
        return re.sub(f"^{self.site_packages}", self.site_packages, super()._path_in_venv(member), flags=re.IGNORECASE)

    def _spell(self, path: Path) -> str:
        return self._windows.path(path)

    def _start_python(self, root: Path, arguments: list[str]) -> Run:
        status, output = self._windows.start(root / "Scripts/python.exe", "-I", "-B", *arguments)
        return Run(status == 0, output)


def machine_for(system: System, scratch: Path) -> Machine:
    if system is System.LINUX:
        return LinuxMachine(scratch)
    machine = WindowsMachine(scratch)
    machine.add_redistributable()
    return machine
