"""This module follows the imports of a module that is not parsed, as most modules of a large package are not."""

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
        """`doubted` holds the modules that must run again when they are imported."""
        self._rt, self._missing, self._doubted = rt, missing, doubted
        self._standard = standard_modules(rt.target)
        self._attributes: dict[object, set[str]] = {}
        """For a package in one state, this holds the names that are known to be neither a submodule nor missing."""

    def follow(self, module: Module, file: File, imports: Iterable[Import]) -> bool:
        """Returns False on reaching an import in a block that could change something, so that the block must run."""
        rt = self._rt
        frame = Frame(Code(file, [], module.attrs), module.attrs)
        frame.module = module
        frame.outlined = True
        frame.marks = (len(rt.searches), len(rt.searches))
        frame.scope = rt.flow.scopes[-1]
        rt.frames.append(frame)
        try:
            for entry in imports:
                frame.importing = entry
                if not self._follow_one(module, file, entry):
                    return False
        finally:
            rt.frames.pop()
        return True

    def _follow_one(self, module: Module, file: File, entry: Import) -> bool:
        rt = self._rt
        level, name, members, is_in_block = entry
        if level:
            name = absolute_name(name, level, module.attrs.entries.get("__package__"))
        source = rt.python.modules.entries.get(name, ABSENT)
        if type(source) is not Module or self._doubted.get(source):
            if is_in_block:
                return source is ABSENT and self._changes_nothing(name, file)
            source = rt.import_module(name)
        if not members or type(source) is not Module or source.lazy:
            return True

        if "__path__" in source.attrs.entries:
            for member in members:
                if self._is_settled(source, member):
                    continue
                if is_in_block:
                    return False
                rt.import_from(source, member)
        self._bind(module, source, members)
        return True

    def _changes_nothing(self, name: str, importer: File) -> bool:
        """Tell whether it is a standard module that brings no library, or a dependency's optional import."""
        rt, top = self._rt, name.partition(".")[0]
        if top in self._standard:
            return not rt.process.standard_libraries(top)
        supplied = rt.python.meta_path.items or top in rt.python.modules.entries
        return not (rt.machine.is_own(importer) or supplied or rt.find_module(top, rt.python.path))

    def _is_settled(self, package: Module, member: str) -> bool:
        """Tells whether taking this name from the package imports nothing, and cannot fail."""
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
        """Binds those of the imported names whose values matter to later imports."""
        store = self._rt.store
        leaf = source.name.rpartition(".")[2]
        if "*" in members:
            stars = store.others(source.attrs)
            store.open(importer.attrs, stars or Unknown("a star import", frozenset(filter(None, [source.file]))))
        elif source is not importer and leaf in members:
            # `from .name import name` hides the submodule.
            store.put(importer.attrs, leaf, member_of(unknown(importer.attrs.entries.get(OTHERS)), leaf))
