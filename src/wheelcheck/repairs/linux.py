"""This module repairs wheels for Linux, where run paths from `$ORIGIN` find libraries, and a tag names a policy."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from wheelcheck.binary.base import Binary
from wheelcheck.binary.elf import Elf
from wheelcheck.errors import UsageError
from wheelcheck.host import libraries as host
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Finding
from wheelcheck.repairs.plan import Item, RefusalError, location_of
from wheelcheck.repairs.strategy import MissingLibrary, Strategy
from wheelcheck.rules import Examination
from wheelcheck.systems.linux import needs_glibc, oldest_glibc
from wheelcheck.systems.musl import needs_musl
from wheelcheck.systems.names import leaf
from wheelcheck.target.target import LEGACY_MANYLINUX, Target, parse_platform_tag

_ORIGIN = re.compile(r"\$ORIGIN|\$\{ORIGIN\}")
_LIBPYTHON = re.compile(r"libpython3(?:\.(\d+))?[dmt]*\.so[\d.]*")


class LinuxStrategy(Strategy):
    strips = True
    plans_from_tables = True

    @property
    def _chosen_tag(self) -> str | None:
        """Return the tag that --plat names, if it names one."""
        if self.options.plat == "auto":
            return None
        return self.options.plat

    def _elves(self, target: Target) -> list[tuple[File, Elf]]:
        return [(file, binary) for file, binary in self.binaries(target) if isinstance(binary, Elf)]

    def retarget(self, target: Target) -> Target:
        if self._chosen_tag:
            return self._with_tag(target, self._chosen_tag)
        if target.family == "musllinux" and target.floor is None and not target.portable:
            return target._replace(family="musllinux", floor=(1, 2), tag=f"musllinux_1_2_{target.machine}")
        if self.options.plat == "auto" and target.family == "manylinux":
            # The old tag's promise is dropped, so that the binaries alone choose the new one.
            return target._replace(family="linux", floor=None, tag=f"linux_{target.machine}")
        return target

    def _with_tag(self, target: Target, tag: str) -> Target:
        """Return the target that --plat asks for. Raises `UsageError` if the wheel cannot have that tag."""
        platform = parse_platform_tag(tag)
        if not platform or not platform.family.endswith("linux") or target.arch not in platform.architectures:
            raise UsageError(f"--plat {tag} is not a Linux platform tag for {target.machine}")
        if target.family == "musllinux" and platform.family == "manylinux":
            raise UsageError(f"--plat {tag} is for glibc, and {self.plan.wheel.filename} was built on musl")
        return target._replace(family=platform.family, floor=platform.floor, tag=tag)

    @property
    def _gives_tag(self) -> bool:
        """Return whether the repair chooses the tag. A wheel that has a policy's keeps it, unless --plat is given."""
        if len(self.targets) > 1:
            return False
        if self.options.plat:
            return True
        return any(tag.platform.startswith(("linux", "any")) for tag in self.plan.wheel.wheel.tags)

    def platform_tags(self, *, changed: bool) -> list[str]:
        target = self.target
        if not self._gives_tag:
            return []
        if target.family == "musllinux":
            return [target.tag]
        # No installer takes a manylinux tag for ARMv6, and indexes take its plain one.
        if target.family == "linux" and (self._chosen_tag or target.machine == "armv6l"):
            return [target.tag]

        minors = self._glibc_minors()
        tags = [f"manylinux_2_{minor}_{target.machine}" for minor in minors]
        for name, (_, minor) in LEGACY_MANYLINUX.items():
            if minor in minors:
                tags.append(f"{name}_{target.machine}")
        return sorted(tags)

    def _glibc_minors(self) -> set[int]:
        """Return each x of glibc 2.x to tag for: the target's own, and an older one if the binaries allow it."""
        target = self.target
        minors = set()
        if target.floor:
            minors.add(target.floor[1])
        if self._chosen_tag and self.options.only_plat:
            return minors
        oldest = oldest_glibc(target.machine, [binary for _, binary in self._elves(target)])
        if oldest is not None:
            minors.add(min([oldest, *minors]))
        if not minors:
            raise RefusalError("its binaries use private symbols of the system, which no manylinux policy allows")
        return minors

    def begin(self) -> None:
        if self.options.strip and self._gives_tag:
            for file, _ in self._elves(self.target):
                self.plan.own(file).rewrite_reason = "--strip"

    def unmet_demands(self, examination: Examination) -> Iterator[Finding]:
        """Yield an error for each binary that needs more than a baseline x86-64, if the repair tags or adds it."""
        machine = examination.machine
        if self.options.disable_isa_ext_check or machine.target.family == "linux":
            return
        vendored = {location_of(item) for item in self.plan.items.values() if item.origin}
        for file in machine.own_binaries:
            if not self._gives_tag and location_of(file) not in vendored:
                continue
            binary = machine.binary(file)
            if isinstance(binary, Elf) and binary.level_needed > 1:
                yield Finding(
                    code="needs-cpu-feature",
                    severity="error",
                    message=f"{file.name} needs x86-64-v{binary.level_needed}, and the tag promises any x86-64",
                    hint="build it for the baseline, or pass --disable-isa-ext-check",
                    binary=file.name,
                    library=file.basename,
                )

    def is_excluded(self, name: str) -> bool:
        return super().is_excluded(name) or any(fnmatchcase(name, pattern) for pattern in self.options.exclude)

    @cached_property
    def _system_folders(self) -> list[Path] | None:
        if self.options.ldpaths is not None:
            return [Path(folder) for folder in self.options.ldpaths.split(":") if folder]
        return host.system_folders(self.target)

    @cached_property
    def _inherited_folders(self) -> dict[Path, None]:
        """Return the RPATH folders of the wheel's binaries. `host_folders` adds those of each vendored library."""
        folders: dict[Path, None] = {}
        for _, binary in self._elves(self.target):
            for path in binary.rpath:
                if path.startswith("/"):
                    folders[Path(path)] = None
        return folders

    def host_folders(self, name: str, importer: Item | None) -> Iterable[Path]:
        """Return the folders where ld.so would look, in its order. A host that is not Linux has none."""
        if self._system_folders is None:
            return []
        rpath: list[Path] = []
        runpath: list[Path] = []
        if "/" in name and not _ORIGIN.match(name):
            rpath.append(Path(name).parent)

        if importer and isinstance(importer.slices[0], Elf):
            binary = importer.slices[0]
            if binary.runpath:
                runpath += _on_host(binary.runpath, importer)
            else:
                rpath += _on_host(binary.rpath, importer)
            if importer.origin:
                self._inherited_folders.update(dict.fromkeys([*rpath, importer.origin.parent]))

        variables = ["AUDITWHEEL_LD_LIBRARY_PATH"]
        if self.options.ldpaths is None:
            variables.append("LD_LIBRARY_PATH")
        return [*rpath, *host.variable_folders(*variables), *runpath, *self._system_folders, *self._inherited_folders]

    def objection(self, candidate: Binary) -> str | None:
        """Object to a library that is built for the other C library, since a process has only one."""
        if self.target.family == "musllinux":
            if needs_glibc(candidate):
                return "is built for glibc"
        elif needs_musl(candidate):
            return "is built for musl"
        return None

    def drop_import(self, missing: MissingLibrary, trace: Trace) -> bool:
        """Drop an import of libpython, since Python itself supplies its symbols to what it loads."""
        libpython = _LIBPYTHON.fullmatch(missing.fault.library)
        if missing.importer is None or libpython is None:
            return False
        minor = libpython[1]
        if self.target.pinned and minor and int(minor) != self.target.python[1]:
            return False
        # A program that embeds Python does need the library.
        if _is_used_by_program(missing.machine, trace, missing.fault.importer):
            return False
        missing.importer.dropped_imports[missing.fault.library] = None
        return True

    def reach(self, missing: MissingLibrary, library: Item | File) -> None:
        importer = missing.importer
        name = missing.fault.library
        if importer is None:
            self.preload(missing, library)
            return
        if "/" in name and name not in importer.links:
            importer.renames[name] = leaf(name)
        self.add_origin_path(missing.machine, importer, library)

    def include(self, machine: Machine, library: Item) -> None:
        """Give the library's folder to each binary that can open one, since it is unknown which will."""
        for file, binary in self._elves(self.target):
            if binary.opens_libraries and file is not library.source:
                self.let_open(machine, self.plan.item_of(file), library)

    def let_open(self, machine: Machine, opener: Item, library: Item) -> None:
        if self.can_reach(opener, library):
            self.add_origin_path(machine, opener, library)

    def own_name(self, item: Item) -> str | None:
        binary = item.slices[0]
        if (item.added or item.label) and isinstance(binary, Elf) and binary.soname != item.final_name:
            return item.final_name
        return None

    def is_stale_run_path(self, item: Item, path: str) -> bool:
        if self.target.family == "musllinux" and "$" in _ORIGIN.sub("", path):
            # Such an entry makes musl ignore all the others.
            return True
        if item.origin:
            return True
        # A path from $ORIGIN stays in the wheel's own binaries, since it may lead into a dependency.
        return not _ORIGIN.match(path)


def _on_host(run_paths: Iterable[str], importer: Item) -> list[Path]:
    """Return the folders of this machine that run paths name. Only a vendored library has an $ORIGIN here."""
    if importer.origin:
        folder = str(importer.origin.resolve().parent)
        # A function keeps `sub` from reading the folder's backslashes as escapes.
        run_paths = [_ORIGIN.sub(lambda _: folder, path) for path in run_paths]
    return [Path(path) for path in run_paths if path.startswith("/")]


def _is_used_by_program(machine: Machine, trace: Trace, file: File | None) -> bool:
    for load in trace.loads:
        if isinstance(load.root, File) and any(link.importer is file for link in load.links):
            root = machine.binary(load.root)
            if root and root.program:
                return True
    return False
