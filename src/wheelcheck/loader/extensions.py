"""What an extension asks of Python, and of the packages whose C API it uses. It is the same on every system."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from wheelcheck.binary.base import Binary
from wheelcheck.loader.faults import Kind, Pythons
from wheelcheck.loader.trace import How
from wheelcheck.loader.walk import Walk
from wheelcheck.machine.distribution import File
from wheelcheck.systems import python_abi
from wheelcheck.systems.library_abis import library_abis
from wheelcheck.target.target import PythonBuild

_FIRST_PROMISED = PythonBuild(8)
"""Where `py3` tags are taken to begin."""


def check_python_symbols(
    walk: Walk[Any],
    file: File,
    names: Iterable[str],
    *,
    library: str = "",
    link: str = "import",
    defined_elsewhere: Callable[[str], bool] = lambda name: False,
) -> None:
    """`names` are looked for in Python. On Windows, `library` is the DLL that they are bound to."""
    target, wanted = walk.machine.target, frozenset(names)
    if not wanted or target.implementation != "cpython" or walk.request.how is How.PROGRAM:
        return
    forwarded = library.lower() in ("python3.dll", "python3t.dll")
    source = python_abi.FORWARDER if forwarded else target.platform.name
    builds = _builds(walk, file, tied=bool(library) and not forwarded)
    lacks = {build: python_abi.lacking(source, build, wanted) for build in builds}
    unstable: frozenset[str] = frozenset()
    if target.stable_abi and builds[1:]:
        unstable = python_abi.outside_stable_abi(target.promised[0].minor, wanted)
    elsewhere = set(filter(defined_elsewhere, unstable.union(*lacks.values())))
    absent = frozenset().union(*lacks.values()) - elsewhere
    if absent:
        failing = tuple(build for build in builds if lacks[build] - elsewhere)
        kind = Kind.NOT_IN_PYTHON if target.build in failing else Kind.NOT_IN_EVERY_PYTHON
        walk.fault(kind, library, file, symbols=tuple(sorted(absent)), detail=Pythons(failing), link=link)
    if unstable := unstable - absent - elsewhere:
        walk.fault(Kind.UNSTABLE_ABI, library, file, symbols=tuple(sorted(unstable)))


def _builds(walk: Walk[Any], file: File, *, tied: bool) -> tuple[PythonBuild, ...]:
    """The Pythons that would load this file."""
    machine, target = walk.machine, walk.machine.target
    if tied or not target.promised or not machine.is_own(file) or machine.is_named_for_one_python(file):
        return (target.build,)
    if target.stable_abi:
        return target.promised
    # A wheel that promises no ABI may hold a build for each Python, and choose among them.
    if walk.dormant or len(machine.files.named(file.basename)) > 1:
        return ()
    return tuple(build for build in target.promised if build >= _FIRST_PROMISED or build == target.build)


def check_library_abis(walk: Walk[Any], file: File, binary: Binary) -> None:
    for name, abi in library_abis().items() if binary.clues else ():
        installed = next((d for d in walk.machine.distributions if d.name == name), None)
        if installed is None or installed is file.owner or not abi.is_broken_by(installed.version):
            continue
        at_start = abi.shown_by(abi.checks_at_start, binary.clues)
        if at_start or abi.shown_by(abi.reaches_on_use, binary.clues):
            starts = at_start if file is walk.root else abi.shown_by(abi.fails_its_importer, binary.clues)
            fails = starts and walk.request.how is How.IMPORT
            walk.fault(
                Kind.OLD_ABI if fails else Kind.OLD_ABI_ON_USE, name, file, file=next(iter(installed.files), None)
            )
