"""Where interpreted code meets the loader, and what is blamed when it gives up."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import takewhile
from typing import NoReturn

from wheelcheck.interpreter.language.errors import exception, may_catch, throw
from wheelcheck.interpreter.language.runtime import Runtime, Search, Way
from wheelcheck.interpreter.language.values import Instance, Unknown
from wheelcheck.loader.doubts import CERTAIN, PathCondition
from wheelcheck.loader.faults import Fault, Kind, Unseen, Vain
from wheelcheck.loader.gaps import Effect
from wheelcheck.loader.symptoms import error_number, symptom
from wheelcheck.loader.trace import How, Load, Request
from wheelcheck.machine.distribution import File
from wheelcheck.systems.names import leaf

_LIBRARY_SUFFIX = re.compile(r"\.(dll|so|dylib)\b")
_NOT_FOUND = 126
_STEPS_A_SEARCH = 40
_NO_SUCH_NAME = object()


class RestartError(Exception):
    """A failure that was caught has turned out to end the process. The scenario starts again, and passes over it."""


def no_such_name(name: str, package: str | None = None) -> Instance:
    """The error of `from package import name`."""
    error = exception(ImportError, f"cannot import name {name!r}" + f" from {package!r}" * bool(package), name=package)
    error.payload = _NO_SUCH_NAME
    return error


def _placed(rt: Runtime, request: Request, *, caught: bool) -> Request:
    frame = rt.caller()
    return request._replace(source=rt.source(frame), caller=frame.code.file if frame else None, caught=caught)


def _identity(load: Load) -> object:
    return load.request.source, load.failure and (load.failure.kind, load.failure.library)


def _attempt(rt: Runtime, make: Callable[[bool], Load], survives: Callable[[Load], bool], *, caught: bool) -> Load:
    """A failure that the code cannot survive is recorded, and the run goes on as if it were mended."""
    load = make(caught)
    if caught and load.failure and (_identity(load) in rt.passed_over or not survives(load)):
        rt.process.loads.pop()
        load = make(False)
    rt.searches.append(Search(load.request.name, not failed(load), rt.process.context, load))
    return load


def failed(load: Load) -> bool:
    """Whether the program sees it fail."""
    return load.request.caught and load.failure is not None


def try_load(rt: Runtime, request: Request) -> Load:
    """A load that tells of failure by its result."""
    load = _attempt(rt, lambda caught: rt.process.load(_placed(rt, request, caught=caught)), bool, caught=True)
    rt.last_error = error_number(rt.target.platform, load.failure.kind) if load.failure and failed(load) else 0
    return load


def load_or_raise(rt: Runtime, request: Request, kind: type[BaseException]) -> Load:
    def error_of(load: Load) -> Instance:
        assert load.failure is not None
        text = symptom(rt.target.platform, load.failure, request.how, request.name) or ""
        text, number = text.removeprefix(f"{kind.__name__}: "), error_number(rt.target.platform, load.failure.kind)
        if request.how is How.IMPORT:
            error = exception(kind, text, msg=text, name=Unknown("the name in an error"), path=request.name)
        elif number == _NOT_FOUND:
            error = exception(FileNotFoundError, text, winerror=None, errno=None, strerror=None)
        else:
            error = exception(kind, text, **{"winerror": number} if number else {"errno": None})
        error.payload = load
        return error

    # ctypes raises this subclass for the commonest failure.
    caught = may_catch(rt, exception(FileNotFoundError if kind is OSError else kind))
    load = _attempt(
        rt,
        lambda condition: rt.process.load(_placed(rt, request, caught=condition)),
        lambda failure: may_catch(rt, error_of(failure)),
        caught=caught,
    )
    if failed(load):
        throw(rt, error_of(load))
    return load


def record(rt: Runtime, fault: Fault, *, caught: bool = False) -> Load:
    """A failure that comes from no load."""
    root = fault.file if isinstance(fault.file, File) else None
    request = _placed(rt, Request(fault.library, How.LIBRARY), caught=caught)
    rt.process.loads.append(load := Load(request, root, (), (fault,), rt.process.context))
    return load


def fault_or_raise(rt: Runtime, fault: Fault, error: Instance) -> None:
    """Returns if the error would end the process: the fault is recorded, and the run goes on as if it were mended."""
    load = _attempt(rt, lambda caught: record(rt, fault, caught=caught), bool, caught=may_catch(rt, error))
    if failed(load):
        error.payload = load
        throw(rt, error)


def fault_or_tell(rt: Runtime, fault: Fault) -> bool:
    """A test that tells of failure by its result. False if that ends the process, and so is passed over."""
    return failed(_attempt(rt, lambda caught: record(rt, fault, caught=caught), bool, caught=True))


def load_unknown(rt: Runtime, path: Unknown, by: str, *, caught: bool) -> None:
    """A library is loaded, and it is not known which."""
    rt.gap(Effect.LIBRARY, f"the library given to {by} depends on {path.reason}", path)
    frame = rt.caller()
    if frame and rt.machine.is_own(frame.code.file) and not derailed(rt):
        gap = rt.process.gaps[-1]
        # A caught load that can be none of the installed files only tests what the machine has.
        if not caught or gap.candidates(rt.machine):
            pattern, doubts = f"{path.prefix}*{path.suffix}", frozenset({gap.doubt})
            record(rt, Fault(Kind.NOT_FOUND, pattern, (), detail=Vain.UNKNOWN_PATH, doubts=doubts))


def searched(rt: Runtime, path: str, way: Way, *, found: bool) -> None:
    rt.spend(_STEPS_A_SEARCH)
    if way is not Way.PROBE or _LIBRARY_SUFFIX.search(path.lower().rpartition(rt.files.paths.sep)[2]):
        rt.searches.append(Search(path, found, rt.process.context, way=way))


def may_make(rt: Runtime, place: str | Unknown) -> None:
    """Code that is not modelled may write this file."""
    if isinstance(place, str) and _LIBRARY_SUFFIX.search(name := leaf(place)) and not rt.files.get(place):
        rt.process.perhaps_made[name] = rt.doubt(f"whether the code makes {name}")


def just_failed(rt: Runtime) -> bool:
    """Whether the subject's last few statements have searched in vain, so that a helper may now give up."""
    frame = next((frame for frame in reversed(rt.frames) if frame.module), None)
    if frame is None or not rt.machine.is_own(frame.code.file):
        return False
    in_vain = takewhile(lambda search: not search.found, reversed(rt.searches[frame.marks[1] :]))
    return any(search.way in (Way.LOAD, Way.PROBE, Way.LOOKUP) for search in in_vain)


