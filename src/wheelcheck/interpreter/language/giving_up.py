"""This module finds the failed search that explains why code gives up with an error of its own.

    if not os.path.exists(HERE + "/core.dll"):
        raise RuntimeError("the installation is broken")

No load fails here. But the interpreter has noted the search for `core.dll`, and so that file is reported as missing.
If the search was a caught load, the entry point is replayed again, and the load then counts as uncaught.
"""

from __future__ import annotations

import re
from typing import NoReturn

from wheelcheck.interpreter.language.loads import NO_SUCH_NAME, from_caller, identity, record
from wheelcheck.interpreter.language.runtime import Runtime, Search, SearchKind
from wheelcheck.interpreter.language.values import Instance
from wheelcheck.loader.doubts import CERTAIN, PathCondition
from wheelcheck.loader.faults import Absence, Fault, FaultKind, Unseen
from wheelcheck.loader.trace import Load, LoadKind
from wheelcheck.machine.distribution import File


class RestartError(Exception):
    """A failure that was caught has turned out to end the process, so its entry point is replayed again."""


def give_up(rt: Runtime, error: Instance) -> NoReturn:
    """Ends the path on which the code raises an error that nothing catches, and blames a search if one explains it."""
    # Only the first explained error counts. One that no `raise` and no search explains may be a flaw of a model.
    is_explained = any(search.way is SearchKind.END and (search.found or search.doubt) for search in rt.searches)
    suspect = None if is_explained else _suspect(rt, error)
    is_blamed = False
    if suspect:
        doubts = rt.process.path_condition - suspect.condition
        if not any(doubt.unlikely for doubt in doubts):
            is_blamed = _blame(rt, suspect, doubts)

    if not rt.process.path_condition:
        deliberate = None
        if error is rt.raised:
            deliberate = rt.doubt(f"the code raises {error.cls.name}")
        rt.searches.append(Search(error.cls.name, is_blamed, CERTAIN, way=SearchKind.END, doubt=deliberate))
    rt.flow.exit(rt.flow.process)


def _suspect(rt: Runtime, error: Instance) -> Search | None:
    """Returns the failed search that best explains the error."""
    if isinstance(error.payload, Load):
        for search in reversed(rt.searches):
            if search.load is error.payload:
                return search
        return None
    if not rt.frames:
        return None
    handled = rt.frames[-1].handling
    if type(handled) is Instance and isinstance(handled.payload, Load) and not _is_of_loader(handled.payload):
        # The handler of a failed import raises an error in its own words.
        return _suspect(rt, handled)

    failures = _failures_before(rt)
    if error.payload is NO_SUCH_NAME:
        # A failed load may leave a name unset. A look into a folder is too weak a hint for that.
        failures = [search for search in failures if search.way is not SearchKind.LISTING]
    if not _may_follow_from_absent_project(rt, error):
        failures = [search for search in failures if not _is_of_absent_project(search)]
    return min(failures, key=lambda search: _rank(rt, search), default=None)


def _may_follow_from_absent_project(rt: Runtime, error: Instance) -> bool:
    """Tells whether the error is deliberate, or is what a name that was left unset or set to None leads to."""
    if error is rt.raised:
        return True
    if error.cls.name == "NameError":
        # A name that the file never imports or assigns is a builtin that other code has added, such as gettext's `_`.
        args = error.attrs.entries.get("args")
        name = re.escape(str(args[0])) if type(args) is tuple and args else r"\w+"
        binding = re.compile(rf"import\b.*(\b{name}\b|\*)|^\s+{name},?\s*$|\b{name} *=")
        return any(binding.search(line) for line in rt.frames[-1].code.lines)
    return error.cls.name in ("AttributeError", "ImportError", "AssertionError", "SystemExit")


def _is_of_absent_project(search: Search) -> bool:
    return search.load is not None and search.load.faults[0].detail is Absence.NOT_INSTALLED


