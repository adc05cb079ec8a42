"""This module finds the extension modules that `import` does not see, since they are for another Python or system.

No load fails for these, because Python never opens the file. Users get a ModuleNotFoundError.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from wheelcheck.binary.base import Binary
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, Group, SymptomDetail

_OLDEST_MINOR_IN_USE = 7
_NOT_FOUND = (SymptomDetail("users see", "ModuleNotFoundError"),)


def check(machine: Machine) -> Iterator[Finding]:
    # A wheel that is tagged `any` may hold a build for each Python and system.
    if not machine.target.portable:
        yield from _for_other_python(machine)
        yield from _hidden_from_a_promised_python(machine)
        yield from _for_other_system(machine)


def explains(unseen: Iterable[Finding], finding: Finding) -> bool:
    """Tell whether a module is missing only because `import` does not see its file, which `check` has reported."""
    if finding.code != "missing-module" or not finding.library:
        return False
    path = "/" + finding.library.replace(".", "/") + "."
    return any(path in f"/{other.binary}" for other in unseen)


def _module_name(file: File) -> str:
    return file.basename.partition(".")[0]


def _folder(file: File) -> str:
    return file.relative.rpartition("/")[0]


def _for_other_python(machine: Machine) -> Iterator[Finding]:
    """Report each module whose file is named for another Python, unless the wheel has a build for this one too."""
    foreign = []
    folders_with_a_build: dict[str, set[str]] = {}
    for file in machine.own_binaries:
        if machine.is_for_other_python(file):
            foreign.append(file)
        else:
            folders_with_a_build.setdefault(_module_name(file), set()).add(_folder(file))

    for file in foreign:
        binary = machine.binary(file)
        if binary is None or not binary.is_module(_module_name(file)):
            continue
        # A wheel for several Pythons may keep the build for each in a folder of its own.
        folders = folders_with_a_build.get(_module_name(file), set())
        if _folder(file) in folders or (folders and not machine.target.pinned):
            continue
        python = machine.target.python_title
        message = f"{file.name} is named for another Python or platform, so {python} does not see it"
        hint = "build it with the Python that the wheel's tag names, or correct the tag"
        yield _wrong_python(file, binary, message, hint)


def _hidden_from_a_promised_python(machine: Machine) -> Iterator[Finding]:
    """Report a module's only build if this Python sees it, and another that the tags promise does not."""
    target = machine.target
    promised = [target.on(build) for build in target.promised if build.minor >= _OLDEST_MINOR_IN_USE]
    if not promised:
        return
    builds = Counter(_module_name(file) for file in machine.own_binaries)
    for file in machine.own_binaries:
        name = _module_name(file)
        suffix = file.basename.removeprefix(name).lower()
        if builds[name] > 1 or suffix not in target.extension_suffixes:
            continue
        blind = [other for other in promised if suffix not in other.extension_suffixes]
        if not blind:
            continue
        binary = machine.binary(file)
        has_python_fallback = machine.files.find(machine.files.folder_of(file), f"{name}.py")
        if binary and binary.is_module(name) and not has_python_fallback:
            message = f"{file.name} has a suffix that {blind[0].python_title} does not see, and the tags promise it"
            hint = "give it the stable ABI's suffix, or tag the wheel for the Python that it was built with"
            yield _wrong_python(file, binary, message, hint)


def _wrong_python(file: File, binary: Binary, message: str, hint: str) -> Finding:
    python_dlls = [entry.library for entry in binary.imports if entry.library.lower().startswith("python")]
    return Finding(
        code="wrong-python",
        severity="error",
        message=message,
        hint=hint,
        binary=file.name,
        library=python_dlls[0] if python_dlls else None,
        group=Group("the same holds for other modules", hint),
        details=_NOT_FOUND,
    )


def _for_other_system(machine: Machine) -> Iterator[Finding]:
    """Report the extension modules of another system, in a wheel that has no binaries for its own."""
    if machine.own_binaries:
        return
    for file in machine.subject.files:
        if not file.name.endswith((".so", ".pyd")):
            continue
        slices = machine.facts.get(file).slices
        if any(part.is_module(_module_name(file)) for part in slices):
            yield Finding(
                code="wrong-architecture",
                severity="error",
                message=f"{file.name} is for another system ({slices[0].format}) than {machine.target.tag}",
                hint="build it for the wheel's platform, or correct the wheel's tag",
                binary=file.name,
                library=file.basename,
                group=Group("the same holds for other modules"),
                details=_NOT_FOUND,
            )
