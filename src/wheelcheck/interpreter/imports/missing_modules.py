"""This module handles the import of a module that is not among the files.

The import is recorded as a failure, like that of a library. If something may have registered the module, the failure
carries a doubt. If something is known to supply it, the module is an unknown value and nothing is recorded.
"""

from __future__ import annotations

from wheelcheck.interpreter.imports.native_modules import Registered, registers
from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.errors import exception, may_catch, may_raise, throw
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import Instance, Module, Origin, Unknown, Value, unknown
from wheelcheck.loader.faults import Absence, Fault, FaultKind
from wheelcheck.loader.gaps import Effect
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.pysource.sources import Sources
from wheelcheck.systems.known_modules import in_every_venv, is_of_known_distribution, is_of_some_python


class MissingModules:
    def __init__(self, rt: Runtime, sources: Sources) -> None:
        self._rt, self._sources = rt, sources
        self._registered: dict[tuple[File, str], Registered] = {}
        self.importing_extension: File | None = None
        """This is the extension whose own imports are being made."""

    def module(self, name: str, parent: Module | None, unknown_folder: Unknown | None) -> Value:
        """Handle `import name`. `unknown_folder` is a part of the search path that is not known."""
        error = exception(ModuleNotFoundError, f"No module named {name!r}", name=name)
        error.attrs.entries["msg"] = f"No module named {name!r}"
        if parent:
            owner = parent.file.owner if parent.file else None
        else:
            owner = self._owner_of_top_level(name)
        return self._fail(name, owner, error, unknown_folder)

    def member(self, package: Module, name: str) -> Value:
        """Handle `from package import name`, where the package has no such attribute and no such file."""
        rt, full = self._rt, f"{package.name}.{name}"
        error = loads.no_such_name(name, package.name)
        if self._is_reentered(package):
            rt.gap(Effect.NONE, f"{package.name} is imported in a circle")
            return Unknown(f"{full}, which is not defined yet")
        if package.file is None:
            # A folder of type stubs imports as an empty namespace where its extension was left out.
            stub = rt.files.find(rt.files.site, f"{package.name.replace('.', '/')}/__init__.pyi")
            return self._fail(package.name, stub.owner, error) if stub else self._fail(full, None, error)
        if self._runs_alone(package) or not self._sources.binds(package.file, name):
            return self._fail(full, package.file.owner, error, detail=Absence.NO_SUCH_NAME)
        if may_catch(rt, error):
            throw(rt, error)
        return Unknown(f"{full}, which is not defined")

    def looks_left_out(self, package: Module, name: str, others: Unknown) -> bool:
        """Tell whether nothing in a package's text says that it defines the name."""
        rt = self._rt
        if not rt.machine.is_own(package.file):
            # What the wheel takes from a dependency is checked only if no star import could have brought it.
            asked_by_wheel = bool(rt.frames) and rt.machine.is_own(rt.frames[-1].code.file)
            if not asked_by_wheel or others.origin is Origin.NATIVE or others.needs != {package.file}:
                return False
        if others.origin is Origin.NATIVE:
            if package.file and self._sources.holds(package.file, "globals()"):
                return False
            # A star import brings no private name.
            asks_itself = bool(rt.frames) and rt.frames[-1].code.file is package.file
            return not others.needs and (asks_itself or (name.startswith("_") and not name.endswith("__")))
        return bool(others.needs) and not any(self._sources.binds(file, name) for file in others.needs)

    def _fail(
        self,
        name: str,
        owner: Distribution | None,
        error: Instance,
        vague: Unknown | None = None,
        detail: Absence | None = None,
    ) -> Value:
        """`owner` is the distribution that should have had the module. It is None for another project's module."""
        rt = self._rt
        natively = Registered.NO
        if owner or not may_catch(rt, error):
            natively = self._registered_natively(name, owner or rt.machine.subject)
        if natively is Registered.YES:
            return Unknown(f"{name}, which native code registers", origin=Origin.NATIVE)
        if self._is_supplied_unseen(name, owner):
            may_raise(rt, Unknown(f"{name}, which was not read", origin=Origin.STANDARD))
            return Unknown(f"{name}, which was not read")
        # What code registers under computed names is its own submodules, as torch does. That leaves no doubt about
        # a test for another project.
        is_test_for_project = owner is None and may_catch(rt, error)
        if not is_test_for_project:
            vague = vague or rt.store.others(rt.python.modules)
        if natively is Registered.PERHAPS:
            vague = Unknown("native code that holds its name")
        chain = (self.importing_extension,) if self.importing_extension else ()
        fault = Fault(FaultKind.NO_MODULE, name, chain, detail=detail if owner else Absence.NOT_INSTALLED)
        if vague is None:
            loads.fault_or_raise(rt, fault, error)
            return Unknown(f"{name}, which is missing", origin=Origin.NATIVE)
        doubt = rt.doubt(f"whether {name} is there", vague)
        loads.record(rt, fault._replace(doubts=frozenset({doubt})), caught=may_catch(rt, error))
        may_raise(rt, Unknown(vague.reason, vague.needs, Origin.COMPUTED if owner else Origin.STANDARD))
        return unknown(vague)

    def _owner_of_top_level(self, name: str) -> Distribution | None:
        """A private name is the importer's own extension. So is any name, if the importer's folder is on `sys.path`."""
        rt = self._rt
        file = rt.frames[-1].code.file if rt.frames else None
        if file is None or is_of_some_python(name) or is_of_known_distribution(name):
            return None
        folders = [rt.files.key(entry) for entry in rt.python.path.items if type(entry) is str]
        is_on_path = "/" in file.relative and rt.files.key(rt.files.folder_of(file)) in folders
        if is_on_path or (name.startswith("_") and not name.endswith("__")):
            return file.owner
        return None

    def _is_supplied_unseen(self, name: str, owner: Distribution | None) -> bool:
        """Tell whether the module comes with every venv, or may come with a requirement that was not read."""
        machine, top = self._rt.machine, name.partition(".")[0]
        if top in in_every_venv(machine.target) and not machine.setup.host:
            return True
        unread: set[str] = set()
        if not machine.setup.host:
            unread.update(machine.setup.declared - {distribution.name for distribution in machine.distributions})
        for need in machine.setup.unresolved:
            if need.hosted_modules is None:
                unread.add(need.name)
            elif top in need.hosted_modules:
                return True
            else:
                unread.discard(need.name)
        if owner is None or "." not in name:
            # The tables list CPython's modules, and other Pythons have private ones of their own.
            is_private_to_python = machine.target.implementation != "cpython" and top.startswith("_")
            return is_private_to_python or (bool(unread) and not is_of_some_python(name))
        # A project that is split into several wheels names them alike, and may install them into one package.
        family = {top.lower().strip("_").partition("_")[0], owner.name.partition("-")[0]}
        return any(family & set(other.replace("_", "-").split("-")) for other in unread)

    def _registered_natively(self, name: str, owner: Distribution) -> Registered:
        rt, best = self._rt, Registered.NO
        path = name.replace(".", "/")
        has_stub = any(rt.files.find(rt.files.site, stub) for stub in (f"{path}.pyi", f"{path}/__init__.pyi"))
        for file in rt.process.mapped:
            binary = rt.machine.binary(file) if file.owner.name == owner.name else None
            if binary and binary.is_module(file.basename.partition(".")[0]):
                if (file, name) not in self._registered:
                    self._registered[file, name] = registers(file, name, has_stub=has_stub)
                best = max(best, self._registered[file, name])
        return best

    def _runs_alone(self, package: Module) -> bool:
        """Tell whether the package is half run, and has got here through its own files, so that no order would help."""
        folder = package.name.replace(".", "/") + "/"
        for frame in reversed(self._rt.frames):
            if frame.module is package or not (frame.code.file and frame.code.file.relative.startswith(folder)):
                return frame.module is package
        return False

    def _is_reentered(self, package: Module) -> bool:
        """Tell whether the package is half run and is asked from outside, so that only this order lacks the name."""
        frames = self._rt.frames
        asking = frames[-1].code.file if frames else None
        outside = asking is not None and not asking.relative.startswith(package.name.replace(".", "/") + "/")
        return outside and any(frame.module is package for frame in frames)
