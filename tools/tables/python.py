"""CPython's symbols and standard modules, from real installations for each system."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

import abi3info
import pefile

from tools.tables.common import binary, write_groups
from wheelcheck.systems.tables import by_python
from wheelcheck.target.target import PythonBuild

Lists = dict[tuple[str, PythonBuild], set[str]]
# Python modules that are installed everywhere, and cannot be imported without a compiled one.
_WRAPPERS = {"pty": "termios", "tty": "termios", "curses": "_curses", "crypt": "_crypt", "msilib": "_msi"}
_FROZEN = {"__main__", "_frozen_importlib", "_frozen_importlib_external", "zipimport"}


def derive(installations: Path) -> None:
    """`installations` holds a folder for each, of any name. The tables keep the Pythons that are not among them.

    Those for Linux must run here, and one for macOS needs Linux's of its version beside it.
    """
    symbols: Lists = defaultdict(set)
    modules: Lists = defaultdict(set)
    prefixes = sorted(filter(Path.is_dir, installations.iterdir()))
    programs = {prefix: _interpreter(prefix) for prefix in prefixes}
    for prefix, (program, build) in sorted(programs.items(), key=lambda item: binary(item[1][0]).format != "ELF"):
        facts = binary(program)
        system = {"PE": "windows", "ELF": "linux", "Mach-O": "macos"}[facts.format]
        names = (name.removeprefix(facts.c_name("")) for name in facts.exports)
        symbols[system, build] |= {name for name in names if name.startswith(("Py", "_Py"))}
        for forwarder in prefix.glob(f"python3{'t' * build.free_threaded}.dll"):
            symbols["python3.dll", build] |= binary(forwarder).exports
        if not build.free_threaded:
            modules[system, build] |= _modules(system, prefix, program, build, programs)
    symbols, modules = _listed("python.txt") | symbols, _listed("stdlib.txt") | modules
    for build in sorted(build for system, build in modules if system == "linux"):
        for system in ("windows", "macos"):
            if (system, build) not in modules:
                # Without an installation, the system differs from Linux as it did a version earlier.
                own, linux = (modules[name, PythonBuild(build.minor - 1)] for name in (system, "linux"))
                modules[system, build] = (modules["linux", build] - (linux - own)) | (own - linux)
    write_groups("python.txt", _grouped(symbols))
    write_groups("stdlib.txt", _grouped(modules))
    stable = defaultdict(set)
    for member in (*abi3info.FUNCTIONS.values(), *abi3info.DATAS.values()):
        stable[str(member.added.minor)].add(member.symbol.name)
    write_groups("stable-abi.txt", stable)


def _interpreter(prefix: Path) -> tuple[Path, PythonBuild]:
    """The file that exports the C API."""
    for path in (*prefix.glob("python3*.dll"), *sorted(prefix.glob("bin/python3.*"), reverse=True)):
        if (match := re.fullmatch(r"python3\.?([7-9]|\d\d)(t?)(\.dll)?", path.name)) and path.is_file():
            return path, PythonBuild(int(match[1]), bool(match[2]))
    raise SystemExit(f"{prefix} holds no Python")


def _modules(system: str, prefix: Path, program: Path, build: PythonBuild, programs: dict) -> set[str]:
    library = prefix / ("Lib" if system == "windows" else f"lib/python{build}")
    compiled = prefix / "DLLs" if system == "windows" else library / "lib-dynload"
    files = (*library.glob("*.py"), *compiled.glob("*.so"), *compiled.glob("*.pyd"))
    names = {path.name.partition(".")[0] for path in files} | {p.parent.name for p in library.glob("*/__init__.py")}
    if system == "windows":
        names |= _built_into_dll(program)
    else:
        # Both POSIX systems build the same modules in.
        linux = next(path for path, other in programs.values() if other == build and binary(path).format == "ELF")
        code = "import sys; print(*sys.builtin_module_names)"
        names |= set(subprocess.check_output([linux, "-ISc", code], text=True).split())
    names = {name for name in names if _WRAPPERS.get(name, name) in names} | _FROZEN
    return {name for name in names if name.isidentifier() and not name.startswith("_sysconfigdata")}


def _built_into_dll(path: Path) -> set[str]:
    dll = pefile.PE(path)
    base, names = dll.OPTIONAL_HEADER.ImageBase, set()
    pointer = next(s.address for s in dll.DIRECTORY_ENTRY_EXPORT.symbols if s.name == b"PyImport_Inittab")
    row = dll.get_qword_at_rva(pointer) - base
    while name := dll.get_qword_at_rva(row):
        names.add(dll.get_string_at_rva(name - base).decode())
        row += 16
    return names


def _listed(name: str) -> Lists:
    """What a table holds today."""
    known = by_python(name)
    return {(source, build): set(known.of(source, build)) for source in known.sources for build in known.builds(source)}


def _grouped(lists: Lists) -> dict[str, set[str]]:
    """Each name once, under the Pythons that have it."""
    holders: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (source, build), names in sorted(lists.items()):
        for name in names:
            holders[name][source].append(str(build).removeprefix("3."))
    groups = defaultdict(set)
    for name, sources in holders.items():
        groups[" ".join(f"{source}:{','.join(builds)}" for source, builds in sources.items())].add(name)
    return groups
