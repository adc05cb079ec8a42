"""This module defines what the commands return, as plain frozen values.

A `Report` has a `TargetReport` for each wheel, and that has a `Finding` for each cause of failure or doubt.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]

# Reports put these before a version or a machine. The usual ones need no title.
_PYTHON_TITLES = {"cp": "", "py": "", "pp": "PyPy", "gp": "GraalPy"}
_FAMILY_TITLES = {"win": "", "macosx": "macOS", "android": "Android", "ios": "iOS", "pyodide": "Pyodide"}


@dataclass(frozen=True)
class Source:
    """A source is a line of Python in a wheel."""

    file: str
    line: int
    code: str = ""
    foreign: bool = False
    """Whether the file is a dependency's."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class PythonTag(NamedTuple):
    """This record names a Python 3 that a wheel is for."""

    kind: str
    """This is "cp", "pp" or "gp" for CPython, PyPy or GraalPy, and "py" for any."""
    minor: int
    variant: str = ""
    """This is "t" if it is free-threaded. For GraalPy it is GraalPy's own version, such as "_250"."""
    onwards: bool = False
    """Whether later versions serve too."""

    def __str__(self) -> str:
        text = _PYTHON_TITLES.get(self.kind, self.kind) + "3"
        if self.minor:
            text += f".{self.minor}"
        text += self.variant
        if self.onwards:
            text += "+"
        return text


class Port(NamedTuple):
    """A port is a platform tag without its version."""

    family: str
    machine: str

    def __str__(self) -> str:
        family = _FAMILY_TITLES.get(self.family, self.family)
        return f"{family} {self.machine}".strip()


@dataclass(frozen=True)
class Build:
    """This record gives a wheel's place in its release."""

    project: str
    version: str
    pythons: tuple[PythonTag, ...]
    ports: tuple[Port, ...]


class Floor(NamedTuple):
    """A floor is the oldest version of a system or a C library, such as macOS or glibc, that loads some binaries."""

    name: str
    version: tuple[int, ...] = ()
    """This is empty if any version does."""

    @property
    def number(self) -> str:
        return ".".join(map(str, self.version)).removesuffix(".0")

    def __str__(self) -> str:
        return f"{self.name} {self.number}".strip()


@dataclass(frozen=True, kw_only=True)
class Requires:
    """This record says what a wheel's binaries need of a machine, whatever its tag says."""

    floors: tuple[Floor, ...] = ()
    """A floor for each system that it has binaries for."""
    python: str | None = None
    """The oldest Python, such as "3.9"."""
    cpu: str | None = None
    """The processor level, such as "x86-64-v3", or None for the architecture's baseline."""
    gpu: tuple[str, ...] = ()
    """The CUDA code that it holds, such as "sm_80" and "compute_90"."""
    drivers: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    """The other libraries that only `assume` supplies."""
    incomplete: bool = False
    """Whether a library is missing, so that the floors may rise once it is vendored."""

    @property
    def system(self) -> str | None:
        """Return the floors as text, such as "glibc 2.28", or None if there are none."""
        return ", ".join(map(str, self.floors)) or None


class RepairStep(Enum):
    """These are the things that `repair` can do about a finding."""

    VENDOR = auto()
    SHIP_RUNTIME = auto()
    REACH = auto()
    RENAME = auto()
    REWRITE = auto()
    REPAIR_ORIGINAL = auto()
    """Repair the original, in place of another tool."""


@dataclass(frozen=True)
class Remedy:
    """A remedy says what would fix a finding."""

    by_hand: str = ""
    """What the author can do without a repair."""
    repair_step: RepairStep | None = None
    flags: tuple[str, ...] = ()
    """What the repair needs to be told."""


@dataclass(frozen=True)
class Group:
    """A group is what the findings of one cause share. Findings with equal groups are reported as one."""

    summary: str
    """What the first finding's message says of the others."""
    detail: object = None
    """What tells this group from others with the same summary."""


@dataclass(frozen=True)
class Occurrence:
    """An occurrence is a further place where a finding's cause shows."""

    binary: str | None
    library: str | None
    symbols: tuple[str, ...] = ()


class Detail(NamedTuple):
    """A detail is a labelled line of a finding. A subclass marks those that reports treat specially."""

    label: str
    text: str


class SymptomDetail(Detail):
    """This is the error that users see. Reports put it at the top, unless another detail comes before it."""


class ListDetail(Detail):
    """This is one or more lines of a list. Reports print the label only beside the list's first line."""


class SearchDetail(ListDetail):
    """This lists the folders that were searched. They hold for one wheel alone, so a report on a release omits them."""


