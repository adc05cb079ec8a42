"""The ways into a wheel: what runs before any import, and which modules are worth importing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from wheelcheck.interpreter.interpreter import Interpreter
from wheelcheck.interpreter.language.flow import PathEndedError
from wheelcheck.interpreter.language.values import Module, present
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.pysource.parsing import MAX_SOURCE_SIZE, parse_text
from wheelcheck.pysource.relevance import Use

_NOT_FOR_USERS = re.compile(r"(?i)_.*|tests?|test_.*|testing|conftest|demos?|examples?|scripts|setup|docs?|benchmarks?")
_IMPORTED_AT_START = ("builtins", "sys", "os", "os.path", "site")
_MAX_WRAPPERS = 3
_MAX_DEPTH = 64
_MAX_LINES = 1000


class Node:
    """A module in the tree of scenarios."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.children: dict[str, Node] = {}
        self.entry = False
        """Whether importing it is a scenario, rather than only a step of one."""
        self.required = False
        """Whether users are sure to import it. If not, it may be meant for another platform."""
        self.demanded = False
        """Whether the caller has said that it must import."""
        self.functions: Sequence[str] = ()
        """Those that load on first use, and can be called without knowing anything."""
        self.uses: Sequence[Use] = ()
        """Further ways to load, which count only if nothing else loads a library."""
        self.extension: File | None = None

    @property
    def size(self) -> int:
        """How many scenarios it holds."""
        return self.entry + sum(child.size for child in self.children.values())

    def add(self, name: str, *, required: bool, demanded: bool = False) -> Node:
        node = self
        for part in name.split("."):
            node = node.children.setdefault(part, Node(f"{node.name}.{part}".lstrip(".")))
            node.required |= required
            node.demanded |= demanded
        node.entry = True
        return node


def run_site_files(rt: Interpreter) -> None:
    """What `site` does with the .pth and .start files of site-packages."""
    files = rt.files
    for name in _IMPORTED_AT_START:
        rt.import_module(name)
    if rt.target.layout == "target":
        return
    found = (file for file in files.entries(files.site).values() if file)
    hooks = {file.relative: file for file in found if file.name.endswith((".pth", ".start"))}
    modern = rt.target.python >= (3, 15)
    for name, file in sorted(hooks.items()):
        if name.startswith(".") or file.size > MAX_SOURCE_SIZE:
            continue
        replaced = modern and name.removesuffix(".pth") + ".start" in hooks
        for number, line in enumerate(file.read().decode("utf-8-sig", "replace").splitlines()[:_MAX_LINES]):
            if name.endswith(".start"):
                if modern and (entry := re.fullmatch(r"([\w.]+):([\w.]+)", line.strip())):
                    _run_line(rt, f"import {entry[1]}; {entry[1]}.{entry[2]}()", file, number)
            elif line.startswith(("import ", "import\t")):
                if not replaced:
                    _run_line(rt, line, file, number)
            elif line.strip() and not line.startswith("#"):
                folder = files.absolute(files.paths.join(files.site, line.rstrip()))
                if files.is_folder(folder):
                    rt.python.path.items.append(folder)


def _run_line(rt: Interpreter, line: str, file: File, preceding: int) -> None:
    """`site` only prints an error in it, and goes on."""
    if not (parsed := parse_text("\n" * preceding + line)):
        return
    module, searches = Module("site", file), len(rt.searches)
    module.attrs.entries |= {"sitedir": rt.files.site, "os": rt.import_module("os"), "sys": rt.import_module("sys")}
    scope = rt.flow.enter()
    with suppress(PathEndedError):
        rt.importer.run_parsed(module, parsed, module.attrs)
    rt.flow.abandon(scope, [])
    del rt.searches[searches:]


def is_extension(machine: Machine, file: File) -> bool:
    """Whether `import` would take it for a module. A damaged file is judged by its name."""
    stem, dot, suffix = file.basename.partition(".")
    if (dot + suffix).lower() not in machine.target.extension_suffixes or file.scheme != "site":
        return False
    name = file.relative.split("/")[-2] if stem == "__init__" and "/" in file.relative else stem
    slices = machine.facts.get(file).slices
    if slices:
        # A wheel for any platform may hold a build for each, and choose among them.
        for_elsewhere = machine.target.portable and not machine.binary(file)
        return not for_elsewhere and any(part.is_module(name) for part in slices)
    return dot + suffix != machine.target.platform.library_suffix and not (suffix == "so" and stem.startswith("lib"))


