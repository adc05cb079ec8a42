"""What the commands return: plain, frozen values."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Source:
    """A line of Python in a wheel."""

    file: str
    line: int
    code: str = ""
    foreign: bool = False
    """Whether the file is a dependency's."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class PythonTag(NamedTuple):
    """A Python 3 that a wheel is for."""

    kind: str
    """"cp", "pp" or "gp" for CPython, PyPy or GraalPy, and "py" for any."""
    minor: int
    variant: str = ""
    """"t" if it is free-threaded. For GraalPy its own version, such as "_250"."""
    onwards: bool = False
    """Whether later versions serve too."""

    def __str__(self) -> str:
        name = {"cp": "", "py": "", "pp": "PyPy", "gp": "GraalPy"}.get(self.kind, self.kind)
        return f"{name}3{f'.{self.minor}' if self.minor else ''}{self.variant}{'+' * self.onwards}"


class Port(NamedTuple):
    """A platform tag without its version."""

    family: str
    machine: str

    def __str__(self) -> str:
        family = {"win": "", "macosx": "macOS", "android": "Android", "ios": "iOS", "pyodide": "Pyodide"}.get(
            self.family, self.family
        )
        return f"{family} {self.machine}".strip()


@dataclass(frozen=True)
class Build:
    """A wheel's place in its release."""

    project: str
    version: str
    pythons: tuple[PythonTag, ...]
    ports: tuple[Port, ...]


class Floor(NamedTuple):
    """The oldest version that serves, of a system or a C library, such as "macOS" or "glibc"."""

    name: str
    version: tuple[int, ...] = ()
    """Empty if any does."""

    @property
    def number(self) -> str:
        return ".".join(map(str, self.version)).removesuffix(".0")

    def __str__(self) -> str:
        return f"{self.name} {self.number}".strip()


@dataclass(frozen=True, kw_only=True)
class Requires:
    """What a wheel's binaries need of a machine, whatever its tag says."""

    floors: tuple[Floor, ...] = ()
    """One for each system that it has binaries for."""
    python: str | None = None
    """The oldest, such as "3.9"."""
    cpu: str | None = None
    """Such as "x86-64-v3"; None for the architecture's baseline."""
    gpu: tuple[str, ...] = ()
    """The CUDA code that it holds, such as "sm_80" and "compute_90"."""
    drivers: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    """The other libraries that only `assume` supplies."""
    incomplete: bool = False
    """Whether a library is missing, so that the floors may rise once it is vendored."""

    @property
    def system(self) -> str | None:
        """Such as "glibc 2.28"."""
        return ", ".join(map(str, self.floors)) or None


class Mend(Enum):
    """What `repair` would do about a finding."""

    VENDOR = auto()
    SHIP_RUNTIME = auto()
    REACH = auto()
    RENAME = auto()
    REWRITE = auto()
    REDO = auto()
    """Repair the original, in place of another tool."""


@dataclass(frozen=True)
class Remedy:
    """What would mend a finding."""

    by_hand: str = ""
    """What the author can do without a repair."""
    mend: Mend | None = None
    flags: tuple[str, ...] = ()
    """What the repair needs to be told."""


@dataclass(frozen=True)
class Group:
    """What the findings of one cause share. Those with equal groups are reported as one."""

    summary: str
    """What the first finding's message says of the others."""
    detail: object = None
    """What tells this group from others with the same summary."""


@dataclass(frozen=True)
class Occurrence:
    """A further place where a finding's cause shows."""

    binary: str | None
    library: str | None
    symbols: tuple[str, ...] = ()


class Detail(NamedTuple):
    """A labelled line of a finding. Most are plain pairs; a subclass marks those that are treated specially."""

    label: str
    text: str


class SymptomDetail(Detail):
    """The error that users see. Reports put it at the top, unless another detail comes before it."""


class ListDetail(Detail):
    """One or more lines of a list. Reports print the label only beside the list's first line."""


class SearchDetail(ListDetail):
    """The folders that the loader searched. They hold for one wheel alone, so a report on a release omits them."""


class SliceDetail(Detail):
    """The architectures of a universal2 wheel that have the fault."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One cause of failure, or of doubt."""

    code: str
    severity: Severity
    message: str
    headline: str | None = None
    """A shorter message for reports that also show `details`, where those repeat a part of `message`."""
    hint: str
    remedy: Remedy = field(default_factory=Remedy)
    """What `hint` was made from, where a repair or the code could mend it."""
    binary: str | None = None
    """The file whose import fails."""
    library: str | None = None
    """The name as `binary` spells it."""
    symbols: tuple[str, ...] = ()
    chain: tuple[str, ...] = ()
    """From what Python loads down to `binary`."""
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
    """Of a finding about the whole run: the wheel that it lacks."""
    slices: tuple[str, ...] = ()
    """Of a universal2 wheel: the architectures that have the fault."""
    group: Group | None = None
    also: tuple[Occurrence, ...] = ()
    """The other binaries or libraries that have the same cause, and get no finding of their own."""


@dataclass(frozen=True)
class Package:
    """A distribution that is installed beside the target."""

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
    """One thing that a repair does."""

    kind: str
    subject: str
    reason: str
    origin: str | None = None
    """The file or folder that a vendored one is a copy of."""


@dataclass(frozen=True)
class Repair:
    """What `repair` did to one wheel."""

    actions: tuple[Action, ...] = ()
    output: str | None = None
    """The wheel that was written, or that a dry run would write."""
    written: bool = False
    size_added: int = 0


@dataclass(frozen=True)
class Library:
    """A node of the graph of what loads what."""

    id: str
    name: str
    origin: str
    """"wheel", "dependency", "python", "system", "assumed" or "missing"."""
    provider: str | None = None
    root: bool = False


@dataclass(frozen=True)
class Edge:
    """An edge of that graph."""

    importer: str
    library: str
    kind: str
    """"import", "delay", "weak", "forward" or "symbols"."""
    searched: tuple[str, ...] = ()


@dataclass(frozen=True)
class Graph:
    """What loads what."""

    libraries: tuple[Library, ...] = ()
    needs: tuple[Edge, ...] = ()


@dataclass(frozen=True)
class Change:
    """A difference between two releases."""

    kind: str
    """"library", "requirement", "module", "floor", "gpu", "export", "finding" or "platform"."""
    change: str
    """"added", "removed" or "changed"."""
    subject: str
    detail: str = ""
    symbols: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    """One real load by `verify`, or one command that it ran."""

    subject: str
    loaded: bool | None
    """None where Wine lacks a part of Windows that is needed."""
    expected: bool | None
    """Whether the audit says that it loads; None where the audit cannot tell."""
    output: str = ""
    is_command: bool = False
    """Whether `subject` is a command of --run. Then `loaded` says whether it passed."""

    @property
    def disagrees(self) -> bool:
        return {self.loaded, self.expected} == {True, False}


@dataclass(frozen=True, kw_only=True)
class TargetReport:
    """The result for one wheel, or for one installed distribution."""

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
    """The result of one call."""

    targets: tuple[TargetReport, ...]
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Those about the run as a whole."""
    strict: bool = False
    """Whether a warning among them fails the run."""
    suppressed: int = 0
    """How many of them `ignore` and the baseline removed."""

    @property
    def ok(self) -> bool:
        broken = any(self.strict or finding.severity == "error" for finding in self.findings)
        return not broken and all(target.ok for target in self.targets)

    @property
    def exit_code(self) -> int:
        return 2 if any(target.error for target in self.targets) else int(not self.ok)
