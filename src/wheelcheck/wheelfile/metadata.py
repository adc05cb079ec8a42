"""This module reads the few fields of METADATA and WHEEL that decide what gets installed."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from email.parser import HeaderParser
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from wheelcheck.errors import InputError
from wheelcheck.target.platforms import PLATFORMS

if TYPE_CHECKING:
    from packaging.markers import Marker
    from packaging.requirements import Requirement


def parse_headers(data: bytes) -> Mapping[str, Sequence[str]]:
    """Return the fields by their lower-case names. They are read with the parser that pip uses."""
    # The description that follows the headers can be long.
    return _fields(re.split(rb"\r?\n\r?\n", data, maxsplit=1)[0])


@lru_cache(maxsize=32)
def _fields(head: bytes) -> Mapping[str, Sequence[str]]:
    """Parse headers. They are cached, since the wheels of a release repeat them and they may hold a whole licence."""
    fields: dict[str, list[str]] = {}
    for name, value in HeaderParser().parsestr(head.decode("utf-8-sig", "replace")).items():
        fields.setdefault(name.lower(), []).append(re.sub(r"\r?\n", "", value).strip())
    return fields


@lru_cache(maxsize=4096)
def _requirement(line: str) -> Requirement | None:
    """Parse a Requires-Dist, or return None if it is invalid. The wheels of a project repeat these lines."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(line)
    except (InvalidRequirement, RecursionError):
        return None


@lru_cache(maxsize=1024)
def python_allowed(requires_python: str | None, version: str) -> bool:
    """Tell whether a Requires-Python allows this version. Installers ignore one that they cannot parse."""
    if not requires_python:
        return True
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(requires_python).contains(version, prereleases=True)
    except InvalidSpecifier:
        return True


def _may_hold(marker: Marker, environments: list[dict[str, str]]) -> bool:
    """Tell whether a marker may hold. Only one that names an extra is evaluated, and so can be ruled out."""
    try:
        return "extra" not in str(marker) or any(map(marker.evaluate, environments))
    except (ValueError, KeyError):
        return True


class Metadata:
    """This class holds the fields of a METADATA file. `label` names the distribution in errors."""

    def __init__(self, data: bytes, label: object) -> None:
        self._label = label
        fields = parse_headers(data)
        self.name = fields.get("name", [""])[0]
        self.version = fields.get("version", [""])[0]
        self.requires_python = fields.get("requires-python", [""])[0]
        self.requires_dist = tuple(filter(None, fields.get("requires-dist", ())))
        self.extras = tuple(fields.get("provides-extra", ()))

    @cached_property
    def invalid_requirement(self) -> str | None:
        """Return the first Requires-Dist that does not parse. Whatever its marker, indexes and pip refuse the wheel."""
        for line in self.requires_dist:
            if _requirement(line) is None:
                return line
        return None

    def validate(self) -> None:
        if self.invalid_requirement:
            raise InputError(self._label, f"METADATA has an invalid Requires-Dist: {self.invalid_requirement}")

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        self.validate()
        return tuple(filter(None, map(_requirement, self.requires_dist)))

    @cached_property
    def required_names(self) -> frozenset[str]:
        """Return the normalised name of every requirement, whatever its marker says."""
        return frozenset(canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in self.requires_dist)

    def requirements_for(self, extras: frozenset[str]) -> tuple[Requirement, ...]:
        """Return the requirements that may apply on some system, with these extras."""
        environments = []
        for extra in ("", *extras):
            for platform in PLATFORMS:
                environments.append(
                    {
                        "extra": extra,
                        "sys_platform": platform.sys_platform,
                        "platform_system": platform.system,
                        "os_name": platform.os_name,
                    }
                )
        applicable = []
        for requirement in self.requirements:
            if requirement.marker is None or _may_hold(requirement.marker, environments):
                applicable.append(requirement)
        return tuple(applicable)

    def allows_python(self, version: str) -> bool:
        return python_allowed(self.requires_python, version)
