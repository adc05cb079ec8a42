"""This module tells what a piece of syntax defines, and which names each definition refers to."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

LOADS = "<loads>"
"""This reference stands for every primitive that loads a library, or changes where one is found."""
PROBES = "<probes>"
"""This reference stands for a load, by a constant name, of a library that belongs to the system or to a driver."""

_LOADER_CLASSES = frozenset({"CDLL", "WinDLL", "PyDLL", "OleDLL", "dlopen"})
_LOADER_OBJECTS = frozenset({"cdll", "windll", "pydll", "oledll"})
_LOADING = re.compile(
    r"(C|Win|Py|Ole)DLL|(c|win|py|ole)dll|add_dll_directory|dlopen|setdlopenflags|load_library"
    r"|ExtensionFileLoader|LoadLibrary(Ex)?[AW]?|(Add|Set|SetDefault)DllDirector\w+"
)
_SYSTEM_LIBRARY = re.compile(
    r"(?i)(kernel32|user32|gdi32|shell32|ole32|advapi32|ntdll|psapi|shcore|msvcrt|ucrtbase|nvcuda|nvml)(\.dll)?"
    r"|(/usr/lib/)?lib(c|m|dl|rt|pthread|System|cuda|nvidia-[\w-]+)\.(so|dylib)[.\d]*"
)
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_RUN_BY_USE = (*_CONSTRUCTORS, "__call__", "__getattr__", "__getitem__", "__get__", "__enter__", "__init_subclass__")
_FIELDS_THAT_DO_NOT_RUN = frozenset({"annotation", "returns", "ctx", "op", "ops", "type_comment"})
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Role(StrEnum):
    IMPORT_TIME = auto()
    """Code that runs when its module is imported."""
    GLOBAL = auto()
    """A function or an alias at the top of a module."""
    SUBCLASS = auto()
    """A class, as far as it inherits."""
    VARIABLE = auto()
    """A global that holds the result of a call."""
    METHOD = auto()


class Usage(StrEnum):
    """This says how a definition can be run without knowing any argument."""

    NONE = auto()
    FUNCTION = auto()
    """`name()`"""
    CONSTRUCTOR = auto()
    """`Owner()`"""
    STATIC = auto()
    """`Owner.name()`"""
    METHOD = auto()
    """`Owner().name()`"""
    PROPERTY = auto()
    """`Owner().name`"""
    PROXY = auto()
    """`Owner().anything`, where the class has a `__getattr__`."""


class Definition(NamedTuple):
    role: Role
    name: str
    refers_to: frozenset[str]
    """These are dotted names as the code spells them. One that begins with a dot is an attribute of some object."""
    usage: Usage = Usage.NONE
    owner: str = ""
    """For a method, this is the name of its class."""

    @property
    def runs_by_use(self) -> bool:
        """Tell whether it is a special method, which runs without being named wherever its class is used."""
        return bool(self.owner) and self.name in _RUN_BY_USE


def references(nodes: Iterable[ast.AST], *, with_callees: bool = True) -> frozenset[str]:
    """Return the names that this code refers to. Without its callees, they are those that its value may be."""
    found: set[str] = set()
    local_names: set[str] = set()
    pending: list[object] = list(nodes)
    for node in pending:
        if type(node) is list:
            pending += node
        elif type(node) is ast.Name and type(node.ctx) is not ast.Load:
            local_names.add(node.id)
        elif type(node) is ast.Name:
            found.add(node.id)
        elif type(node) is ast.arg:
            local_names.add(node.arg)
        elif type(node) is ast.alias:
            if node.asname and _LOADING.fullmatch(node.name):
                found.add(LOADS)
        elif type(node) is ast.Constant:
            if type(node.value) is str and _LOADING.fullmatch(node.value):
                found.add(LOADS)
        elif type(node) is ast.Attribute:
            pending += _read_attribute(node, found)
        elif type(node) is ast.Call:
            pending += _read_call(node, found, with_callee=with_callees)
        elif isinstance(node, ast.AST):
            if _sets_path(node):
                found.add(LOADS)
            pending += [getattr(node, field, None) for field in node._fields if field not in _FIELDS_THAT_DO_NOT_RUN]
    return _with_primitives(found, local_names)


def _with_primitives(found: set[str], local_names: set[str]) -> frozenset[str]:
    """Add the stand-ins for primitives, and turn what begins with a local name into an attribute of some object."""
    result = set()
    for reference in found - {""}:
        parts = reference.split(".")
        if names_primitive(reference):
            result.add(LOADS)
        if parts[0] not in local_names:
            result.add(reference)
        elif len(parts) > 1:
            result.add(reference.removeprefix(parts[0]))
    return frozenset(result)


def names_primitive(reference: str) -> bool:
    return any(map(_LOADING.fullmatch, reference.split(".")))


def _last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    return ""


def _read_attribute(node: ast.expr, found: set[str]) -> list[ast.AST]:
    """Add a chain of attributes to `found`, and return what is still to be read."""
    chain = ""
    while isinstance(node, ast.Attribute):
        if _last_name(node.value) in _LOADER_OBJECTS and _SYSTEM_LIBRARY.fullmatch(node.attr):
            found.update((PROBES, chain))
            return []
        chain = f".{node.attr}{chain}"
        node = node.value
    if isinstance(node, ast.Name):
        found.add(node.id + chain)
        return []
    found.add(chain)
    return [node]


def _read_call(node: ast.Call, found: set[str], *, with_callee: bool) -> list[ast.AST]:
    """Add what the call itself refers to, and return what is still to be read."""
    name = _last_name(node.func)
    first = node.args[0] if node.args else None
    constant = str(first.value) if isinstance(first, ast.Constant) else ""
    if name in (*_LOADER_CLASSES, "LoadLibrary") and (constant == "None" or _SYSTEM_LIBRARY.fullmatch(constant)):
        found.add(PROBES)
        return []
    if name in ("isinstance", "issubclass", "hasattr"):
        return [*node.args[:1]]
    if not with_callee:
        return [*node.args, *node.keywords]
    is_of_environ = isinstance(node.func, ast.Attribute) and _last_name(node.func.value) == "environ"
    sets_variables = name == "putenv" or (is_of_environ and name in ("update", "setdefault"))
    if sets_variables and "'PATH'" in ast.dump(node):
        found.add(LOADS)
    if name in ("getattr", "attrgetter", "methodcaller") and first:
        for argument in node.args:
            if isinstance(argument, ast.Constant) and str(argument.value).isidentifier():
                found.add(f"{_last_name(first)}.{argument.value!s}")
        # A computed name may be that of a loader, unless it begins like a C type.
        is_computed = type(node.args[-1]) is not ast.Constant
        if _last_name(first) == "ctypes" and is_computed and "value='c_" not in ast.dump(node):
            found.add(LOADS)
    return [node.func, *node.args, *node.keywords]


def _sets_path(node: ast.AST) -> bool:
    """Tell whether this assigns the process's own PATH, and not that in a copy which is made for a subprocess."""
    if type(node) is not ast.Subscript or type(node.ctx) is not ast.Store or _last_name(node.value) != "environ":
        return False
    return isinstance(node.slice, ast.Constant) and node.slice.value == "PATH"


