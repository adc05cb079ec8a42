"""This module renames a library of the wheel when a process confuses it with another of the same name.

If `app` and its dependency each ship a `core.dll`, whichever is loaded first serves both. The wheel's own becomes
`core-app-HASH.dll`, and the wheel's binaries are edited to import that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wheelcheck.loader.faults import Fault, FaultKind, Provider
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.repairs.plan import Item, RefusalError
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.systems.names import leaf


class NameClashes:
    """This class plans the renames for one strategy. `item_for` leads from an examined file to its item, if any."""

    def __init__(
        self, strategy: Strategy, linked_by_others: frozenset[str], item_for: Callable[[File | None], Item | None]
    ) -> None:
        self._strategy = strategy
        self._plan = strategy.plan
        self._linked_by_others = linked_by_others
        self._item_for = item_for

    def rename_ours(self, machine: Machine, trace: Trace, fault: Fault) -> None:
        """Plan for a collision, or for symbols that are missing because of one. Raises `RefusalError`."""
        name = leaf(fault.library)
        ours = _our_side(machine, fault)
        item = self._item_for(ours)
        if item is None or item.added or item.label:
            return
        is_wanted_by_name = self._is_wanted_by_name(machine, trace, name)
        if is_wanted_by_name and fault.kind is FaultKind.COLLISION:
            return
        imports = self._imports_of(ours, trace, fault)
        if not imports or not self._strategy.may_rename(name):
            return
        if not all(self._strategy.may_edit(importer) for importer, _ in imports):
            raise RefusalError(f"renaming {name} would void a signature, and --keep-signed was given")

        if is_wanted_by_name:
            # The original stays for whatever asks for it, and a second copy is renamed.
            item = self._plan.add(item.source, item.place, item.name, "")
        # The label sets it apart from a vendored copy of the dependency's library.
        item.label = self._plan.wheel.name.replace("-", "_")
        item.wants_hash = True
        item.reason = f"another {name} gets loaded in the same process"
        for importer, spelling in imports:
            importer.links[spelling] = item

    def _is_wanted_by_name(self, machine: Machine, trace: Trace, name: str) -> bool:
        """Return whether Python code, another wheel of the call or a `dlopen` asks for this very name."""
        if machine.files.fold(name) in trace.names_asked or name.lower() in self._linked_by_others:
            return True
        return bool(self._strategy.openers_of(name))

    def _imports_of(self, ours: File | None, trace: Trace, fault: Fault) -> list[tuple[Item, str]]:
        """Return the wheel's binaries that mean our library, each with its spelling of the import."""
        users = set()
        for load in trace.loads:
            for link in load.links:
                if link.provider is ours:
                    users.add((link.importer, link.name))
        if fault.importer and ours is not fault.file:
            # This one meant ours, and was given the other.
            users.add((fault.importer, fault.library))

        imports = []
        for file, spelling in sorted(users, key=str):
            importer = self._item_for(file)
            if importer:
                imports.append((importer, spelling))
        return imports


def _our_side(machine: Machine, fault: Fault) -> File | None:
    """Return the one of the clashing libraries that belongs to the wheel."""
    sides: Sequence[Provider | None]
    if fault.kind is FaultKind.COLLISION:
        sides = [fault.rival, fault.file]
    elif machine.is_own(fault.importer):
        # The library that was found lacks symbols. Another of its name may be the one that was meant.
        copies = machine.installed_as(leaf(fault.library), fault.importer)
        sides = [copy for copy in copies if copy is not fault.file]
    else:
        return None
    for side in sides:
        if isinstance(side, File) and machine.is_own(side):
            return side
    return None
