"""macOS: install names are paths from `@loader_path`, and every edited file is signed again."""

from __future__ import annotations

import posixpath
from pathlib import Path

from wheelcheck.binary.macho import MachO
from wheelcheck.host import libraries as host
from wheelcheck.loader.faults import Fault
from wheelcheck.machine.distribution import File
from wheelcheck.repairs.plan import Item, RefusalError
from wheelcheck.repairs.strategy import Lack, Strategy
from wheelcheck.systems.names import leaf


class MacStrategy(Strategy):
    def is_excluded(self, name: str) -> bool:
        """delocate excludes by any part of the path."""
        return super().is_excluded(name) or any(text in name for text in self.options.exclude)

    def host_folders(self, name: str, importer: Item | None) -> list[Path]:
        """Where the install name leads on this machine; on a Mac, also where dyld would look."""
        binary, source = importer and self.binary(importer), importer and importer.source.content
        origin = str(source.resolve().parent) if isinstance(source, Path) else "@loader_path"
        rpaths = binary.rpaths if isinstance(binary, MachO) and name.startswith("@rpath/") else ("",)
        paths = (name.replace("@rpath", rpath).replace("@loader_path", origin) for rpath in rpaths)
        named = [Path(path).parent for path in paths if path.startswith("/")]
        return [*host.variable_folders("DYLD_LIBRARY_PATH"), *named, *(host.system_folders(self.target) or ())]

    def identity(self, item: Item) -> str | None:
        return f"@rpath/{self.plan.final_name(item)}" if item.added or item.label else None

    def import_name(self, importer: Item, library: Item) -> str:
        path = library.place.join(self.plan.final_name(library))
        return "@loader_path/" + posixpath.relpath(f"/{path}", f"/{importer.place.folder}")

    def accept(self, item: Item, fault: Fault) -> None:
        item.rewrite = "dyld refuses it as it is"

    def reach(self, lack: Lack, library: Item | File) -> None:
        importer, name = lack.importer, lack.fault.library
        if importer is None:
            if isinstance(library, Item) or not lack.fault.chain or not name.startswith("@rpath/"):
                raise RefusalError(f"dyld finds {leaf(name)} only by a path; ship it, and load it by its full path")
            self.preload(lack, library)
        elif not self.may_edit(importer):
            raise RefusalError(f"{importer.name} would have to be edited, and --keep-signed was given")
        elif name not in importer.links:
            path = f"@loader_path/{self.relative_folder(lack, library)}".removesuffix("/.")
            if name != f"@rpath/{leaf(name)}":
                importer.renames[name] = f"@rpath/{leaf(name)}"
            if path not in importer.search_paths:
                importer.search_paths.append(path)