def definitions(body: Sequence[ast.stmt], owner: str = "") -> list[Definition]:
    """Return what the statements at the top of a module define, or those in the body of the class `owner`."""
    found = []
    for node in body:
        if isinstance(node, _Function):
            found += _of_function(node, owner)
        elif isinstance(node, ast.ClassDef):
            found.append(_at_import_time([*node.keywords, *node.decorator_list]))
            found.append(Definition(Role.SUBCLASS, node.name, references([*node.bases, *node.keywords])))
            found += definitions(node.body, node.name)
        elif isinstance(node, ast.ImportFrom):
            found += [Definition(Role.GLOBAL, alias.asname or "", references([alias])) for alias in node.names]
        elif isinstance(node, ast.If) and "'__main__'" in ast.dump(node.test):
            found += definitions(node.orelse, owner)
        else:
            found += _of_statement(node, owner)
    return found


def _at_import_time(nodes: Iterable[ast.AST]) -> Definition:
    # Each node is read apart, since a name that is bound at the top of a module is not a local one.
    refers_to = frozenset[str]().union(*[references([node]) for node in nodes])
    return Definition(Role.IMPORT_TIME, "", refers_to)


def _of_function(node: _Function, owner: str) -> list[Definition]:
    heading = _at_import_time([*node.decorator_list, *node.args.defaults, *filter(None, node.args.kw_defaults)])
    refers_to, usage = references([node]), _usage(node, owner)
    if not owner:
        return [heading, Definition(Role.GLOBAL, node.name, refers_to, usage)]
    return [heading, Definition(Role.METHOD, node.name, refers_to, usage, owner)]


def _usage(node: _Function, owner: str) -> Usage:
    decorators = set(map(_last_name, node.decorator_list))
    signature = node.args
    required = len(signature.posonlyargs + signature.args) - len(signature.defaults) + signature.kw_defaults.count(None)
    takes_self = bool(owner) and "staticmethod" not in decorators
    if owner and node.name == "__getattr__":
        return Usage.PROXY
    if required > takes_self:
        return Usage.NONE
    if not owner:
        return Usage.FUNCTION
    if node.name in _CONSTRUCTORS:
        return Usage.CONSTRUCTOR
    if decorators & {"staticmethod", "classmethod"}:
        return Usage.STATIC
    if decorators & {"property", "cached_property"}:
        return Usage.PROPERTY
    return Usage.METHOD


def _of_statement(node: ast.stmt, owner: str) -> list[Definition]:
    expressions, nested = [], []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ExceptHandler | ast.match_case):
            nested += child.body
        elif isinstance(child, ast.stmt):
            nested.append(child)
        elif not (isinstance(node, ast.AnnAssign) and child is node.annotation):
            expressions.append(child)
    found = [_at_import_time(expressions), *definitions(nested, owner)]
    if isinstance(node, ast.Assign):
        for target in node.targets:
            found += _of_assignment(target, node.value, owner)
    elif isinstance(node, ast.AnnAssign) and node.value:
        found += _of_assignment(node.target, node.value, owner)
    return found


def _of_assignment(target: ast.expr, value: ast.expr, owner: str) -> list[Definition]:
    if isinstance(target, ast.Subscript):
        target = target.value
    role = Role.METHOD if owner or isinstance(target, ast.Attribute) else Role.GLOBAL
    found = []
    for part in target.elts if isinstance(target, ast.Tuple) else [target]:
        name = _last_name(part)
        if name and name not in _LOADER_CLASSES:
            found.append(Definition(role, name, references([value], with_callees=False)))
            found.append(Definition(Role.VARIABLE, name, references([value])))
    return found
