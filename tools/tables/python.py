"""This module derives CPython's symbols and standard modules from real installations for each system."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import abi3info
import pefile

from tools.tables.common import binary, write_groups
from wheelcheck.binary.base import Binary
from wheelcheck.systems.tables import by_python
from wheelcheck.target.target import PythonBuild

Lists = dict[tuple[str, PythonBuild], set[str]]
"""These are the names that each source, such as "linux", has in each build of Python."""
_SYSTEMS = {"PE": "windows", "ELF": "linux", "Mach-O": "macos"}
# These Python modules are installed everywhere, and cannot be imported without a compiled one.
_WRAPPERS = {"pty": "termios", "tty": "termios", "curses": "_curses", "crypt": "_crypt", "msilib": "_msi"}
_FROZEN = {"__main__", "_frozen_importlib", "_frozen_importlib_external", "zipimport"}


class _Python(NamedTuple):
    """This record describes one installation."""

    prefix: Path
    program: Path
    """The file that exports the C API."""
    facts: Binary
    build: PythonBuild

    @property
    def system(self) -> str:
        return _SYSTEMS[self.facts.format]


def derive(installations: Path) -> None:
    """`installations` holds a folder for each, of any name. The tables keep the Pythons that are not among them.

    Those for Linux must run here, and one for macOS needs Linux's of its version beside it.
    """
    pythons = [_python_in(prefix) for prefix in sorted(installations.iterdir()) if prefix.is_dir()]
    symbols: Lists = defaultdict(set)
    modules: Lists = defaultdict(set)
    for python in pythons:
        build = python.build
        names = [name.removeprefix(python.facts.c_name("")) for name in python.facts.exports]
        symbols[python.system, build] |= {name for name in names if name.startswith(("Py", "_Py"))}
        forwarder = python.prefix / ("python3t.dll" if build.free_threaded else "python3.dll")
        if forwarder.exists():
            symbols["python3.dll", build] |= binary(forwarder).exports
        if not build.free_threaded:
            modules[python.system, build] |= _modules(python, pythons)

    symbols = _listed("python.txt") | symbols
    modules = _listed("stdlib.txt") | modules
    _estimate_absent_systems(modules)
    write_groups("python.txt", _grouped(symbols))
    write_groups("stdlib.txt", _grouped(modules))
    stable = defaultdict(set)
    for member in (*abi3info.FUNCTIONS.values(), *abi3info.DATAS.values()):
        stable[str(member.added.minor)].add(member.symbol.name)
    write_groups("stable-abi.txt", stable)


def _python_in(prefix: Path) -> _Python:
    for path in (*prefix.glob("python3*.dll"), *sorted(prefix.glob("bin/python3.*"), reverse=True)):
        match = re.fullmatch(r"python3\.?([7-9]|\d\d)(t?)(\.dll)?", path.name)
        if match and path.is_file():
            return _Python(prefix, path, binary(path), PythonBuild(int(match[1]), free_threaded=bool(match[2])))
    raise SystemExit(f"{prefix} holds no Python")


def _estimate_absent_systems(modules: Lists) -> None:
    """Fill in each system without an installation, taking it to differ from Linux as it did a version earlier."""
    for build in sorted(build for system, build in modules if system == "linux"):
        earlier = PythonBuild(build.minor - 1)
        for system in ("windows", "macos"):
            if (system, build) not in modules:
                only_on_linux = modules["linux", earlier] - modules[system, earlier]
                only_here = modules[system, earlier] - modules["linux", earlier]
                modules[system, build] = (modules["linux", build] - only_on_linux) | only_here


def _modules(python: _Python, pythons: list[_Python]) -> set[str]:
    """Return the top-level modules of an installation's standard library."""
    if python.system == "windows":
        library = python.prefix / "Lib"
        compiled = python.prefix / "DLLs"
        names = _built_into_dll(python.program)
    else:
        library = python.prefix / f"lib/python{python.build}"
        compiled = library / "lib-dynload"
        # Both POSIX systems build the same modules in.
        linux = next(other for other in pythons if other.system == "linux" and other.build == python.build)
        code = "import sys; print(*sys.builtin_module_names)"
        names = set(subprocess.check_output([linux.program, "-ISc", code], text=True).split())
    for path in (*library.glob("*.py"), *compiled.glob("*.so"), *compiled.glob("*.pyd")):
        names.add(path.name.partition(".")[0])
    for path in library.glob("*/__init__.py"):
        names.add(path.parent.name)
    names = {name for name in names if _WRAPPERS.get(name, name) in names} | _FROZEN
    return {name for name in names if name.isidentifier() and not name.startswith("_sysconfigdata")}


def _built_into_dll(path: Path) -> set[str]:
    """Read the names in PyImport_Inittab, whose rows each point at a name and at a function."""
    dll = pefile.PE(path)
    base = dll.OPTIONAL_HEADER.ImageBase
    names = set()
    pointer = next(s.address for s in dll.DIRECTORY_ENTRY_EXPORT.symbols if s.name == b"PyImport_Inittab")
    row = dll.get_qword_at_rva(pointer) - base
    while name := dll.get_qword_at_rva(row):
        names.add(dll.get_string_at_rva(name - base).decode())
        row += 16
    return names


def _listed(name: str) -> Lists:
    """Return what a table holds today."""
    known = by_python(name)
    lists = {}
    for source in known.sources:
        for build in known.builds(source):
            lists[source, build] = set(known.of(source, build))
    return lists


def _grouped(lists: Lists) -> dict[str, set[str]]:
    """Put each name once under a heading that lists the Pythons that have it."""
    holders: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (source, build), names in sorted(lists.items()):
        for name in names:
            holders[name][source].append(str(build).removeprefix("3."))
    groups = defaultdict(set)
    for name, sources in holders.items():
        groups[" ".join(f"{source}:{','.join(builds)}" for source, builds in sources.items())].add(name)
    return groups
