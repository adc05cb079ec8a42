"""This module finds the libraries to vendor on the machine that repairs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from wheelcheck.binary.elf import Elf
from wheelcheck.host import libraries as host
from wheelcheck.host.installed import installed_owner, loose_distribution
from wheelcheck.machine.distribution import File
from wheelcheck.repairs.plan import Item, RefusalError
from wheelcheck.repairs.strategy import Strategy, matches
from wheelcheck.systems.base import System
from wheelcheck.systems.names import leaf

_NEVER_VENDORED = {"driver": "a driver's library", "debug": "a debug runtime", "python": "Python's own library"}
_THIS_MACHINE = loose_distribution("the build machine", Path())


class NotFoundError(RefusalError):
    """This machine has no usable copy of a library."""


def host_file(path: Path) -> File:
    return File(str(path), "site", path.name, _THIS_MACHINE, path)


def _why_never_vendored(system: System, name: str) -> str | None:
    plain = leaf(name)
    for kind, what in _NEVER_VENDORED.items():
        if system.is_a(kind, plain):
            return f"{plain} is {what}, which is never vendored"
    if system.system_library(name) or plain.lower().startswith(("api-ms-", "ext-ms-")):
        return f"{plain} belongs to {system.title}, and a system library is never vendored"
    return None


def may_be_vendored(system: System, name: str) -> bool:
    return _why_never_vendored(system, name) is None


class LibrarySearch:
    """This class looks for libraries in --add-path, and then where a strategy says."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._listings: dict[Path, dict[str, Path]] = {}
        self._files: dict[Path, list[File]] = {}
        """For each real path, this holds the file under each name that was asked for."""

    def find(self, system: System, name: str, importer: Item | None, *, keeps_name: bool = False) -> File:
        """Return the library to vendor. Raises `RefusalError`.

        Links to one file are one library, unless it `keeps_name` or Python code asks for it.
        """
        if reason := _why_never_vendored(system, name):
            raise RefusalError(reason)
        passed_over: list[str] = []

        def candidates() -> Iterator[File]:
            for folder in self._folders(name, importer):
                path = self._listing(folder).get(system.machine.files.fold(leaf(name)))
                if path is None or not path.is_file():
                    continue
                file = self._file(path, any_name=importer is not None and not keeps_name)
                if objection := self._objection(system, file, path, importer):
                    passed_over.append(f"{path} {objection}")
                else:
                    yield file

        if found := self._strategy.choose(system, name, candidates(), importer):
            return found
        places = "; ".join(dict.fromkeys(passed_over)) or "pass --add-path with the folder that holds it"
        raise NotFoundError(f"no usable {leaf(name)} was found on this machine: {places}")

    def find_all(self, system: System, pattern: str) -> list[File]:
        """Return the libraries that a glob or a name of --include stands for. Raises `RefusalError` if none does."""
        if not set(leaf(pattern)) & set("*?["):
            return [self.find(system, pattern, None)]
        names: dict[str, None] = {}
        for folder in self._folders(pattern, None):
            for path in self._listing(folder).values():
                if matches(path.name, [leaf(pattern)]) and system.target.platform.binary_names.search(path.name):
                    names[path.name] = None

        by_file: dict[Path, list[File]] = {}
        reason = f"no library on this machine matches {pattern}: pass --add-path with the folder that holds it"
        for name in names:
            try:
                file = self.find(system, pattern.removesuffix(leaf(pattern)) + name, None)
            except RefusalError as refusal:
                reason = str(refusal)
            else:
                by_file.setdefault(Path(file.name).resolve(), []).append(file)
        if not by_file:
            raise NotFoundError(reason)
        files = []
        for links in by_file.values():
            files += self._names_in_use(links)
        return files

    def _names_in_use(self, links: list[File]) -> list[File]:
        """Choose among libfoo.so, libfoo.so.1 and libfoo.so.1.2: those that a binary opens, or else the SONAME."""
        opened = [file for file in links if self._strategy.openers_of(file.basename)]
        if opened:
            return opened
        binary = self._strategy.plan.facts.get(links[0]).slices[0]
        for file in links:
            if isinstance(binary, Elf) and file.basename == binary.soname:
                return [file]
        return links[:1]

    def _folders(self, name: str, importer: Item | None) -> list[Path]:
        strategy = self._strategy
        folders = [*map(Path, strategy.options.add_path), *strategy.host_folders(name, importer)]
        if importer is None and leaf(name) != name:
            folders.append(Path(name).parent)
        # A companion or a plug-in lies beside the library that opens it.
        for opener in strategy.openers_of(leaf(name)):
            if opener.origin:
                folders.append(opener.origin.parent)
        return folders

    def _listing(self, folder: Path) -> dict[str, Path]:
        if folder not in self._listings:
            self._listings[folder] = host.listing([folder], self._strategy.target.platform)
        return self._listings[folder]

    def _file(self, path: Path, *, any_name: bool) -> File:
        known = self._files.setdefault(path.resolve(), [])
        for file in known:
            if any_name or file.basename == path.name:
                return file
        known.append(host_file(path))
        return known[-1]

    def _objection(self, system: System, file: File, path: Path, importer: Item | None) -> str | None:
        """Say why a file of the right name will not do."""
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
        if matches(path.name, map(leaf, self._strategy.options.include)) or system.is_a("redistributable", path.name):
            return None
        owner = installed_owner(path)
        if owner in (None, self._strategy.plan.wheel.name):
            return None
        # Whoever has included one library of a distribution means it to work.
        if importer and importer.origin and installed_owner(importer.origin) == owner:
            return None
        return f"belongs to the installed distribution {owner}; require that, or pass --include {path.name}"
