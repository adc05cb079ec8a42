"""The plan says what a repair will do, and a draft is a plan that has been built.

A plan only grows, so that the loop that makes it ends.
"""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from wheelcheck.binary.edit import Edit
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.facts import Facts, FactStore
from wheelcheck.model import Action
from wheelcheck.options.repair import RepairOptions
from wheelcheck.systems.names import unhashed
from wheelcheck.wheelfile.writer import NewMember

_HASH_LENGTH = 16
_OWN_FOLDER = ("$ORIGIN", "${ORIGIN}", "@loader_path")

Spot = tuple[str, str]
"""A library's scheme, and its path there."""


class RefusalError(Exception):
    """A fault cannot be fixed. The text says why."""


class FlagError(RefusalError):
    """A flag names a library that cannot be vendored. That is the only error to report."""

    def __init__(self, flag: str, library: str, reason: str) -> None:
        super().__init__(reason)
        self.flag = flag
        self.library = library


class Refusal(NamedTuple):
    reason: str
    insisted: bool
    """Whether a flag asked for this very mend, so that even a warning fails the repair."""


class Place(NamedTuple):
    """A folder of the installed wheel."""

    scheme: str
    folder: str

    @classmethod
    def of(cls, file: File | Item) -> Place:
        return file.place if isinstance(file, Item) else cls(file.scheme, file.relative.rpartition("/")[0])

    def join(self, name: str) -> str:
        return f"{self.folder}/{name}".lstrip("/")


class Item:
    """A binary of the repaired wheel: one that it has, or one that is added."""

    def __init__(self, source: File, facts: Facts, place: Place, name: str, *, added: bool, reason: str = "") -> None:
        self.source = source
        self.slices, self.digest = facts.slices, facts.digest
        self.place = place
        self.name = name
        self.final_name = name
        """With its hash, as of the last `Plan.name_items`."""
        self.added = added
        self.reason = reason
        self.label = "" if added and unhashed(name) == name.lower() else None
        """What goes between the name and its hash. None keeps the name as it is."""
        self.included = False
        """Whether it is repaired as if something loaded it. Unless a binary links to it, it keeps its name."""
        self.links: dict[str, Item] = {}
        """Imports, as the source spells them, that must lead to these items."""
        self.renames: dict[str, str] = {}
        self.dropped_imports: dict[str, None] = {}
        self.search_paths: dict[str, None] = {}
        self.rewrite = ""
        """Why it is rewritten even if no name or path changes."""

    @property
    def origin(self) -> Path | None:
        """Where it lies on the machine that repairs; None if it comes from the wheel."""
        return self.source.content if isinstance(self.source.content, Path) else None

    @property
    def signed(self) -> bool:
        return any(part.signed for part in self.slices)

    def keep_name(self) -> None:
        """Give it no hash, since something finds it by its name."""
        self.label = None

    def searches_outside_scheme(self) -> bool:
        """Return whether a binary of the wheel came with a run path that climbs out of its scheme's folder."""
        if self.origin:
            return False
        for part in self.slices:
            for path in part.run_paths:
                start, _, rest = path.partition("/")
                if start in _OWN_FOLDER and posixpath.normpath(self.place.join(rest)).startswith(".."):
                    return True
        return False

    def state(self) -> tuple[object, ...]:
        size = len(self.links) + len(self.renames) + len(self.dropped_imports) + len(self.search_paths)
        return self.added, self.label, self.rewrite, self.included, size


def spot_of(library: Item | File) -> Spot:
    if isinstance(library, Item):
        return library.place.scheme, library.place.join(library.final_name)
    return library.scheme, library.relative


class Hook:
    """What one Python file does before anything else. Each entry is an item, or an installed file."""

    def __init__(self) -> None:
        self.folders: dict[Item | File, str] = {}
        """A library in each folder to add, and why."""
        self.preloads: dict[Item | File, str] = {}
        self.on_path: dict[Item | File, str] = {}
        self.variables: dict[str, str] = {}
        """Environment variables, each with the path below site-packages that it is set to."""

    def spots(self) -> list[list[Spot]]:
        """Those of `folders`, of `preloads` and of `on_path`."""
        return [list(map(spot_of, libraries)) for libraries in (self.folders, self.preloads, self.on_path)]


