"""This module checks what an extension asks of Python, and of the packages whose C API it uses, on any system."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from wheelcheck.binary.base import Binary
from wheelcheck.loader.faults import FaultKind, Pythons
from wheelcheck.loader.trace import LoadKind
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems import python_abi
from wheelcheck.systems.library_abis import library_abis
from wheelcheck.target.target import PythonBuild

_FIRST_PROMISED = PythonBuild(8)
"""A `py3` tag is taken to begin with this Python."""
_STABLE_ABI_DLLS = ("python3.dll", "python3t.dll")


def check_python_symbols(
    walk: Walk[Any],
    file: File,
    names: Iterable[str],
    *,
    library: str = "",
    link: str = "import",
    defined_elsewhere: Callable[[str], bool] = lambda name: False,
) -> None:
    """Reports the names that a Python of the tags lacks, and those that are outside the promised stable ABI.

    On Windows, `library` is the DLL that they are bound to. Elsewhere any library in scope may define them.
    """
    target = walk.machine.target
    wanted = frozenset(names)
    if not wanted or target.implementation != "cpython" or walk.request.how is LoadKind.PROGRAM:
        return
    is_forwarded = library.lower() in _STABLE_ABI_DLLS
    exporter = python_abi.FORWARDER if is_forwarded else target.platform.name
    builds = _builds(walk, file, names_one_python=bool(library) and not is_forwarded)

    lacking_in = {build: python_abi.lacking(exporter, build, wanted) for build in builds}
    lacking_anywhere = frozenset[str]().union(*lacking_in.values())
    absent = {name for name in lacking_anywhere if not defined_elsewhere(name)}
    if absent:
        failing = tuple(build for build in builds if lacking_in[build] & absent)
        kind = FaultKind.NOT_IN_PYTHON if target.build in failing else FaultKind.NOT_IN_EVERY_PYTHON
        walk.fault(kind, library, file, symbols=tuple(sorted(absent)), detail=Pythons(failing), link=link)

    if target.stable_abi and len(builds) > 1:
        outside = python_abi.outside_stable_abi(target.promised[0].minor, wanted) - lacking_anywhere
        unstable = [name for name in sorted(outside) if not defined_elsewhere(name)]
        if unstable:
            walk.fault(FaultKind.UNSTABLE_ABI, library, file, symbols=tuple(unstable))


def _builds(walk: Walk[Any], file: File, *, names_one_python: bool) -> tuple[PythonBuild, ...]:
    """Returns the Pythons that would load this file. `names_one_python` says that it links to a versioned DLL."""
    machine = walk.machine
    target = machine.target
    if names_one_python or not target.promised or not machine.is_own(file) or machine.is_named_for_one_python(file):
        return (target.build,)
    if target.stable_abi:
        return target.promised
    # A wheel that promises no ABI may hold a build for each Python, and choose among them.
    if walk.dormant or len(machine.files.named(file.basename)) > 1:
        return ()
    return tuple(build for build in target.promised if build >= _FIRST_PROMISED or build == target.build)


def check_library_abis(walk: Walk[Any], file: File, binary: Binary) -> None:
    """Reports a binary that was built for an older C API of an installed package, such as NumPy 1 beside NumPy 2."""
    if not binary.clues:
        return
    for name, abi in library_abis().items():
        installed = _installed(walk.machine, name)
        if installed is None or installed is file.owner or not abi.is_broken_by(installed.version):
            continue
        checks_at_start = abi.shown_by(abi.checks_at_start, binary.clues)
        if not checks_at_start and not abi.shown_by(abi.reaches_on_use, binary.clues):
            continue

        if file is walk.root:
            fails_at_start = checks_at_start
        else:
            fails_at_start = abi.shown_by(abi.fails_its_importer, binary.clues)
        kind = FaultKind.OLD_ABI_ON_USE
        if fails_at_start and walk.request.how is LoadKind.IMPORT:
            kind = FaultKind.OLD_ABI
        # Any one of the package's files tells the rules which distribution is installed.
        walk.fault(kind, name, file, file=next(iter(installed.files), None))


def _installed(machine: Machine, name: str) -> Distribution | None:
    for distribution in machine.distributions:
        if distribution.name == name:
            return distribution
    return None
