"""This module defines the remarks, which tell users how dependencies were chosen. Reports show them as notes."""

from __future__ import annotations

from typing import NamedTuple

from packaging.version import Version


class Unhonoured(NamedTuple):
    setting: str
    origin: str
    """The file or the variable that holds it."""

    def __str__(self) -> str:
        return f"{self.setting} ({self.origin}) is not honoured"


class SkippedSource(NamedTuple):
    location: str
    reason: str

    def __str__(self) -> str:
        return f"{self.location} was left out: {self.reason}"


class IndexesFrom(NamedTuple):
    file: str

    def __str__(self) -> str:
        return f"uv's index settings were read from {self.file}"


class UnbuiltSource(NamedTuple):
    name: str
    file: str

    def __str__(self) -> str:
        return (
            f"{self.name} was looked for in the indexes, since [tool.uv.sources] of {self.file} gives only its source;"
            " to check your own build, audit its wheel in the same command"
        )


class Undated(NamedTuple):
    name: str

    def __str__(self) -> str:
        return f"files of {self.name} were left out, since their index does not say when they were uploaded"


class PassedOver(NamedTuple):
    name: str
    version: Version
    flaw: str

    def __str__(self) -> str:
        return f"{self.name} {self.version} was passed over, as pip does: its METADATA {self.flaw}"


class NewerSource(NamedTuple):
    name: str
    newer: Version
    taken: Version

    def __str__(self) -> str:
        return (
            f"{self.name} {self.taken} was checked, but pip would build {self.newer} from source,"
            " since that has no wheel for this machine"
        )


Remark = Unhonoured | SkippedSource | IndexesFrom | UnbuiltSource | Undated | PassedOver | NewerSource
