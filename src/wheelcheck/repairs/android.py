"""This module repairs wheels for Android. It edits ELF files as on Linux, for a loader with stricter rules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from wheelcheck.binary.base import Binary
from wheelcheck.binary.edit import Edit
from wheelcheck.errors import UsageError
from wheelcheck.host import libraries as host
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import File
from wheelcheck.model import Finding
from wheelcheck.repairs.linux import LinuxStrategy
from wheelcheck.repairs.plan import Item, RefusalError
from wheelcheck.repairs.strategy import MissingLibrary, folders_named_by
from wheelcheck.rules import Examination
from wheelcheck.systems.android import LARGEST_PAGE, Feature
from wheelcheck.target.mobile import ANDROID_ABIS, parse_mobile_tag
from wheelcheck.target.target import Target

_C_LIBRARIES_OF_LINUX = ("libc.so.6", "libc.musl-", "ld-linux", "ld-musl-")


class AndroidStrategy(LinuxStrategy):
    @property
    def _android_tag(self) -> str | None:
        """Returns the value of --plat, unless it is meant for the Linux wheels of the same run."""
        tag = self.options.plat
        return tag if tag and tag.startswith("android") else None

    def retarget(self, target: Target) -> Target:
        tag = self._android_tag
        if tag is None:
            return target
        parsed = parse_mobile_tag(tag)
        if parsed is None or parsed.arch != target.arch:
            raise UsageError(f"--plat {tag} is not a tag such as android_24_{ANDROID_ABIS[target.arch]}")
        return target._replace(floor=parsed.floor, tag=tag)

    def platform_tags(self, *, changed: bool) -> list[str]:
        if self._android_tag or self.target.portable:
            return [self.target.tag]
        return []

    def unmet_demands(self, examination: Examination) -> Iterator[Finding]:
        return iter(())

    def host_folders(self, name: str, importer: Item | None) -> Iterable[Path]:
        """Returns the folders that were named for the cross build. The host's own hold another system's libraries."""
        folders = host.variable_folders("AUDITWHEEL_LD_LIBRARY_PATH")
        folders += [Path(folder) for folder in (self.options.ldpaths or "").split(":") if folder]
        if importer is not None:
            folders += folders_named_by(importer, name)
        return folders

    def objection(self, candidate: Binary) -> str | None:
        if any(entry.library.startswith(_C_LIBRARIES_OF_LINUX) for entry in candidate.imports):
            return "is built for Linux"
        return None

    def drop_import(self, missing: MissingLibrary, trace: Trace) -> bool:
        """Returns False, because an extension sees Python's symbols only if it names the library."""
        return False

    def reach(self, missing: MissingLibrary, library: Item | File) -> None:
        floor, level = self.target.floor, Feature.RUN_PATH.level
        if missing.importer and floor and floor[0] < level:
            raise RefusalError(
                f"Android follows a run path only from API level {level}; link {library.name} statically,"
                f" or pass --plat android_{level}_{ANDROID_ABIS[self.target.arch]}"
            )
        super().reach(missing, library)

    def edit(self, item: Item) -> Edit | None:
        edit = super().edit(item)
        if edit is None:
            return None
        return edit._replace(only_runpath=True, page_size=LARGEST_PAGE)
