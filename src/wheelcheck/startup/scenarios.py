"""The ways into a wheel: what runs before any import, and which modules are worth importing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.startup.importer import INTERPRETED_WHOLE
from wheelcheck.startup.interpreter import Interpreter
from wheelcheck.startup.sources import MAX_SOURCE_SIZE, python_files

_NOT_FOR_USERS = re.compile(
    r"(?i)(^|\.)(_[^.]*|tests?|test_[^.]*|testing|conftest|demos?|examples?|scripts|setup)(\.|$)"
)
_NEVER_IMPORTED = re.compile(r"(?i)(^|\.)(__main__|tests?|test_[^.]*|testing|conftest|demos?|_?examples?|setup)(\.|$)")
_MAX_DEPTH = 64


class Node:
    """A module in the tree of scenarios."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.children: dict[str, Node] = {}
        self.entry = False
        """Whether importing it is a scenario, rather than only a step of one."""
        self.required = False
        """Whether users are sure to import it. If not, it may be meant for another platform."""
        self.lazy = False
        self.extension: File | None = None

    def add(self, name: str, *, required: bool) -> Node:
        node = self
        for part in name.split("."):
            node = node.children.setdefault(part, Node(f"{node.name}.{part}".lstrip(".")))
            node.required |= required
        node.entry = True
        return node


def run_site_files(rt: Interpreter) -> None:
    """What `site` does with the .pth and .start files of site-packages."""
    files = rt.files
    if rt.target.layout == "target":
        return
    found = (file for distribution in rt.machine.distributions for file in distribution.files)
    hooks = {f.relative: f for f in found if f.name.endswith((".pth", ".start")) and f.scheme == "site"}
    modern = rt.target.python >= (3, 15)
    for name, file in sorted(hooks.items()):
        if "/" in name or name.startswith(".") or file.size > MAX_SOURCE_SIZE:
            continue
        replaced = modern and name.removesuffix(".pth") + ".start" in hooks
        for number, line in enumerate(file.read().decode("utf-8-sig", "replace").splitlines()[:1000], 1):
            if name.endswith(".start"):
                if modern and (entry := re.fullmatch(r"([\w.]+):([\w.]+)", line.strip())):
                    rt.importer.run_line(f"import {entry[1]}; {entry[1]}.{entry[2]}()", file, number, files.site)
            elif line.startswith(("import ", "import\t")):
                if not replaced:
                    rt.importer.run_line(line, file, number, files.site)
            elif line.strip() and not line.startswith("#"):
                folder = files.absolute(files.paths.join(files.site, line.rstrip()))
                if files.is_folder(folder):
                    rt.importer.path.append(folder)


def is_extension(machine: Machine, file: File) -> bool:
    """Whether `import` would take it for a module. A damaged file is judged by its name."""
    stem, dot, suffix = file.basename.partition(".")
    if (dot + suffix).lower() not in machine.target.extension_suffixes or file.scheme != "site":
        return False
    name = file.relative.split("/")[-2] if stem == "__init__" and "/" in file.relative else stem
    slices = machine.facts.get(file).slices
    if slices:
        return any(part.is_module(name) for part in slices)
    return dot + suffix != machine.target.platform.library_suffix and not (suffix == "so" and stem.startswith("lib"))


def _module_name(rt: Interpreter, file: File) -> str | None:
    """By the deepest entry of `sys.path` that holds it."""
    files = rt.files
    folder = files.key(files.folder_of(file)) + "/"
    roots = [
        key for entry in rt.importer.path if isinstance(entry, str) and folder.startswith(key := files.key(entry) + "/")
    ]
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


def plan_scenarios(rt: Interpreter, only: Sequence[str]) -> tuple[Node, bool]:
    """The tree of imports to replay, and whether any is of an extension module."""
    machine, sources, root = rt.machine, rt.importer.sources, Node("")
    for name in only:
        root.add(name, required=True)
    if only:
        return root, False
    small, files = sources.size_of(machine.subject) <= INTERPRETED_WHOLE, python_files(machine.subject)
    top_level = (file for file in files if file.relative.count("/") == file.relative.endswith("/__init__.py"))
    for name, _ in _named(rt, (file for file in top_level if small or file.basename == "__init__.py")):
        root.add(name, required=not _NOT_FOR_USERS.search(name))
    modules = list(_named(rt, (file for file in machine.own_binaries if is_extension(machine, file))))
    for name, file in modules:
        node = root.add(name, required=True)
        # Of two builds of one module, `import` takes the one with the most specific suffix.
        node.extension = max(filter(None, (node.extension, file)), key=lambda build: len(build.name))
    lazy = small or _has_unlinked_library(machine)
    # In a small distribution, any module may call a helper that loads.
    helpers = small and any(sources.summary(file).hot for file in files)
    loading = (f for f in files if helpers or sources.summary(f).acts or (lazy and sources.summary(f).entries))
    for name, _ in _named(rt, loading):
        if not _NEVER_IMPORTED.search(name):
            root.add(name, required=False).lazy = lazy
    return root, bool(modules)


def _has_unlinked_library(machine: Machine) -> bool:
    """Whether some library can only be loaded by Python code, or by nothing."""
    binaries = {file: binary for file in machine.own_binaries if (binary := machine.binary(file))}
    linked = {entry.library.lower().rpartition("/")[2] for binary in binaries.values() for entry in binary.imports}
    return any(
        binary.export_names
        and not binary.program
        and file.basename.lower() not in linked
        and not is_extension(machine, file)
        for file, binary in binaries.items()
    )
