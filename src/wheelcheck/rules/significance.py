"""This module decides what each recorded failure says about the wheel. The manual has the same table.

    an uncaught failure at a certain entry point    an error
    an uncaught failure at an optional one          an error if the file is the wheel's own, else unproven
    a caught failure                                an error if the library is shipped and never loads later,
                                                    else a feature test
    an absent module of another project             an error if the package needs it to import, else optional
    an absent module of the wheel                   an error at a certain entry point, else unproven

If the wheel is left with no native code, every failure to find a file of its own is an error.
"""

from __future__ import annotations

from enum import IntEnum, auto

from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.faults import Absence, Fault, FaultKind
from wheelcheck.loader.trace import Load, LoadKind, Request, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.replay import assumptions
from wheelcheck.replay.recording import ANY_FUNCTION, EntryKind, EntryPoint, Recording, Run
from wheelcheck.systems.base import System
from wheelcheck.systems.known_modules import distribution_for
from wheelcheck.systems.names import leaf, unhashed


class Verdict(IntEnum):
    FEATURE_TEST = auto()
    UNPROVEN = auto()
    COUNTS = auto()


def weigh(system: System, recording: Recording) -> Trace:
    """Return the loads that bear on the wheel. One that is only unproven gets a doubt that says why."""
    machine, judge = system.machine, _Judge(system, recording)
    # Entry points share the loads of their parent packages. Such a load gets the gravest of its verdicts.
    gravest: dict[int, tuple[Verdict, Load]] = {}
    names_asked = set()
    for run in recording.runs:
        for load, (verdict, judged) in zip(run.loads, judge.run(run), strict=True):
            if id(load) not in gravest or verdict > gravest[id(load)][0]:
                gravest[id(load)] = verdict, judged
            if load.request.how is LoadKind.LIBRARY and machine.is_own(load.request.caller):
                names_asked.add(machine.files.fold(leaf(load.root.name if load.root else load.request.name)))
    loads = [load for verdict, load in gravest.values() if verdict is not Verdict.FEATURE_TEST]
    loads += recording.unattended
    if judge.has_no_native_code and not machine.subject.native_candidates and not any(map(_may_fail, loads)):
        loads.append(_nothing_native(machine))
    return Trace(tuple(loads), frozenset(names_asked), recording.products, recording.entries, recording.gaps)