def _module_name(rt: Interpreter, file: File) -> str | None:
    """By the deepest entry of `sys.path` that holds it."""
    files = rt.files
    folder = files.key(files.folder_of(file)) + "/"
    entries = (entry for entry in map(present, rt.python.path.items) if isinstance(entry, str))
    roots = [key for entry in entries if folder.startswith(key := files.key(entry) + "/")]
    if not roots:
        return None
    depth = folder[len(max(roots, key=len)) :].count("/")
    *packages, filename = file.relative.split("/")[-depth - 1 :]
    stem = filename.partition(".")[0]
    parts = packages if stem == "__init__" else [*packages, stem]
    # mypyc names its shared module after a hash, which may begin with a digit.
    return ".".join(parts) if 0 < len(parts) < _MAX_DEPTH and all(f"_{part}".isidentifier() for part in parts) else None


def _named(rt: Interpreter, files: Iterable[File]) -> Iterator[tuple[str, File]]:
    return ((name, file) for file in files if (name := _module_name(rt, file)))


def outermost_modules(machine: Machine) -> list[File]:
    """The top-level modules, and the packages that lie in no other, though perhaps in a namespace."""
    files = machine.subject.python_files
    packages = {file.relative.rpartition("/")[0]: file for file in files if file.basename[:-3] == "__init__"}

    def is_outermost(folder: str) -> bool:
        parts = folder.split("/")
        return not any("/".join(parts[:depth]) in packages for depth in range(1, len(parts)))

    top_level = (file for file in files if "/" not in file.relative)
    return [*top_level, *(file for folder, file in packages.items() if folder and is_outermost(folder))]


def plan_scenarios(rt: Interpreter, only: Sequence[str]) -> tuple[Node, bool]:
    """The tree of imports to replay, and whether any is of an extension module."""
    machine, relevance, root = rt.machine, rt.relevance, Node("")
    for name in only or machine.setup.imports:
        root.add(name, required=True, demanded=True)
    if only:
        return root, False
    for name, _ in _named(rt, outermost_modules(machine)):
        # A folder of data may hold packages too, so a namespace is trusted only where it bears the project's name.
        of_project = "." not in name or name.rpartition(".")[2].lower().replace("_", "-") in machine.subject.name
        root.add(name, required=of_project and not any(map(_NOT_FOR_USERS.fullmatch, name.split("."))))
    modules = list(_named(rt, (file for file in machine.own_binaries if is_extension(machine, file))))
    for name, file in modules:
        node = root.add(name, required=True)
        # Of two builds of one module, `import` takes the one with the most specific suffix.
        node.extension = max(filter(None, (node.extension, file)), key=lambda build: len(build.name))
    for name, _ in _named(rt, relevance.acting(machine.subject)):
        root.add(name, required=False)
    entries = relevance.entries() if not relevance.is_narrow(machine.subject) or _has_unlinked_library(machine) else {}
    for name, file in _named(rt, entries):
        root.add(name, required=False).functions = entries[file]
    for name, _ in _named(rt, () if modules or machine.target.portable else relevance.importers_of_absent()):
        root.add(name, required=False)
    has_lazy_library = not modules and (machine.own_binaries or not machine.target.portable)
    uses = relevance.uses() if has_lazy_library else {}
    for name, file in _named(rt, uses):
        root.add(name, required=False).uses = uses[file]
    return root, bool(modules)


def wrappers_of(rt: Interpreter, extension: str) -> list[str]:
    """The modules through which users reach an extension that is private, or lies in a folder without code."""
    subject, (top, *_), leaf = rt.machine.subject, extension.split("."), extension.rpartition(".")[2]
    has_code = any(file.size and file.relative.startswith(f"{top}/") for file in subject.python_files)
    is_helper = top != extension and not has_code and top.lower().replace("_", "-") not in subject.name
    importers = rt.relevance.importers_of(top if is_helper else leaf) if is_helper or leaf.startswith("_") else ()
    return [name for name, _ in islice(_named(rt, importers), _MAX_WRAPPERS)]


def _has_unlinked_library(machine: Machine) -> bool:
    """Whether some library can only be loaded by Python code, or by nothing."""
    binaries = {file: binary for file in machine.own_binaries if (binary := machine.binary(file))}
    linked = {entry.library.lower().rpartition("/")[2] for binary in binaries.values() for entry in binary.imports}
    libraries = (file for file, binary in binaries.items() if binary.export_names and not binary.program)
    return any(file.basename.lower() not in linked and not is_extension(machine, file) for file in libraries)
