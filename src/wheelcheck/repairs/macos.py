"""This module repairs wheels for macOS, where imports become paths from `@loader_path`.

Every edited file is signed again. Load commands must fit into the room that the linker left in the header, so a wheel
whose usual names do not fit is built again with short ones.
"""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from wheelcheck.binary.edit import Edit
from wheelcheck.binary.macho import MachO
from wheelcheck.errors import UsageError
from wheelcheck.host import libraries as host
from wheelcheck.loader.faults import Fault, Rejection
from wheelcheck.machine.distribution import File
from wheelcheck.machine.files import Files
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding
from wheelcheck.repairs.plan import Item, Location, Place, RefusalError, location_of
from wheelcheck.repairs.strategy import MissingLibrary, Strategy
from wheelcheck.rules import Examination
from wheelcheck.systems.macos import SYSTEM_FOLDERS, oldest_macos
from wheelcheck.systems.names import leaf
from wheelcheck.target.target import Target, parse_platform_tag

Version = tuple[int, int]
_FIRST_RELEASE = {"x86_64": (10, 4), "arm64": (11, 0)}
_FIXED_BY_REWRITING = (
    Rejection.UNSIGNED,
    Rejection.VOID_SIGNATURE,
    Rejection.REPEATED_RPATH,
    Rejection.REPEATED_LIBRARY,
)


