"""This module holds the plan, which says what a repair will do, and the draft, which is a plan that has been built.

A plan only grows, so that the loop that makes it ends.
"""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wheelcheck.binary.edit import Edit
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.facts import Facts, FactStore
from wheelcheck.model import Action
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.hashed_names import deep_digests, hashed_name
from wheelcheck.systems.names import unhashed
from wheelcheck.wheelfile.writer import NewMember

_OWN_FOLDER = ("$ORIGIN", "${ORIGIN}", "@loader_path")


class RefusalError(Exception):
    """A fault cannot be fixed. The text says why."""


class FlagError(RefusalError):
    """A flag names a library that cannot be vendored. That is the only error to report."""

    def __init__(self, flag: str, library: str, reason: str) -> None:
        super().__init__(reason)
        self.flag = flag
        self.library = library


class Refusal(NamedTuple):
    """A refusal records why a library was not supplied, for the hint of the finding that remains."""

    reason: str
    demanded: bool
    """This is true if a flag asked for this very fix, so that even a warning fails the repair."""


class Location(NamedTuple):
    """A location is a file of the installed wheel: its installation scheme, and its path there."""

    scheme: str
    relative: str


class Place(NamedTuple):
    """A place is a folder of the installed wheel: its installation scheme, and its path there."""

    scheme: str
    folder: str

    @classmethod
    def of(cls, file: File | Item) -> Place:
        if isinstance(file, Item):
            return file.place
        return cls(file.scheme, file.relative.rpartition("/")[0])

    def join(self, name: str) -> str:
        return f"{self.folder}/{name}".lstrip("/")


SITE_PACKAGES = Place("site", "")


class Item:
    """An item is a binary of the repaired wheel, either its own or an added one, with the changes planned for it."""

    def __init__(self, source: File, facts: Facts, place: Place, name: str, *, added: bool, reason: str = "") -> None:
        self.source = source
        self.slices = facts.slices
        self.digest = facts.digest
        self.place = place
        self.name = name
        self.final_name = name
        """This is the name with its hash, as of the last `Plan.name_items`."""
        self.added = added
        self.reason = reason
        self.wants_hash = added and unhashed(name) == name.lower()
        """An added library gets a hash in its name, unless another repair has given it one."""
        self.label = ""
        """A label goes between the name and the hash. Only a library that is renamed to end a clash has one."""
        self.included = False
        """An included item is repaired as if something loaded it. Unless a binary links to it, it keeps its name."""
        self.links: dict[str, Item] = {}
        """These imports, spelled as in the source, must lead to these items."""
        self.renames: dict[str, str] = {}
        self.dropped_imports: dict[str, None] = {}
        self.search_paths: dict[str, None] = {}
        self.rewrite_reason = ""
        """With a reason here, the file is rewritten even if no name or path changes."""

    @property
    def origin(self) -> Path | None:
        """Return where the binary lies on the machine that repairs, or None if it comes from the wheel."""
        if isinstance(self.source.content, Path):
            return self.source.content
        return None

    @property
    def signed(self) -> bool:
        return any(part.signed for part in self.slices)

    def keep_name(self) -> None:
        """Give it no hash, since something finds it by its name."""
        self.wants_hash = False
        self.label = ""

    def run_paths(self) -> list[str]:
        """Return the run paths that the binary came with, from all its slices, each once."""
        paths: list[str] = []
        for part in self.slices:
            paths += part.run_paths
        return list(dict.fromkeys(paths))

    def searches_outside_scheme(self) -> bool:
        """Return whether a binary of the wheel came with a run path that climbs out of its scheme's folder."""
        if self.origin:
            return False
        for path in self.run_paths():
            start, _, rest = path.partition("/")
            if start in _OWN_FOLDER and posixpath.normpath(self.place.join(rest)).startswith(".."):
                return True
        return False

    def state(self) -> tuple[object, ...]:
        """Return a value that differs whenever more is planned. All its parts are false if nothing is."""
        edits = len(self.links) + len(self.renames) + len(self.dropped_imports) + len(self.search_paths)
        return self.added, self.wants_hash, self.label, self.rewrite_reason, self.included, edits


def location_of(library: Item | File) -> Location:
    if isinstance(library, Item):
        return Location(library.place.scheme, library.place.join(library.final_name))
    return Location(library.scheme, library.relative)


def source_of(library: Item | File) -> File:
    """Return the file that holds the library's bytes before any edit."""
    if isinstance(library, Item):
        return library.source
    return library


class Hook:
    """A hook is what one patched Python file does before anything else.

    Its libraries are items or installed files, and each comes with the reason why it is there.
    """

    def __init__(self) -> None:
        self.folders: dict[Item | File, str] = {}
        """The folder of each of these is passed to `os.add_dll_directory`."""
        self.preloads: dict[Item | File, str] = {}
        """These are loaded with ctypes, in this order."""
        self.on_path: dict[Item | File, str] = {}
        """The folder of each of these is put on PATH."""
        self.variables: dict[str, str] = {}
        """Each of these environment variables is set to a path below site-packages."""

    def libraries(self) -> list[Item | File]:
        return [*self.folders, *self.preloads, *self.on_path]

    def state(self) -> tuple[int, ...]:
        return len(self.folders), len(self.preloads), len(self.on_path), len(self.variables)


