"""This module repairs wheels for Pyodide, by editing the needed libraries and run paths in `dylink.0`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from wheelcheck.binary.base import Binary
from wheelcheck.binary.wasm import Wasm
from wheelcheck.loader.pyodide import libs_folder
from wheelcheck.machine.distribution import File
from wheelcheck.repairs.plan import SITE_PACKAGES, Item, Place, RefusalError
from wheelcheck.repairs.strategy import MissingLibrary, Strategy, folders_named_by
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
        return folders_named_by(importer, name)

    def objection(self, candidate: Binary) -> str | None:
        if isinstance(candidate, Wasm) and candidate.shared_memory:
            return "is built with -pthread"
        return None

    def destination(self, missing: MissingLibrary) -> Place:
        if missing.importer is None:
            # Python code asks for it by name, and site-packages itself is on LD_LIBRARY_PATH.
            return SITE_PACKAGES
        return self.libs

    def reach(self, missing: MissingLibrary, library: Item | File) -> None:
        importer = missing.importer
        name = missing.fault.library
        place = Place.of(library)
        if importer is None:
            if place != SITE_PACKAGES:
                raise RefusalError(
                    f"Pyodide finds a library by its name only in site-packages; load {name} by its path"
                )
            return
        if self._has_run_paths:
            self.add_origin_path(missing.machine, importer, library)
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

    def is_stale_run_path(self, item: Item, path: str) -> bool:
        """Keeps a path from $ORIGIN in the wheel's own binaries, since it may lead into a dependency."""
        return bool(item.origin) or not path.startswith("$ORIGIN")