class MacStrategy(Strategy):
    _short_names = False
    """This becomes true once some binary's header has had no room for the usual names."""

    def platform_tags(self, *, changed: bool) -> list[str]:
        floors = {target.arch: self._floor(target, changed) for target in self.targets}
        if all(_tag_states(target, floors[target.arch]) for target in self.targets):
            return []
        # One universal2 tag will do if it promises for arm64 just what a tag of its own would.
        if len(floors) == 2 and max(floors["x86_64"], _FIRST_RELEASE["arm64"]) == floors["arm64"]:
            floors = {"universal2": floors["x86_64"]}
        return sorted(f"macosx_{major}_{minor}_{arch}" for arch, (major, minor) in floors.items())

    def _floor(self, target: Target, changed: bool) -> Version:
        """Return the release to tag this target for. Raises `RefusalError` if it exceeds the deployment target."""
        required = _parse_deployment_target(self.options.require_target_macos_version)
        first = _FIRST_RELEASE[target.arch]
        promised = _as_tagged(max(first, target.floor or first))
        needs = {}
        for file, binary in self.binaries(target):
            if not isinstance(binary, MachO):
                continue
            version = oldest_macos(binary)
            if version:
                needs[file] = version
        if not needs:
            return promised

        file, needed = max(needs.items(), key=lambda pair: pair[1])
        claim = f"{file.basename} needs macOS {needed[0]}.{needed[1]}"
        if required and needed > max(required, first):
            target_text = f"{required[0]}.{required[1]}"
            raise RefusalError(f"{claim}, and the deployment target is {target_text}; raise MACOSX_DEPLOYMENT_TARGET")
        floor = _as_tagged(max(needed, first, required or first))
        if floor < promised and not (changed or required):
            # A tag that is only modest is no reason to touch a wheel.
            return promised
        if floor > promised and target.floor and floor == _as_tagged(needed):
            self.plan.notes[f"{claim}, so the tag is raised; set MACOSX_DEPLOYMENT_TARGET to forbid that"] = None
        if needed > floor and not required and (changed or floor != promised):
            self.plan.notes[f"{claim}, and a tag can only say {floor[0]}.0"] = None
        return floor

    def begin(self) -> None:
        if not self.options.sanitize_rpaths:
            return
        for target in self.targets:
            for file, _ in self.binaries(target):
                item = self.plan.own(file)
                if self.stale_run_paths(item) and self.may_edit(item):
                    item.rewrite_reason = "--sanitize-rpaths"

    def unmet_demands(self, examination: Examination) -> Iterator[Finding]:
        """Yield an error for each binary that lacks a slice which --require-archs or --check-archs asks for."""
        required: set[str] = set()
        for name in self.options.require_archs:
            tag = parse_platform_tag(f"macosx_11_0_{name}")
            required.update(tag.architectures if tag else [name])
        wanted = {file: set(required) for file in examination.machine.own_binaries if self._architectures(file)}
        if self.options.check_archs:
            for load in examination.trace.loads:
                for link in load.links:
                    if isinstance(link.provider, File) and link.provider in wanted:
                        wanted[link.provider] |= self._architectures(link.importer)

        for file, asked in wanted.items():
            lacking = asked - self._architectures(file)
            if lacking:
                flag = "--require-archs" if lacking & required else "--check-archs"
                yield Finding(
                    code="wrong-architecture",
                    severity="error",
                    message=f"{file.name} lacks {' and '.join(sorted(lacking))}",
                    hint=f"build it for each architecture that {flag} asks for",
                    binary=file.name,
                    library=file.basename,
                )

    def _architectures(self, file: File) -> set[str]:
        return {part.arch for part in self.plan.facts.get(file).slices}

    def is_excluded(self, name: str) -> bool:
        """Return whether --exclude matches. As in delocate, any part of the path will do."""
        return super().is_excluded(name) or any(text in name for text in self.options.exclude)

    def _on_host(self, path: str, origin: Path | None) -> str:
        """Expand dyld's tokens in a path, for the binary that lies at `origin` on this machine."""
        executable = self.options.executable_path or Path(sys.executable).parent
        path = path.replace("@executable_path", str(executable))
        if origin:
            path = path.replace("@loader_path", str(origin.resolve().parent))
        return path

    @cached_property
    def _inherited_rpaths(self) -> dict[str, None]:
        """Return the rpaths of the wheel's binaries. `host_folders` adds those of each vendored library."""
        rpaths: dict[str, None] = {}
        for target in self.targets:
            for _, binary in self.binaries(target):
                for path in binary.run_paths:
                    rpaths[self._on_host(path, None)] = None
        return rpaths

    def host_folders(self, name: str, importer: Item | None) -> Iterable[Path]:
        """Return the folders that the install name leads to on this machine, and on a Mac those that dyld tries.

        As for dyld, a relative name or rpath starts from the working folder.
        """
        origin = None
        own_rpaths: dict[str, None] = {}
        if importer:
            origin = importer.origin
            own_rpaths = dict.fromkeys(self._on_host(path, origin) for path in importer.run_paths())
        self._inherited_rpaths.update(own_rpaths)

        if name.startswith("@rpath/"):
            paths = [rpath + name.removeprefix("@rpath") for rpath in own_rpaths | self._inherited_rpaths]
        else:
            paths = [self._on_host(name, origin)]

        folders = host.variable_folders("DYLD_LIBRARY_PATH")
        folders += [Path(path).parent for path in paths if not path.startswith("@")]
        folders += host.system_folders(self.target) or ()
        if origin:
            folders.append(origin.parent)
        return folders

    def fix_rejected(self, item: Item, fault: Fault) -> None:
        if fault.detail in _FIXED_BY_REWRITING and self.may_edit(item):
            item.rewrite_reason = "dyld refuses it as it is"

    def reach(self, missing: MissingLibrary, library: Item | File) -> None:
        importer = missing.importer
        name = missing.fault.library
        if importer is None:
            # A preload helps only a binary that asks for an installed library by a name from @rpath.
            if isinstance(library, Item) or not missing.fault.chain or not name.startswith("@rpath/"):
                advice = "ship it, and load it by its full path"
                raise RefusalError(f"dyld does not search a wheel's folders for {leaf(name)}; {advice}")
            self.preload(missing, library)
        elif not self.may_edit(importer):
            raise RefusalError(f"{importer.name} would have to be edited, and --keep-signed was given")
        elif isinstance(library, Item):
            importer.links[name] = library
        elif missing.machine.is_own(library) and library.scheme == importer.place.scheme:
            importer.links[name] = self.plan.own(library)
        else:
            # A dependency's copy may be loaded already, and then it is found by this name.
            importer.renames[name] = f"@rpath/{leaf(name)}"
            self._add_rpath(missing.machine, importer, library)

    def let_open(self, machine: Machine, opener: Item, library: Item) -> None:
        """Give the opener an rpath, since dlopen tries those of its caller for a name without a folder."""
        if self.may_edit(opener) and self.can_reach(opener, library):
            self._add_rpath(machine, opener, library)

    def _add_rpath(self, machine: Machine, importer: Item, library: Item | File) -> None:
        importer.search_paths[self.path_from("@loader_path", machine, importer, library)] = None

    @cached_property
    def _files(self) -> Files:
        return Files(self.target, [self.plan.wheel])

    @cached_property
    def _nearest_folder(self) -> Place:
        """Return the folder that gives the shortest paths: one in the innermost that holds all the wheel's binaries."""
        folders = []
        for target in self.targets:
            for file, _ in self.binaries(target):
                if file.owner is self.plan.wheel and file.scheme == "site":
                    folders.append(Place.of(file).folder)
        common = posixpath.commonpath(folders) if folders else ""
        if not common:
            return self.libs
        return Place("site", f"{common}/.dylibs")

    def shorten_names(self) -> bool:
        if self._short_names:
            return False
        self._short_names = True
        return True

    def name_items(self) -> None:
        if self._short_names:
            self._move_closer()
        super().name_items()

    def _move_closer(self) -> None:
        """Move the vendored libraries to the nearest folder, and take the hashes out of their names."""
        taken = {location_of(file) for file in self.plan.wheel.files}
        for item in self.plan.items.values():
            if not item.origin:
                continue
            if item.place == self.libs:
                item.place = self._nearest_folder
            # A library that is named by its path needs no hash, unless another of its name shares the folder.
            location = Location(item.place.scheme, item.place.join(item.name))
            if location not in taken:
                item.keep_name()
            taken.add(location)
        note = f"a header has little room, so libraries have short names, in {self._nearest_folder.folder}"
        self.plan.notes[note] = None

    def _folder(self, place: Place) -> str:
        return posixpath.join(self._files.folders[place.scheme], place.folder)

    def import_name(self, importer: Item, library: Item) -> str:
        path = posixpath.join(self._folder(library.place), library.final_name)
        return f"@loader_path/{posixpath.relpath(path, self._folder(importer.place))}"

    def edit(self, item: Item) -> Edit | None:
        edit = super().edit(item)
        if edit is not None and any(isinstance(part, MachO) and part.has_entitlements for part in item.slices):
            advice = "sign it again with --sign-command 'codesign --force --sign - --entitlements FILE'"
            self.plan.notes[f"{item.name} is edited and loses its entitlements; {advice}"] = None
        return edit

    def own_name(self, item: Item) -> str | None:
        if not (item.added or item.label) or not self.may_edit(item):
            return None
        if self._short_names:
            # Under a plain name from @rpath, it would stand in for other wheels' libraries.
            return f"/{self.plan.wheel.name}/{item.final_name}"
        return f"@rpath/{item.final_name}"

    def is_stale_run_path(self, item: Item, path: str) -> bool:
        if f"{path}/".startswith(SYSTEM_FOLDERS):
            return False
        if item.origin or not path.startswith("@"):
            return True
        # A path from @loader_path stays in the wheel's own binaries, since it may lead into a dependency.
        # Only if the header is short of room does one go that no import uses, and that leads to no folder of the wheel.
        if not self._short_names or not path.startswith("@loader_path") or _still_uses_rpaths(item):
            return False
        return not self._files.is_folder(path.replace("@loader_path", self._folder(item.place)))


