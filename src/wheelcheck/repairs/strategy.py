"""This module defines the base class of the strategies, which hold what a repair does differently on each system.

A strategy chooses the wheel's tags, says where this machine keeps libraries, makes a load find a library (`reach`),
and turns what is planned for a binary into an edit.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

from wheelcheck.binary.base import Binary
from wheelcheck.binary.edit import Edit
from wheelcheck.loader.faults import Fault
from wheelcheck.loader.trace import Load, LoadKind, Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine, binaries_of
from wheelcheck.model import Finding
from wheelcheck.repairs.anchors import Anchors
from wheelcheck.repairs.plan import Hook, Item, Place, Plan, RefusalError
from wheelcheck.rules import Examination
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf, name_pattern
from wheelcheck.target.target import Target


class MissingLibrary(NamedTuple):
    """This record describes a library that a load did not find."""

    system: System
    load: Load
    fault: Fault
    importer: Item | None
    """This is the binary that needs it, or None if Python code or a dependency's binary does."""
    root: Item | None
    """This is the binary that the load began with, if that is the wheel's."""

    @property
    def machine(self) -> Machine:
        return self.system.machine

    @property
    def reason(self) -> str:
        importer = self.importer or self.fault.importer
        if importer:
            return f"needed by {importer.name}"
        return f"needed by {self.load.request.source}"


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Return whether the last part of a path matches any of these glob patterns, in any case."""
    return any(fnmatchcase(leaf(name).lower(), pattern.lower()) for pattern in patterns)


class Strategy:
    """A strategy repairs one wheel for targets that load the same kind of binary."""

    executable_files: ClassVar[bool] = True
    """This says whether added binaries get the executable bit."""
    strips: ClassVar[bool] = False
    """This says whether --strip applies."""
    serves_find_library: ClassVar[bool] = False
    """This says whether `ctypes.util.find_library` can be made to see a library of the wheel."""
    plans_from_tables: ClassVar[bool] = False
    """This says whether planning starts from the import tables. The tests hold that equal to starting from a replay."""

    def __init__(self, plan: Plan, targets: Sequence[Target]) -> None:
        self.plan = plan
        self.options = plan.options
        self.targets = list(dict.fromkeys(map(self.retarget, targets)))
        self.target = self.targets[0]
        self.libs = Place("site", plan.wheel.name.replace("-", "_") + plan.options.lib_sdir)
        """This is the folder that libraries are usually vendored into, such as `app.libs`."""
        self._opened: dict[File, list[str]] = {}
        self._item_count_of_opened: int | None = None

    def start_over(self) -> None:
        self.plan.clear()
        self._item_count_of_opened = None

    @cached_property
    def anchors(self) -> Anchors:
        return Anchors(self.plan.wheel, self.options)

    def binaries(self, target: Target) -> Iterator[tuple[File, Binary]]:
        """Yield the wheel's own and the vendored binaries for this target, as they are before any edit."""
        vendored = [item.source for item in self.plan.items.values() if item.origin]
        for file in dict.fromkeys([*binaries_of(self.plan.wheel, target.platform), *vendored]):
            binary = self.plan.facts.get(file).for_arch(target.arch)
            if binary and binary.loadable and binary.format == target.platform.binary_format:
                yield file, binary

    def fold(self, name: str) -> str:
        """Return a name in the form in which this system compares it."""
        if self.target.platform.ignores_case:
            return name.lower()
        return name

    def openers_of(self, name: str) -> list[Item]:
        """Return the binaries, of the wheel or vendored, that hold this name and can open a library by it."""
        name = self.fold(name)
        openers = []
        for file, patterns in self._opened_names().items():
            if self.fold(file.basename) != name and any(fnmatchcase(name, pattern) for pattern in patterns):
                openers.append(self.plan.item_of(file))
        return openers

    def _opened_names(self) -> dict[File, list[str]]:
        """Return the folded patterns of the file names that each binary may open, collected anew as the plan grows."""
        if self._item_count_of_opened != len(self.plan.items):
            self._item_count_of_opened = len(self.plan.items)
            self._opened = {}
            for target in self.targets:
                for file, binary in self.binaries(target):
                    if binary.opened_names:
                        self._opened[file] = [self.fold(name_pattern(name)) for name in binary.opened_names]
        return self._opened

    # Tags and demands.

    def retarget(self, target: Target) -> Target:
        """Return the target to repair for, since the options or the binaries may choose another than the tags."""
        return target

    def serves_every_binary(self) -> bool:
        """Return whether every binary of the wheel is for all of this strategy's targets."""
        wanted = {(target.platform.binary_format, target.arch) for target in self.targets}
        if len(wanted) != len(self.targets):
            return False
        for file in self.plan.wheel.native_candidates:
            served = {(part.format, part.arch) for part in self.plan.facts.get(file).slices if part.loadable}
            if served and not wanted <= served:
                return False
        return True

    def platform_tags(self, *, changed: bool) -> list[str]:
        """Return the tags of the repaired wheel, or none to keep its own.

        `changed` says whether the repair does anything else.
        """
        if self.target.portable:
            return [self.target.tag]
        return []

    def begin(self) -> None:
        """Plan what the options ask for, whatever the audit finds."""

    def unmet_demands(self, examination: Examination) -> Iterable[Finding]:
        """Return the findings for what a repair demands of its result, beyond what an audit does."""
        return ()

    def notes(self) -> list[str]:
        notes = []
        for name, reason in self.plan.assumed.items():
            notes.append(f"{name} {reason}, and assumed to be on users' machines")
        return [*notes, *self.plan.notes]

    # Finding libraries on this machine.

    def is_excluded(self, name: str) -> bool:
        """Return whether --exclude matches an import, or the path where it was found."""
        return matches(name, self.options.exclude)

    def host_folders(self, name: str, importer: Item | None) -> Iterable[Path]:
        """Return the folders of this machine to look in, after those of --add-path."""
        raise NotImplementedError

    def objection(self, candidate: Binary) -> str | None:
        """Say why a library of the right name, format and processor will not do, or return None if it will."""
        return None

    def choose(self, system: System, name: str, candidates: Iterable[File], importer: Item | None) -> File | None:
        """Return the candidate to vendor, which is usually the first. Raises `RefusalError`."""
        return next(iter(candidates), None)

    # Fixing faults.

    def destination(self, missing: MissingLibrary) -> Place:
        """Return the folder to vendor a library into."""
        if missing.importer is None or missing.importer.place.scheme == "site":
            return self.libs
        # No path from outside site-packages into it fits every Python, so programs have a folder of their own.
        if missing.importer.place.scheme in ("scripts", "data"):
            return Place("data", f"libexec/{self.libs.folder}")
        return missing.importer.place

    def place_for_included(self, name: str) -> Place:
        """Return the folder for a library that nothing links to: beside the vendored one that opens it, if any does."""
        for opener in self.openers_of(name):
            if opener.added:
                return opener.place
        return self.libs

    def can_reach(self, importer: Item, library: Item | File) -> bool:
        """Return False if the path between them holds the Python's version, and the tags promise several."""
        into_site = importer.place.scheme != "site" and Place.of(library).scheme == "site"
        return not (into_site and self.target.promised)

    def must_keep_name(self, library: Item, importer: Item, link: str) -> bool:
        """Return whether this system leaves a vendored library unhashed. `link` is the kind of the import."""
        return False

    def may_edit(self, item: Item) -> bool:
        return not (self.options.keep_signed and item.signed)

    def may_rename(self, name: str) -> bool:
        return not self.options.no_mangle_all and not matches(name, self.options.no_mangle)

    def reach(self, missing: MissingLibrary, library: Item | File) -> None:
        """Make the load find this library. Raises `RefusalError`."""
        raise NotImplementedError

    def drop_import(self, missing: MissingLibrary, trace: Trace) -> bool:
        """Drop the import if the binary works without the library, and return whether it was dropped."""
        return False

    def loaded_before(self, missing: MissingLibrary, source: File) -> Item | None:
        """Return a vendored copy that the process will hold by the time of this load, wherever it lies."""
        return None

    def repairs_dormant(self, *, is_program: bool) -> bool:
        """Return whether to supply what a binary needs although nothing is seen to load it."""
        return True

    def fix_rejected(self, item: Item, fault: Fault) -> None:
        """Fix a file that the loader refuses, if that is safe."""

    def include(self, machine: Machine, library: Item) -> None:
        """Make a library that only --include asks for findable, as far as that can be done."""

    def let_open(self, machine: Machine, opener: Item, library: Item) -> None:
        """Make a vendored library findable for a binary that opens it by its bare name."""

    def hooks(self, missing: MissingLibrary) -> list[Hook]:
        """Return the hooks that run before this load."""
        request = missing.load.request
        root = None
        if missing.root and not missing.root.added:
            root = missing.root.source

        if request.how is LoadKind.IMPORT:
            anchors = self.anchors.run_before(root)
        elif request.caller and missing.machine.is_own(request.caller):
            anchors = self.anchors.run_before(request.caller)
        else:
            anchors = self.anchors.run_before_use_of(root)
        return self.hooks_of(anchors)

    def hooks_of(self, anchors: Sequence[File]) -> list[Hook]:
        """Return the hooks of these Python files, or that of a new .pth file if there are none."""
        if not anchors:
            return [self.plan.hook(None)]
        return [self.plan.hook(anchor) for anchor in anchors]

    def preload(self, missing: MissingLibrary, library: Item | File) -> None:
        """Have Python load a library by its path first, so that a later load by its name finds it loaded."""
        if missing.load.request.how is LoadKind.PROGRAM:
            raise RefusalError(f"a program gets no help from Python, so {library.name} cannot be loaded for it")
        for hook in self.hooks(missing):
            # What is found out later is needed by what was found out before.
            hook.preloads = {library: missing.reason} | hook.preloads

    def path_from(self, token: str, machine: Machine, importer: Item, library: Item | File) -> str:
        """Return the run path from the importer to the library's folder, which starts with a token such as $ORIGIN."""
        start = importer.place
        end = Place.of(library)
        if start.scheme != end.scheme:
            self.plan.crosses_schemes = True
        folders = machine.files.folders
        relative = posixpath.relpath(f"{folders[end.scheme]}/{end.folder}", f"{folders[start.scheme]}/{start.folder}")
        return f"{token}/{relative}".removesuffix("/.")

    def add_origin_path(self, machine: Machine, importer: Item, library: Item | File) -> None:
        """Give the importer a run path from $ORIGIN to the library's folder. Raises `RefusalError`."""
        path = self.path_from("$ORIGIN", machine, importer, library)
        if ":" in path:
            raise RefusalError(f"the folder of {library.name} has a colon in its name, which a run path cannot hold")
        importer.search_paths[path] = None

    # Edits.

    def name_items(self) -> None:
        """Settle each item's final place and name."""
        self.plan.name_items()

    def import_name(self, importer: Item, library: Item) -> str:
        """Return how the importer is to spell its import of the library."""
        return library.final_name

    def own_name(self, item: Item) -> str | None:
        """Return the new SONAME or install name of a library, or None to leave it."""
        return None

    def is_stale_run_path(self, item: Item, path: str) -> bool:
        """Return whether a run path leads only to the build machine's folders."""
        return False

    def shorten_names(self) -> bool:
        """Switch to shorter names after an edit did not fit, and return whether any were left to try."""
        return False

    def edit(self, item: Item) -> Edit | None:
        """Return the edit that carries out the plan for a binary, or None if its bytes stay as they are."""
        names = {old: self.import_name(item, library) for old, library in item.links.items()}
        names.update(item.renames)
        renames = {old: new for old, new in names.items() if self.fold(old) != self.fold(new)}
        edit = Edit(renames, self.own_name(item), tuple(item.search_paths), dropped_imports=tuple(item.dropped_imports))

        stale_paths = self.stale_run_paths(item)
        needs_edit = any(edit) or bool(item.rewrite_reason)
        # A vendored library must not search the build machine's folders, even if it needs no other edit.
        if item.origin and self.may_edit(item) and any(path.startswith("/") for path in stale_paths):
            needs_edit = True
        if not needs_edit:
            return None
        return edit._replace(dropped_paths=stale_paths)

    def stale_run_paths(self, item: Item) -> tuple[str, ...]:
        """Return the run paths that an edit of this binary removes."""
        if self.options.sanitize_rpaths is False:
            return ()
        return tuple(path for path in item.run_paths() if self.is_stale_run_path(item, path))


def folders_named_by(importer: Item, name: str) -> list[Path]:
    """Return the folders of this machine that a cross-built binary points to: by an import, a run path or its own."""
    paths = [name.rpartition("/")[0], *importer.slices[0].run_paths]
    folders = [Path(path) for path in paths if path.startswith("/")]
    if importer.origin:
        folders.append(importer.origin.parent)
    return folders
