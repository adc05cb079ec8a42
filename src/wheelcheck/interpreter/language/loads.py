"""This module is where interpreted code meets the loader.

    try:
        ctypes.CDLL("fast.dll")     # This fails and is caught, so OSError is raised in the program.
    except OSError:
        ctypes.CDLL("core.dll")     # This fails and nothing catches it, so a real process would end here.

Both loads are recorded. After the second, the replay continues as if it had worked, so that one run shows every fault.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from wheelcheck.interpreter.language.errors import exception, may_catch, throw
from wheelcheck.interpreter.language.runtime import Runtime, Search, SearchKind
from wheelcheck.interpreter.language.values import Instance, Unknown
from wheelcheck.loader.faults import Absence, Fault, FaultKind
from wheelcheck.loader.gaps import Effect
from wheelcheck.loader.symptoms import error_number, symptom
from wheelcheck.loader.trace import Load, LoadKind, Request
from wheelcheck.machine.distribution import File
from wheelcheck.systems.names import leaf

_LIBRARY_SUFFIX = re.compile(r"\.(dll|so|dylib)\b")
_ERROR_MOD_NOT_FOUND = 126
_STEPS_FOR_A_SEARCH = 40
NO_SUCH_NAME = object()
"""This is the payload of the error that `from package import name` raises."""


def no_such_name(name: str, package: str | None = None) -> Instance:
    """Returns the error that `from package import name` raises if the package lacks the name."""
    message = f"cannot import name {name!r}"
    if package:
        message += f" from {package!r}"
    error = exception(ImportError, message, name=package)
    error.payload = NO_SUCH_NAME
    return error


def from_caller(rt: Runtime, request: Request, *, caught: bool) -> Request:
    """Returns the request with the file and the line that make it."""
    frame = rt.caller()
    caller = frame.code.file if frame else None
    return request._replace(source=rt.source(frame), caller=caller, caught=caught)


def identity(load: Load) -> object:
    """Returns a key by which a later round of the replay recognises the same failure."""
    if load.failure is None:
        return load.request.source, None
    return load.request.source, (load.failure.kind, load.failure.library)


def _attempt(
    rt: Runtime, make: Callable[[bool], Load], *, caught: bool, survives: Callable[[Load], bool] | None = None
) -> Load:
    """Makes a load, and makes it again as an uncaught one if its failure turns out to end the process.

    `make` records the load, and is told whether it is caught. `survives` asks the handlers about the actual error.
    """
    load = make(caught)
    if caught and load.failure:
        ends_process = identity(load) in rt.passed_over or (survives is not None and not survives(load))
        if ends_process:
            rt.process.loads.pop()
            load = make(False)
    rt.searches.append(Search(load.request.name, not failed(load), rt.process.path_condition, load))
    return load


def failed(load: Load) -> bool:
    """Tells whether the program sees the load fail. It does not see a failure that the replay continues after."""
    return load.request.caught and load.failure is not None


def try_load(rt: Runtime, request: Request) -> Load:
    """Makes a load that reports failure by its result, as `LoadLibrary` does."""

    def make(caught: bool) -> Load:
        return rt.process.load(from_caller(rt, request, caught=caught))

    load = _attempt(rt, make, caught=True)
    rt.last_error = 0
    if load.failure and failed(load):
        rt.last_error = error_number(rt.target.platform, load.failure.kind)
    return load


def load_or_raise(rt: Runtime, request: Request, kind: type[BaseException]) -> Load:
    """Makes a load that reports failure by raising `kind` in the program, as `ctypes.CDLL` and `import` do."""

    def make(caught: bool) -> Load:
        return rt.process.load(from_caller(rt, request, caught=caught))

    def survives(failure: Load) -> bool:
        return may_catch(rt, _error_of(rt, failure, request, kind))

    # ctypes raises a subclass of OSError for the commonest failure.
    likely_error = exception(FileNotFoundError if kind is OSError else kind)
    load = _attempt(rt, make, caught=may_catch(rt, likely_error), survives=survives)
    if failed(load):
        throw(rt, _error_of(rt, load, request, kind))
    return load


def _error_of(rt: Runtime, load: Load, request: Request, kind: type[BaseException]) -> Instance:
    """Returns the exception that Python raises for a failed load, with the attributes that handlers look at."""
    assert load.failure is not None
    on_musl = rt.target.family == "musllinux"
    text = symptom(rt.target.platform, load.failure, request.how, request.name, musl=on_musl) or ""
    text = text.removeprefix(f"{kind.__name__}: ")
    number = error_number(rt.target.platform, load.failure.kind)
    if request.how is LoadKind.IMPORT:
        error = exception(kind, text, msg=text, name=Unknown("the name in an error"), path=request.name)
    elif number == _ERROR_MOD_NOT_FOUND:
        error = exception(FileNotFoundError, text, winerror=None, errno=None, strerror=None)
    elif number:
        error = exception(kind, text, winerror=number)
    else:
        error = exception(kind, text, errno=None)
    error.payload = load
    return error


def record(rt: Runtime, fault: Fault, *, caught: bool = False) -> Load:
    """Records a failure that does not come from the loader, such as an absent module."""
    root = fault.file if isinstance(fault.file, File) else None
    request = from_caller(rt, Request(fault.library, LoadKind.LIBRARY), caught=caught)
    load = Load(request, root, (), (fault,), rt.process.path_condition)
    rt.process.loads.append(load)
    return load


def fault_or_raise(rt: Runtime, fault: Fault, error: Instance) -> None:
    """Records a fault, and raises its error if the program may catch that. Otherwise the replay continues."""
    load = _attempt(rt, lambda caught: record(rt, fault, caught=caught), caught=may_catch(rt, error))
    if failed(load):
        error.payload = load
        throw(rt, error)


def record_failed_test(rt: Runtime, fault: Fault) -> bool:
    """Records a fault that the program learns of by a result, such as that of `find_spec`.

    Returns False if an earlier round showed that the program then gives up, so that it must be told of success.
    """
    load = _attempt(rt, lambda caught: record(rt, fault, caught=caught), caught=True)
    return failed(load)


def load_unknown(rt: Runtime, path: Unknown, by: str, *, caught: bool) -> None:
    """Records that the function `by` loads a library whose path is not known."""
    rt.gap(Effect.LIBRARY, f"the library given to {by} depends on {path.reason}", path)
    frame = rt.caller()
    if frame is None or not rt.machine.is_own(frame.code.file) or _has_ended(rt):
        return
    gap = rt.process.gaps[-1]
    # A caught load that can be none of the installed files only tests what the machine has.
    if not caught or gap.candidates(rt.machine):
        pattern = f"{path.prefix}*{path.suffix}"
        record(rt, Fault(FaultKind.NOT_FOUND, pattern, (), detail=Absence.UNKNOWN_PATH, doubts=frozenset({gap.doubt})))


def _has_ended(rt: Runtime) -> bool:
    """Tells whether a real process would have ended by now, which explains why a variable is unset."""
    return any(search.way is SearchKind.END for search in rt.searches)


def searched(rt: Runtime, path: str, way: SearchKind, *, found: bool) -> None:
    """Notes a look at the file system, which may explain why the code gives up later."""
    rt.spend(_STEPS_FOR_A_SEARCH)
    file_name = path.lower().rpartition(rt.files.paths.sep)[2]
    if way is not SearchKind.PROBE or _LIBRARY_SUFFIX.search(file_name):
        rt.searches.append(Search(path, found, rt.process.path_condition, way=way))


def may_make(rt: Runtime, place: str | Unknown) -> None:
    """Notes that code which is not modelled may write this file, so that its absence proves nothing."""
    if not isinstance(place, str):
        return
    name = leaf(place)
    if _LIBRARY_SUFFIX.search(name) and not rt.files.get(place):
        rt.process.perhaps_made[name] = rt.doubt(f"whether the code makes {name}")


def just_failed(rt: Runtime) -> bool:
    """Tells whether the wheel's last few statements have searched in vain, so that a helper may now give up."""
    module_frames = [frame for frame in rt.frames if frame.module]
    if not module_frames or not rt.machine.is_own(module_frames[-1].code.file):
        return False
    _, recent = module_frames[-1].marks
    for search in reversed(rt.searches[recent:]):
        if search.found:
            return False
        if search.way in (SearchKind.LOAD, SearchKind.PROBE, SearchKind.LOOKUP):
            return True
    return False