class _Judge:
    def __init__(self, system: System, recording: Recording) -> None:
        self._system, self._machine, self._reached = system, system.machine, recording.reached
        self._loads_own_code = any(map(system.machine.is_own, recording.reached))
        binaries = filter(None, map(system.machine.binary, system.machine.own_binaries))
        self._has_unloaded_libraries = not self._loads_own_code and any(not binary.program for binary in binaries)
        self.has_no_native_code = _has_no_native_code(system.machine, recording)
        extensions = [run for run in recording.runs if run.entry.kind is EntryKind.EXTENSION]
        self._no_extension_imports = bool(extensions) and all(map(_lacks_other_project, extensions))
        self._always_missed = _always_missed(recording)
        failures = [load for run in recording.runs for load in run.loads if load.failure and not load.condition]
        self._lacks_own_library = any(not _is_of_module(load) and self._asks_for_own_file(load) for load in failures)

    def run(self, run: Run) -> list[tuple[Verdict, Load]]:
        """Judge each load of a run, and return it as it is to be reported."""
        loaded: dict[str, bool] = {}
        for load in run.loads:
            if load.root and not (load.request.caught and load.failure):
                loaded[_stem(load.root.name)] = loaded.get(_stem(load.root.name)) or isinstance(load.root, File)
        entry = run.entry
        if entry.kind is EntryKind.PUBLIC_CALL and any(self._machine.is_own(load.root) for load in run.loads):
            # Users must call the function that loads the wheel's own library, as surely as they import the package.
            entry = entry._replace(kind=EntryKind.LOADER_CALL)
        judged, fold = [], self._machine.files.fold
        absent: set[tuple[object, str]] = set()
        for load in run.loads:
            if not load.request.caught:
                absent.update((load.root, fold(leaf(f.library))) for f in load.faults if f.kind is FaultKind.ABSENT)
        # Had a caught load worked, its libraries would be in the process. To miss one later only follows from that.
        nearly_loaded: set[str] = set()
        for load in run.loads:
            verdict = self._verdict(entry, load, loaded)
            faults = [
                f for f in load.faults if f.kind is not FaultKind.ABSENT or fold(leaf(f.library)) not in nearly_loaded
            ]
            if load.request.caught and load.failure and load.root and not load.condition:
                files = [load.root, *(link.provider for link in load.links)]
                found = {fold(file.basename) for file in files if isinstance(file, File)}
                # If a retry lacks what this load had found, then this failure is the true cause.
                if any((load.root, name) in absent for name in found):
                    verdict = Verdict.COUNTS
                if verdict is Verdict.COUNTS:
                    nearly_loaded |= found
            if load.root and len(faults) < len(load.faults):
                load = load._replace(faults=tuple(faults))
            if verdict is Verdict.UNPROVEN and not load.condition:
                action = "need it" if load.request.caught else run.entry.action
                load = load._replace(condition=frozenset({Doubt(f"whether users {action}")}))
            judged.append((verdict, load))
        return judged

    def _verdict(self, entry: EntryPoint, load: Load, loaded: dict[str, bool]) -> Verdict:
        """`loaded` has the stem of each library that the run loads, and tells whether that is an installed file."""
        machine = self._machine
        if any(self._system.is_spare_build(fault.library) for fault in load.faults):
            return Verdict.FEATURE_TEST
        if not _may_fail(load):
            # What a call loads from elsewhere is nothing that the wheel needs of every machine.
            return Verdict.FEATURE_TEST if entry.is_call and not machine.is_own(load.root) else Verdict.COUNTS
        if load.request.caught:
            return self._caught(entry, load, loaded)
        if _is_of_module(load):
            return self._absent_module(entry, load)
        fault = load.faults[0]
        if entry.is_call and fault.kind is FaultKind.NO_FUNCTION and self._always_missed.isdisjoint(fault.symbols):
            # Only some calls need the function, so they may be meant for another build of the library.
            return Verdict.FEATURE_TEST if ANY_FUNCTION in fault.symbols else Verdict.UNPROVEN
        return Verdict.COUNTS if entry.is_certain else self._optional(entry, load)

    def _caught(self, entry: EntryPoint, load: Load, loaded: dict[str, bool]) -> Verdict:
        stem = _stem(load.root.name if load.root else load.request.name)
        # The system's copy makes up for a library that is absent, and not for one that is shipped and fails.
        if load.failure and stem in loaded and (loaded[stem] or not load.root):
            return Verdict.FEATURE_TEST
        if load.faults[0].kind in (FaultKind.NO_FUNCTION, FaultKind.NO_FOLDER):
            return Verdict.FEATURE_TEST
        if entry.is_call:
            if self._machine.is_own(load.root):
                return self._optional(entry, load)
        elif load.root or self._is_shipped(load):
            return Verdict.COUNTS
        if self._loads_own_code or not self._asks_for_own_file(load):
            return Verdict.FEATURE_TEST
        if _is_of_module(load) and self._lacks_own_library:
            # The missing library explains why the wheel has no native code.
            return Verdict.FEATURE_TEST
        if self.has_no_native_code or self._is_shipped(load):
            return Verdict.COUNTS
        return Verdict.UNPROVEN if self._has_unloaded_libraries else Verdict.FEATURE_TEST

    def _optional(self, entry: EntryPoint, load: Load) -> Verdict:
        machine = self._machine
        if assumptions.is_second_try(machine, load, self._reached):
            return Verdict.FEATURE_TEST
        if assumptions.caller_may_prepare_search(machine, entry, load):
            return Verdict.UNPROVEN
        if machine.is_own(load.root) or self._is_shipped(load):
            return Verdict.COUNTS
        if assumptions.is_for_other_machines(machine, load):
            return Verdict.FEATURE_TEST
        # A public function that fails before any of the wheel's libraries loads is most likely their loader.
        is_only_loader = entry.kind is EntryKind.PUBLIC_CALL and self._has_unloaded_libraries
        return Verdict.COUNTS if self.has_no_native_code or is_only_loader else Verdict.UNPROVEN

    def _absent_module(self, entry: EntryPoint, load: Load) -> Verdict:
        fault, caller = load.faults[0], load.request.caller
        if caller and caller.name.endswith((".pth", ".start")):
            # Python prints an error in such a line, and goes on.
            return Verdict.FEATURE_TEST
        if fault.detail is not Absence.NOT_INSTALLED:
            if entry.is_certain or (self.has_no_native_code and self._asks_for_own_file(load)):
                return Verdict.COUNTS
            if "." not in fault.library and not fault.library.startswith("_"):
                # This name was taken for the wheel's own only because the importer's folder is on `sys.path`. It may
                # as well be another project's, as in the scripts of onnxruntime.
                return Verdict.FEATURE_TEST
            # A wheel may ship the wrapper of a back end that it does not build, as kivy does.
            return Verdict.UNPROVEN
        if entry.kind in (EntryKind.PACKAGE, EntryKind.REQUESTED):
            return Verdict.COUNTS
        # An extension may be an add-on for users who install an extra, unless it is all that the wheel has.
        if (
            entry.kind is EntryKind.EXTENSION
            and distribution_for(fault.library) not in self._machine.subject.metadata.required_names
        ):
            if self._no_extension_imports:
                return Verdict.COUNTS
            if fault.chain:
                return Verdict.UNPROVEN
        return Verdict.FEATURE_TEST

    def _is_shipped(self, load: Load) -> bool:
        """Tell whether the library that was asked for lies elsewhere in the distribution that asks."""
        caller, name = load.request.caller, leaf(load.request.name)
        if caller is None or _is_of_module(load):
            return False
        files = self._machine.files
        copies = files.named(name) or files.named(name + self._machine.target.platform.library_suffix)
        if not copies and not self._loads_own_code and self._asks_for_own_file(load):
            copies = [f for f in self._machine.own_binaries if _stem(f.name) == _stem(name) and self._machine.binary(f)]
        return any(copy.owner.name == caller.owner.name for copy in copies)

    def _asks_for_own_file(self, load: Load) -> bool:
        machine, fault, name = self._machine, load.faults[0], load.request.name
        if not machine.is_own(load.request.caller):
            return False
        if fault.kind is FaultKind.NO_MODULE:
            return fault.detail is not Absence.NOT_INSTALLED
        return bool(machine.files.in_site(name)) and machine.target.platform.library_suffix in leaf(name).lower()


