"""Where interpreted code meets the loader."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from wheelcheck.loader.doubts import Guard
from wheelcheck.loader.faults import Fault, Kind, Unseen
from wheelcheck.loader.symptoms import error_number, symptom
from wheelcheck.loader.trace import How, Load, Request
from wheelcheck.machine.distribution import File
from wheelcheck.startup.values import Frame, Instance, RaisedError

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter

_LIBRARY_SUFFIXES = (".dll", ".so", ".dylib")


class _Event(NamedTuple):
    """A load, or a test whether a library's file exists."""

    path: str
    succeeded: bool
    guard: Guard
    load: Load | None = None
    lookup: bool = False


class Loads:
    def __init__(self, rt: Interpreter) -> None:
        self._rt = rt
        self.events: list[_Event] = []
        self.last_error = 0

    def attempt(self, request: Request, *, guarded: bool) -> Load:
        rt = self._rt
        frame = rt.caller()
        caller = frame.file if frame else None
        load = rt.process.load(request._replace(source=rt.source(frame), caller=caller, guarded=guarded))
        failure = load.failure
        self.last_error = error_number(rt.target.platform, failure.kind) if failure else 0
        self.events.append(_Event(request.name, not (failure and guarded), rt.process.context, load))
        return load

    def require(self, request: Request, error: type[BaseException]) -> None:
        """A load that raises `error` when it fails."""
        rt = self._rt
        # ctypes raises this subclass for the commonest failure.
        likely = FileNotFoundError if error is OSError else error
        load = self.attempt(request, guarded=rt.would_catch(rt.exception(likely)))
        if load.failure and load.request.guarded:
            raised = self._exception(load, error)
            if rt.would_catch(raised):
                raise RaisedError(raised)
            rt.process.give_up(load)

    def _exception(self, load: Load, error: type[BaseException]) -> Instance:
        assert load.failure is not None
        request = load.request
        text = symptom(self._rt.target.platform, load.failure, request.how, request.name) or ""
        text = text.removeprefix(f"{error.__name__}: ")
        not_found = request.how is How.LIBRARY and self.last_error == 126
        winerror = None if not_found else self.last_error
        return self._rt.exception(FileNotFoundError if not_found else error, text, winerror=winerror, msg=text)

    def report(self, fault: Fault) -> None:
        """Record a failure that comes from no load."""
        rt = self._rt
        frame = rt.caller()
        request = Request(fault.library, How.LIBRARY, source=rt.source(frame), caller=frame.file if frame else None)
        root = fault.file if isinstance(fault.file, File) else None
        rt.process.loads.append(Load(request, root, (), (fault,), rt.process.context))

    def probed(self, path: str, exists: bool, *, lookup: bool = False) -> None:
        """`lookup`: by `find_library`."""
        if path.lower().endswith(_LIBRARY_SUFFIXES):
            self.events.append(_Event(path, exists, self._rt.process.context, lookup=lookup))

    def blame(self, frame: Frame) -> bool:
        """Code raises an error that nothing catches. If it is for want of a library, that load was no feature test."""
        rt = self._rt
        failures: list[_Event] = []
        for event in reversed(self.events[frame.mark :]):
            if event.succeeded and (event.load is None or event.load.request.how is How.LIBRARY or failures):
                break
            if not event.succeeded and rt.process.context <= event.guard:
                failures.insert(0, event)
        suffix = rt.target.platform.library_suffix
        failures.sort(key=lambda e: (not (e.load and e.load.root), not e.load, suffix not in e.path.lower()))
        if failures and failures[0].load:
            rt.process.give_up(failures[0].load)
            self.events.append(failures[0]._replace(succeeded=True, load=None))
            return True
        places = [e for e in failures if (e.lookup or rt.files.in_site(e.path)) and suffix in e.path.lower()]
        if places and rt.machine.is_own(frame.file):
            self.events.append(places[0]._replace(succeeded=True))
            if places[0].lookup:
                detail = Unseen.FIND_LIBRARY
                self.report(Fault(Kind.ABSENT, places[0].path, (), link="lookup", detail=detail))
            else:
                self.attempt(rt.process.ctypes_request(places[0].path, None, None), guarded=False)
        return False
