"""This module repairs wheels for Pyodide, by editing the needed libraries and run paths in `dylink.0`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from wheelcheck.binary.base import Binary
from wheelcheck.binary.wasm import Wasm
from wheelcheck.loader.pyodide import libs_folder
from wheelcheck.machine.distribution import File
from wheelcheck.repairs.plan import Item, Place, RefusalError
from wheelcheck.repairs.strategy import Lack, Strategy
from wheelcheck.systems.names import leaf
from wheelcheck.target.mobile import pyodide_abi


class PyodideStrategy(Strategy):
    @property
    def _has_run_paths(self) -> bool:
        return pyodide_abi(self.target.tag).has_run_paths

    def host_folders(self, name: str, importer: Item | None) -> Iterable[Path]:
        """Returns the folders that the importer itself names. The host's own hold another system's libraries."""
        if importer is None:
            return []
        paths = (name.rpartition("/")[0], *importer.slices[0].run_paths)
        folders = [Path(path) for path in paths if path.startswith("/")]
        if importer.origin:
            folders.append(importer.origin.parent)
        return folders

    def objection(self, candidate: Binary) -> str | None:
        if isinstance(candidate, Wasm) and candidate.shared_memory:
            return "is built with -pthread"
        return None

    def destination(self, lack: Lack) -> Place:
        if lack.importer is None:
            # Python code asks for it by name, and site-packages itself is on LD_LIBRARY_PATH.
            return Place("site", "")
        return self.libs

    def reach(self, lack: Lack, library: Item | File) -> None:
        importer, name, place = lack.importer, lack.fault.library, Place.of(library)
        if importer is None:
            if place != Place("site", ""):
                raise RefusalError(
                    f"Pyodide finds a library by its name only in site-packages; load {name} by its path"
                )
            return
        if self._has_run_paths:
            path = f"$ORIGIN/{self.relative_folder(lack.machine, importer, library)}".removesuffix("/.")
            if ":" in path:
                raise RefusalError(
                    f"the folder of {library.name} has a colon in its name, which a run path cannot hold"
                )
            importer.search_paths[path] = None
            spelled = leaf(name)
        elif place.scheme == "site":
            spelled = self._from_site(place, leaf(name))
        else:
            raise RefusalError(f"{library.name} lies outside site-packages, and this ABI of Pyodide has no run paths")
        if spelled != name and name not in importer.links:
            importer.renames[name] = spelled

    def import_name(self, importer: Item, library: Item) -> str:
        if self._has_run_paths:
            return library.final_name
        return self._from_site(library.place, library.final_name)

    def _from_site(self, place: Place, name: str) -> str:
        """Names a library for an ABI without run paths, whose installer also follows a path from site-packages."""
        if place.folder in ("", libs_folder(self.plan.wheel)):
            return name
        return f"{place.folder}/{name}"

    def is_dead(self, item: Item, path: str) -> bool:
        """Keeps a path from $ORIGIN in the wheel's own binaries, since it may lead into a dependency."""
        return bool(item.origin) or not path.startswith("$ORIGIN")
