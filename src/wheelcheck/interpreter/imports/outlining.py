"""Following the imports of a module that is not parsed. Most of a large package's modules take only this way."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from wheelcheck.interpreter.imports.missing_modules import MissingModules
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    OTHERS,
    Choice,
    Code,
    List,
    Module,
    Origin,
    Unknown,
    member_of,
    unknown,
)
from wheelcheck.loader.doubts import PathCondition
from wheelcheck.machine.distribution import File
from wheelcheck.pysource.finder import absolute_name
from wheelcheck.pysource.outline import Import
from wheelcheck.systems.stdlib import standard_modules


class Follower:
    def __init__(self, rt: Runtime, missing: MissingModules, doubted: Mapping[Module, PathCondition]) -> None:
        """`doubted`: the modules that must run again when they are imported."""
        self._rt, self._missing, self._doubted = rt, missing, doubted
        self._standard = standard_modules(rt.target)
        self._attributes: dict[object, set[str]] = {}
        """For a package in one state: the names that are known to be no submodule, and not to be missing."""

    def follow(self, module: Module, file: File, imports: Iterable[Import]) -> bool:
        """Returns False on reaching an import in a block that could change something, so that the block must run."""
        rt, package, doubted = self._rt, module.attrs.entries.get("__package__"), self._doubted
        frame, imported = Frame(Code(file, [], module.attrs), module.attrs), rt.python.modules.entries
        frame.module, frame.outlined, frame.marks = module, True, (len(rt.searches),) * 2
        frame.scope = rt.flow.scopes[-1]
        rt.frames.append(frame)
        try:
            for frame.importing in imports:
                level, name, members, conditional = frame.importing
                name = absolute_name(name, level, package) if level else name
                source = imported.get(name, ABSENT)
                if type(source) is not Module or (doubted and doubted.get(source)):
                    if conditional and source is ABSENT and self._changes_nothing(name, file):
                        continue
                    if conditional:
                        return False
                    source = rt.import_module(name)
                if not members or type(source) is not Module or source.lazy:
                    continue
                for member in members if "__path__" in source.attrs.entries else ():
                    if not self._is_settled(source, member):
                        if conditional:
                            return False
                        rt.import_from(source, member)
                self._bind(module, source, members)
        finally:
            rt.frames.pop()
        return True

    def _changes_nothing(self, name: str, importer: File) -> bool:
        """Tell whether it is a standard module that brings no library, or a dependency's optional import."""
        rt, top = self._rt, name.partition(".")[0]
        if top in self._standard:
            return not rt.process.standard_libraries(top)
        supplied = rt.python.meta_path.items or top in rt.python.modules.entries
        return not (rt.machine.is_own(importer) or supplied or rt.find_module(top, rt.python.path))

    def _is_settled(self, package: Module, member: str) -> bool:
        """Whether taking this name from the package imports nothing, and cannot fail."""
        entries = package.attrs.entries
        if member == "*":
            return True
        if member in entries:
            value = entries[member]
            return type(value) is not Choice and not (type(value) is Module and self._doubted.get(value))
        folders, others = entries["__path__"], entries.get(OTHERS)
        if type(folders) is not List or type(others) is not Unknown or others.origin is Origin.NATIVE:
            return False
        known = self._attributes.setdefault((package.file, others.needs, *folders.items), set())
        if member not in known:
            if self._rt.find_module(member, folders) or self._missing.looks_left_out(package, member, others):
                return False
            known.add(member)
        return True

    def _bind(self, importer: Module, source: Module, members: tuple[str, ...]) -> None:
        """The names whose values matter to later imports."""
        store = self._rt.store
        if "*" in members:
            stars = store.others(source.attrs)
            store.open(importer.attrs, stars or Unknown("a star import", frozenset(filter(None, [source.file]))))
        elif source is not importer and (leaf := source.name.rpartition(".")[2]) in members:
            # `from .name import name` hides the submodule.
            store.put(importer.attrs, leaf, member_of(unknown(importer.attrs.entries.get(OTHERS)), leaf))
