"""A machine with one distribution under scrutiny and its dependencies installed."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wheelcheck.binary.base import Binary
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.machine.facts import FactStore
from wheelcheck.machine.files import Files
from wheelcheck.target.platforms import Platform
from wheelcheck.target.target import Target

_TAGGED_SUFFIX = re.compile(r"\.(cp\d+t?-|cpython-\d|pypy|graalpy|abi3)[^.]*\.(pyd|so)")


class Host(NamedTuple):
    """The real machine around an installed environment, in place of the clean one."""

    system_libraries: Mapping[str, Path] | None = None
    """None where the environment is for another operating system."""
    beside_python: frozenset[str] = frozenset()
    conda: bool = False


class Unresolved(NamedTuple):
    """A requirement for which no wheel could be read."""

    name: str
    reason: str
    has_source: bool = False
    hosted_modules: tuple[str, ...] | None = None
    """If Pyodide hosts it, so that users do get it, its top-level modules. A package of libraries has none."""

    def may_hold_library(self, searched: Sequence[str]) -> bool:
        """Whether it may install a library in one of the folders that a loader searched."""
        if not self.hosted_modules:
            return True
        return any(f"/site-packages/{module}" in folder for module in self.hosted_modules for folder in searched)


class Setup(NamedTuple):
    """Everything that a machine is made from."""

    target: Target
    subject: Distribution
    dependencies: Sequence[Distribution] = ()
    declared: frozenset[str] = frozenset()
    """The names that the subject requires directly."""
    unresolved: tuple[Unresolved, ...] = ()
    assumed: tuple[str, ...] = ()
    host: Host | None = None
    imports: tuple[str, ...] = ()
    """Modules that must import, beside those that are found in the wheel."""


class Machine:
    def __init__(self, setup: Setup, facts: FactStore) -> None:
        self.setup = setup
        self.target = setup.target
        self.subject = setup.subject
        self.distributions = (*setup.dependencies, setup.subject)
        self.facts = facts
        self.files = Files(setup.target, self.distributions)

    def is_own(self, file: object) -> bool:
        """Tell whether this is a file of the wheel under audit."""
        return isinstance(file, File) and file.owner.name == self.subject.name

    def binary(self, file: File) -> Binary | None:
        """The file's code for this machine's architecture."""
        binary = self.facts.get(file).for_arch(self.target.binary_arch)
        return binary if binary and binary.format == self.target.platform.binary_format else None

    @cached_property
    def own_binaries(self) -> list[File]:
        return binaries_of(self.subject, self.target.platform)

    def is_for_other_python(self, file: File) -> bool:
        """Whether its name says that it is an extension module for another interpreter or platform."""
        suffix = file.basename[len(file.basename.partition(".")[0]) :].lower()
        return bool(_TAGGED_SUFFIX.fullmatch(suffix)) and suffix not in self.target.extension_suffixes

    @staticmethod
    def is_named_for_one_python(file: File) -> bool:
        suffix = file.basename[len(file.basename.partition(".")[0]) :].lower()
        return bool(_TAGGED_SUFFIX.fullmatch(suffix)) and not suffix.startswith(".abi3")

    def reaches_native_code(self, distribution: Distribution) -> bool:
        """Whether it, or anything installed that it may require, holds a library."""
        installed = {other.name: other for other in self.distributions}
        family, named = [distribution], self.target.platform.binary_names.search
        for member in family:
            libraries = (f for f in member.files if not f.name.endswith((".py", ".exe")) and named(f.name))
            if member.name == self.subject.name or any(libraries):
                return True
            required = map(installed.get, member.metadata.required_names)
            family += (other for other in required if other and other not in family)
        return False

    def installed_as(self, name: str, importer: File | None = None) -> list[File]:
        """The usable copies of a library, wherever they lie: the importer's distribution first, then the subject's."""
        owner = importer.owner.name if importer else self.subject.name
        copies = [f for f in self.files.named(name) if self.binary(f) or self.facts.get(f).unreadable]
        return sorted(
            copies, key=lambda f: (f.owner.name != owner, not self.is_own(f), f.owner.name not in self.setup.declared)
        )


def binaries_of(distribution: Distribution, platform: Platform) -> list[File]:
    """The files that are native code for this system, by their name or else by their first bytes."""
    named = platform.binary_names.search
    # A program for another system is as wrong in `scripts` as a library with this system's suffix.
    return [
        file
        for file, kind in distribution.native_candidates.items()
        if named(file.name) or kind == platform.binary_format or (kind not in (None, "PE") and file.scheme == "scripts")
    ]
