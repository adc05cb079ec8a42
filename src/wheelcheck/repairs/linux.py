"""Linux: libraries are found through run paths from `$ORIGIN`, and the wheel is tagged for the policy that it fits."""

from __future__ import annotations

from pathlib import Path

from wheelcheck.binary.elf import Elf
from wheelcheck.errors import UsageError
from wheelcheck.host import libraries as host
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.repairs.plan import Item, RefusalError
from wheelcheck.repairs.strategy import Lack, Strategy
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.linux import MUSL, Manylinux, policy_floors
from wheelcheck.systems.names import leaf
from wheelcheck.target import LEGACY_MANYLINUX, Target, parse_platform_tag


class LinuxStrategy(Strategy):
    strips = True

    def retarget(self, target: Target) -> Target:
        tag = self.options.plat
        if tag in (None, "auto"):
            return target
        platform = parse_platform_tag(tag or "")
        if not (tag and platform and platform.family.endswith("linux") and target.arch in platform.architectures):
            raise UsageError(f"--plat {tag} is not a Linux platform tag for {target.machine}")
        return target._replace(family=platform.family, floor=platform.floor, tag=tag)

    def platform_tags(self, machine: Machine, trace: Trace) -> list[str] | None:
        target, chosen = machine.target, self.options.plat not in (None, "auto")
        if chosen == (target.family == "linux"):
            return None
        links = (link for load in trace.loads for link in load.links if machine.is_own(link.importer))
        needs = {
            (k.importer, k.name) for k in links if isinstance(k.provider, Supplied) and k.provider.origin == "system"
        }
        if target.family == "musllinux" or any(MUSL.fullmatch(name) for _, name in needs):
            return [target.tag if chosen else f"musllinux_1_2_{target.machine}"]
        floors = {target.floor[1]} if target.floor else set()
        if not (chosen and self.options.only_plat):
            versions = {
                v for f, name in needs if isinstance(b := machine.binary(f), Elf) for v in b.version_needs.get(name, ())
            }
            known = policy_floors(target.machine)
            names = {name for _, name in needs} & Manylinux(target.machine, None).libraries
            policies = ((minor, Manylinux(target.machine, minor)) for minor in (*known, *range(known[-1] + 1, 100)))
            oldest = next(
                (minor for minor, policy in policies if names <= policy.libraries and not policy.beyond(versions)), None
            )
            if oldest is None:
                raise RefusalError(
                    "its binaries use private symbols of the C library, which no manylinux policy allows"
                )
            floors.add(min((oldest, *floors)))
        legacy = (f"{name}_{target.machine}" for name, (_, minor) in LEGACY_MANYLINUX.items() if minor in floors)
        return sorted((*legacy, *(f"manylinux_2_{minor}_{target.machine}" for minor in floors)))

    def host_folders(self, name: str, importer: Item | None) -> list[Path]:
        """Where ld.so would look, on a Linux host."""
        system, binary = host.system_folders(self.target), importer and self.binary(importer)
        if system is None:
            return []
        rpath: list[Path] = [Path(name).parent] if name.startswith("/") else []
        runpath: list[Path] = []
        if importer and isinstance(binary, Elf):
            source = importer.source.content
            origin = str(source.resolve().parent) if isinstance(source, Path) else "$ORIGIN"
            paths = (
                path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for path in binary.runpath or binary.rpath
            )
            (runpath if binary.runpath else rpath).extend(Path(path) for path in paths if path.startswith("/"))
        # A library that was found by an RPATH has its own needs looked for there too.
        inherited = [item.source.content.parent for item in self.plan.changed if isinstance(item.source.content, Path)]
        return [
            *rpath,
            *host.variable_folders("AUDITWHEEL_LD_LIBRARY_PATH", "LD_LIBRARY_PATH"),
            *runpath,
            *system,
            *inherited,
        ]

    def identity(self, item: Item) -> str | None:
        binary, name = self.binary(item), self.plan.final_name(item)
        return name if (item.added or item.label) and isinstance(binary, Elf) and binary.soname != name else None

    def reach(self, lack: Lack, library: Item | File) -> None:
        importer, name = lack.importer, lack.fault.library
        if importer is None:
            self.preload(lack, library)
            return
        if "/" in name and name not in importer.links:
            importer.renames[name] = leaf(name)
        path = f"$ORIGIN/{self.relative_folder(lack, library)}".removesuffix("/.")
        if ":" in path:
            raise RefusalError(f"the folder of {library.name} has a colon in its name, which a run path cannot hold")
        if path not in importer.search_paths:
            importer.search_paths.append(path)