class Plan:
    """All that is to be done to one wheel for one kind of binary."""

    def __init__(self, wheel: WheelDistribution, options: RepairOptions, facts: FactStore) -> None:
        self.wheel = wheel
        self.options = options
        self.facts = facts
        self.clear()

    def clear(self) -> None:
        self.items: dict[tuple[File, Place, bool], Item] = {}
        self.hooks: dict[File | None, Hook] = {}
        """By the file to patch. None stands for a new .pth file."""
        self.assumed: dict[str, str] = {}
        """Libraries that are left to users' machines, and why."""
        self.folders: dict[str, None] = {}
        """Below site-packages: those that the code adds to the search, and that the wheel lacks."""
        self.data: dict[str, Path] = {}
        """Files of this machine that are copied as they are, by their paths below site-packages."""
        self.refusals: dict[str, Refusal] = {}
        self.notes: dict[str, None] = {}
        self.crosses_schemes = False
        """Whether a run path leads from the folder of one installation scheme to that of another."""

    def own(self, file: File) -> Item:
        item = Item(file, self.facts.get(file), Place.of(file), file.basename, added=False)
        return self.items.setdefault((file, item.place, False), item)

    def added(self) -> list[Item]:
        return [item for item in self.items.values() if item.added]

    def unhashed_items(self) -> set[Item]:
        """Return the items that keep their names: by a decision, or as only --include asks for them."""
        linked = {library for item in self.items.values() for library in item.links.values()}
        return {item for item in self.items.values() if item.label is None or (item.included and item not in linked)}

    def item_of(self, source: File) -> Item:
        """Return the item for a binary of the wheel, or the first that is a copy of a library of this machine."""
        if source.owner is self.wheel:
            return self.own(source)
        return next(item for item in self.items.values() if item.source is source)

    def add(self, source: File, place: Place, name: str, reason: str) -> Item:
        item = Item(source, self.facts.get(source), place, name, added=True, reason=reason)
        return self.items.setdefault((source, place, True), item)

    def name_items(self) -> None:
        """Settle the final names. A hash covers all that an item loads from this wheel, and changes with any of it."""
        unhashed_items = self.unhashed_items()
        for item, digest in _deep_digests(list(self.items.values())).items():
            if item in unhashed_items:
                item.final_name = item.name
                continue
            # Every wheel installs into the scripts folder, and no two may own one file.
            salt = self.wheel.name if item.place.scheme == "scripts" else ""
            stem, suffix = _split_name(item.name)
            item.final_name = "-".join(filter(None, (stem, item.label, _hash(item.digest, digest, salt)))) + suffix

    def depends_on_layout(self) -> bool:
        """Return whether what is planned could work in a venv, and fail in a user site or a --target folder."""
        if self.crosses_schemes or None in self.hooks:
            return True
        for item in self.items.values():
            if item.searches_outside_scheme():
                return True
            if any(library.place.scheme != item.place.scheme for library in item.links.values()):
                return True
        for hook in self.hooks.values():
            if any(scheme != "site" for spots in hook.spots() for scheme, _ in spots):
                return True
        return False

    def state(self) -> object:
        """Return a value that differs whenever the plan has grown."""
        items = [item.state() for item in self.items.values() if any(item.state())]
        hooks = [(len(h.folders), len(h.preloads), len(h.on_path), len(h.variables)) for h in self.hooks.values()]
        return items, hooks, len(self.assumed), len(self.folders), len(self.data)


def _split_name(name: str) -> tuple[str, str]:
    """Split a library's name where its hash goes: before ".dll", or else before ".so.1" and the like."""
    at = name.rfind(".") if name.lower().endswith(".dll") else name.find(".")
    if at <= 0:
        return name, ""
    return name[:at], name[at:]


def _hash(*parts: str) -> str:
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:_HASH_LENGTH]


def _deep_digests(items: list[Item]) -> dict[Item, str]:
    """Of each item's content and, in turn, that of its links. Items that link to each other count as one."""
    group = {item: frozenset([item]) for item in items}
    while True:
        needs = {g: {group[other] for item in g for other in item.links.values()} - {g} for g in set(group.values())}
        try:
            order = list(TopologicalSorter(needs).static_order())
            break
        except CycleError as cycle:
            merged = frozenset[Item]().union(*cycle.args[1])
            group |= dict.fromkeys(merged, merged)
    digests: dict[frozenset[Item], str] = {}
    for members in order:
        digests[members] = _hash(*sorted(item.digest for item in members), *sorted(digests[g] for g in needs[members]))
    return {item: digests[group[item]] for item in items}


class Output(NamedTuple):
    """A member that is new, or takes another's place."""

    file: File
    replaces: File | None = None
    item: Item | None = None
    edit: Edit | None = None
    executable: bool = False

    @property
    def needs_signing(self) -> bool:
        return self.item is not None and (self.edit is not None or not self.item.signed)


class Draft:
    """The wheel as it would be written. `platforms` are its new tags, if it gets any."""

    def __init__(
        self,
        wheel: WheelDistribution,
        outputs: Sequence[Output],
        actions: Sequence[Action],
        platforms: Sequence[str],
        *,
        depends_on_layout: bool,
    ) -> None:
        self.outputs = outputs
        self.actions = actions
        self.platforms = platforms
        self.depends_on_layout = depends_on_layout
        self.items = {output.file: output.item for output in outputs if output.item}
        self.wheel = wheel
        if outputs:
            replaced = [output.replaces.name for output in outputs if output.replaces]
            self.wheel = wheel.overlaid([output.file for output in outputs], replaced)

    def members(self) -> dict[str, NewMember]:
        members = {}
        for file, replaces, _, _, executable in self.outputs:
            assert isinstance(file.content, Path | bytes)
            old = replaces.name if replaces else file.name if file.name in self.wheel.wheel.members else None
            members[file.name] = NewMember(file.content, old, executable)
        return members
