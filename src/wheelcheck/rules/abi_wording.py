"""This module words the findings on a binary that asks more of Python, a package or the system than they give."""

from __future__ import annotations

from wheelcheck.binary.elf import Elf
from wheelcheck.binary.macho import MachO
from wheelcheck.binary.symbols import demangle, without_result
from wheelcheck.loader.faults import FaultKind, MinimumOs, Pythons, SymbolVersions
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Remedy
from wheelcheck.quantities import some_of
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import Words, and_others, dotted, foreign_python_message, name_of
from wheelcheck.systems.library_abis import library_abis
from wheelcheck.systems.linux import oldest_glibc
from wheelcheck.systems.macos import oldest_macos
from wheelcheck.systems.manylinux import highest_of_each_series
from wheelcheck.systems.musl import oldest_musl
from wheelcheck.systems.python_abi import stable_since
from wheelcheck.systems.windows import WindowsSystem
from wheelcheck.target.platforms import MACOS
from wheelcheck.target.target import PythonBuild

_SYMBOLS_SHOWN = 3


def _tag_that_fits(machine: Machine, symbol_versions: set[str]) -> str | None:
    """Return the oldest platform tag that all the wheel's binaries keep the promise of, if there is one."""
    target = machine.target
    binaries = [machine.binary(file) for file in machine.own_binaries]
    if target.platform is MACOS:
        major, minor = max(oldest_macos(binary) or (0, 0) for binary in binaries if isinstance(binary, MachO))
        # From macOS 11 on, installers know only major versions. The release after macOS 15 is 26.
        if major > 10 and minor:
            major = 26 if major == 15 else major + 1
            minor = 0
        architecture = target.tag.split("_", 3)[-1]
        return f"macosx_{major}_{minor}_{architecture}"

    elves = [binary for binary in binaries if isinstance(binary, Elf)]
    if target.family == "musllinux":
        release = oldest_musl(elves)
        if release[:2] > (target.floor or ()):
            return f"musllinux_{release[0]}_{release[1]}_{target.machine}"
        return None
    glibc = oldest_glibc(target.machine, elves, symbol_versions)
    return f"manylinux_2_{glibc}_{target.machine}" if glibc else None


def _too_new(cause: Cause) -> Words:
    fault = cause.first.fault
    symbol_versions: set[str] = set()
    releases = []
    for incident in cause.incidents:
        detail = incident.fault.detail
        if isinstance(detail, SymbolVersions):
            symbol_versions.update(detail.names)
        elif isinstance(detail, MinimumOs):
            releases.append(detail.version)
    versions = highest_of_each_series(symbol_versions)
    if releases:
        system_name = cause.system.floor([]).name
        versions.append(f"{system_name} {dotted(max(releases))}")

    # The message names the versions that are needed, or else the symbols themselves.
    details = []
    if versions:
        needed = ", ".join(sorted(versions))
        for symbol in cause.symbols[:_SYMBOLS_SHOWN]:
            details.append(("wants", without_result(demangle(symbol))))
    else:
        needed = f"{some_of(cause.symbols)} of {fault.library}"
    if fault.kind is FaultKind.NEEDS_UPDATE:
        details.append(("note", "installers know only major versions, so this fails on Macs that lack the update"))

    advice = "build it for an older system"
    tag = _tag_that_fits(cause.system.machine, symbol_versions)
    if tag:
        advice += f", or tag the wheel {tag}"
    if "GLIBC_PRIVATE" in symbol_versions:
        advice = "do not use glibc's private symbols, and do not ship a part of glibc"
    files = dict.fromkeys(incident.fault.file or incident.fault.importer for incident in cause.incidents)
    subject = and_others([name_of(cause, file) for file in files], "needs", "need")
    message = f"{subject} {needed}, which {cause.system.target.tag} does not promise"
    return Words(message, Remedy(advice), tuple(details))


def _ranges(builds: set[PythonBuild]) -> str:
    """Return the builds with each run of consecutive versions as a range, such as "3.9 to 3.11, 3.14"."""
    runs: list[list[PythonBuild]] = []
    for build in sorted(builds, key=lambda build: (build.free_threaded, build.minor)):
        if runs and runs[-1][-1] == build._replace(minor=build.minor - 1):
            runs[-1].append(build)
        else:
            runs.append([build])
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs)


