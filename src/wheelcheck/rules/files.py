"""Files that are not what RECORD says, or that two distributions install."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding
from wheelcheck.quantities import counted
from wheelcheck.systems.names import leaf
from wheelcheck.wheelfile.record import hash_chunks
from wheelcheck.wheelfile.zip_format import Member


def check(machine: Machine, loading: Sequence[Finding]) -> Iterator[Finding]:
    """`loading` is what has been found already, and is not said again."""
    corrupt = (finding for finding in loading if (finding.code, finding.severity) == ("corrupt-file", "error"))
    told = {leaf(finding.library or "").lower() for finding in corrupt}
    yield from (finding for finding in _against_record(machine) if (finding.library or "").lower() not in told)
    yield from _file_conflicts(machine)


def _against_record(machine: Machine) -> Iterator[Finding]:
    subject, binaries = machine.subject, set(machine.own_binaries)
    faults = [(name, "is listed in RECORD, and is not there") for name in subject.absent]
    overwritten = overwritten_files(machine)
    for file in subject.files:
        if file in overwritten:
            continue
        expected = file.expected[1]
        if file in binaries:
            if tampered := machine.facts.get(file).tampered:
                faults.append((file.name, tampered))
        # Installers rewrite the first line of a script.
        elif expected not in (None, file.size) and (isinstance(file.content, Member) or file.scheme == "site"):
            faults.append((file.name, f"has {file.size:,} bytes, and RECORD says {expected:,}"))
    hint = "build the wheel again; change no file after RECORD is written"
    native = machine.target.platform.binary_names.search
    # Metadata is often edited after the build, as when a wheel is retagged. Installers take it as it is.
    edited = {file.name for file in subject.files if file.name.partition("/")[0].endswith(".dist-info")}
    others = sorted((fault for fault in faults if not native(fault[0])), key=lambda fault: fault[0] in edited)
    for name, fault in [*(fault for fault in faults if native(fault[0])), *others[:1]]:
        more = f", and {counted(len(others) - 1, 'other file')} differ from it too"
        yield Finding(
            code="corrupt-file",
            severity="warning" if name in edited else "error",
            message=f"{name} {fault}" + (more if others[1:] and not native(name) else ""),
            hint=hint,
            binary=name,
            library=name.rpartition("/")[2],
            provider=str(subject),
            involves=(subject.name,),
        )
    for file in machine.own_binaries:
        if isinstance(file.content, Member) and file.name not in subject.record:
            message = f"{file.name} is not listed in RECORD, so it cannot be checked, and an index may refuse the wheel"
            yield Finding(code="corrupt-file", severity="warning", message=message, hint=hint, binary=file.name)


def overwritten_files(machine: Machine) -> set[File]:
    """Finds the installed files that another distribution has replaced. That is a conflict, and no damage."""
    overwritten = set()
    for first, second in machine.files.conflicts:
        if _is_one_installed_file(first, second) and _differ(first, second):
            for file, other in ((first, second), (second, first)):
                if _matches_record(machine, other):
                    overwritten.add(file)
    return overwritten


def _is_one_installed_file(first: File, second: File) -> bool:
    return isinstance(first.content, Path) and first.content == second.content


def _matches_record(machine: Machine, file: File) -> bool:
    if file in file.owner.native_candidates:
        return machine.facts.get(file).sound
    return file.expected[1] == file.size


def _differ(first: File, second: File) -> bool:
    if isinstance(first.content, Member) and isinstance(second.content, Member):
        return (first.size, first.content.crc) != (second.size, second.content.crc)
    if _is_one_installed_file(first, second):
        # Only the last one is on disk, so the two RECORDs tell. An entry without a hash says nothing.
        return all((first.expected[0], second.expected[0])) and first.expected != second.expected
    return first.size != second.size or hash_chunks(first.chunks()).entry() != hash_chunks(second.chunks()).entry()


def _weight(file: File) -> tuple[bool, bool, int]:
    """Ranks the files of a conflict, so that the one which is named is a binary, or else code, and no licence."""
    return file in file.owner.native_candidates, file.name.endswith(".py"), file.size


def _file_conflicts(machine: Machine) -> Iterator[Finding]:
    native = machine.target.platform.binary_names.search
    groups: dict[tuple[Distribution, Distribution], list[tuple[File, File]]] = {}
    for first, second in machine.files.conflicts:
        # In an installed environment, a conflict of two others is in their own reports.
        matters = machine.is_own(second) or (native(second.name) and not machine.setup.host)
        if matters and _differ(first, second):
            groups.setdefault((first.owner, second.owner), []).append((first, second))
    for (one, other), pairs in groups.items():
        first, second = max(pairs, key=lambda pair: _weight(pair[1]))
        where = machine.files.path_of(second)
        if len(pairs) > 1:
            where += f" and at {counted(len(pairs) - 1, 'other path')}"
        package = second.relative.partition("/")[0]
        if one is other:
            message = f"{first.name} and {second.name} are different files at {where}"
            hint = "rename one of the two, or stop shipping it"
        elif package in one.top_level_modules & other.top_level_modules:
            message = f"{one} and {other} both install the package {package}, with different files at {where}"
            hint = f"have only one of the two installed, or move the files of one out of {package}"
        else:
            message = f"{one} and {other} install different files at {where}"
            hint = "move the file into the package's own folder, or stop shipping it"
        yield Finding(
            code="file-conflict",
            severity="warning",
            message=message,
            hint=hint,
            binary=second.name,
            library=second.basename,
            provider=str(one),
            involves=(one.name,),
        )
