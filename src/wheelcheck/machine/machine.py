"""This module models a machine that has the subject, which is the distribution under audit, and its dependencies."""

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
    """A host is the real machine around an installed environment. It takes the place of the clean one."""

    system_libraries: Mapping[str, Path] | None = None
    """This is None where the environment is for another operating system."""
    beside_python: frozenset[str] = frozenset()
    conda: bool = False


class Unresolved(NamedTuple):
    """This record describes a requirement for which no wheel could be read."""

    name: str
    reason: str
    has_source: bool = False
    hosted_modules: tuple[str, ...] | None = None
    """If Pyodide hosts it, so that users do get it, its top-level modules. A package of libraries has none."""

    def may_hold_library(self, searched: Sequence[str]) -> bool:
        """Tell whether the requirement may install a library in one of the folders that a loader searched."""
        if not self.hosted_modules:
            return True
        for module in self.hosted_modules:
            for folder in searched:
                if f"/site-packages/{module}" in folder:
                    return True
        return False


class Setup(NamedTuple):
    """A setup holds everything that a machine is made from."""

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
    """A machine is a setup that has been installed, in memory."""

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
        """Return the file's code for this machine, or None if it is for another architecture or system."""
        binary = self.facts.get(file).for_arch(self.target.binary_arch)
        if binary is None or binary.format != self.target.platform.binary_format:
            return None
        return binary

    @cached_property
    def has_binaries(self) -> bool:
        """Tell whether any installed file may be a binary."""
        return any(distribution.native_candidates for distribution in self.distributions)

    @cached_property
    def own_binaries(self) -> list[File]:
        return binaries_of(self.subject, self.target.platform)

    def is_for_other_python(self, file: File) -> bool:
        """Tell whether a file is named as an extension module for another interpreter or platform."""
        suffix = _tagged_suffix(file)
        return suffix is not None and suffix not in self.target.extension_suffixes

    @staticmethod
    def is_named_for_one_python(file: File) -> bool:
        """Tell whether a file is named as an extension module for one version of Python, and not the stable ABI."""
        suffix = _tagged_suffix(file)
        return suffix is not None and not suffix.startswith(".abi3")

    def reaches_native_code(self, distribution: Distribution) -> bool:
        """Tell whether a distribution, or anything installed that it may require, is the subject or has a library."""
        installed = {other.name: other for other in self.distributions}
        reached = [distribution]
        # The list grows while it is walked.
        for current in reached:
            if current.name == self.subject.name or self._has_library(current):
                return True
            for name in current.metadata.required_names:
                if name in installed and installed[name] not in reached:
                    reached.append(installed[name])
        return False

    def _has_library(self, distribution: Distribution) -> bool:
        is_binary_name = self.target.platform.binary_names.search
        return any(not file.name.endswith((".py", ".exe")) and is_binary_name(file.name) for file in distribution.files)

    def installed_as(self, name: str, importer: File | None = None) -> list[File]:
        """Return the copies of a library wherever they lie, except those for another architecture or system.

        The importer's own distribution comes first, then the subject, and then what the subject requires directly.
        """
        owner = importer.owner.name if importer else self.subject.name

        def remoteness(file: File) -> tuple[bool, bool, bool]:
            return file.owner.name != owner, not self.is_own(file), file.owner.name not in self.setup.declared

        copies = [file for file in self.files.named(name) if self.binary(file) or self.facts.get(file).unreadable]
        return sorted(copies, key=remoteness)


def _tagged_suffix(file: File) -> str | None:
    """Return a file's suffix if it names an ABI, as ".cp312-win_amd64.pyd" does."""
    _, dot, rest = file.basename.lower().partition(".")
    suffix = dot + rest
    if _TAGGED_SUFFIX.fullmatch(suffix):
        return suffix
    return None


def binaries_of(distribution: Distribution, platform: Platform) -> list[File]:
    """Return the files that are native code for this system, by their name or else by their first bytes."""
    binaries = []
    for file, binary_format in distribution.native_candidates.items():
        # A program for another system is as wrong in `scripts` as a library with this system's suffix.
        is_program = file.scheme == "scripts" and binary_format not in (None, "PE")
        if platform.binary_names.search(file.name) or binary_format == platform.binary_format or is_program:
            binaries.append(file)
    return binaries
