"""Repairs for Linux, where libraries are found through run paths from `$ORIGIN`, and a tag names a policy."""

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
from wheelcheck.repairs.plan import Item, RefusalError, spot_of
from wheelcheck.repairs.strategy import Lack, Strategy
from wheelcheck.rules import Examination
from wheelcheck.systems.linux import needs_glibc, oldest_glibc
from wheelcheck.systems.musl import needs_musl
from wheelcheck.systems.names import leaf
from wheelcheck.target.target import LEGACY_MANYLINUX, Target, parse_platform_tag

_ORIGIN = re.compile(r"\$ORIGIN|\$\{ORIGIN\}")
_LIBPYTHON = re.compile(r"libpython3(?:\.(\d+))?[dmt]*\.so[\d.]*")


class LinuxStrategy(Strategy):
    strips = True
    foresees = True

    @property
    def _chosen_tag(self) -> str | None:
        return None if self.options.plat == "auto" else self.options.plat

    def _elves(self, target: Target) -> list[tuple[File, Elf]]:
        return [(file, binary) for file, binary in self.binaries(target) if isinstance(binary, Elf)]

    def retarget(self, target: Target) -> Target:
        musl = target.family == "musllinux"
        if tag := self._chosen_tag:
            platform = parse_platform_tag(tag)
            if not (platform and platform.family.endswith("linux") and target.arch in platform.architectures):
                raise UsageError(f"--plat {tag} is not a Linux platform tag for {target.machine}")
            if musl and platform.family == "manylinux":
                raise UsageError(f"--plat {tag} is for glibc, and {self.plan.wheel.filename} was built on musl")
            return target._replace(family=platform.family, floor=platform.floor, tag=tag)
        if musl and target.floor is None and not target.portable:
            return target._replace(family="musllinux", floor=(1, 2), tag=f"musllinux_1_2_{target.machine}")
        if self.options.plat == "auto" and target.family == "manylinux":
            return target._replace(family="linux", floor=None, tag=f"linux_{target.machine}")
        return target

    @property
    def _gives_tag(self) -> bool:
        """A wheel that has a policy's tag keeps it, unless --plat is given."""
        unpublishable = any(tag.platform.startswith(("linux", "any")) for tag in self.plan.wheel.wheel.tags)
        return bool(self.options.plat or unpublishable) and not self.targets[1:]

    def platform_tags(self, *, changed: bool) -> list[str]:
        target = self.target
        if not self._gives_tag:
            return []
        # No installer takes a manylinux tag for ARMv6, and indexes take its plain one.
        plain = target.family == "linux" and (self._chosen_tag or target.machine == "armv6l")
        if plain or target.family == "musllinux":
            return [target.tag]
        floors = {target.floor[1]} if target.floor else set()
        if not (self._chosen_tag and self.options.only_plat):
            oldest = oldest_glibc(target.machine, [binary for _, binary in self._elves(target)])
            if oldest is None and not floors:
                raise RefusalError("its binaries use private symbols of the system, which no manylinux policy allows")
            floors.add(min(filter(None, (oldest, *floors))))
        legacy = (f"{name}_{target.machine}" for name, (_, minor) in LEGACY_MANYLINUX.items() if minor in floors)
        return sorted((*legacy, *(f"manylinux_2_{minor}_{target.machine}" for minor in floors)))

    def begin(self) -> None:
        if self.options.strip and self._gives_tag:
            for file, _ in self._elves(self.target):
                self.plan.own(file).rewrite = "--strip"

    def unmet_demands(self, examination: Examination) -> Iterator[Finding]:
        """A tag that a repair gives, or a library that it adds, must not need a newer processor than tags promise."""
        machine = examination.machine
        if self.options.disable_isa_ext_check or machine.target.family == "linux":
            return
        vendored = {spot_of(item) for item in self.plan.items.values() if item.origin}
        for file in machine.own_binaries:
            binary, answerable = machine.binary(file), self._gives_tag or (file.scheme, file.relative) in vendored
            if answerable and isinstance(binary, Elf) and binary.level_needed > 1:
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
        """The run paths of the wheel's binaries, and those of each vendored library so far with its own folder."""
        paths = (path for _, binary in self._elves(self.target) for path in binary.rpath)
        return dict.fromkeys(Path(path) for path in paths if path.startswith("/"))

    def host_folders(self, name: str, importer: Item | None) -> Iterable[Path]:
        """Where ld.so would look, on a Linux host."""
        if self._system_folders is None:
            return []
        rpath: list[Path] = [Path(name).parent] if "/" in name and not _ORIGIN.match(name) else []
        runpath: list[Path] = []
        if importer and isinstance(binary := importer.slices[0], Elf):
            origin = str(importer.origin.resolve().parent) if importer.origin else "$ORIGIN"
            paths = (_ORIGIN.sub(lambda _: origin, path) for path in binary.runpath or binary.rpath)
            (runpath if binary.runpath else rpath).extend(Path(path) for path in paths if path.startswith("/"))
            self._inherited_folders.update(dict.fromkeys((*rpath, importer.origin.parent) if importer.origin else ()))
        variables = ("AUDITWHEEL_LD_LIBRARY_PATH", *["LD_LIBRARY_PATH"] * (self.options.ldpaths is None))
        return [*rpath, *host.variable_folders(*variables), *runpath, *self._system_folders, *self._inherited_folders]

    def objection(self, candidate: Binary) -> str | None:
        """A process has one C library."""
        if self.target.family == "musllinux":
            return "is built for glibc" if needs_glibc(candidate) else None
        return "is built for musl" if needs_musl(candidate) else None

    def unlink(self, lack: Lack, trace: Trace) -> bool:
        """Python itself supplies its symbols to what it loads. Only a program that embeds Python needs the library."""
        importer, name = lack.importer, lack.fault.library
        if not (importer and (python := _LIBPYTHON.fullmatch(name))):
            return False
        if self.target.pinned and python[1] and int(python[1]) != self.target.python[1]:
            return False
        roots = (load.root for load in trace.loads if any(k.importer is lack.fault.importer for k in load.links))
        binaries = (lack.machine.binary(root) for root in roots if isinstance(root, File))
        if any(binary and binary.program for binary in binaries):
            return False
        importer.dropped_imports[name] = None
        return True

    def reach(self, lack: Lack, library: Item | File) -> None:
        importer, name = lack.importer, lack.fault.library
        if importer is None:
            self.preload(lack, library)
            return
        if "/" in name and name not in importer.links:
            importer.renames[name] = leaf(name)
        self._add_run_path(lack.machine, importer, library)

    def include(self, machine: Machine, library: Item) -> None:
        """Which binary will open it is unknown, so each that can is given its folder."""
        for file, binary in self._elves(self.target):
            if binary.opens_libraries and file is not library.source:
                self.let_open(machine, self.plan.item_of(file), library)

    def let_open(self, machine: Machine, opener: Item, library: Item) -> None:
        if self.can_reach(opener, library):
            self._add_run_path(machine, opener, library)

    def _add_run_path(self, machine: Machine, importer: Item, library: Item | File) -> None:
        path = f"$ORIGIN/{self.relative_folder(machine, importer, library)}".removesuffix("/.")
        if ":" in path:
            raise RefusalError(f"the folder of {library.name} has a colon in its name, which a run path cannot hold")
        importer.search_paths[path] = None

    def identity(self, item: Item) -> str | None:
        renamed = isinstance(binary := item.slices[0], Elf) and binary.soname != item.final_name
        return item.final_name if (item.added or item.label) and renamed else None

    def is_dead(self, item: Item, path: str) -> bool:
        """A path from $ORIGIN stays in the wheel's own binaries, since it may lead into a dependency."""
        if self.target.family == "musllinux" and "$" in _ORIGIN.sub("", path):
            # Such an entry makes musl ignore all the others.
            return True
        return bool(item.origin) or not _ORIGIN.match(path)
