"""This module defines what a list of published wheels holds, and reads and writes it as JSON."""

import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any


class AgreementError(Exception):
    """The tool cannot go on, for a reason that the message gives."""


class System(StrEnum):
    LINUX = "linux"
    WINDOWS = "windows"


class Kind(StrEnum):
    LIBRARY_LEFT_OUT = "library left out"
    EXTENSION_LEFT_OUT = "extension left out"
    LIBRARY_MOVED = "library moved"
    EXPORT_RENAMED = "export renamed"
    REQUIREMENT_DROPPED = "requirement dropped"


@dataclass(frozen=True)
class Fault:
    """A fault is one change to one wheel, after which the entry's code fails on a real loader."""

    kind: Kind
    # The pin of the wheel that is changed. It may be a dependency of the audited one.
    pin: str
    # The file in that wheel. A dropped requirement has none.
    member: str = ""
    # The export that is renamed, or the requirement that is dropped.
    name: str = ""
    # The library's new path, or the export's new name.
    becomes: str = ""
    # What Python said when it failed. This is for the reader, and nothing is compared with it.
    failure: str = ""

    def describe(self) -> str:
        details = [detail for detail in (self.member, self.name) if detail]
        return f"{self.kind}: {', '.join(details)}"


@dataclass(frozen=True)
class KnownError:
    """A known error is true of the published wheel on a clean machine, although the recording machine loads it."""

    code: str
    library: str
    evidence: str


@dataclass
class Entry:
    """An entry is one published package with its dependencies, and the faults that break it."""

    system: System
    python: str
    # Every wheel in the venv, as NAME==VERSION. The first is the one that is audited.
    pins: list[str]
    # The Python code that uses the package.
    code: str
    # Requirements that the package needs and does not declare, so that its users install them by hand.
    companions: list[str] = field(default_factory=list)
    known_errors: list[KnownError] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @property
    def name(self) -> str:
        project = self.pins[0].partition("==")[0]
        return f"{self.system}-{project}"


def read_list(path: Path) -> list[Entry]:
    try:
        return [_read_entry(fields) for fields in json.loads(path.read_bytes())]
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise AgreementError(f"cannot read the list {path}: {type(error).__name__}: {error}") from error


def _read_entry(fields: dict[str, Any]) -> Entry:
    entry = Entry(
        System(fields["system"]), fields["python"], fields["pins"], fields["code"], fields.get("companions", [])
    )
    for known_error in fields.get("known_errors", []):
        entry.known_errors.append(KnownError(**known_error))
    for fault in fields.get("faults", []):
        if fault["pin"] not in entry.pins:
            raise ValueError(f"{entry.name} has a fault in {fault['pin']}, which is not among its pins")
        entry.faults.append(Fault(**fault | {"kind": Kind(fault["kind"])}))
    return entry


def to_json(entry: Entry) -> str:
    """Returns the entry as it stands in a list, where empty fields are left out."""
    return json.dumps(asdict(entry, dict_factory=_without_empty_fields), indent=2)


def _without_empty_fields(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value}