def _still_uses_rpaths(item: Item) -> bool:
    """Return whether a binary has an import from @rpath that the plan does not replace."""
    for part in item.slices:
        if not isinstance(part, MachO):
            continue
        for entry in part.imports:
            if entry.library.startswith("@rpath/") and entry.library not in item.links:
                return True
    return False


def _parse_deployment_target(setting: str | None) -> Version | None:
    text = (setting or "").strip()
    if not text:
        return None
    match = re.fullmatch(r"([1-9]\d)(?:\.(\d{1,2}))?(?:\.\d+)?", text)
    if not match:
        raise UsageError(f"--require-target-macos-version or MACOSX_DEPLOYMENT_TARGET is {text}, not such as 11.0")
    return int(match[1]), int(match[2] or 0)


def _tag_states(target: Target, floor: Version) -> bool:
    """Return whether the target's tag names this release already, in a form that installers pick."""
    if target.floor and target.tag.endswith("universal2"):
        # Such a tag names the release for x86-64, which may be older than any for arm64.
        return max(target.floor, _FIRST_RELEASE[target.arch]) == floor
    return target.floor == floor


def _as_tagged(version: Version) -> Version:
    """Return a release as a tag names it: from macOS 11, only by its major version."""
    if version[0] == 10:
        return version
    return version[0], 0