def _may_fail(load: Load) -> bool:
    return any(fault.fatal for fault in load.faults)


def _is_of_module(load: Load) -> bool:
    return load.faults[0].kind is FaultKind.NO_MODULE


def _always_missed(recording: Recording) -> set[str]:
    """Return the functions that are looked up in vain by every run that loads their library."""
    by_library: dict[object, set[str]] = {}
    for run in recording.runs:
        missed: dict[object, set[str]] = {}
        for load in run.loads:
            if not (load.failure and load.failure.kind is FaultKind.NO_FUNCTION):
                missed.setdefault(load.root, set())
            elif load.root in missed and not load.condition:
                missed[load.root].update(load.failure.symbols)
        for library, symbols in missed.items():
            by_library[library] = by_library.get(library, symbols) & symbols
    return set[str]().union(*by_library.values()) - {ANY_FUNCTION}


def _lacks_other_project(run: Run) -> bool:
    return any(
        load.failure and load.failure.detail is Absence.NOT_INSTALLED and not load.request.caught for load in run.loads
    )


def _stem(path: str) -> str:
    return leaf(path).lower().partition(".")[0].removeprefix("lib")


def _has_no_native_code(machine: Machine, recording: Recording) -> bool:
    """Tell whether the wheel promises native code for this platform, and has none left but vendored libraries."""
    if not recording.is_whole or (machine.target.portable and not machine.own_binaries):
        return False
    for file in machine.own_binaries:
        is_vendored = unhashed(file.name) != leaf(file.name).lower()
        if machine.binary(file) and (file in recording.reached or not is_vendored):
            return False
    is_facade = not machine.own_binaries and any(_is_facade_for(machine, run) for run in recording.runs)
    return not (is_facade or machine.setup.host)


def _is_facade_for(machine: Machine, run: Run) -> bool:
    """Tell whether the wheel loads a dependency's library itself, or imports another wheel of the same project."""
    project = machine.subject.name
    for load in run.loads:
        if isinstance(load.root, File):
            owner = load.root.owner.name
            asked = load.request.how is LoadKind.LIBRARY and machine.is_own(load.request.caller)
            if asked or owner.startswith(f"{project}-") or project.startswith(f"{owner}-"):
                return True
    return False


def _nothing_native(machine: Machine) -> Load:
    """A wheel is tagged for a platform because of native code, so one without any has most likely lost it."""
    paths = {file.relative for file in machine.subject.files if file.scheme == "site"}
    for path in sorted(paths):
        module = path.removesuffix(".pyi").removesuffix("/__init__").replace("/", ".")
        if path.endswith(".pyi") and path[:-1] not in paths and module.isidentifier():
            # A type stub at the top level, without its module, says what was lost.
            return Load(
                Request(module, LoadKind.IMPORT),
                None,
                (),
                (Fault(FaultKind.NO_MODULE, module, (), detail=Absence.STUB),),
            )
    doubt = Doubt("whether the build left a library out")
    fault = Fault(FaultKind.NOT_FOUND, "", (), detail=Absence.NOTHING_NATIVE, doubts=frozenset({doubt}))
    return Load(Request("", LoadKind.LIBRARY), None, (), (fault,))