def derailed(rt: Runtime) -> bool:
    """Whether the real process would have ended by now, with a variable or a library left unset."""
    return any(search.way is Way.END for search in rt.searches)


# Blame.


def give_up(rt: Runtime, error: Instance) -> NoReturn:
    """Code raises an error that nothing catches. If it is for want of a library, that search was no feature test."""
    # An earlier error that no `raise` and no search explains may be a model's, and hides nothing.
    explained = any(search.way is Way.END and (search.found or search.doubt) for search in rt.searches)
    search = None if explained else _suspect(rt, error)
    doubts = rt.process.context - search.condition if search else CERTAIN
    blamed = search is not None and not any(doubt.unlikely for doubt in doubts) and _blame(rt, search, doubts)
    if not rt.process.context:
        deliberate = rt.doubt(f"the code raises {error.cls.name}") if error is rt.raised else None
        rt.searches.append(Search(error.cls.name, blamed, CERTAIN, way=Way.END, doubt=deliberate))
    rt.flow.exit(rt.flow.process)


def _suspect(rt: Runtime, error: Instance) -> Search | None:
    if isinstance(error.payload, Load):
        return next((search for search in reversed(rt.searches) if search.load is error.payload), None)
    if not rt.frames:
        return None
    handled = rt.frames[-1].handling
    if type(handled) is Instance and isinstance(handled.payload, Load) and not _is_of_loader(handled.payload):
        # The handler of a failed import raises an error in its own words.
        return _suspect(rt, handled)
    module = next((frame for frame in reversed(rt.frames) if frame.module), rt.frames[0])
    failures: list[Search] = []
    for position in range(len(rt.searches) - 1, module.marks[0] - 1, -1):
        search = rt.searches[position]
        is_library = search.load is not None and search.load.request.how is How.LIBRARY
        if search.found and search.load and is_library and isinstance(search.load.root, File):
            break
        if search.found and search.way is Way.PROBE and (failures or rt.files.in_site(search.path)):
            break
        if search.found or search.way is Way.END or _was_lived_with(rt, search):
            continue
        # A raise that may not happen is laid only at the door of a search just before it.
        certain = rt.process.context <= search.condition
        recent = position >= (module if certain else rt.frames[-1]).marks[1]
        about_library = search.way is not Way.LISTING and (search.load is None or _is_of_loader(search.load))
        if (recent and about_library) or (certain and (recent or about_library or not search.load)):
            failures.insert(0, search)
    if error.payload is _NO_SUCH_NAME:
        # A failed load may leave a name unset. A look into a folder is too weak a hint for that.
        failures = [search for search in failures if search.way is not Way.LISTING]
    return min(failures, key=lambda search: _rank(rt, search), default=None)


def _was_lived_with(rt: Runtime, search: Search) -> bool:
    """Whether a module that has since finished went without another project's module."""
    load = search.load
    if load is None or load.faults[0].kind is not Kind.NO_MODULE or "." in search.path:
        return False
    return all(frame.code.file is not load.request.caller for frame in rt.frames)


def _is_of_loader(load: Load) -> bool:
    return load.faults[0].kind not in (Kind.NO_MODULE, Kind.NO_FUNCTION) and load.request.how is How.LIBRARY


def _rank(rt: Runtime, search: Search) -> tuple[bool, ...]:
    """A file that is there and does not load comes first, then the place where the wheel should have had one."""
    load, suffix = search.load, rt.target.platform.library_suffix
    return (
        not (load and load.root and load.faults[0].kind is not Kind.NO_FUNCTION),
        search.way is Way.LISTING,
        suffix not in search.path.lower(),
        rt.files.in_site(search.path) is None,
        load is None,
    )


def _blame(rt: Runtime, search: Search, doubts: PathCondition) -> bool:
    load, files = search.load, rt.files
    if load and not doubts and _identity(load) not in rt.passed_over:
        rt.passed_over.add(_identity(load))
        raise RestartError
    if load:
        rt.process.loads.append(
            load._replace(request=load.request._replace(caught=False), condition=rt.process.context)
        )
    elif search.way is Way.LOOKUP:
        record(rt, Fault(Kind.ABSENT, search.path, (), link="lookup", detail=Unseen.FIND_LIBRARY))
    elif search.way is Way.PROBE and files.in_site(search.path) and not set(search.path) & set("*?["):
        rt.process.load(_placed(rt, rt.process.ctypes_request(search.path, None, None), caught=False))
    elif search.way is Way.PROBE or rt.is_loading():
        record(
            rt, Fault(Kind.NOT_FOUND, search.path, (), detail=Vain.PROBE if search.way is Way.PROBE else Vain.LISTING)
        )
    else:
        return False
    return True
