"""The import system. A module that cannot touch the loader is only skimmed: its imports are followed, unparsed."""

from __future__ import annotations

import ast
import sys
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.faults import Fault, Kind
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.model import Source
from wheelcheck.startup.finder import Found, find_module
from wheelcheck.startup.models import standard_module
from wheelcheck.startup.parsing import Parsed, parse_file, parse_text
from wheelcheck.startup.sources import Outline, Sources, is_hot, outline, python_files
from wheelcheck.startup.values import MISSING, Deferred, Frame, Module, RaisedError, Unknown, unknown

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter

INTERPRETED_WHOLE = 64 << 10
"""A distribution with no more Python than this is never skimmed."""
_PARSED_ON_DEMAND = 3 << 10


class Importer:
    def __init__(
        self, rt: Interpreter, sources: Sources, trees: dict[File, Parsed | None], promoted: frozenset[File]
    ) -> None:
        self._rt = rt
        self.sources = sources
        self._trees = trees
        self._promoted = promoted
        self.modules: dict[str, Any] = {}
        self.skimmed: dict[File, None] = {}
        self.models: dict[str, Any] = {}
        self.suffixes = (*rt.target.extension_suffixes, ".py")
        self._inert: dict[Distribution, bool] = {}
        self._found: dict[tuple[str, ...], Found | None] = {}

    @cached_property
    def _sys(self) -> Any:
        return self.import_module("sys")

    @property
    def path(self) -> list[Any]:
        path = self._rt.attribute(self._sys, "path")
        return path if isinstance(path, list) else [self._rt.files.site]

    # Statements.

    def import_statement(self, node: ast.Import, frame: Frame) -> None:
        for alias in node.names:
            module, top = self.import_module(alias.name), alias.name.partition(".")[0]
            name = alias.asname or top
            self._rt.scope_of(name, frame)[name] = module if alias.asname else self.import_module(top)

    def from_statement(self, node: ast.ImportFrom, frame: Frame) -> None:
        rt = self._rt
        module = self.import_module(absolute_name(node.module or "", node.level, frame.globals.get("__package__")))
        for alias in node.names:
            if alias.name == "*":
                self._import_star(module, frame)
            else:
                name = alias.asname or alias.name
                value = self.take(module, alias.name)
                rt.scope_of(name, frame)[name] = value

    def take(self, module: Any, name: str) -> Any:
        """`from module import name`."""
        rt = self._rt
        if isinstance(module, Module):
            if name in module.namespace:
                value = module.namespace[name]
                if isinstance(value, Module) and value.guard:
                    self.import_module(value.name)
                return value
            if submodule := self._submodule(module, name):
                return submodule
            if module.state == "skimmed":
                return Deferred(module, name)
        value = rt.find_attribute(module, name)
        return rt.fail(ImportError, name) if value is MISSING else value

    def _submodule(self, package: Module, name: str) -> Any:
        full = f"{package.name}.{name}"
        exists = "__path__" in package.namespace and (full in self.modules or self.find(name, package))
        return self.import_module(full) if exists else None

    def _import_star(self, module: Any, frame: Frame) -> None:
        rt = self._rt
        rt.touch(frame.locals)
        rt.touch(vars(frame.module))
        if not isinstance(module, Module) or module.state != "run":
            frame.module.stars += (module,)
            return
        listed = module.namespace.get("__all__")
        public = listed if isinstance(listed, list | tuple) else [n for n in module.namespace if str(n)[:1] != "_"]
        for name in [name for name in public if isinstance(name, str)]:
            frame.locals[name] = module.namespace[name] if name in module.namespace else Deferred(module, name)
        frame.module.stars += module.stars[:64]

    # Modules.

    def is_standard(self, name: str) -> bool:
        return standard_module(self._rt, name) is not None

    def import_unknown(self, name: Unknown) -> Unknown:
        """It matters if a module of the importer's distribution that acts on the loader has not run yet."""
        rt = self._rt
        caller = rt.caller()
        if caller and caller.file and not self._is_inert(caller.file.owner):
            run = {module.file for module in self.modules.values() if type(module) is Module}
            if any(file not in run and self.sources.summary(file).acts for file in python_files(caller.file.owner)):
                rt.blind_spot("the module that is imported", name)
        return unknown(name)

    def find(self, name: str, package: Module | None = None) -> Found | None:
        folders = self.path if package is None else package.namespace.get("__path__")
        if not isinstance(folders, list):
            return None
        key = name, *(folder for folder in folders if type(folder) is str)
        if key not in self._found:
            self._found[key] = find_module(self._rt.files, name, key[1:], self.suffixes)
        return self._found[key]

    def import_module(self, name: str, *, optional: bool = False) -> Any:
        """`optional`: a module that is not installed is passed over, whatever handlers there are."""
        rt = self._rt
        module = self.modules.get(name, MISSING)
        if module is not MISSING and not (type(module) is Module and module.guard and self._must_rerun(module)):
            return module
        parent_name, _, leaf = name.rpartition(".")
        if module is MISSING and (model := standard_module(rt, name)) is not None:
            return self.register(name, model)
        parent = self.import_module(parent_name, optional=optional) if parent_name else None
        if parent_name and self.modules.get(name, MISSING) is not module:
            return self.modules.get(name)
        if parent_name and not isinstance(parent, Module):
            return unknown(parent)
        if isinstance(module, Module) and module.file:
            found: Found | None = Found(module.file, module.namespace.get("__path__"))
        else:
            found = self.find(leaf, parent) if leaf else None
        if found is None:
            vague = any(type(folder) is Unknown for folder in self.path) or (parent and parent.state != "run")
            return Unknown(f"{name}, which is not installed") if optional or vague else self._not_found(name)
        return self.load(name, found, parent)

    def _not_found(self, name: str) -> Unknown:
        self._rt.throw(self._rt.exception(ModuleNotFoundError, f"No module named {name!r}", name=name))
        return Unknown(f"{name}, which is not installed")

    def _must_rerun(self, module: Module) -> bool:
        """What a module did under a doubt becomes certain when it is imported for certain."""
        process = self._rt.process
        return not process.context or process.excludes(module.guard)

    def register(self, name: str, module: Any) -> Any:
        self._rt.touch(self.modules)
        self.modules[name] = module
        return module

    def create(self, name: str, found: Found) -> Module:
        file = found.file
        module = Module(name, file, "run" if file is None or file.name.endswith(".py") else "native")
        module.namespace |= {"__package__": name if found.folders else name.rpartition(".")[0], "__doc__": None}
        module.namespace["__file__"] = file and self._rt.files.path_of(file)
        if found.folders:
            module.namespace["__path__"] = list(found.folders)
        return module

    def load(self, name: str, found: Found, parent: Module | None = None) -> Any:
        rt = self._rt
        module = self.register(name, self.create(name, found))
        module.guard = rt.process.context if found.file else frozenset()
        try:
            self.execute(module)
        except RaisedError:
            rt.touch(self.modules)
            self.modules.pop(name, None)
            raise
        result = self.modules.get(name, module)
        if parent:
            rt.set_attribute(parent, name.rpartition(".")[2], result)
        return result

    def execute(self, module: Module) -> None:
        rt, file = self._rt, module.file
        if file is None:
            return
        if module.state == "native":
            rt.loads.require(rt.process.extension_request(rt.files.path_of(file)), ImportError)
            binary, name = rt.machine.binary(file), module.name.rpartition(".")[2]
            if binary and not binary.is_module(name):
                rt.loads.report(Fault(Kind.NO_ENTRY, file.basename, (), file, symbols=(f"PyInit_{name}",)))
        elif self._is_inert(file.owner) and file not in self._promoted:
            module.state = "skimmed"
        elif self._worth_parsing(module, file):
            self._interpret(module, file)
        else:
            module.state, self.skimmed[file] = "skimmed", None
            self._skim(module, file, self.sources.outline(file))

    def _is_inert(self, distribution: Distribution) -> bool:
        """A large distribution that has no native code, and requires none that is installed."""
        if distribution not in self._inert:
            native = self._rt.machine.reaches_native_code(distribution)
            self._inert[distribution] = not native and self.sources.size_of(distribution) > INTERPRETED_WHOLE
        return self._inert[distribution]

    def _worth_parsing(self, module: Module, file: File) -> bool:
        if file in self._promoted or self.sources.size_of(file.owner) <= INTERPRETED_WHOLE:
            return True
        summary = self.sources.summary(file)
        return summary.acts or ("." not in module.name and (summary.hot or self._rt.machine.is_own(file)))

    def _skim(self, module: Module, file: File, top: Outline) -> None:
        rt, package = self._rt, module.namespace["__package__"]
        reached: list[Any] = []
        for level, name, names, conditional in top.imports:
            name = absolute_name(name, level, package) if level else name
            if not conditional:
                self._follow(name, names, reached)
                continue
            doubt = Doubt(f"{name} may be imported", Source(file.name, 1), needs=frozenset({file}))
            with rt.under(*(() if rt.process.context else (doubt,))):
                rt.unless(BaseException, partial(self._follow, name, names, reached))
        if top.calls and module.state == "skimmed" and not self._loaders_of(reached).isdisjoint(top.calls):
            self._interpret(module, file)

    def _follow(self, name: str, names: tuple[str, ...], reached: list[Any]) -> None:
        """Import as a statement would."""
        module = self.import_module(name, optional=True)
        reached.append(module)
        if names and type(module) is Module and "__path__" in module.namespace:
            reached += [self._submodule(module, member) for member in names]

    def _loaders_of(self, modules: list[Any]) -> set[str]:
        """The functions of these modules that may load a library."""
        files = (m.file for m in modules if type(m) is Module and m.file and m.state != "native")
        return {name for file in files if not self._is_inert(file.owner) for name in self.sources.summary(file).loaders}

    def _interpret(self, module: Module, file: File) -> None:
        rt = self._rt
        if file not in self._trees:
            self._trees[file] = parse_file(file)
        parsed = self._trees[file]
        rt.touch(vars(module))
        module.state = "run" if parsed and not parsed.skipped else "partial"
        frame = Frame(module, file, module.namespace, module.namespace)
        if self.sources.summary(file).acts if parsed is None else is_hot(parsed.skipped.encode("utf-8", "replace")):
            reason = f"{file.name} cannot be parsed by Python {sys.version_info[0]}.{sys.version_info[1]}"
            rt.process.blind_spots.append(Doubt(reason, Source(file.name, 1)))
        if parsed is None:
            self._skim(module, file, self.sources.outline(file))
            return
        rt.lines[file] = parsed.lines
        rt.run_module(parsed.body, frame)
        if parsed.skipped:
            self._skim(module, file, outline(parsed.skipped.encode("utf-8", "replace")))

    def give_up(self, frame: Frame) -> None:
        """A statement ran out of fuel."""
        rt, file = self._rt, frame.file
        rt.touch(vars(frame.module))
        frame.module.state = "partial"
        if file is None or rt.reserve <= 0 or not file.name.endswith(".py") or self.sources.summary(file).hot:
            rt.process.blind_spots.append(Doubt("the code runs for too long to follow", rt.source(frame)))

    def run_line(self, text: str, file: File, line: int, sitedir: str) -> None:
        """An `import` line of a .pth file."""
        if parsed := parse_text("\n" * (line - 1) + text):
            module = Module("site", file, "run")
            module.namespace |= {"sitedir": sitedir, **{name: self.import_module(name) for name in ("os", "sys")}}
            self._rt.lines[file] = [*self._rt.lines.get(file, [])[: line - 1], *parsed.lines][-line:]
            self._rt.run_module(parsed.body, Frame(module, file, module.namespace, module.namespace))

    def attribute(self, module: Module, name: str) -> Any:
        rt, file = self._rt, module.file
        if name not in module.namespace and module.state == "skimmed" and file and name[:2] != "__":
            self._wake(module, file)
        if name in module.namespace:
            return rt.resolved(module.namespace[name])
        if name in ("__dict__", "__spec__"):
            return module.namespace if name == "__dict__" else self.import_module("importlib.util")._spec_of(module)
        if name == "__path__":
            return MISSING
        if module.state == "native":
            return rt.attribute(Unknown(f"native code in {module.name}", native=True), name)
        if module.state == "skimmed" and file:
            return rt.attribute(Unknown(f"{module.name}.{name}", frozenset({file})), name)
        if "__getattr__" in module.namespace and module.state == "run" and not module.stars:
            return rt.call(module.namespace["__getattr__"], [name])
        rt.spend(len(module.stars))
        found = [v for star in module.stars if star is not module and (v := self._from_star(star, name)) is not MISSING]
        known = [value for value in found if type(value) is not Unknown]
        if known or found or module.state == "partial":
            return known[-1] if known else rt.attribute(unknown(*found), name)
        return MISSING

    def _from_star(self, module: Any, name: str) -> Any:
        if isinstance(module, Module) and module.state == "skimmed" and module.file:
            if not self._is_inert(module.file.owner) and name in self.sources.summary(module.file).loaders:
                return self.attribute(module, name)
            return Unknown(f"{module.name}.{name}", frozenset({module.file}))
        return self._rt.find_attribute(module, name)

    def _wake(self, module: Module, file: File) -> None:
        """A value of a skimmed module is needed. Its imports have been followed, so it can run late."""
        rt = self._rt
        if file.size > _PARSED_ON_DEMAND and (self._is_inert(file.owner) or not self.sources.summary(file).hot):
            return
        handlers, rt.handlers = rt.handlers, []
        try:
            self._interpret(module, file)
        finally:
            rt.handlers = handlers


def absolute_name(name: str, level: int, package: object) -> str:
    if not level:
        return name
    base = package.rsplit(".", level - 1)[0] if isinstance(package, str) else ""
    return f"{base}.{name}" if name else base
