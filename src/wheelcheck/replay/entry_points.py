"""This module chooses the entry points of a wheel: the imports and the calls that are worth replaying."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from packaging.utils import canonicalize_name

from wheelcheck.interpreter.interpreter import Interpreter
from wheelcheck.interpreter.language.values import present
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.pysource.definitions import Definition, Usage
from wheelcheck.pysource.finder import absolute_name, package_of
from wheelcheck.pysource.relevance import files_for_users, is_optional
from wheelcheck.replay import assumptions
from wheelcheck.replay.recording import EntryKind, EntryPoint

_MAX_DEPTH = 64
_CALLS_FOR_EACH_LOADER = 8
_CALLS_WITHIN_A_LOADER = 2


class Node:
    """A node is one module in the tree of entry points. Its children go on from the state that its import leaves."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.children: dict[str, Node] = {}
        self.entry: EntryPoint | None = None
        """This is None if the import is only a step towards the children."""
        self.leads_to_certain = False
        self.calls: dict[Definition, EntryKind] = {}
        self.extension: File | None = None

    def add(self, name: str, kind: EntryKind) -> Node:
        """Add an import, unless it is there already, and return its node."""
        node, entry = self, EntryPoint(kind, f"import {name}")
        for part in name.split("."):
            node = node.children.setdefault(part, Node(f"{node.name}.{part}".lstrip(".")))
            node.leads_to_certain |= entry.is_certain
        node.entry = node.entry or entry
        return node


def requested(names: Sequence[str]) -> Node:
    root = Node()
    for name in names:
        root.add(name, EntryKind.REQUESTED)
    return root


def usual(rt: Interpreter) -> Node:
    """Return the top-level modules, the extensions, and the modules and public functions that load a library."""
    machine, relevance = rt.machine, rt.relevance
    root = requested(machine.setup.imports)
    tops = _named(rt, _outermost_modules(machine))
    public = [name for name in tops if not any(part.startswith("_") or is_optional(part) for part in name.split("."))]
    public = [name for name in public if not assumptions.is_data_package(machine, name)]
    if len(tops) == 1:
        public = list(tops)
    main = _main_packages(machine, public)
    for name in tops:
        if name in public:
            root.add(name, EntryKind.PACKAGE if name in main else EntryKind.TOP_LEVEL)
    relevance.add_startup(tops[name] for name in public)
    # Of two builds of one module, `import` takes the one with the longest suffix.
    builds = sorted(machine.own_binaries, key=lambda file: len(file.name))
    for name, file in sorted(_named(rt, [file for file in builds if is_extension(machine, file)]).items()):
        root.add(name, EntryKind.EXTENSION).extension = file
    relevance.add_other_modules()
    _add_loaders(rt, root)
    return root


def further(rt: Interpreter, *, nothing_loads: bool) -> Node:
    """Return more entry points, for a wheel whose top-level imports reach none of its native code."""
    root = Node()
    for name in _named(rt, [file for file in files_for_users(rt.machine) if _imports_lost_extension(rt, file)]):
        root.add(name, EntryKind.OPTIONAL_MODULE)
    if not nothing_loads:
        return root
    rt.relevance.deepen()
    _add_loaders(rt, root)
    # Thousands of generated methods may lead to one loader, so only the nearest are called.
    counts: Counter[Definition] = Counter()
    for (file, definition), reach in sorted(rt.relevance.tracer.callable.items(), key=lambda item: item[1].calls):
        module = _module_name(rt, file)
        if module and rt.machine.is_own(file) and definition.usage is not Usage.NONE:
            counts[reach.origin] += 1
            if counts[reach.origin] <= _CALLS_FOR_EACH_LOADER or definition is reach.origin:
                root.add(module, EntryKind.OPTIONAL_MODULE).calls.setdefault(definition, EntryKind.OTHER_CALL)
    return root


