"""This module installs a modelled machine's distributions in a real venv, and runs their code there."""

from __future__ import annotations

import configparser
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wheelcheck.errors import InputError, UsageError, describe
from wheelcheck.host.mapped import WATCHER, WATCHER_MODULE, Mapped
from wheelcheck.host.real import RealPython
from wheelcheck.loader.trace import Entry, LoadKind
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.systems.base import System
from wheelcheck.target.platforms import WINDOWS
from wheelcheck.wheelfile.zip_format import Member

# This runs in the Python under test, which may be far older than ours.
_PROBE = f"""import ctypes, importlib, os, re, sys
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
if "{WATCHER_MODULE}" in sys.modules:
    sys.modules["{WATCHER_MODULE}"].record()
sys.stdout.flush()
os._exit(0)"""
_LAUNCHER = (
    "#!python\nimport sys\nfrom {module} import {name}\nif __name__ == '__main__':\n    sys.exit({function}())\n"
)
# Windows gives these statuses for a missing DLL, a missing symbol, a bad image and a DLL that fails to initialise.
_NEVER_STARTED = (0xC0000135, 0xC0000139, 0xC000007B, 0xC0000142)
_LOADER_SAYS = re.compile(
    r".*(error while loading shared libraries|symbol lookup error|Library not loaded|err:module:import_dll).*"
)
_UNBOUND = re.compile(r'No implementation for (\S+?\.(?:dll|pyd))\.(\S+) imported from L"(.*?)"', re.IGNORECASE)
_LINES_SHOWN = 30


class Attempt(NamedTuple):
    """This record says how a load or a command went."""

    succeeded: bool | None
    """This is None if Wine cannot tell."""
    said: str
    processes: list[list[Mapped]]


def split_command(command: str) -> list[str]:
    """Split a command of --run into words, or raise `UsageError`."""
    escaped = command
    if os.sep == "\\":
        # Backslashes are path separators on Windows, not escapes.
        escaped = command.replace("\\", "\\\\")
    try:
        words = shlex.split(escaped)
    except ValueError as error:
        raise UsageError(f"--run {command} cannot be split into words: {str(error).lower()}") from None
    if not words:
        raise UsageError("--run takes a command, and was given an empty one")
    if {"&&", "||", "|", ";", ">"}.intersection(words):
        raise UsageError(f"--run {command} needs a shell, and none is used; give --run once for each command")
    return words