def _importers(cause: Cause, singular: str, plural: str) -> str:
    """Return the start of a sentence about all the importers that have the cause."""
    files = dict.fromkeys(incident.fault.importer for incident in cause.incidents)
    return and_others([name_of(cause, file) for file in files], singular, plural)


def _use_limited_api(oldest: PythonBuild) -> str:
    return f"define Py_LIMITED_API as 0x03{oldest.minor:02X}0000, and use only what that declares"


def _stable_from(symbols: tuple[str, ...]) -> int | None:
    """Return the minor version from which all these symbols are in the stable ABI, or None if one never is."""
    latest = None
    for symbol in symbols:
        minor = stable_since(symbol)
        if not minor:
            return None
        latest = max(minor, latest or 0)
    return latest


def _lacked_by_python(cause: Cause) -> Words:
    target = cause.system.target
    builds: set[PythonBuild] = set()
    for incident in cause.incidents:
        if isinstance(incident.fault.detail, Pythons):
            builds.update(incident.fault.detail.builds)

    if not target.promised or cause.first.owner:
        advice = "build it with the headers of the Python that the tag names"
    else:
        advice = _use_limited_api(target.promised[0])
        first_that_fits = max(builds).minor + 1
        if not _stable_from(cause.symbols):
            advice += "; or build a wheel for each Python"
        elif target.stable_abi:
            advice += f"; or tag the wheel cp3{first_that_fits}-abi3"
        else:
            advice += f"; or require Python 3.{first_that_fits}"
    who = _importers(cause, "imports", "import")
    return Words(f"{who} {some_of(cause.symbols)}, which Python {_ranges(builds)} does not export", Remedy(advice))


def _wrong_python(cause: Cause) -> Words:
    if isinstance(cause.first.fault.detail, Pythons):
        return _lacked_by_python(cause)
    system = cause.system
    if not isinstance(system, WindowsSystem):
        advice = "do not link an extension module to Python's library: the interpreter supplies its symbols"
    elif system.target.pinned:
        advice = f"build it against {system.python_dll}, or correct the wheel's tag"
    else:
        advice = f"define Py_LIMITED_API, so that it links to {system.stable_dll}, or tag the wheel for one Python"
    return Words(foreign_python_message(cause), Remedy(advice))


def _unstable_abi(cause: Cause) -> Words:
    oldest = cause.system.target.promised[0]
    advice = _use_limited_api(oldest)
    stable_from = _stable_from(cause.symbols)
    if stable_from:
        advice += f"; or tag the wheel cp3{stable_from}-abi3"
        note = f"they are stable from 3.{stable_from}; earlier Pythons export them, without that promise"
    else:
        note = "every Python so far exports these, and a later one may not"
    who = _importers(cause, "imports", "import")
    return Words(
        f"{who} {some_of(cause.symbols)}, outside the stable ABI of Python {oldest}",
        Remedy(advice),
        (("note", note),),
    )


def _abi_mismatch(cause: Cause) -> Words:
    fault = cause.first.fault
    owner = cause.first.owner
    abi = library_abis()[fault.library]
    if owner:
        advice = f"require a release of {owner.name} that is built for {abi.title} {abi.breaks_at}"
    else:
        advice = f"build it against {abi.title} {abi.breaks_at} or later"
    details = []
    if fault.kind is FaultKind.OLD_ABI_ON_USE:
        details.append(("note", f"it may import, and then fail or compute wrongly where it first uses {abi.title}"))
    who = _importers(cause, "was", "were")
    installed = fault.file.owner if isinstance(fault.file, File) else fault.library
    return Words(
        f"{who} built for {abi.title} {abi.breaks_at - 1}, and {installed} gets installed",
        Remedy(f"{advice}, or require {fault.library}<{abi.breaks_at}"),
        tuple(details),
    )


WORDS_BY_CODE = {
    "platform-too-new": _too_new,
    "wrong-python": _wrong_python,
    "unstable-abi": _unstable_abi,
    "abi-mismatch": _abi_mismatch,
}
