"""Files that are not what RECORD says, or that two distributions install."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding
from wheelcheck.quantities import counted
from wheelcheck.rules.phrases import reinstall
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
    for file in subject.files:
        expected = file.expected[1]
        if file in binaries:
            if tampered := machine.facts.get(file).tampered:
                faults.append((file.name, tampered))
        # Installers rewrite the first line of a script.
        elif expected not in (None, file.size) and (isinstance(file.content, Member) or file.scheme == "site"):
            faults.append((file.name, f"has {file.size:,} bytes, and RECORD says {expected:,}"))
    hint = "build the wheel again; change no file after RECORD is written"
    if machine.setup.host:
        hint = reinstall(subject.name)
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


def _differ(first: File, second: File) -> bool:
    if isinstance(first.content, Member) and isinstance(second.content, Member):
        return (first.size, first.content.crc) != (second.size, second.content.crc)
    return first.size != second.size or hash_chunks(first.chunks()).entry() != hash_chunks(second.chunks()).entry()


def _file_conflicts(machine: Machine) -> Iterator[Finding]:
    native = machine.target.platform.binary_names.search
    groups: dict[tuple[str, str], list[tuple[File, File]]] = {}
    for first, second in machine.files.conflicts:
        if (machine.is_own(second) or native(second.name)) and _differ(first, second):
            groups.setdefault((str(first.owner), str(second.owner)), []).append((first, second))
    for (one, other), pairs in groups.items():
        first, second = min(pairs, key=lambda pair: not native(pair[1].name))
        more = f" and at {counted(len(pairs) - 1, 'other path')}" if pairs[1:] else ""
        who = f"{first.name} and {second.name} are" if one == other else f"{one} and {other} install"
        yield Finding(
            code="file-conflict",
            severity="warning",
            message=f"{who} different files at {machine.files.path_of(second)}{more}",
            hint="move the file into the package's own folder, or stop shipping it",
            binary=second.name,
            library=second.basename,
            provider=one,
            involves=(first.owner.name,),
        )
