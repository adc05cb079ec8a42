"""The few fields of METADATA and WHEEL that decide what gets installed."""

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
    """Fields by lower-case name, read with the parser that pip uses."""
    # The description that follows the headers can be long.
    return _fields(re.split(rb"\r?\n\r?\n", data, maxsplit=1)[0])


@lru_cache(maxsize=32)
def _fields(head: bytes) -> Mapping[str, Sequence[str]]:
    """The wheels of one release repeat each other's headers, which may hold a whole licence."""
    fields: dict[str, list[str]] = {}
    for name, value in HeaderParser().parsestr(head.decode("utf-8-sig", "replace")).items():
        fields.setdefault(name.lower(), []).append(re.sub(r"\r?\n", "", value).strip())
    return fields


@lru_cache(maxsize=4096)
def _requirement(line: str) -> Requirement | None:
    """The wheels of one project repeat each other's lines."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(line)
    except (InvalidRequirement, RecursionError):
        return None


@lru_cache(maxsize=1024)
def python_allowed(requires_python: str | None, version: str) -> bool:
    """Installers ignore a Requires-Python that they cannot parse."""
    if not requires_python:
        return True
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(requires_python).contains(version, prereleases=True)
    except InvalidSpecifier:
        return True


def _may_hold(marker: Marker, worlds: list[dict[str, str]]) -> bool:
    try:
        return "extra" not in str(marker) or any(map(marker.evaluate, worlds))
    except (ValueError, KeyError):
        return True


class Metadata:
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
        """The first Requires-Dist that does not parse. Whatever its marker, indexes and pip refuse the wheel."""
        return next((line for line in self.requires_dist if _requirement(line) is None), None)

    def validate(self) -> None:
        if self.invalid_requirement:
            raise InputError(self._label, f"METADATA has an invalid Requires-Dist: {self.invalid_requirement}")

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        self.validate()
        return tuple(filter(None, map(_requirement, self.requires_dist)))

    @cached_property
    def required_names(self) -> frozenset[str]:
        """Whatever their markers say."""
        return frozenset(canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in self.requires_dist)

    def requirements_for(self, extras: frozenset[str]) -> tuple[Requirement, ...]:
        """Those that may apply on some system, with these extras."""
        worlds = [
            {"extra": extra, "sys_platform": p.sys_platform, "platform_system": p.system, "os_name": p.os_name}
            for extra in ("", *extras)
            for p in PLATFORMS
        ]
        return tuple(r for r in self.requirements if r.marker is None or _may_hold(r.marker, worlds))

    def allows_python(self, version: str) -> bool:
        return python_allowed(self.requires_python, version)
