"""This module plans for the libraries that native code opens by name: they are shipped if required, and never renamed.

A companion is such a library that another is known to need, as NVRTC needs its `nvrtc-builtins`.
"""

from __future__ import annotations

from wheelcheck.machine.machine import Machine
from wheelcheck.repairs.library_search import LibrarySearch, NotFoundError
from wheelcheck.repairs.plan import Item, Refusal, RefusalError
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.systems.base import System
from wheelcheck.systems.companions import lacking_companions


def vendor_companions(strategy: Strategy, search: LibrarySearch, system: System) -> list[Item]:
    """Vendor the companions that a library cannot do without, and return those that are new."""
    plan = strategy.plan
    known = set(plan.items.values())
    for file, binary in list(strategy.binaries(system.target)):
        for lacking in lacking_companions(system, file.basename, binary):
            # If it works in part, a library of the wheel's own is as its author chose it.
            if lacking.is_fatal or file.owner is not plan.wheel:
                for name in lacking.names:
                    _vendor_companion(strategy, search, system, plan.item_of(file), name)
    return [item for item in plan.items.values() if item.added and item not in known]


def _vendor_companion(strategy: Strategy, search: LibrarySearch, system: System, opener: Item, name: str) -> None:
    plan = strategy.plan
    if strategy.is_excluded(name):
        plan.assumed[name] = "is excluded"
        return
    try:
        source = search.find(system, name, opener, keeps_name=True)
    except RefusalError as refusal:
        if isinstance(refusal, NotFoundError) and plan.options.ignore_missing_dependencies:
            plan.assumed[name] = "was not found"
        else:
            plan.refusals[name.lower()] = Refusal(str(refusal), demanded=opener.added)
        return
    # If something links to it too, the copy that is planned for that serves both.
    copies = plan.copies_of(source)
    if not copies:
        copies = [plan.add(source, opener.place, name, f"{opener.name} cannot work without it")]
    for companion in copies:
        companion.included = True
        companion.keep_name()
        strategy.let_open(system.machine, opener, companion)


def keep_opened_names(strategy: Strategy, machine: Machine) -> None:
    """Leave each vendored library that a binary opens by name under that name, and within that binary's reach."""
    for library in strategy.plan.added():
        for opener in strategy.openers_of(library.name):
            # A program has copies of its own.
            if opener.place.scheme == library.place.scheme:
                library.keep_name()
                strategy.let_open(machine, opener, library)
