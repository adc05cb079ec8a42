"""The few fields of METADATA and WHEEL that decide what gets installed."""

from __future__ import annotations

import re
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from wheelcheck.errors import InputError

if TYPE_CHECKING:
    from packaging.requirements import Requirement


def parse_headers(data: bytes) -> dict[str, list[str]]:
    """Fields by lower-case name. `packaging.metadata` takes longer to import than a small audit takes to run."""
    head = re.split(r"\n\n", data.decode("utf-8-sig", "replace").replace("\r\n", "\n"), maxsplit=1)[0]
    fields: dict[str, list[str]] = {}
    for line in re.sub(r"\n[ \t]", " ", head).split("\n"):
        name, _, value = line.partition(":")
        fields.setdefault(name.strip().lower(), []).append(value.strip())
    return fields


def python_allowed(requires_python: str | None, version: str) -> bool:
    """Installers ignore a Requires-Python that they cannot parse."""
    if not requires_python:
        return True
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(requires_python).contains(version, prereleases=True)
    except InvalidSpecifier:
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

    def validate(self) -> None:
        """Every requirement must parse, whatever its marker: an index refuses the wheel otherwise."""
        for line in self.requires_dist:
            self._parse(line)

    @cached_property
    def required_names(self) -> frozenset[str]:
        """Whatever their markers say."""
        return frozenset(canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in self.requires_dist)

    def requirements_for(self, extras: frozenset[str]) -> tuple[Requirement, ...]:
        """Those that may apply with these extras. Most lines belong to other extras, and parsing is slow."""
        only_with_extra = re.compile(r";(?!.*\bor\b[^)]*$).*\bextra *== *['\"][^'\"]+['\"] *$")
        return tuple(self._parse(line) for line in self.requires_dist if extras or not only_with_extra.search(line))

    def _parse(self, line: str) -> Requirement:
        from packaging.requirements import InvalidRequirement, Requirement

        try:
            return Requirement(line)
        except (InvalidRequirement, RecursionError):
            raise InputError(self._label, f"METADATA has an invalid Requires-Dist: {line}") from None

    def allows_python(self, version: str) -> bool:
        return python_allowed(self.requires_python, version)
