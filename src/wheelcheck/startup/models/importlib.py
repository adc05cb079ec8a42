"""`importlib` and the other ways to find a module's files."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from packaging.utils import canonicalize_name

from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.startup.finder import Found, find_module
from wheelcheck.startup.importer import absolute_name
from wheelcheck.startup.models import Package
from wheelcheck.startup.models.contexts import Context
from wheelcheck.startup.models.installation import Record
from wheelcheck.startup.models.pathlib import make_path
from wheelcheck.startup.values import Function, Model, Module, Unknown, tolerant, unknown

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter


def _full_name(name: str, package: Any) -> str:
    bare = name.lstrip(".")
    return absolute_name(bare, len(name) - len(bare), package)


class Spec(Model):
    """Stands for a module's spec and for its loader."""

    def __init__(self, rt: Interpreter, name: str, origin: Any, folders: list[str] | None = None) -> None:
        super().__init__(rt)
        self.name, self.origin, self.path, self.submodule_search_locations = name, origin, origin, folders
        self.loader = self
        self.parent = name if folders else name.rpartition(".")[0]

    def _only_candidate(self) -> File | None:
        """Wherever the path leads, an extension module loads only from a file that has its entry point."""
        machine, name = self._rt.machine, self.name.rpartition(".")[2]
        named = (f for d in machine.distributions for f in d.files if name in f.basename and not f.name.endswith(".py"))
        libraries = (file for file in named if machine.target.platform.binary_names.search(file.name))
        found = [file for file in libraries if (binary := machine.binary(file)) and binary.is_module(name)]
        return found[0] if len(found) == 1 else None

    def create_module(self, spec: Any = None) -> Any:
        rt = self._rt
        is_source = isinstance(self.origin, str) and self.origin.endswith(".py")
        if isinstance(self.origin, Unknown) and (only := self._only_candidate()):
            self.origin = rt.files.path_of(only)
        if isinstance(self.origin, Unknown):
            rt.blind_spot("the file of a module", self.origin)
            return self.origin
        if self.origin and not is_source:
            rt.loads.require(rt.process.extension_request(self.origin), ImportError)
        file = rt.files.get(self.origin) if self.origin else None
        return rt.importer.create(self.name, Found(file, self.submodule_search_locations))

    def exec_module(self, module: Any) -> None:
        if isinstance(module, Module) and module.state == "run":
            self._rt.importer.execute(module)

    def load_module(self, name: Any = None) -> Any:
        module = self._rt.importer.register(self.name, self.create_module())
        self.exec_module(module)
        return module


def _spec(rt: Interpreter, name: str, found: Found | None) -> Spec | None:
    return found and Spec(rt, name, found.file and rt.files.path_of(found.file), found.folders)


class Importlib(Package):
    _name = "importlib"

    @tolerant
    def import_module(self, name: Any, package: Any = None) -> Any:
        if isinstance(name, Unknown):
            return self._rt.importer.import_unknown(name)
        return self._rt.importer.import_module(_full_name(name, package))


class Util(Model):
    def _spec_of(self, module: Module) -> Spec:
        return Spec(self._rt, module.name, module.namespace.get("__file__"), module.namespace.get("__path__"))

    def find_spec(self, name: str, package: Any = None) -> Any:
        importer, name = self._rt.importer, _full_name(name, package)
        parent_name, _, last = name.rpartition(".")
        parent = importer.import_module(parent_name) if parent_name else None
        if parent is not None and not isinstance(parent, Module):
            return unknown(parent)
        found = importer.find(last, parent)
        return unknown() if found is None and importer.is_standard(name) else _spec(self._rt, name, found)

    @tolerant
    def spec_from_file_location(self, name: Any, location: Any = None, *, loader: Any = None, **options: Any) -> Any:
        if isinstance(loader, Spec):
            return loader
        return Spec(self._rt, name if isinstance(name, str) else "unknown", self._rt.path(location))

    def spec_from_loader(self, name: str, loader: Any, **options: Any) -> Any:
        return loader

    @tolerant
    def module_from_spec(self, spec: Any) -> Any:
        return spec.create_module() if isinstance(spec, Spec) else unknown(spec)


class Finder(Model):
    """`PathFinder`, or a `FileFinder` for one folder."""

    def __init__(self, rt: Interpreter, folder: Any = None, suffixes: Any = None) -> None:
        super().__init__(rt)
        self._folder, self._suffixes = folder, suffixes or rt.importer.suffixes

    def _call_(self) -> Finder:
        return self

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        rt = self._rt
        folders = [rt.path(item) for item in ([self._folder] if self._folder else rt.items(path or rt.importer.path))]
        found = find_module(rt.files, name.rpartition(".")[2], folders, self._suffixes)
        return _spec(rt, name, found) or next((unknown(item) for item in folders if isinstance(item, Unknown)), None)