class Plan:
    """A plan holds all that is to be done to one wheel for one kind of binary."""

    def __init__(self, wheel: WheelDistribution, options: RepairOptions, facts: FactStore) -> None:
        self.wheel = wheel
        self.options = options
        self.facts = facts
        self.clear()

    def clear(self) -> None:
        self.items: dict[tuple[File, Place, bool], Item] = {}
        """The key of an item is its source, its first place, and whether it is added."""
        self.hooks: dict[File | None, Hook] = {}
        """The key of a hook is the file to patch. None stands for a new .pth file."""
        self.assumed: dict[str, str] = {}
        """These libraries are left to users' machines, each with the reason."""
        self.folders: dict[str, None] = {}
        """The code adds these folders below site-packages to the search, and the wheel lacks them."""
        self.data: dict[str, Path] = {}
        """These files of this machine are copied as they are, to these paths below site-packages."""
        self.refusals: dict[str, Refusal] = {}
        """The key of a refusal is the library's name in lower case."""
        self.notes: dict[str, None] = {}
        self.crosses_schemes = False
        """This is true if a run path leads from the folder of one installation scheme to that of another."""

    def hook(self, anchor: File | None) -> Hook:
        """Return the hook of this Python file, which is planned if it is new."""
        return self.hooks.setdefault(anchor, Hook())

    def own(self, file: File) -> Item:
        """Return the item for one of the wheel's own binaries."""
        item = Item(file, self.facts.get(file), Place.of(file), file.basename, added=False)
        return self.items.setdefault((file, item.place, False), item)

    def added(self) -> list[Item]:
        return [item for item in self.items.values() if item.added]

    def copies_of(self, source: File) -> list[Item]:
        return [item for item in self.items.values() if item.source is source]

    def added_copy(self, source: File, place: Place) -> Item | None:
        """Return the copy of `source` that was added to this folder, if there is one."""
        return self.items.get((source, place, True))

    def unhashed_items(self) -> set[Item]:
        """Return the items that keep their names: by a decision, or as only --include asks for them."""
        linked: set[Item] = set()
        for item in self.items.values():
            linked.update(item.links.values())
        keeping = set()
        for item in self.items.values():
            if not item.wants_hash or (item.included and item not in linked):
                keeping.add(item)
        return keeping

    def item_of(self, source: File) -> Item:
        """Return the item for a binary of the wheel, or the first that is a copy of a library of this machine."""
        if source.owner is self.wheel:
            return self.own(source)
        return next(item for item in self.items.values() if item.source is source)

    def add(self, source: File, place: Place, name: str, reason: str) -> Item:
        """Return the item that copies `source` into this folder, which is planned if it is new."""
        item = Item(source, self.facts.get(source), place, name, added=True, reason=reason)
        return self.items.setdefault((source, place, True), item)

    def name_items(self) -> None:
        """Settle the final names. A hash covers all that an item loads from this wheel, and changes with any of it."""
        unhashed_items = self.unhashed_items()
        digests = {item: item.digest for item in self.items.values()}
        links = {item: item.links.values() for item in self.items.values()}
        for item, deep_digest in deep_digests(digests, links).items():
            if item in unhashed_items:
                item.final_name = item.name
                continue
            # Every wheel installs into the scripts folder, and no two may own one file.
            salt = self.wheel.name if item.place.scheme == "scripts" else ""
            item.final_name = hashed_name(item.name, item.label, [item.digest, deep_digest, salt])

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
            if any(Place.of(library).scheme != "site" for library in hook.libraries()):
                return True
        return False

    def state(self) -> object:
        """Return a value that differs whenever the plan has grown."""
        items = [item.state() for item in self.items.values() if any(item.state())]
        hooks = [hook.state() for hook in self.hooks.values()]
        return items, hooks, len(self.assumed), len(self.folders), len(self.data)


class Output(NamedTuple):
    """An output is a member of the wheel that is new, or that takes another's place."""

    file: File
    replaces: File | None = None
    item: Item | None = None
    edit: Edit | None = None
    executable: bool = False

    @property
    def needs_signing(self) -> bool:
        return self.item is not None and (self.edit is not None or not self.item.signed)


class Draft:
    """A draft is the wheel as it would be written. `platforms` are its new tags, if it gets any."""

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
        """Return the outputs by their names in the archive, in the form that the writer takes."""
        members = {}
        for output in self.outputs:
            file = output.file
            assert isinstance(file.content, Path | bytes)
            replaced = None
            if output.replaces:
                replaced = output.replaces.name
            elif file.name in self.wheel.wheel.members:
                replaced = file.name
            members[file.name] = NewMember(file.content, replaced, output.executable)
        return members
