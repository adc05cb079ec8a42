"""Extension modules that `import` does not see, since they are for another Python or system than the tag's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from wheelcheck.binary.base import Binary
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding, Group, SymptomDetail

_OLDEST_IN_USE = 7
_NOT_FOUND = (SymptomDetail("users see", "ModuleNotFoundError"),)


def check(machine: Machine) -> Iterator[Finding]:
    if not machine.target.portable:
        yield from _for_other_python(machine)
        yield from _unseen_by_some_python(machine)
        yield from _for_other_system(machine)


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
            message = f"{file.name} is named for another Python or platform, so {python} does not see it"
            hint = "build it with the Python that the wheel's tag names, or correct the tag"
            yield _wrong_python(file, binary, message, hint)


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
            message = f"{file.name} has a suffix that {blind.python_title} does not see, and the tags promise it"
            hint = "give it the stable ABI's suffix, or tag the wheel for the Python that it was built with"
            yield _wrong_python(file, binary, message, hint)


def _wrong_python(file: File, binary: Binary, message: str, hint: str) -> Finding:
    libraries = (entry.library for entry in binary.imports if entry.library.lower().startswith("python"))
    return Finding(
        code="wrong-python",
        severity="error",
        message=message,
        hint=hint,
        binary=file.name,
        library=next(libraries, None),
        group=Group("the same holds for other modules", hint),
        details=_NOT_FOUND,
    )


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
                group=Group("the same holds for other modules"),
                details=_NOT_FOUND,
            )
