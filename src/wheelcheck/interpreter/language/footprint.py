"""This module tells what a piece of code could touch if it ran, from its syntax and the values that it can reach."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    SCALARS,
    Bound,
    Builtin,
    Choice,
    Class,
    Code,
    Dict,
    Function,
    Instance,
    Iter,
    List,
    Module,
    Set,
    Slot,
    Super,
    Unknown,
)
from wheelcheck.machine.distribution import File
from wheelcheck.pysource.finder import absolute_name
from wheelcheck.systems.stdlib import standard_modules

_MAX_VALUES = 5_000
OUTSIDE_WORLD = frozenset(
    {"import_module", "__import__", "exec", "eval", "meta_path", "environ", "putenv", "chdir", "exit"}
    | {"exists", "isfile", "is_file", "isdir", "glob", "rglob", "listdir", "find_library", "find_spec"}
    | {"find_loader"}
)
"""Code that uses one of these names may change what is imported or loaded, or give up for want of a file."""
_BY_COMPUTED_NAME = frozenset({"globals", "vars", "setattr", "__dict__"})
"""Code that uses one of these may assign to any name, so nothing would be known after it was skipped."""


@dataclass
class _Spelling:
    """This holds the names that a piece of syntax spells out."""

    read: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    declared: set[str] = field(default_factory=set)
    """These are declared `global` or `nonlocal`."""
    attributes: set[str] = field(default_factory=set)
    assigned_attributes: set[str] = field(default_factory=set)
    initial_attributes: set[str] = field(default_factory=set)
    imports: list[ast.Import | ast.ImportFrom] = field(default_factory=list)
    must_run: bool = False


def _spelling(root: ast.AST, code: Code) -> _Spelling:
    """The answer is kept on the node, which is shared by all replays."""
    if "spelling" in vars(root):
        known: _Spelling = vars(root)["spelling"]
        return known
    found = vars(root)["spelling"] = _Spelling()
    for node in ast.walk(root):
        if isinstance(node, ast.Name):
            found.read.add(code.mangled(node.id))
            if not isinstance(node.ctx, ast.Load):
                found.assigned.add(code.mangled(node.id))
        elif isinstance(node, ast.Attribute):
            found.attributes.add(code.mangled(node.attr))
            if isinstance(node.ctx, ast.Store) and _is_new_object(node.value, root):
                found.initial_attributes.add(code.mangled(node.attr))
            elif not isinstance(node.ctx, ast.Load):
                found.assigned_attributes.add(code.mangled(node.attr))
        elif isinstance(node, ast.Global | ast.Nonlocal):
            found.declared.update(map(code.mangled, node.names))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            found.imports.append(node)
    found.must_run = not (found.read | found.attributes).isdisjoint(OUTSIDE_WORLD | _BY_COMPUTED_NAME)
    return found


def _is_new_object(node: ast.expr, function: ast.AST) -> bool:
    """Tells whether this is the `self` of an `__init__`, which is no object that existed before the call."""
    is_initialiser = isinstance(function, ast.FunctionDef) and function.name == "__init__"
    return is_initialiser and isinstance(node, ast.Name) and node.id == "self"


class Footprint:
    """A footprint follows code to the values that it names, and those to the functions that it may call in turn."""

    def __init__(self, rt: Runtime) -> None:
        self.matters = False
        """This is True if the code may load, import or look for something. The other fields are then incomplete."""
        self.imports_more = False
        self.variables: list[tuple[Dict, str]] = []
        """These are the names that it may assign, each with its namespace."""
        self.containers: list[List | Dict] = []
        """These are the containers that it can reach, and so may change."""
        self.objects: list[Dict] = []
        """These are the attributes of the modules, classes and instances that it can reach."""
        self.assigned_attributes: set[str] = set()
        self.initial_attributes: set[str] = set()
        """These are the attributes that an `__init__` assigns to its own new object."""
        self.needs: set[File] = set()
        """These modules might settle the unknown values that it uses."""
        self._rt = rt
        self._pending: list[Slot] = []
        self._seen: dict[int, Slot] = {}
        self._attributes: set[str] = set()
        self._modules: list[Module] = []
        self._unnamed: defaultdict[str, list[Slot]] = defaultdict(list)
        """These are the values of the attributes that no code has named so far."""

    def add_statement(self, node: ast.stmt, code: Code, variables: Dict) -> None:
        self.variables += [(variables, name) for name in sorted(_spelling(node, code).assigned)]
        self._read_code(node, code.seeing(variables))
        self.add_values(())

    def add_values(self, values: Iterable[Slot]) -> None:
        self._pending += values
        # The list grows while it is read, so that what is nearest is seen first.
        for value in self._pending:
            if self.matters:
                break
            if type(value) not in SCALARS and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value)
                self.matters |= len(self._seen) > _MAX_VALUES
        self._rt.spend(len(self._pending) // 8)
        self._pending = []

    def _visit(self, value: Slot) -> None:
        python = self._rt.python
        if value is python.path or value is python.meta_path or value is python.environ or type(value) is Iter:
            self.matters = True
        elif type(value) is Function:
            self._pending += value.defaults.values()
            self._read_code(value.node, value.code)
        elif type(value) is Builtin:
            self.matters |= value.loads or value.name in OUTSIDE_WORLD
        elif type(value) is Class:
            self._visit_class(value)
        elif type(value) is Instance:
            self._visit_instance(value)
        elif type(value) is Module:
            self._visit_module(value)
        elif type(value) is Unknown:
            self.needs |= value.needs
            self.matters |= bool(value.needs) and self._rt.is_relevant(value.label)
        elif type(value) is List:
            self.containers.append(value)
            self._pending += value.items
        elif type(value) is Dict and value is not python.modules:
            # Nothing would be known of a module whose namespace was forgotten.
            if "__name__" in value.entries:
                self.matters = True
                return
            self.containers.append(value)
            self._pending += [*value.entries, *value.entries.values()]
        elif type(value) is Set:
            self._pending.append(value.members)
        elif type(value) is tuple:
            self._pending += value
        elif type(value) is Choice:
            self._pending += value.leaves()
        elif type(value) is Bound:
            self._pending += [value.function, *value.args, *value.keywords.values()]
        elif type(value) is Super:
            self._pending.append(value.subject)

    def _visit_module(self, module: Module) -> None:
        """A module has many more names than code spells, so it is quicker to ask it for those."""
        self.objects.append(module.attrs)
        self._modules.append(module)
        self._add_members(module, self._attributes)

    def _add_members(self, module: Module, names: set[str]) -> None:
        entries = module.attrs.entries
        self._pending += [entries[name] for name in sorted(names) if name in entries]

    def _visit_class(self, cls: Class) -> None:
        self.matters |= cls.loads
        self._pending += cls.bases
        if cls.builtin:
            return
        self._pending.append(cls.meta)
        self._add_object(cls.attrs)
        for name, member in cls.attrs.entries.items():
            # A special method runs without being named.
            if isinstance(name, str) and name.endswith("__"):
                self._pending.append(member)

    def _visit_instance(self, instance: Instance) -> None:
        self._pending.append(instance.cls)
        if type(instance.wrapped) is not tuple or instance.cls.builtin or not instance.attrs.entries:
            self._pending.append(instance.wrapped)
        self._add_object(instance.attrs)
        if instance.cls.builtin:
            # A model, such as that of a property, uses its attributes without the program naming them.
            self._pending += instance.attrs.entries.values()

    def _add_object(self, attributes: Dict) -> None:
        self.objects.append(attributes)
        for name, value in attributes.entries.items():
            if name in self._attributes:
                self._pending.append(value)
            elif isinstance(name, str) and type(value) not in SCALARS:
                self._unnamed[name].append(value)

    def _read_code(self, node: ast.AST, code: Code) -> None:
        spelling = _spelling(node, code)
        for statement in spelling.imports:
            self._read_import(statement, code)
        self.matters |= spelling.must_run or self._rt.may_load(node, code.file)
        for name in sorted(spelling.read):
            for namespace in (*code.closure, code.globals):
                if name in namespace.entries:
                    self._pending.append(namespace.entries[name])
                    break
        for name in sorted(spelling.declared):
            enclosing = [namespace for namespace in code.closure if name in namespace.entries]
            self.variables += [(namespace, name) for namespace in enclosing or [code.globals]]
        self.assigned_attributes |= spelling.assigned_attributes
        self.initial_attributes |= spelling.initial_attributes
        self._name_attributes(spelling.attributes)

    def _name_attributes(self, names: set[str]) -> None:
        fresh = names - self._attributes
        if not fresh:
            return
        self._attributes |= fresh
        for name in sorted(fresh):
            self._pending += self._unnamed.pop(name, ())
        for module in self._modules:
            self._add_members(module, fresh)

    def _read_import(self, node: ast.Import | ast.ImportFrom, code: Code) -> None:
        """An import matters unless it cannot fail and runs nothing new."""
        rt = self._rt
        names, members = [alias.name for alias in node.names], set[str]()
        if isinstance(node, ast.ImportFrom):
            package = rt.store.get(code.globals, "__package__")
            names, members = [absolute_name(node.module or "", node.level, package)], set(names)
        for name in names:
            module = rt.store.get(rt.python.modules, name)
            if name.partition(".")[0] not in standard_modules(rt.target):
                self.imports_more |= type(module) is not Module or not members <= module.attrs.entries.keys()
                self.matters |= self.imports_more
            elif name == "sys" and module is ABSENT:
                self.matters = True
            self._pending.append(module)
        self._name_attributes(members)
