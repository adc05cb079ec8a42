"""What a repair will do. It only grows, so that the loop that makes it ends."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.options import RepairOptions
from wheelcheck.systems.names import unhashed

_HASH_LENGTH = 16


class RefusalError(Exception):
    """Why one fault cannot be mended."""


class Place(NamedTuple):
    """A folder of the installed wheel."""

    scheme: str
    folder: str

    @classmethod
    def of(cls, file: File) -> Place:
        return cls(file.scheme, file.relative.rpartition("/")[0])

    def join(self, name: str) -> str:
        return f"{self.folder}/{name}".lstrip("/")


class Item:
    """A binary of the repaired wheel: one that it has, or one that is added."""

    def __init__(self, source: File, place: Place, name: str, *, added: bool, reason: str = "") -> None:
        self.source = source
        self.place = place
        self.name = name
        self.added = added
        self.reason = reason
        self.label = "" if added else None
        """What goes between the name and its hash. None keeps the name as it is."""
        self.links: dict[str, Item] = {}
        """Imports, as the source spells them, that must lead to these items."""
        self.renames: dict[str, str] = {}
        self.search_paths: list[str] = []
        self.rewrite = ""
        """Why it is rewritten even if no name or path changes."""


class Hook:
    """What one Python file does before anything else. Each entry is an item, or an installed file."""

    def __init__(self) -> None:
        self.folders: dict[Item | File, str] = {}
        """A library in each folder to add, and why."""
        self.preloads: dict[Item | File, str] = {}
        self.on_path: dict[Item | File, str] = {}


class Plan:
    def __init__(self, wheel: WheelDistribution, options: RepairOptions, facts: FactStore) -> None:
        self.wheel = wheel
        self.options = options
        self.facts = facts
        self.items: dict[tuple[File, Place, bool], Item] = {}
        self.hooks: dict[File | None, Hook] = {}
        """By the file to patch. None stands for a new .pth file."""
        self.assumed: dict[str, None] = {}
        """Excluded libraries that nothing installed supplies."""
        self.folders: dict[str, None] = {}
        """Below site-packages: those that the code adds to the search, and that the wheel lacks."""
        self.refusals: dict[str, str] = {}

    def own(self, file: File) -> Item:
        key = file, Place.of(file), False
        return self.items.setdefault(key, Item(file, Place.of(file), file.basename, added=False))

    def add(self, source: File, place: Place, name: str, reason: str) -> Item:
        item = self.items.setdefault((source, place, True), Item(source, place, name, added=True, reason=reason))
        if unhashed(name) != name.lower():
            item.label = None
        return item

    @property
    def changed(self) -> list[Item]:
        """The items that may differ from what the wheel has."""
        return [
            i for i in self.items.values() if i.added or i.label or i.links or i.renames or i.search_paths or i.rewrite
        ]

    def final_name(self, item: Item) -> str:
        """The hash covers all that the library will load from this wheel, so it changes when any of that does."""
        if item.label is None:
            return item.name
        family = [item]
        for member in family:
            family += (other for other in member.links.values() if other not in family)
        digests = [self.facts.get(member.source).digest for member in family]
        digest = hashlib.sha256(" ".join((digests[0], *sorted(digests[1:]))).encode()).hexdigest()[:_HASH_LENGTH]
        at = item.name.rfind(".") if item.name.lower().endswith(".dll") else item.name.find(".")
        stem, suffix = (item.name[:at], item.name[at:]) if at > 0 else (item.name, "")
        return "-".join(filter(None, (stem, item.label, digest))) + suffix

    def state(self) -> object:
        """Differs whenever the plan has grown."""
        items = [(i.label, len(i.links), len(i.renames), len(i.search_paths), i.rewrite) for i in self.changed]
        hooks = [(len(hook.folders), len(hook.preloads), len(hook.on_path)) for hook in self.hooks.values()]
        return items, hooks, len(self.assumed), len(self.folders)
