"""This module holds the named guesses that choosing entry points and judging their failures rest on.

Each is one function. Its docstring names a published wheel that needs it, or says that none is known.
`tests/test_assumptions.py` has a case that fails when it returns False.

Prefer to add a rule of Python or of the loader to the model. A guess may say that some code is not meant for this
machine, or lower an error to `unproven`. None may excuse an uncaught failure of an import that users are certain to
make.
"""

from __future__ import annotations

from collections.abc import Set

from wheelcheck.loader.faults import FaultKind
from wheelcheck.loader.trace import Load
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.replay.recording import EntryKind, EntryPoint
from wheelcheck.systems.names import leaf


def is_data_package(machine: Machine, module: str) -> bool:
    """A package inside a namespace is data, unless it bears the project's name.

    It still counts if it holds an extension or loads a library. matplotlib would otherwise be replayed again for each
    package of `mpl_toolkits`.
    """
    last = module.rpartition(".")[2].lower().replace("_", "-")
    return "." in module and last not in machine.subject.name


def is_reached_through_wrapper(machine: Machine, extension: str) -> bool:
    """Users reach a private extension, or one in a folder without code, through a module that prepares the search.

    No published wheel is known to need this. Without it, a wheel of that layout would get a false error.
    """
    top = extension.partition(".")[0]
    has_code = any(file.size and file.relative.startswith(f"{top}/") for file in machine.subject.python_files)
    is_helper = top != extension and not has_code and top.lower().replace("_", "-") not in machine.subject.name
    return is_helper or extension.rpartition(".")[2].startswith("_")


def is_for_other_machines(machine: Machine, load: Load) -> bool:
    """Optional code that asks for another platform's library, or looks one up, is a feature for other machines.

    So is optional code in a wheel for any platform that asks the system. pip and IPython have such modules for macOS.
    """
    fault, name = load.faults[0], load.request.name
    if load.root or fault.kind not in (FaultKind.ABSENT, FaultKind.NOT_FOUND):
        return False
    is_in_package = machine.files.in_site(name) is not None
    if fault.kind is FaultKind.NOT_FOUND:
        return not (is_in_package or fault.doubts)
    if fault.link == "lookup" or machine.target.platform.library_suffix not in leaf(name).lower():
        return True
    return machine.target.portable and not is_in_package


def is_second_try(machine: Machine, load: Load, reached: Set[File]) -> bool:
    """Optional code that only may ask for a library in the wrong place does not, if other code does load it.

    mpi4py and unicorn have such a second loader.
    """
    is_doubtful = bool(load.condition) or any(fault.doubts for fault in load.faults)
    return is_doubtful and not load.root and not reached.isdisjoint(machine.files.named(leaf(load.request.name)))


def caller_may_prepare_search(machine: Machine, entry: EntryPoint, load: Load) -> bool:
    """Whoever calls a method or a private function may first have made the wheel's libraries reachable.

    No published wheel is known to need this. It guards the replay, which calls such code out of its context.
    """
    if load.root is None and machine.files.in_site(load.request.name) is not None:
        # No preparation helps a load by a full path.
        return False
    is_unreachable = any(f.kind is FaultKind.ABSENT and machine.installed_as(leaf(f.library)) for f in load.faults)
    return entry.kind is EntryKind.OTHER_CALL and is_unreachable
