"""Faults of the wheel as a package, which no single load shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from wheelcheck.binary.base import Binary
from wheelcheck.loader.trace import How, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding
from wheelcheck.quantities import counted
from wheelcheck.systems.names import leaf
from wheelcheck.wheelfile.record import hash_chunks
from wheelcheck.wheelfile.zip_format import Member

_OLDEST_IN_USE = 7


def check(machine: Machine, trace: Trace, loading: Sequence[Finding]) -> Iterator[Finding]:
    """`loading` is what has been found already, and is not said again."""
    corrupt = (finding for finding in loading if (finding.code, finding.severity) == ("corrupt-file", "error"))
    told = {leaf(finding.library or "").lower() for finding in corrupt}
    yield from (finding for finding in _against_record(machine) if (finding.library or "").lower() not in told)
    if not machine.target.portable:
        yield from _for_other_python(machine)
        yield from _unseen_by_some_python(machine)
        yield from _for_other_system(machine)
    yield from _file_conflicts(machine)
    yield from _undeclared(machine, trace)
    yield from _unresolved(machine)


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
        hint = f"reinstall it: pip install --force-reinstall --no-cache-dir --no-deps {subject.name}"
    native = machine.target.platform.binary_names.search
    others = [fault for fault in faults if not native(fault[0])]
    for name, fault in [*(fault for fault in faults if native(fault[0])), *others[:1]]:
        more = f", and {counted(len(others) - 1, 'other file')} differ from it too"
        yield Finding(
            code="corrupt-file",
            severity="error",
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


def _for_other_python(machine: Machine) -> Iterator[Finding]:
    def module(file: File) -> tuple[str, str]:
        return file.relative.rpartition("/")[0], file.basename.partition(".")[0]

    foreign = [file for file in machine.own_binaries if machine.is_for_other_python(file)]
    fitting = {module(file) for file in set(machine.own_binaries).difference(foreign)}
    # A wheel for several Pythons may hold a build for each, in one folder or in several.
    stems = {stem for _, stem in fitting} if not machine.target.pinned else set()
    for file in foreign:
        binary = machine.binary(file)
        folder, stem = module(file)
        if binary and binary.is_module(stem) and (folder, stem) not in fitting and stem not in stems:
            python = machine.target.python_title
            yield Finding(
                code="wrong-python",
                severity="error",
                message=f"{file.name} is named for another Python or platform, so {python} does not see it",
                hint="build it with the Python that the wheel's tag names, or correct the tag",
                binary=file.name,
                library=_python_library(binary),
                details=(("users see", "ModuleNotFoundError"),),
            )


def _unseen_by_some_python(machine: Machine) -> Iterator[Finding]:
    """A module's only build, which the Python that runs sees, and another that the tags promise does not."""
    target = machine.target
    others = [target.on(build) for build in target.promised if build.minor >= _OLDEST_IN_USE]
    stems = Counter(file.basename.partition(".")[0] for file in machine.own_binaries)
    for file in machine.own_binaries if others else ():
        stem, dot, suffix = file.basename.partition(".")
        binary, seen = machine.binary(file), dot + suffix.lower() in target.extension_suffixes
        has_fallback = machine.files.find(machine.files.folder_of(file), f"{stem}.py")
        blind = next((other for other in others if dot + suffix.lower() not in other.extension_suffixes), None)
        if seen and blind and stems[stem] == 1 and binary and binary.is_module(stem) and not has_fallback:
            yield Finding(
                code="wrong-python",
                severity="error",
                message=f"{file.name} has a suffix that {blind.python_title} does not see, and the tags promise it",
                hint="give it the stable ABI's suffix, or tag the wheel for the Python that it was built with",
                binary=file.name,
                library=_python_library(binary),
                details=(("users see", "ModuleNotFoundError"),),
            )


def _python_library(binary: Binary) -> str | None:
    return next((entry.library for entry in binary.imports if entry.library.lower().startswith("python")), None)


def _for_other_system(machine: Machine) -> Iterator[Finding]:
    """Extension modules of another system, in a wheel that has none for its own."""
    for file in () if machine.own_binaries else machine.subject.files:
        slices = machine.facts.get(file).slices if file.name.endswith((".so", ".pyd")) else ()
        if any(part.is_module(file.basename.partition(".")[0]) for part in slices):
            yield Finding(
                code="wrong-architecture",
                severity="error",
                message=f"{file.name} is for another system ({slices[0].format}) than {machine.target.tag}",
                hint="build it for the wheel's platform, or correct the wheel's tag",
                binary=file.name,
                library=file.basename,
                details=(("users see", "ModuleNotFoundError"),),
            )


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


def _undeclared(machine: Machine, trace: Trace) -> Iterator[Finding]:
    told = set(machine.setup.declared) | {machine.subject.name}
    for load in trace.loads:
        for link in load.links if load.request.how is not How.DORMANT or load.root in trace.products else ():
            library = link.provider
            # Loose files and the machine's own have no version, and cannot be required.
            if isinstance(library, File) and machine.is_own(link.importer) and library.owner.version:
                shipped_too = any(map(machine.is_own, machine.files.named(library.basename)))
                if library.owner.name not in told and not shipped_too:
                    told.add(library.owner.name)
                    yield Finding(
                        code="undeclared-dependency",
                        severity="warning",
                        message=f"{link.importer.name} gets {link.name} from {library.owner},"
                        " which the wheel does not require",
                        hint=f"add {library.owner.name} to the wheel's requirements",
                        binary=link.importer.name,
                        library=link.name,
                        chain=(link.importer.name,),
                        provider=str(library.owner),
                        involves=(library.owner.name,),
                        source=load.request.source,
                    )


def _unresolved(machine: Machine) -> Iterator[Finding]:
    for need in machine.setup.unresolved:
        hint = "correct the requirement or its marker; for a wheel that is not published yet, pass --find-links FOLDER"
        if not machine.target.pinned:
            hint += "; for another Python, pass --python-version"
        yield Finding(
            code="unresolvable-dependency",
            severity="warning" if need.has_source else "error",
            message=need.reason,
            hint="users must build it, and what it would install is not checked" if need.has_source else hint,
            library=need.name,
        )
