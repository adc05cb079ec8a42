"""This module finds the files that are not what RECORD says, and those that two distributions install."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding
from wheelcheck.quantities import counted
from wheelcheck.systems.names import leaf
from wheelcheck.wheelfile.record import hash_chunks
from wheelcheck.wheelfile.zip_format import Member

_REBUILD = "build the wheel again; change no file after RECORD is written"


class _Mismatch(NamedTuple):
    """A file that is not what RECORD says."""

    name: str
    problem: str
    """This completes a sentence that begins with the file's name."""
    is_edited_metadata: bool = False
    """Metadata is often edited after the build, as when a wheel is retagged. Installers take it as it is."""


class _Conflict(NamedTuple):
    """Two files that are installed at one path, in the order of their installation."""

    earlier: File
    later: File


def check(machine: Machine, load_findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yield the findings about files. A corrupt library that is among `load_findings` is not reported again."""
    reported = set()
    for finding in load_findings:
        if finding.code == "corrupt-file" and finding.severity == "error":
            reported.add(leaf(finding.library or "").lower())
    for finding in (*_differing_from_record(machine), *_absent_from_record(machine)):
        if (finding.library or "").lower() not in reported:
            yield finding
    yield from _file_conflicts(machine)


def _differing_from_record(machine: Machine) -> Iterator[Finding]:
    """Yield a finding for each binary that differs from RECORD, and a single one for all the other files."""
    others = []
    for mismatch in _mismatches(machine):
        if machine.target.platform.binary_names.search(mismatch.name):
            yield _corrupt_file(machine.subject, mismatch)
        else:
            others.append(mismatch)
    if not others:
        return
    # An error comes before a warning.
    gravest = min(others, key=lambda mismatch: mismatch.is_edited_metadata)
    if len(others) > 1:
        more = counted(len(others) - 1, "other file")
        gravest = gravest._replace(problem=f"{gravest.problem}, and {more} differ from it too")
    yield _corrupt_file(machine.subject, gravest)


def _mismatches(machine: Machine) -> list[_Mismatch]:
    """Compare the subject's binaries with RECORD by their hashes, and its other files by their sizes."""
    subject = machine.subject
    binaries = set(machine.own_binaries)
    overwritten = overwritten_files(machine)
    mismatches = [_Mismatch(name, "is listed in RECORD, and is not there") for name in subject.absent]
    for file in subject.files:
        if file in overwritten:
            continue
        problem = machine.facts.get(file).tampered if file in binaries else _wrong_size(file)
        if problem:
            is_metadata = file.name.partition("/")[0].endswith(".dist-info")
            mismatches.append(_Mismatch(file.name, problem, is_metadata))
    return mismatches


def _wrong_size(file: File) -> str | None:
    _, recorded_size = file.expected
    if recorded_size is None or recorded_size == file.size:
        return None
    # Installers rewrite the first line of a script, so of installed files only those in site-packages are compared.
    if not isinstance(file.content, Member) and file.scheme != "site":
        return None
    return f"has {file.size:,} bytes, and RECORD says {recorded_size:,}"


def _corrupt_file(subject: Distribution, mismatch: _Mismatch) -> Finding:
    return Finding(
        code="corrupt-file",
        severity="warning" if mismatch.is_edited_metadata else "error",
        message=f"{mismatch.name} {mismatch.problem}",
        hint=_REBUILD,
        binary=mismatch.name,
        library=mismatch.name.rpartition("/")[2],
        provider=str(subject),
        involves=(subject.name,),
    )


def _absent_from_record(machine: Machine) -> Iterator[Finding]:
    for file in machine.own_binaries:
        if isinstance(file.content, Member) and file.name not in machine.subject.record:
            message = f"{file.name} is not listed in RECORD, so it cannot be checked, and an index may refuse the wheel"
            yield Finding(code="corrupt-file", severity="warning", message=message, hint=_REBUILD, binary=file.name)


def overwritten_files(machine: Machine) -> set[File]:
    """Return the installed files that another distribution has replaced. That is a conflict, and no damage."""
    overwritten = set()
    for first, second in machine.files.conflicts:
        if _is_one_installed_file(first, second) and _differ(first, second):
            if _matches_record(machine, second):
                overwritten.add(first)
            if _matches_record(machine, first):
                overwritten.add(second)
    return overwritten


def _is_one_installed_file(first: File, second: File) -> bool:
    return isinstance(first.content, Path) and first.content == second.content


def _matches_record(machine: Machine, file: File) -> bool:
    if file in file.owner.native_candidates:
        return machine.facts.get(file).sound
    _, recorded_size = file.expected
    return recorded_size == file.size


def _differ(first: File, second: File) -> bool:
    """Tell whether two files have different contents, and read them only if nothing else shows it."""
    if isinstance(first.content, Member) and isinstance(second.content, Member):
        return first.size != second.size or first.content.crc != second.content.crc
    if _is_one_installed_file(first, second):
        # Only the last one is on disk, so the two RECORDs tell. An entry without a hash says nothing.
        first_hash, _ = first.expected
        second_hash, _ = second.expected
        return bool(first_hash and second_hash) and first.expected != second.expected
    return first.size != second.size or hash_chunks(first.chunks()).entry() != hash_chunks(second.chunks()).entry()


def _file_conflicts(machine: Machine) -> Iterator[Finding]:
    """Yield one finding for each pair of distributions that install different files at the same paths."""
    by_owners: dict[tuple[Distribution, Distribution], list[_Conflict]] = {}
    for earlier, later in machine.files.conflicts:
        if _concerns_subject(machine, later) and _differ(earlier, later):
            by_owners.setdefault((earlier.owner, later.owner), []).append(_Conflict(earlier, later))
    for conflicts in by_owners.values():
        yield _file_conflict(machine, conflicts)


def _concerns_subject(machine: Machine, later: File) -> bool:
    """Tell whether a conflict is over a file of the subject, or over a binary that it may load."""
    if machine.is_own(later):
        return True
    # In an installed environment, a conflict of two others is in their own reports.
    return not machine.setup.host and bool(machine.target.platform.binary_names.search(later.name))


def _file_conflict(machine: Machine, conflicts: Sequence[_Conflict]) -> Finding:
    earlier, later = max(conflicts, key=_importance)
    where = machine.files.path_of(later)
    if len(conflicts) > 1:
        where += f" and at {counted(len(conflicts) - 1, 'other path')}"
    owners = f"{earlier.owner} and {later.owner}"
    package = later.relative.partition("/")[0]
    if earlier.owner is later.owner:
        message = f"{earlier.name} and {later.name} are different files at {where}"
        hint = "rename one of the two, or stop shipping it"
    elif package in earlier.owner.top_level_modules & later.owner.top_level_modules:
        message = f"{owners} both install the package {package}, with different files at {where}"
        hint = f"have only one of the two installed, or move the files of one out of {package}"
    else:
        message = f"{owners} install different files at {where}"
        hint = "move the file into the package's own folder, or stop shipping it"
    return Finding(
        code="file-conflict",
        severity="warning",
        message=message,
        hint=hint,
        binary=later.name,
        library=later.basename,
        provider=str(earlier.owner),
        involves=(earlier.owner.name,),
    )


def _importance(conflict: _Conflict) -> tuple[bool, bool, int]:
    """Rank the conflicts, so that the file which a finding names is a binary, or else code, and not a licence."""
    file = conflict.later
    return file in file.owner.native_candidates, file.name.endswith(".py"), file.size
