"""This module resolves a name, as a file spells it, to the module that defines it. Nothing is parsed or run."""

from __future__ import annotations

from typing import NamedTuple

from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.pysource.finder import absolute_name, find_module, module_suffixes, package_of, resolved_name
from wheelcheck.pysource.sources import Sources

_SEARCHES_BEFORE_INDEX = 40


class Symbol(NamedTuple):
    file: File | None
    """This is None for a method, which is known only by its name."""
    name: str


def module_name(file: File) -> str:
    """Return the file's dotted name, if it is imported from site-packages."""
    return file.relative[:-3].removesuffix("/__init__").replace("/", ".")


class Names:
    def __init__(self, machine: Machine, sources: Sources) -> None:
        self._machine, self._files, self._sources = machine, machine.files, sources
        self._modules: dict[str, File | None] = {}
        self._imported: dict[File, dict[str, list[str]]] = {}

    def module(self, name: str) -> File | None:
        if name not in self._modules:
            files, path = self._files, name.replace(".", "/")
            self._modules[name] = files.find(files.site, f"{path}/__init__.py") or files.find(files.site, f"{path}.py")
        return self._modules[name]

    def is_of_absent_project(self, name: str) -> bool:
        """Tell whether nothing is installed under the module's top-level name. A private name is no project's."""
        files, top = self._files, name.partition(".")[0]
        found = find_module(files, top, [files.site], module_suffixes(self._machine.target))
        return not (found or top.startswith("_"))

    def lacks(self, package: str, name: str) -> bool:
        """Tell whether a package of the wheel has no module of this name, and does not seem to bind the name."""
        machine, file = self._machine, self.module(package)
        if file is None or not (machine.is_own(file) and file.basename.startswith("__init__.") and name.isidentifier()):
            return False
        found = find_module(machine.files, name, [machine.files.folder_of(file)], module_suffixes(machine.target))
        return not (found or "*" in self.imported(file) or self._sources.binds(file, name))

    def modules_imported_by(self, file: File) -> list[File]:
        """Return the modules that the imports at the top level of a file run, with their parent packages."""
        names: dict[str, None] = {}
        for level, name, members, _ in self._sources.outline(file).imports:
            name = self._absolute(file, absolute_name(name, level, package_of(file)))
            found = self.module(name)
            if found is None or found.basename.startswith("__init__."):
                names.update((f"{name}.{member}", None) for member in members)
            while name and name not in names:
                names[name] = None
                name = name.rpartition(".")[0]
        return [found for found in map(self.module, names) if found]

    def imported(self, file: File) -> dict[str, list[str]]:
        """Return, for each name that an import binds in this file, the full dotted names that it may stand for."""
        if file not in self._imported:
            self._imported[file] = {
                name: [self._absolute(file, resolved_name(target, package_of(file))) for target in targets]
                for name, targets in self._sources.imported_names(file).items()
            }
        return self._imported[file]

    def _absolute(self, file: File, name: str) -> str:
        """A package may put its own folder on `sys.path`, and then import its modules by their bare names."""
        top = name.partition(".")[0]
        if self.module(top) is None and self.module(f"{package_of(file)}.{top}"):
            return f"{package_of(file)}.{name}"
        return name

    def resolve(self, file: File, reference: str) -> list[Symbol]:
        """Return the symbols that a dotted name refers to: `ops.load` gives the global `ops` and the method `load`."""
        first, *rest = reference.split(".")
        symbols = [Symbol(file, first)] if first else []
        targets = self.imported(file).get(first)
        if not targets:
            return symbols + [Symbol(None, name) for name in rest]
        for target in targets:
            symbols += self._walk([*target.split("."), *rest])
        return symbols

    def _walk(self, parts: list[str]) -> list[Symbol]:
        for count in range(len(parts) - 1, 0, -1):
            module = self.module(".".join(parts[:count]))
            if module:
                return [Symbol(module, parts[count]), *(Symbol(None, name) for name in parts[count + 1 :])]
        return []

    def imported_from(self, file: File, module: File) -> list[str]:
        """Return the names in a file that stand for a module or its globals, also by way of a re-export."""
        names = []
        for name, targets in self.imported(file).items():
            if module_name(module) in targets or any(origin.file is module for origin in self.origins(file, name)):
                names.append(name)
        return names

    def origins(self, file: File, reference: str) -> list[Symbol]:
        """Return the globals that a dotted name passes through, as far as the one that is not imported."""
        symbols = [symbol for symbol in self.resolve(file, reference) if symbol.file]
        for module, name in symbols:
            assert module is not None
            imported = self.imported(module)
            targets = imported.get(name) or [star[:-1] + name for star in imported.get("*", ())]
            for target in targets:
                symbols += [symbol for symbol in self._walk(target.split("."))[:1] if symbol not in symbols]
        return symbols


class ModuleMentions:
    """This finds the files that could import a module: they hold the last part of its name, or lie below it."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._files: list[File] = []
        self._found: dict[File, tuple[int, dict[File, None]]] = {}
        self._by_word: dict[str, list[File]] = {}
        self._indexed = 0

    def add(self, file: File) -> None:
        self._files.append(file)

    def files_naming(self, module: File) -> list[File]:
        searched, found = self._found.get(module, (0, {module: None}))
        package, _, last = module_name(module).rpartition(".")
        if module.basename.startswith("__init__."):
            folder = f"{package}.{last}/".lstrip(".").replace(".", "/")
            found.update((file, None) for file in self._files[searched:] if file.relative.startswith(folder))
        if len(self._found) < _SEARCHES_BEFORE_INDEX:
            found.update((file, None) for file in self._files[searched:] if self._sources.holds(file, last))
        else:
            # To search every file for each of so many modules would take quadratic time.
            for file in self._files[self._indexed :]:
                for word in self._sources.words(file):
                    self._by_word.setdefault(word, []).append(file)
            self._indexed = len(self._files)
            found.update(dict.fromkeys(self._by_word.get(last, ())))
        self._found[module] = len(self._files), found
        return list(found)
