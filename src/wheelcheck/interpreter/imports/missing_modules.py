"""A module that is not among the files: whether something could have made it, and what follows if not."""

from __future__ import annotations

from collections.abc import Iterable

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.errors import exception, may_catch, may_raise, throw
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import Instance, Module, Origin, Unknown, Value, unknown
from wheelcheck.loader.faults import Fault, Kind, Vain
from wheelcheck.loader.gaps import Effect
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.pysource.sources import Sources
from wheelcheck.systems.tables import table


class Absence:
    def __init__(self, rt: Runtime, sources: Sources, outlined: Iterable[File]) -> None:
        self._rt, self._sources, self._outlined = rt, sources, outlined
        self._register_natively: set[str] = set()
        self._unmentioned: set[tuple[File, str]] = set()

    def module(self, name: str, parent: Module | None, why_vague: Unknown | None, *, demanded: bool) -> Value:
        """`import name`. `demanded`: by --import, where a package that is not installed is a fault too."""
        rt, error = self._rt, exception(ModuleNotFoundError, f"No module named {name!r}", name=name)
        owner = (parent.file and parent.file.owner) if parent else self._owner_of_top_level(name)
        vague = why_vague or rt.store.others(rt.python.modules)
        if vague := vague or (self._unless_missing(name, owner) if owner else self._not_installed(name)):
            may_raise(rt, Unknown(vague.reason, vague.needs, Origin.COMPUTED if owner else Origin.STANDARD))
            return unknown(vague)
        if owner or (demanded and not rt.process.context):
            return self._missing(name, error)
        if self._falls_back(name) or may_catch(rt, error):
            throw(rt, error)
        rt.gap(Effect.NONE, f"{name} is not installed")
        return Unknown(f"{name}, which is not installed")

    def member(self, package: Module, name: str) -> Value:
        """`from package import name`, where the package has no such attribute."""
        rt, full = self._rt, f"{package.name}.{name}"
        error = loads.no_such_name(name, package.name)
        if self._is_reentered(package):
            rt.gap(Effect.NONE, f"{package.name} is imported in a circle")
            return Unknown(f"{full}, which is not defined yet")
        if package.file and (self._runs_alone(package) or not self._sources.binds(package.file, name)):
            vague = rt.store.others(rt.python.modules) or self._unless_missing(full, package.file.owner)
            return unknown(vague) if vague else self._missing(full, error, Vain.NO_SUCH_NAME)
        stub = None if package.file else rt.files.find(rt.files.site, f"{package.name.replace('.', '/')}/__init__.pyi")
        if stub and not self._unless_missing(package.name, stub.owner):
            # A folder of type stubs imports as an empty namespace where its extension was left out.
            return self._missing(package.name, error)
        if may_catch(rt, error):
            throw(rt, error)
        return Unknown(f"{full}, which is not defined")

    def looks_left_out(self, package: Module, name: str, others: Unknown) -> bool:
        """Whether it is a package of the subject, and nothing in its text says that it defines the name."""
        rt = self._rt
        if not rt.machine.is_own(package.file):
            return False
        if others.origin is Origin.NATIVE:
            # A star import brings no private name.
            asks_itself = bool(rt.frames) and rt.frames[-1].code.file is package.file
            return not others.needs and (asks_itself or (name.startswith("_") and not name.endswith("__")))
        return bool(others.needs) and not any(self._sources.binds(file, name) for file in others.needs)

    def _owner_of_top_level(self, name: str) -> Distribution | None:
        """A private name is most likely the asker's own extension. So is any, if its folder is on `sys.path`."""
        rt = self._rt
        file = rt.frames[-1].code.file if rt.frames else None
        if file is None or _is_of_some_python(name) or may_catch(rt, exception(ModuleNotFoundError)):
            return None
        added = (rt.files.key(entry) for entry in rt.python.path.items if type(entry) is str)
        is_added = "/" in file.relative and rt.files.key(rt.files.folder_of(file)) in added
        is_private = name.startswith("_") and not name.endswith("__") and not self._falls_back(name)
        return file.owner if (is_added or is_private) and not self._unread_requirements() else None

    def _falls_back(self, name: str) -> bool:
        """`except ImportError: import _ext`, after `from . import _ext`."""
        last = self._rt.searches[-1] if self._rt.searches else None
        return last is not None and not last.found and last.path.endswith(f".{name}")

    def _runs_alone(self, package: Module) -> bool:
        """Whether it is half run, and has got here through its own files. No other order of imports would help."""
        folder = package.name.replace(".", "/") + "/"
        for frame in reversed(self._rt.frames):
            if frame.module is package or not (frame.code.file and frame.code.file.relative.startswith(folder)):
                return frame.module is package
        return False

    def _is_reentered(self, package: Module) -> bool:
        """Whether it is half run, and is asked from outside. Then a name is absent only in this order of imports."""
        frames = self._rt.frames
        asking = frames[-1].code.file if frames else None
        outside = asking is not None and not asking.relative.startswith(package.name.replace(".", "/") + "/")
        return outside and any(frame.module is package for frame in frames)

    def _missing(self, name: str, error: Instance, how: Vain | None = None) -> Unknown:
        rt = self._rt
        frame = rt.frames[-1] if rt.frames else None
        if frame and frame.outlined and frame.code.file:
            rt.want(frozenset({frame.code.file}))
        loads.fault_or_raise(rt, Fault(Kind.NO_MODULE, name, (), detail=how), error)
        return Unknown(f"{name}, which is missing", origin=Origin.NATIVE)

    def _unread_requirements(self) -> list[str]:
        machine = self._rt.machine
        if machine.setup.dependencies:
            return [need.name for need in machine.setup.unresolved]
        return [requirement.name.lower() for requirement in machine.subject.metadata.requirements_for(frozenset())]

    def _not_installed(self, name: str) -> Unknown | None:
        may_be_supplied = self._unread_requirements() and not _is_of_some_python(name)
        return Unknown(f"{name}, which a requirement may supply") if may_be_supplied else None

    def _unless_missing(self, name: str, owner: Distribution) -> Unknown | None:
        """What could have registered this submodule."""
        rt, top = self._rt, name.partition(".")[0].lower().strip("_")
        kin = (top.replace("_", "-"), owner.name.partition("-")[0])
        # A project that is split into several wheels names them alike, and may install them into one package.
        if any(word in other for other in self._unread_requirements() for word in kin):
            return Unknown(f"{name}, which a requirement may supply")
        if self._named_natively(name, owner):
            return Unknown(f"{name}, which native code may register", origin=Origin.NATIVE)
        # If whether this import runs hangs on an outlined module, that one is parsed first.
        if not (may_catch(rt, exception(ModuleNotFoundError)) or any(doubt.needs for doubt in rt.process.context)):
            outlined = (file for file in self._outlined if file.owner.name == owner.name)
            rt.want(frozenset(file for file in outlined if self._sources.may_register(file, name.rpartition(".")[2])))
        return None

    def _named_natively(self, name: str, owner: Distribution) -> bool:
        """Native code that registers a module holds its name."""
        if owner.name in self._register_natively:
            return True
        leaf = name.rpartition(".")[2]
        loaded = (file for file in self._rt.process.mapped if file.owner.name == owner.name)
        for file in sorted(loaded, key=lambda file: file.size):
            binary = self._rt.machine.binary(file)
            if binary and (file, leaf) not in self._unmentioned and binary.is_module(file.basename.partition(".")[0]):
                if _holds(file, leaf.encode()):
                    self._register_natively.add(owner.name)
                    return True
                self._unmentioned.add((file, leaf))
        return False


def _is_of_some_python(name: str) -> bool:
    return any(name.partition(".")[0] in names for names in table("stdlib.txt").values())


def _holds(file: File, word: bytes) -> bool:
    tail = b""
    for chunk in file.chunks():
        if word in tail + chunk:
            return True
        tail = chunk[-len(word) :]
    return False