class SliceDetail(Detail):
    """This names the architectures of a universal2 wheel that have the fault."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A finding is one cause of failure, or of doubt."""

    code: str
    severity: Severity
    message: str
    headline: str | None = None
    """A shorter message for reports that also show `details`, where those repeat a part of `message`."""
    hint: str
    remedy: Remedy = field(default_factory=Remedy)
    """What `hint` was made from, where a repair or the code could fix it."""
    binary: str | None = None
    """The file whose import fails."""
    library: str | None = None
    """The name as `binary` spells it."""
    symbols: tuple[str, ...] = ()
    chain: tuple[str, ...] = ()
    """The files from the one that Python loads down to `binary`."""
    provider: str | None = None
    """The name and version of the distribution that ships the library."""
    source: Source | None = None
    owner: str | None = None
    """The dependency that the fault lies wholly inside; None if it is the target's own."""
    involves: tuple[str, ...] = ()
    """The normalised names of `provider` and `owner`."""
    affects: tuple[str, ...] = ()
    """Every binary that this cause keeps from loading."""
    details: tuple[tuple[str, str], ...] = ()
    """Labelled lines for people: what users see, where the loader searched, the nearest export."""
    build: Build | None = None
    """The wheel that the release lacks, in a finding about the whole run."""
    slices: tuple[str, ...] = ()
    """The architectures that have the fault, in a universal2 wheel."""
    group: Group | None = None
    also: tuple[Occurrence, ...] = ()
    """The other binaries or libraries that have the same cause, and get no finding of their own."""


@dataclass(frozen=True)
class Package:
    """A package is a distribution that is installed beside the target."""

    name: str
    version: str
    file: str
    origin: str = ""
    """The folder or URL that `file` came from, without credentials."""
    supplies_libraries: bool = False
    """Whether the target links to one of its libraries, or opens one."""

    @property
    def pure(self) -> bool:
        return self.file.endswith("-any.whl")


@dataclass(frozen=True)
class Action:
    """An action is one thing that a repair does."""

    kind: str
    subject: str
    reason: str
    origin: str | None = None
    """The file or folder that a vendored one is a copy of."""


@dataclass(frozen=True)
class Repair:
    """This record says what `repair` did to one wheel."""

    actions: tuple[Action, ...] = ()
    output: str | None = None
    """The wheel that was written, or that a dry run would write."""
    written: bool = False
    size_added: int = 0


@dataclass(frozen=True)
class Library:
    """A library is a node of a `Graph`."""

    id: str
    name: str
    origin: str
    """This is "wheel", "dependency", "python", "system", "assumed" or "missing"."""
    provider: str | None = None
    root: bool = False


@dataclass(frozen=True)
class Edge:
    """An edge of a `Graph` leads from a binary to a library that it needs."""

    importer: str
    library: str
    kind: str
    """This is "import", "delay", "weak", "forward" or "symbols"."""
    searched: tuple[str, ...] = ()


@dataclass(frozen=True)
class Graph:
    """A graph shows what loads what."""

    libraries: tuple[Library, ...] = ()
    needs: tuple[Edge, ...] = ()


@dataclass(frozen=True)
class Change:
    """A change is a difference between two releases."""

    kind: str
    """This is "library", "requirement", "module", "floor", "gpu", "export", "finding" or "platform"."""
    change: str
    """This is "added", "removed" or "changed"."""
    subject: str
    detail: str = ""
    symbols: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    """A run is one real load by `verify`, or one command that it ran."""

    subject: str
    loaded: bool | None
    """This is None where Wine lacks a part of Windows that is needed."""
    expected: bool | None
    """Whether the audit says that it loads; None where the audit cannot tell."""
    output: str = ""
    is_command: bool = False
    """Whether `subject` is a command of --run. Then `loaded` says whether it passed."""

    @property
    def disagrees(self) -> bool:
        if self.loaded is None or self.expected is None:
            return False
        return self.loaded != self.expected


@dataclass(frozen=True, kw_only=True)
class TargetReport:
    """This is the result for one wheel, or for one installed distribution."""

    path: str
    ok: bool
    findings: tuple[Finding, ...] = ()
    environment: tuple[Package, ...] = ()
    machine: str | None = None
    """The platform, Python and layout that were modelled."""
    systems: tuple[str, ...] = ()
    """Its operating systems, such as "windows", "linux" or "android"."""
    build: Build | None = None
    requires: Requires | None = None
    notes: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    """What the replay of start-up code could not follow, although it changed no verdict."""
    error: str | None = None
    """Why there is no verdict."""
    skipped: bool = False
    suppressed: int = 0
    """How many findings `ignore` and the baseline removed."""
    graph: Graph | None = None
    repair: Repair | None = None
    changes: tuple[Change, ...] | None = None
    runs: tuple[Run, ...] | None = None


@dataclass(frozen=True)
class Report:
    """This is the result of one call."""

    targets: tuple[TargetReport, ...]
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    """The findings about the run as a whole."""
    strict: bool = False
    """Whether a warning among them fails the run."""
    suppressed: int = 0
    """How many of them `ignore` and the baseline removed."""

    @property
    def ok(self) -> bool:
        has_failure = any(self.strict or finding.severity == "error" for finding in self.findings)
        return not has_failure and all(target.ok for target in self.targets)

    @property
    def exit_code(self) -> int:
        """Return 2 if any target has no verdict, 1 if the run fails, and otherwise 0."""
        if any(target.error for target in self.targets):
            return 2
        if not self.ok:
            return 1
        return 0
