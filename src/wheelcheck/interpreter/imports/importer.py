"""This module is the import system: it finds a module, runs it once, and keeps it in `sys.modules`.

A module runs in one of four ways. A standard module is replaced by a model. An extension goes to the loader. A source
file is interpreted if `Relevance` says that it can matter, and is otherwise outlined: only its imports are followed.
"""

from __future__ import annotations

from functools import partial

from wheelcheck.interpreter.imports import modules
from wheelcheck.interpreter.imports.meta_path import ask_finders
from wheelcheck.interpreter.imports.missing_modules import MissingModules
from wheelcheck.interpreter.imports.outlining import Follower
from wheelcheck.interpreter.language.attributes import optional_attribute
from wheelcheck.interpreter.language.containers import or_else
from wheelcheck.interpreter.language.errors import fail, may_raise, throw
from wheelcheck.interpreter.language.extensions import create_module, load_extension
from wheelcheck.interpreter.language.flow import PathEndedError
from wheelcheck.interpreter.language.loads import no_such_name
from wheelcheck.interpreter.language.protocols import items, pairs, path
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    OTHERS,
    Dict,
    List,
    Module,
    Origin,
    Slot,
    Unknown,
    Value,
    member_of,
    now,
    present,
    unknown,
    value_of,
)
from wheelcheck.interpreter.stdlib import registry
from wheelcheck.loader.doubts import PathCondition
from wheelcheck.loader.gaps import Effect
from wheelcheck.machine.distribution import File
from wheelcheck.pysource.finder import Found, find_module, module_suffixes
from wheelcheck.pysource.names import module_name
from wheelcheck.pysource.outline import Outline
from wheelcheck.pysource.parsing import Parsed
from wheelcheck.pysource.relevance import Relevance
from wheelcheck.pysource.sources import is_source
from wheelcheck.systems.known_modules import imported_at_start
from wheelcheck.systems.stdlib import standard_modules


