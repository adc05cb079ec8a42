"""Finds the libraries to vendor on the machine that repairs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from wheelcheck.host import libraries as host
from wheelcheck.host.installed import installed_owner, loose_distribution
from wheelcheck.machine.distribution import File
from wheelcheck.repairs.plan import Item, RefusalError
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf

_NEVER_VENDORED = {"driver": "a driver's library", "debug": "a debug runtime", "python": "Python's own library"}


class NotFoundError(RefusalError):
    """This machine has no usable copy of a library."""


class LibrarySearch:
    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._listings: dict[Path, dict[str, Path]] = {}
        self._files: dict[Path, File] = {}
        self._owner = loose_distribution("the build machine", Path())

    def _in(self, folder: Path, name: str) -> Path | None:
        platform = self._strategy.target.platform
        if folder not in self._listings:
            self._listings[folder] = host.listing([folder], platform)
        path = self._listings[folder].get(name.lower() if platform.ignores_case else name)
        return path if path and path.is_file() else None

    def find(self, system: System, name: str, importer: Item | None, *, insisted: bool = False) -> File:
        """The library to vendor. `insisted`: --include names it. Raises `RefusalError`."""
        strategy, plain = self._strategy, leaf(name)
        for kind, what in _NEVER_VENDORED.items():
            if system.is_a(kind, plain):
                raise RefusalError(f"{plain} is {what}, which is never vendored")
        if system.stock(name) or plain.lower().startswith(("api-ms-", "ext-ms-")):
            raise RefusalError(f"{plain} belongs to {system.title}, and a system library is never vendored")
        passed_over: list[str] = []

        def candidates() -> Iterator[File]:
            for folder in (*map(Path, strategy.options.add_path), *strategy.host_folders(name, importer)):
                if path := self._in(folder, plain):
                    # Links to one file are one library, unless Python code asks for it by name.
                    file = self._files.get(path.resolve())
                    if file is None or (importer is None and file.basename != path.name):
                        file = File(str(path), "site", path.name, self._owner, path)
                        self._files.setdefault(path.resolve(), file)
                    if objection := self._objection(system, file, path, importer, insisted):
                        passed_over.append(f"{path} {objection}")
                    else:
                        yield file

        if found := strategy.choose(system, name, candidates(), importer):
            return found
        places = "; ".join(dict.fromkeys(passed_over)) or "pass --add-path with the folder that holds it"
        raise NotFoundError(f"no usable {plain} was found on this machine: {places}")

    def _objection(self, system: System, file: File, path: Path, importer: Item | None, insisted: bool) -> str | None:
        facts = self._strategy.plan.facts.get(file)
        if facts.unreadable:
            return facts.unreadable
        needed = {part.arch for part in importer.slices} if importer else {system.target.arch}
        needed &= {target.arch for target in self._strategy.targets}
        if not needed <= {part.arch for part in facts.slices}:
            return f"is built for {' and '.join(part.arch for part in facts.slices)}"
        if facts.slices[0].format != system.target.platform.binary_format:
            return f"is built for another system ({facts.slices[0].format})"
        if objection := self._strategy.objection(facts.slices[0]):
            return objection
        exempt = insisted or system.is_a("redistributable", path.name)
        if not exempt and (owner := installed_owner(path)) and owner != self._strategy.plan.wheel.name:
            return f"belongs to the installed distribution {owner}; require that, or pass --include {path.name}"
        return None
