"""What a piece of syntax defines, and which names each definition refers to."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wheelcheck.pysource.mentions import IMPORTS, LOADS

PROBES = "<probes>"
"""Stands for a load of a library that is the system's or a driver's, by a constant name."""
FROM = "from "
"""Begins the reference to a module that names are imported from."""

_LOADERS = frozenset({"CDLL", "WinDLL", "PyDLL", "OleDLL", "dlopen"})
_LIBRARY_LOADERS = frozenset({"cdll", "windll", "pydll", "oledll"})
_LOADING = re.compile(
    r"(C|Win|Py|Ole)DLL|(c|win|py|ole)dll|add_dll_directory|dlopen|setdlopenflags|ExtensionFileLoader"
    r"|LoadLibrary(Ex)?[AW]?|(Add|Set|SetDefault)DllDirector\w+"
)
_IMPORTING = frozenset({"import_module", "__import__", "meta_path", "spec_from_file_location", "addsitedir", "chdir"})
_OF_THE_MACHINE = re.compile(
    r"(?i)(kernel32|user32|gdi32|shell32|ole32|advapi32|ntdll|psapi|shcore|msvcrt|ucrtbase|nvcuda|nvml)(\.dll)?"
    r"|(/usr/lib/)?lib(c|m|dl|rt|pthread|System|cuda|nvidia-[\w-]+)\.(so|dylib)[.\d]*"
)
_RUN_BY_USE = frozenset(
    f"__{name}__"
    for name in ("init", "new", "post_init", "call", "getattr", "getitem", "get", "enter", "init_subclass")
)
_NOT_RUN = frozenset({"annotation", "returns", "ctx", "op", "ops", "type_comment"})
_Def = ast.FunctionDef | ast.AsyncFunctionDef


class Definition(NamedTuple):
    kind: str
    """"function", "entry" (a function that needs no argument), "class", "hook" (a class that acts when it is
    subclassed), "method", "alias", "value", "run" for what runs on import, or "use" for a way to run a function or a
    method without knowing anything, such as `Library().load()`."""
    name: str
    refers_to: frozenset[str]
    """Bare names, attributes with their dot, base classes in brackets, and the stand-ins for primitives."""


def _name_of(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _is_probe(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return _name_of(node.value) in _LIBRARY_LOADERS and bool(_OF_THE_MACHINE.fullmatch(node.attr))
    if not (isinstance(node, ast.Call) and node.args and isinstance(constant := node.args[0], ast.Constant)):
        return False
    loads = _name_of(node.func) in (*_LOADERS, "LoadLibrary")
    return loads and (constant.value is None or bool(_OF_THE_MACHINE.fullmatch(str(constant.value))))


def _stored_item(node: ast.Subscript) -> str:
    if isinstance(node.slice, ast.Constant) and node.slice.value == "PATH":
        return LOADS
    return IMPORTS if _name_of(node.value) == "modules" else ""


def _parts_of_call(node: ast.Call, found: set[str], *, called: bool) -> list[ast.AST]:
    """Those that count. What the call itself refers to is added to `found`."""
    name = _name_of(node.func)
    if name in ("isinstance", "issubclass", "hasattr"):
        return [*node.args[:1]]
    if not called:
        return [*node.args, *node.keywords]
    if name in ("putenv", "update", "setdefault") and "'PATH'" in ast.dump(node):
        found.add(LOADS)
    if name in ("getattr", "attrgetter", "methodcaller") and node.args:
        found.update(f".{arg.value}" for arg in node.args if isinstance(arg, ast.Constant) and type(arg.value) is str)
        found.update([LOADS] if _name_of(node.args[0]) == "ctypes" and type(node.args[-1]) is not ast.Constant else ())
    return [node.func, *node.args, *node.keywords]


def references(nodes: Iterable[ast.AST], *, called: bool = True) -> frozenset[str]:
    """`called=False` leaves out what is only called: its result is not it."""
    found: set[str] = set()
    local: set[str] = set()
    pending: list[object] = list(nodes)
    for node in pending:
        if type(node) is ast.Name:
            (found if type(node.ctx) is ast.Load else local).add(node.id)
        elif type(node) is ast.Constant:
            found.update([f".{node.value}"] if type(node.value) is str and _LOADING.fullmatch(node.value) else ())
        elif type(node) is ast.Attribute and not _is_probe(node):
            found.update((f".{node.attr}", IMPORTS if node.attr == "path" and _name_of(node.value) == "sys" else ""))
            pending.append(node.value)
        elif type(node) is ast.Attribute or (type(node) is ast.Call and _is_probe(node)):
            found.add(PROBES)
        elif type(node) is ast.Call:
            pending += _parts_of_call(node, found, called=called)
        elif type(node) is ast.alias:
            # A loader that keeps its name is seen where it is used, which may be only to probe for a driver.
            found.update([f".{node.name}"] if node.asname or node.name not in _LOADERS else ())
        elif type(node) is ast.arg:
            local.add(node.arg)
        elif type(node) is list:
            pending += node
        elif isinstance(node, ast.AST):
            if type(node) is ast.Subscript and type(node.ctx) is ast.Store:
                found.add(_stored_item(node))
            elif type(node) is ast.ImportFrom:
                found.add(f"{FROM}{'.' * node.level}{node.module or ''}")
            pending += [getattr(node, field, None) for field in node._fields if field not in _NOT_RUN]
    found -= {*local, ""} - _LOADERS
    bare = [name.removeprefix(".") for name in found]
    kinds = {LOADS: any(map(_LOADING.fullmatch, bare)), IMPORTS: not _IMPORTING.isdisjoint(bare)}
    return frozenset(found.union(kind for kind, named in kinds.items() if named))


def _heading(node: _Def) -> list[ast.expr]:
    """What is evaluated when a function is defined."""
    return [*node.decorator_list, *node.args.defaults, *filter(None, node.args.kw_defaults)]


def _required(node: _Def) -> int:
    """How many arguments it needs."""
    signature = node.args
    return len(signature.posonlyargs + signature.args) - len(signature.defaults) + signature.kw_defaults.count(None)


def _uses(node: _Def, cls: str) -> Iterator[str]:
    decorators = set(map(_name_of, node.decorator_list))
    if cls and node.name == "__getattr__":
        yield f"{cls}().anything"
    if _required(node) > (bool(cls) and "staticmethod" not in decorators):
        return
    if not cls:
        yield f"{node.name}()"
    elif node.name in ("__init__", "__new__", "__post_init__"):
        yield f"{cls}()"
    elif decorators & {"staticmethod", "classmethod"}:
        yield f"{cls}.{node.name}()"
    elif node.name in ("__call__", "__enter__") or not node.name.startswith("__"):
        yield f"{cls}().{node.name}" + ("" if decorators & {"property", "cached_property"} else "()")


def _running(nodes: Iterable[ast.AST]) -> Definition:
    """Each on its own, since a name that is bound at the top of a module is no local one."""
    return Definition("run", "", frozenset().union(*(references([node]) for node in nodes)))


def definitions(body: list[ast.stmt], cls: str = "") -> Iterator[Definition]:
    """Of the statements at the top of a module, or of the class `cls`."""
    for node in body:
        if isinstance(node, _Def):
            kind, name = "method" if cls else "function" if _required(node) else "entry", node.name
            # A special method runs without being named, wherever the class or an instance of it is used.
            if cls and name in _RUN_BY_USE:
                kind, name = "hook" if name == "__init_subclass__" else "class", cls
            yield Definition(kind, name, refers_to := references([node]))
            yield from (Definition("use", use, refers_to) for use in _uses(node, cls))
            yield _running(_heading(node))
        elif isinstance(node, ast.ClassDef):
            bases = frozenset(f"({_name_of(base)})" for base in node.bases)
            yield Definition("class", node.name, references([*node.bases, *node.keywords]))
            yield from (Definition("hook", node.name, bases), Definition("run", "", bases))
            yield _running([*node.keywords, *node.decorator_list])
            yield from definitions(node.body, node.name)
        elif isinstance(node, ast.ImportFrom):
            yield from (Definition("alias", a.asname or a.name, references([a])) for a in node.names)
        elif isinstance(node, ast.If) and "'__main__'" in ast.dump(node.test):
            yield from definitions(node.orelse, cls)
        else:
            yield from _of_statement(node, cls)


def _of_statement(node: ast.stmt, cls: str) -> Iterator[Definition]:
    children = list(ast.iter_child_nodes(node))
    clauses = [child for child in children if isinstance(child, ast.ExceptHandler | ast.match_case)]
    annotation = node.annotation if isinstance(node, ast.AnnAssign) else None
    nested = [child for child in children if isinstance(child, ast.stmt)]
    yield _running(child for child in children if child not in (*clauses, *nested, annotation))
    yield from definitions([*nested, *(statement for clause in clauses for statement in clause.body)], cls)
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            root = target.value if isinstance(target, ast.Subscript) else target
            for name in filter(None, map(_name_of, root.elts if isinstance(root, ast.Tuple) else [root])):
                if name in _LOADERS:
                    continue
                as_attribute = cls or isinstance(root, ast.Attribute)
                yield Definition("method" if as_attribute else "alias", name, references([node.value], called=False))
                yield Definition("value", name, references([node.value]))