class Importer:
    def __init__(self, rt: Runtime, relevance: Relevance) -> None:
        self._rt, self._relevance, self._sources = rt, relevance, relevance.sources
        self._suffixes, self._standard = module_suffixes(rt.target), standard_modules(rt.target)
        self.outlined: dict[File, int] = {}
        """These modules were imported, and not parsed. Each has the fewest loads that a process had made by then."""
        self.failed: dict[str, bool] = {}
        """For each module whose import has raised, this tells whether that was caught."""
        self._missing = MissingModules(rt, self._sources)
        self._models = {"builtins": registry.module(rt, "builtins")}
        self.builtins = self._models["builtins"]
        self._found: dict[tuple[str, ...], Found | None] = {}
        self._doubted: dict[Module, PathCondition] = {}
        """These modules acted on the process while it was not certain that they run."""
        self._follower = Follower(rt, self._missing, self._doubted)
        self._effects = 0
        self.is_certain = False
        """Users are certain to make the import under way, so it goes on after an error and shows every fault."""

    # Finding.

    def find(self, name: str, folders: Value) -> Found | Unknown | None:
        """Searches a list of folders for a module. Returns an unknown if it may lie in a folder that is not known."""
        rt = self._rt
        slots = folders.items if type(folders) is List else list(items(rt, folders))
        rt.spend(len(slots))
        places = [self._place(slot) for slot in slots]
        known = [place for place in places if isinstance(place, str)]
        key = (name, *known)
        if key not in self._found:
            self._found[key] = find_module(rt.files, name, known, self._suffixes)
        if self._found[key]:
            return self._found[key]
        for place in places:
            if isinstance(place, Unknown):
                return unknown(place)
        return None

    def _place(self, slot: Slot) -> str | Unknown | None:
        """Returns an entry of a search path as a folder's name."""
        if type(slot) is str:
            return slot
        slot = self._rt.store.settle(slot)
        if slot is ABSENT:
            return None
        return path(self._rt, value_of(slot))

    def _model(self, name: str) -> Module | None:
        """Returns the model that stands in for a standard module, or for a known dependency such as cffi."""
        rt, top = self._rt, name.partition(".")[0]
        if top in self._standard:
            rt.process.imported_standard(top)
        elif not (registry.stands_in_for(top) and self._is_of_a_dependency(top)):
            return None
        if name not in self._models:
            self._models[name] = registry.module(rt, name)
        return self._models[name]

    def _is_of_a_dependency(self, top: str) -> bool:
        found = self.find(top, self._rt.python.path)
        return isinstance(found, Found) and not self._rt.machine.is_own(found.file)

    # Importing.

    def import_module(self, name: str) -> Value:
        """Imports a module by its full name, after its parent packages."""
        rt = self._rt
        # A computed name can be very long, and each of its parts is an import.
        rt.spend(len(name) // 64)
        module = present(rt.store.get(rt.python.modules, name))
        if module is None:
            fail(rt, ModuleNotFoundError, name, name=name)
        if module is not ABSENT:
            if type(module) is Module and self._doubted.get(module):
                self._run_again(module)
            return module
        model = self._model(name)
        if model:
            rt.store.remember(rt.python.modules.entries, name, model)
            return model
        parent_name, _, leaf = name.rpartition(".")
        if not parent_name:
            return self._load(name, self.find(leaf, rt.python.path), None)
        parent = self.import_module(parent_name)
        # The parent may have imported it, or registered something under its name.
        module = present(rt.store.get(rt.python.modules, name))
        if module is not ABSENT:
            return module
        folders = present(rt.find_attribute(parent, "__path__"))
        if folders is ABSENT or type(folders) is Unknown:
            why = rt.store.others(parent.attrs) if type(parent) is Module else parent
            return unknown(folders, why, reason=f"{name}, which is registered at run time")
        return self._load(name, self.find(leaf, folders), parent)

    def _run_again(self, module: Module) -> None:
        """Runs a module that had only run under a doubt, so that what it did becomes certain."""
        process, condition = self._rt.process, self._doubted[module]
        self._effects += 1
        if process.still_open(condition) and (not process.path_condition or process.excludes(condition)):
            self.run(module)

    def _load(self, name: str, found: Found | Unknown | None, parent: Value) -> Value:
        rt = self._rt
        package = parent if type(parent) is Module else None
        if found is None:
            found = ask_finders(rt, name, package)
            if isinstance(found, Unknown):
                may_raise(rt, Unknown(found.reason, found.needs, Origin.STANDARD))
                return unknown(found)
        if not isinstance(found, Found):
            return self._missing.module(name, package, found)
        module = create_module(rt, name, found)
        rt.store.remember(rt.python.modules.entries, name, module)
        try:
            self.run(module)
        except PathEndedError:
            rt.store.remember(rt.python.modules.entries, name, ABSENT)
            rt.store.remember(self.failed, name, not rt.flow.died)
            raise
        # A module may put another object in its own place.
        result = present(rt.store.get(rt.python.modules, name))
        if result is ABSENT:
            result = module
        if package:
            rt.store.remember(package.attrs.entries, name.rpartition(".")[2], result)
        return result

    def run(self, module: Module, *, by_path: bool = False) -> None:
        """Runs a module's file. `by_path` means that code has asked for this very file, and so will use its names."""
        rt, file = self._rt, module.file
        if file is None:
            return
        condition = rt.process.path_condition
        before = self._effects, rt.process.changes
        # The store notes the oldest object that is changed from here on. One older than the module is not its own.
        oldest = rt.store.oldest_joined
        rt.store.oldest_joined = now()
        if module in self._doubted:
            rt.store.remember(self._doubted, module, frozenset())
        try:
            self._execute(module, file, by_path=by_path)
        finally:
            changed_others = rt.store.oldest_joined < module.attrs.born
            if condition and (changed_others or before != (self._effects, rt.process.changes)):
                rt.store.remember(self._doubted, module, condition)
            rt.store.oldest_joined = min(oldest, rt.store.oldest_joined)

    def _execute(self, module: Module, file: File, *, by_path: bool) -> None:
        rt = self._rt
        if file.name.lower().endswith(".pyc"):
            rt.gap(Effect.ANYTHING, f"{file.name} is shipped without its source")
            rt.store.open(module.attrs, Unknown(f"what {file.name} does"))
        elif not is_source(file):
            load_extension(rt, module, rt.files.path_of(file))
            self._import_for_extension(file)
        elif self._relevance.must_parse(file, in_startup=self.is_certain) or by_path or self._is_needed_at_once():
            self.run_parsed(module, self._sources.parsed(file), module.attrs)
        else:
            self._outline(module, file, self._sources.outline(file))

    def _import_for_extension(self, file: File) -> None:
        """Make the imports that an extension makes as it starts."""
        rt, outer = self._rt, self._missing.importing_extension
        binary = rt.machine.binary(file)
        for name in imported_at_start(binary.clues if binary else ()):
            # A package that is installed is taken to import: replaying NumPy for each extension would add nothing.
            if "." in name or not self.find(name, rt.python.path):
                self._missing.importing_extension = file
                try:
                    self.import_module(name)
                finally:
                    self._missing.importing_extension = outer

    def _is_needed_at_once(self) -> bool:
        """Tell whether a `.pth` file or a loading function makes this import, and so is about to use the module."""
        if not self._rt.frames:
            return False
        frame = self._rt.frames[-1]
        if frame.code.file and not is_source(frame.code.file):
            return True
        return frame.function is not None and self._rt.can_load(frame.function)

    def run_parsed(self, module: Module, parsed: Parsed, namespace: Dict, *, outlined: bool = False) -> None:
        lenient = self.is_certain
        modules.run_body(self._rt, self._relevance, module, parsed, namespace, lenient=lenient, outlined=outlined)

    def _outline(self, module: Module, file: File, outline: Outline) -> None:
        rt = self._rt
        loads_so_far = len(rt.process.loads)
        self.outlined[file] = min(loads_so_far, self.outlined.get(file, loads_so_far))
        rt.store.open(module.attrs, Unknown(f"what {file.name} defines", frozenset({file})))
        if self._follower.follow(module, file, outline.imports):
            return
        reduced = self._sources.reduced(file)
        if reduced:
            # The statements that were left out may rebind any name, so nothing that these bind is kept.
            scratch = Dict(module.attrs.entries.copy())
            self.run_parsed(module, reduced, scratch, outlined=True)
            rt.store.open(module.attrs, unknown(scratch.entries[OTHERS]))
        else:
            rt.want(frozenset({file}))

    def import_from(self, module: Value, name: str) -> Value:
        """Returns what `from module import name` binds. In a package, that may be a submodule."""
        rt = self._rt
        if type(module) is not Module or module.lazy or "__path__" not in module.attrs.entries:
            return or_else(rt, rt.find_attribute(module, name), lambda: throw(rt, no_such_name(name)))

        # The package's own attribute comes first.
        full = f"{module.name}.{name}"
        own = present(rt.store.get(module.attrs, name))
        if type(own) is Module and own.name == full and self._doubted.get(own):
            return self.import_module(full)
        if own is not ABSENT:
            return own

        # Then comes a submodule.
        registered = rt.store.get(rt.python.modules, full) is not ABSENT
        if registered or isinstance(self.find(name, value_of(rt.store.get(module.attrs, "__path__"))), Found):
            return self.import_module(full)
        if rt.store.others(module.attrs) is None:
            hooked = ask_finders(rt, full, module)
            if isinstance(hooked, Found):
                return self._load(full, hooked, module)
            if hooked:
                return hooked

        # `others` stands for the names that the package may have bound in code that was not followed.
        others = rt.store.others(module.attrs)
        if others is None:
            return or_else(rt, optional_attribute(rt, module, name), partial(self._missing.member, module, name))
        if self._missing.looks_left_out(module, name, others):
            rt.want(others.needs)
            if not others.needs:
                return self._missing.member(module, name)
        return member_of(others, name)

    def import_star(self, module: Value, namespace: Dict) -> None:
        rt = self._rt
        if type(module) is not Module:
            rt.store.open(namespace, unknown(module))
            return
        listed = present(rt.store.get(module.attrs, "__all__"))
        if module.lazy:
            registry.import_star(rt, module, namespace)
        elif listed is ABSENT or type(listed) is Unknown:
            for key, slot in pairs(rt, module.attrs):
                name = present(key)
                if isinstance(name, str) and not name.startswith("_"):
                    rt.store.put(namespace, name, present(slot))
            others = rt.store.others(module.attrs)
            if others:
                rt.store.open(namespace, others)
        else:
            for name in map(value_of, items(rt, listed)):
                if isinstance(name, str):
                    rt.store.put(namespace, name, self.import_from(module, name))
                else:
                    rt.store.open(namespace, unknown(name))

    def import_unknown(self, name: Unknown) -> Value:
        """Imports a module whose name is unknown. That matters if it could be one that acts on the loader."""
        rt, caller = self._rt, self._rt.caller()
        run = {module.file for module in rt.python.modules.entries.values() if type(module) is Module}
        owner = caller.code.file.owner.name if caller and caller.code.file else ""
        effect = Effect.NONE
        for file in self._relevance.tracer.acting - run:
            dotted = module_name(file)
            if file.owner.name == owner and dotted.startswith(name.prefix) and dotted.endswith(name.suffix):
                effect = Effect.ANYTHING
        if caller and rt.machine.is_own(caller.code.file) and name.prefix.strip("."):
            rt.want(name.needs)
        rt.gap(effect, f"which module is imported depends on {name.reason}", name)
        may_raise(rt, Unknown(name.reason, name.needs, Origin.STANDARD))
        return unknown(name)