def _failures_before(rt: Runtime) -> list[Search]:
    """Returns the searches that the running module has made in vain since it last found a library, oldest first."""
    module_frames = [frame for frame in rt.frames if frame.module]
    module = module_frames[-1] if module_frames else rt.frames[0]
    first, recent_in_module = module.marks
    _, recent_in_function = rt.frames[-1].marks

    failures: list[Search] = []
    for position in reversed(range(first, len(rt.searches))):
        search = rt.searches[position]
        if search.found:
            found_file = search.way is SearchKind.PROBE and (failures or rt.files.in_site(search.path))
            if found_file or _loaded_installed_library(search):
                break
            continue
        if search.way is SearchKind.END or _was_lived_with(rt, search):
            continue
        is_about_library = search.way is not SearchKind.LISTING and (search.load is None or _is_of_loader(search.load))
        if rt.process.path_condition <= search.condition:
            # The error follows whenever this search happens.
            may_explain = position >= recent_in_module or is_about_library or search.load is None
        else:
            # An error that may not happen is blamed only on a search for a library just before it.
            may_explain = position >= recent_in_function and is_about_library
        if may_explain:
            failures.append(search)
    return failures[::-1]


def _loaded_installed_library(search: Search) -> bool:
    load = search.load
    return load is not None and load.request.how is LoadKind.LIBRARY and isinstance(load.root, File)


def _was_lived_with(rt: Runtime, search: Search) -> bool:
    """Tells whether a module that has since finished went without one that is no concern of the running code."""
    load = search.load
    if load is None or load.faults[0].kind is not FaultKind.NO_MODULE:
        return False
    # The wheel may well give up later for want of its own extension. NumPy's optional hook explains nothing.
    if "." in search.path and rt.machine.is_own(load.request.caller):
        return False
    return all(frame.code.file is not load.request.caller for frame in rt.frames)


def _is_of_loader(load: Load) -> bool:
    """Tells whether a library failed to load, as opposed to a module or a function being absent."""
    return (
        load.faults[0].kind not in (FaultKind.NO_MODULE, FaultKind.NO_FUNCTION) and load.request.how is LoadKind.LIBRARY
    )


def _rank(rt: Runtime, search: Search) -> tuple[bool, ...]:
    """Sorts first a file that is there and does not load, and then the place where the wheel should have had one."""
    load = search.load
    is_there = bool(load and load.root and load.faults[0].kind is not FaultKind.NO_FUNCTION)
    names_library = rt.target.platform.library_suffix in search.path.lower()
    is_in_package = rt.files.in_site(search.path) is not None
    return not is_there, search.way is SearchKind.LISTING, not names_library, not is_in_package, load is None


def _blame(rt: Runtime, search: Search, doubts: PathCondition) -> bool:
    """Records the search as an uncaught failure. Returns False if it has nothing to do with native code."""
    load = search.load
    if load and not doubts and identity(load) not in rt.passed_over:
        rt.passed_over.add(identity(load))
        raise RestartError
    is_pattern = any(character in search.path for character in "*?[")
    if load:
        uncaught = load.request._replace(caught=False)
        rt.process.loads.append(load._replace(request=uncaught, condition=rt.process.path_condition))
    elif search.way is SearchKind.LOOKUP:
        record(rt, Fault(FaultKind.ABSENT, search.path, (), link="lookup", detail=Unseen.FIND_LIBRARY))
    elif search.way is SearchKind.PROBE and rt.files.in_site(search.path) and not is_pattern:
        # The loader words the finding best, so the file that the code looked for is loaded after all.
        rt.process.load(from_caller(rt, rt.process.ctypes_request(search.path, None, None), caught=False))
    elif search.way is SearchKind.PROBE:
        record(rt, Fault(FaultKind.NOT_FOUND, search.path, (), detail=Absence.PROBE))
    elif rt.is_loading():
        record(rt, Fault(FaultKind.NOT_FOUND, search.path, (), detail=Absence.LISTING))
    else:
        return False
    return True