class Venv:
    """This class makes a real venv at `root`, which holds what is installed on `system`."""

    def __init__(self, real: RealPython, system: System, root: Path) -> None:
        self._real = real
        self._system = system
        self._machine = system.machine
        self._is_windows = system.target.platform is WINDOWS
        self.root = root
        self.python = root / system.target.platform.executable.replace("\\", "/")
        self._scripts = self.python.parent
        self.files: dict[Path, File] = {}

        real.make_venv(root)
        for distribution in self._machine.distributions:
            self._install(distribution)
        if not real.description.has_loader_log:
            site = self._place(self._machine.files.site)
            (site / f"{WATCHER_MODULE}.py").write_text(WATCHER, encoding="utf-8")
            # This name sorts first, so that the watcher sees what other .pth files load.
            (site / f"!{WATCHER_MODULE}.pth").write_text(f"import {WATCHER_MODULE}\n", encoding="utf-8")

    # Installing.

    def _place(self, modelled_path: str) -> Path:
        """Return the real path in the venv for a path of the modelled machine."""
        files = self._machine.files
        return self.root.joinpath(*modelled_path.removeprefix(files.prefix).split(files.paths.sep))

    def _install(self, distribution: Distribution) -> None:
        distribution.prefetch(distribution.files)
        for file in distribution.files:
            path = self._place(self._machine.files.path_of(file))
            if not path.parent.resolve().is_relative_to(self.root):
                raise InputError(distribution.filename, f"{file.name} would be installed outside the venv")
            self.files[path] = file
            try:
                if file.scheme == "scripts":
                    self._write(path, [self._with_interpreter(file.read())], executable=True)
                else:
                    executable = not isinstance(file.content, Member) or bool(file.content.mode & 0o111)
                    self._write(path, file.chunks(), executable=executable)
                if file.relative.partition("/")[2] == "entry_points.txt" and ".dist-info/" in file.relative:
                    self._write_launchers(file)
            except OSError as error:
                raise InputError(distribution.filename, f"{file.name} cannot be installed: {describe(error)}") from None

    def _write(self, path: Path, chunks: Iterable[bytes], *, executable: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The venv's own python is a link to the real one, which must not be written through.
        path.unlink(missing_ok=True)
        with path.open("wb") as sink:
            sink.writelines(chunks)
        if executable:
            path.chmod(0o755)

    def _with_interpreter(self, script: bytes) -> bytes:
        """Point a script's `#!python` line at the venv's Python, as an installer does."""
        if not script.startswith(b"#!python"):
            return script
        return b"#!" + os.fsencode(self.python) + b"\n" + script.partition(b"\n")[2]

    def _write_launchers(self, entry_points: File) -> None:
        """Write a script for each console entry point, so that --run can start `pytest` as well as `python -m`."""
        parser = configparser.ConfigParser(delimiters=("=",), interpolation=None, strict=False)
        parser.optionxform = str  # type: ignore[assignment, method-assign]
        # A file that installers refuse is a finding of the audit.
        with suppress(configparser.Error):
            parser.read_string(entry_points.read().decode(errors="replace"))
            for command, reference in parser.items("console_scripts"):
                match = re.match(r"([\w.]+)\s*:\s*([\w.]+)", reference)
                if match and re.fullmatch(r"\w[\w.+-]*", command):
                    text = _LAUNCHER.format(module=match[1], name=match[2].partition(".")[0], function=match[2])
                    self._write(self._launcher(command), [self._with_interpreter(text.encode())], executable=True)

    def _launcher(self, command: str) -> Path:
        if self._is_windows:
            return self._scripts / f"{command}-script.py"
        return self._scripts / command

    # Running.

    def start_python(self) -> Attempt:
        """Start the base Python's code alone, to see what this machine puts into every process."""
        code = f"import sys; sys.path.append(sys.argv[1]); import {WATCHER_MODULE}"
        site = self._real.path(self._place(self._machine.files.site))
        done = self._real.run(self.python, ["-I", "-S", "-c", code, site], timeout=120, scripts=self._scripts)
        return Attempt(done.status == 0, "", done.processes)

    def load(self, entry: Entry, timeout: float) -> Attempt:
        """Import a module, load a library or start a program, in a process of its own."""
        file = None
        if entry.file:
            file = self._place(self._machine.files.path_of(entry.file))
        if entry.how is LoadKind.PROGRAM and file:
            return self._start_program(file, timeout)
        return self._probe(entry.module, file, timeout)

    def _start_program(self, program: Path, timeout: float) -> Attempt:
        """Start a program. It has loaded if it gets to run at all, whatever it then does."""
        done = self._real.run(program, ["--version"], timeout=min(timeout, 10), scripts=self._scripts)
        said = ""
        if complaint := _LOADER_SAYS.search(done.output):
            said = complaint[0]
        elif done.status in _NEVER_STARTED:
            said = f"exit status {done.status:#x}"
        return self._corrected_for_wine(Attempt(not said, said, done.processes), done.output)

    def _probe(self, module: str | None, file: Path | None, timeout: float) -> Attempt:
        """Run `_PROBE`, which imports the module or else loads the file. It exits with 3 if the loader fails."""
        path = self._real.path(file) if file else "-"
        arguments = ["-I", "-B", "-c", _PROBE, module or "-", path]
        done = self._real.run(self.python, arguments, timeout=timeout, scripts=self._scripts)
        messages = re.findall(r"^wheelcheck: (.*?)\r?$", done.output, re.MULTILINE)
        said = ""
        if done.status is None:
            said = f"no answer in {timeout:g} s"
        elif done.status not in (0, 3):
            said = f"it ended with status {done.status}: {done.last_words}"
        elif messages:
            said = messages[-1]
        return self._corrected_for_wine(Attempt(done.status == 0, said, done.processes), done.output)

    def run(self, words: Sequence[str], timeout: float | None) -> Attempt:
        """Run a command of --run, in an empty folder."""
        arguments = [self._argument(word) for word in words[1:]]
        program = self._program(words[0])
        if program is None:
            return Attempt(False, f"the venv has no {words[0]}; name the package that has it with --with", [])
        if program.suffix == ".py":
            arguments.insert(0, self._real.path(program))
            program = self.python
        done = self._real.run(program, arguments, timeout=timeout, scripts=self._scripts)
        said = ""
        if done.status is None:
            said = f"no answer in {timeout:g} s"
        elif done.status != 0:
            said = "\n".join((f"it ended with status {done.status}", *done.own_lines[-_LINES_SHOWN:]))
        return self._corrected_for_wine(Attempt(done.status == 0, said, done.processes), done.output)

    def _program(self, word: str) -> Path | None:
        """Find the program that the first word of a command names."""
        if word in ("python", "python3"):
            return self.python
        if os.path.dirname(word):
            if not os.path.isfile(word):
                return None
            return Path(word).absolute()
        for path in (self._scripts / f"{word}.exe", self._launcher(word), self._scripts / word):
            if path.is_file():
                return path
        # The caller's own PATH is not searched: its `pytest` would test the caller's environment.
        found = shutil.which(word, path=self._real.system_path)
        return Path(found) if found else None

    def _argument(self, word: str) -> str:
        """Make a path of the caller's folder absolute. The name of an installed module, as after -m, stays a name."""
        path, separator, rest = word.partition("::")
        if not os.path.exists(path) or os.path.isabs(path):
            return word
        site = self._place(self._machine.files.site)
        if path.isidentifier() and ((site / path).is_dir() or any(site.glob(f"{path}.*"))):
            return word
        return self._real.path(Path(path)) + separator + rest

    def _corrected_for_wine(self, attempt: Attempt, output: str) -> Attempt:
        """Return the result that Windows would give, where Wine's log shows that Wine differs."""
        system = self._system
        # Wine binds a missing symbol to a stub where Windows fails with error 127.
        for library, symbol, _ in _UNBOUND.findall(output):
            if system.machine.files.named(library) and not system.system_library(library):
                return attempt._replace(succeeded=False, said=f"{library} lacks {symbol} (WinError 127 on Windows)")
        if not attempt.succeeded:
            for library in re.findall(r"Library (\S+) \(which is needed by", output):
                if system.system_library(library):
                    return attempt._replace(succeeded=None, said=f"Wine lacks {library}, which Windows has")
        return attempt