def _add_loaders(rt: Interpreter, root: Node) -> None:
    tracer, for_users = rt.relevance.tracer, set(files_for_users(rt.machine))
    for module in _named(rt, sorted(tracer.acting & for_users, key=lambda file: file.name)):
        root.add(module, EntryKind.OPTIONAL_MODULE)
    called = {(file, name) for file, definition in tracer.callable for name in definition.refers_to - {definition.name}}
    for (file, definition), reach in tracer.callable.items():
        is_loader = definition.usage is Usage.FUNCTION and reach.calls <= _CALLS_WITHIN_A_LOADER
        name = definition.name
        # `main` and `test` try whatever a machine may have, and users who import the package do not call them.
        is_public = is_loader and not (name.startswith("_") or name == "main" or is_optional(name))
        # A function that its own module calls is reached, with whatever it needs, through that call.
        if is_public and file in for_users and (file, name) not in called:
            for module in _named(rt, [file]):
                root.add(module, EntryKind.OPTIONAL_MODULE).calls[definition] = EntryKind.PUBLIC_CALL


def _main_packages(machine: Machine, public: list[str]) -> list[str]:
    """Return those that bear the project's name; else those that hold binaries; else all."""
    named = [name for name in public if canonicalize_name(name) == machine.subject.name]
    folders = {file.relative.partition("/")[0] for file in machine.own_binaries}
    return named or [name for name in public if name.partition(".")[0] in folders] or public


def _imports_lost_extension(rt: Interpreter, file: File) -> bool:
    """Tell whether it imports, at its top level, an absent module that is private or has a type stub."""
    for level, name, members, _ in rt.relevance.sources.outline(file).imports:
        module = absolute_name(name, level, package_of(file))
        for full_name in [module, *(f"{module}.{member}" for member in members)]:
            package, _, last = full_name.rpartition(".")
            looks_native = last.startswith("_") or rt.files.find(rt.files.site, f"{full_name.replace('.', '/')}.pyi")
            if looks_native and rt.relevance.names.lacks(package, last):
                return True
    return False


def wrappers_of(rt: Interpreter, extension: str) -> list[str]:
    """Return the modules that import an extension, if users reach it only through them."""
    if not assumptions.is_reached_through_wrapper(rt.machine, extension):
        return []
    wrappers = []
    for file in files_for_users(rt.machine):
        if rt.relevance.sources.holds(file, extension.rpartition(".")[2]):
            targets = [target for targets in rt.relevance.names.imported(file).values() for target in targets]
            targets += [name for _, name, _, _ in rt.relevance.sources.outline(file).imports]
            if any(f"{target}.".startswith(f"{extension}.") for target in targets):
                wrappers.append(file)
    return list(_named(rt, wrappers))


def is_extension(machine: Machine, file: File) -> bool:
    """Tell whether `import` would take it for a module. A damaged file is judged by its name."""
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


def _named(rt: Interpreter, files: Iterable[File]) -> dict[str, File]:
    """Return the files that can be imported, by their dotted names."""
    named = {_module_name(rt, file): file for file in files}
    named.pop("", None)
    return named


def _module_name(rt: Interpreter, file: File) -> str:
    """Name a file by the deepest entry of `sys.path` that holds it. The name is empty if it cannot be imported."""
    files = rt.files
    folder = files.key(files.folder_of(file)) + "/"
    entries = [files.key(entry) + "/" for entry in map(present, rt.python.path.items) if isinstance(entry, str)]
    roots = [entry for entry in entries if folder.startswith(entry)]
    if not roots:
        return ""
    depth = folder[len(max(roots, key=len)) :].count("/")
    *parts, filename = file.relative.split("/")[-depth - 1 :]
    if not filename.startswith("__init__."):
        parts.append(filename.partition(".")[0])
    # mypyc names its shared module after a hash, which may begin with a digit.
    if len(parts) < _MAX_DEPTH and all(f"_{part}".isidentifier() for part in parts):
        return ".".join(parts)
    return ""


def _outermost_modules(machine: Machine) -> list[File]:
    """Return the top-level modules, and the packages that lie in no other package, though perhaps in a namespace."""
    files = machine.subject.python_files
    packages = {file.relative.rpartition("/")[0]: file for file in files if file.basename[:-3] == "__init__"}
    outermost = [file for file in files if "/" not in file.relative]
    for folder, file in packages.items():
        parts = folder.split("/")
        if folder and not any("/".join(parts[:depth]) in packages for depth in range(1, len(parts))):
            outermost.append(file)
    return outermost