class Machinery(Model):
    def __init__(self, rt: Interpreter) -> None:
        super().__init__(rt)
        self.EXTENSION_SUFFIXES = list(rt.target.extension_suffixes)
        self.SOURCE_SUFFIXES = [".py"]
        self.PathFinder = Finder(rt)

    def FileFinder(self, path: Any, *details: Any) -> Finder:
        return Finder(self._rt, path, [suffix for _, suffixes in details for suffix in suffixes])

    @tolerant
    def ExtensionFileLoader(self, name: Any, path: Any) -> Any:
        return Util(self._rt).spec_from_file_location(name, path)

    SourceFileLoader = ExtensionFileLoader

    @tolerant
    def ModuleSpec(self, name: Any, loader: Any, **options: Any) -> Any:
        return loader


class Resources(Model):
    def files(self, package: Any = None, anchor: Any = None) -> Any:
        rt = self._rt
        package = package or anchor or rt.frames[-1].module
        module = rt.importer.import_module(package) if isinstance(package, str) else package
        if not isinstance(module, Module):
            return unknown(module)
        folders = module.namespace.get("__path__") or [rt.files.paths.dirname(module.namespace["__file__"])]
        return make_path(rt, folders[0])

    @tolerant
    def as_file(self, path: Any) -> Context:
        return Context(self._rt, path)

    def path(self, package: Any, *names: Any) -> Context:
        return self.as_file(make_path(self._rt, self.files(package), *names))

    def resource_filename(self, package: Any, name: str) -> Any:
        return self._rt.path(make_path(self._rt, self.files(package), name))

    def read_text(self, package: Any, name: str, **options: Any) -> Any:
        return make_path(self._rt, self.files(package), name).read_text()


class Installed(Model):
    def __init__(self, rt: Interpreter, distribution: Distribution) -> None:
        super().__init__(rt)
        self._distribution = distribution
        self.name, self.version = distribution.metadata.name, distribution.version

    def locate_file(self, path: Any) -> Any:
        return make_path(self._rt, self._rt.files.site, path)

    @property
    def files(self) -> list[Any]:
        rt, entries = self._rt, []
        rt.spend(len(self._distribution.files))
        for path in map(rt.files.path_of, self._distribution.files):
            entry = make_path(rt, rt.files.paths.relpath(path, rt.files.site))
            entry._attrs["locate"] = lambda path=path: make_path(rt, path)
            entries.append(entry)
        return entries


class Metadata(Model):
    def __init__(self, rt: Interpreter) -> None:
        super().__init__(rt)
        self.PackageNotFoundError = rt.exception_class(ModuleNotFoundError)
        self.Distribution = Record(rt, from_name=self.distribution)

    def distribution(self, name: str) -> Any:
        found = [d for d in self._rt.machine.distributions if d.name == canonicalize_name(name)]
        return Installed(self._rt, found[0]) if found else self._rt.fail(ModuleNotFoundError, name)

    def version(self, name: str) -> Any:
        return self._rt.attribute(self.distribution(name), "version")

    def files(self, name: str) -> Any:
        return self._rt.attribute(self.distribution(name), "files")


class Pkgutil(Model):
    def iter_modules(self, path: Any, prefix: str = "") -> list[Record]:
        rt, modules = self._rt, []
        for folder in map(rt.path, rt.items(path)):
            names = (
                {entry.partition(".")[0] for entry in rt.files.list_folder(folder)}
                if isinstance(folder, str)
                else set()
            )
            for name in sorted(names - {"__init__"}):
                found = find_module(rt.files, name, [folder], rt.importer.suffixes)
                if found and found.file:
                    modules.append(
                        Record(rt, module_finder=Finder(rt, folder), name=prefix + name, ispkg=bool(found.folders))
                    )
        return modules

    def extend_path(self, path: Any, name: str) -> Any:
        """All distributions share one site-packages, so there is nothing to add."""
        return path


class Runpy(Model):
    def run_path(self, path: Any, **options: Any) -> Any:
        spec = Spec(self._rt, "<run_path>", self._rt.path(path))
        return self._rt.attribute(spec.load_module(), "__dict__")


class Inspect(Model):
    def currentframe(self) -> Any:
        return self._rt.importer.import_module("sys")._frame()

    def getfile(self, value: Any) -> Any:
        if isinstance(value, Record):
            return self._rt.attribute(self._rt.attribute(value, "f_code"), "co_filename")
        module = value.frame.module if isinstance(value, Function) else value
        return module.namespace["__file__"] if isinstance(module, Module) else unknown()

    getsourcefile = getabsfile = getfile
