"""This module holds the strategy for iOS, where a sound wheel is copied, and there is nothing to vendor."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from wheelcheck.machine.distribution import File
from wheelcheck.repairs.plan import Item, RefusalError
from wheelcheck.repairs.strategy import MissingLibrary, Strategy
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf


class IosStrategy(Strategy):
    def host_folders(self, name: str, importer: Item | None) -> Iterable[Path]:
        return []

    def choose(self, system: System, name: str, candidates: Iterable[File], importer: Item | None) -> File | None:
        raise _refusal(name)

    def reach(self, missing: MissingLibrary, library: Item | File) -> None:
        raise _refusal(library.name)


def _refusal(name: str) -> RefusalError:
    return RefusalError(f"a wheel for iOS may hold only extension modules, so link {leaf(name)} statically")
