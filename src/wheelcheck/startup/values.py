"""The interpreter's values, beside Python's own plain data."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from wheelcheck.loader.doubts import CERTAIN, Guard
from wheelcheck.machine.distribution import File

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter

Scope = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])
MISSING: Any = object()


class Unknown:
    __slots__ = ("branch", "label", "native", "needs", "reason")

    def __init__(self, reason: str, needs: frozenset[File] = frozenset(), *, native: bool = False) -> None:
        self.reason = reason
        self.needs = needs
        """Skimmed modules that it came from."""
        self.native = native
        self.label = ""
        """The attribute name that it was last reached by."""
        self.branch = 0
        """Given when it is first tested, so that later tests of the same value agree."""


def unknown(*values: object, reason: str = "a value that is computed at run time") -> Unknown:
    """A new unknown that derives from any among `values`."""
    sources = [value for value in values if type(value) is Unknown]
    if not sources:
        return Unknown(reason)
    needs = sources[0].needs.union(*(source.needs for source in sources[1:])) if sources[1:] else sources[0].needs
    return Unknown(sources[0].reason, needs, native=sources[0].native)


class Module:
    def __init__(self, name: str, file: File | None, state: str) -> None:
        self.name = name
        self.file = file
        self.state = state
        """"run", "skimmed" (only its imports were followed), "partial" (some statements were given up) or "native"."""
        self.namespace: Scope = {"__name__": name}
        self.guard: Guard = CERTAIN
        self.stars: tuple[Any, ...] = ()
        """Modules that it imports `*` from, and whose names are not known."""


class Deferred(NamedTuple):
    """A name imported from a skimmed module. The module is parsed only if the name is used."""

    module: Module
    name: str


class Function:
    def __init__(self, node: ast.FunctionDef | ast.Lambda, frame: Frame, defaults: Scope) -> None:
        self.node = node
        self.frame = frame
        self.defaults = defaults
        self.attrs: Scope = {"__name__": getattr(node, "name", "<lambda>")}
        self.owner: Class | None = None


class Class:
    def __init__(self, name: str, bases: list[Any], attrs: Scope) -> None:
        self.name = name
        self.attrs = attrs
        inherited = [c for base in bases if isinstance(base, Class) for c in base.lineage]
        self.lineage: list[Class] = [self, *reversed(dict.fromkeys(reversed(inherited)))][:64]
        foreign = [base.foreign if isinstance(base, Class) else base for base in bases if base is not object]
        self.foreign: Any = next((base for base in foreign if base is not None), None)
        """A base class that is not interpreted."""
        self.members: list[Any] | None = None
        """For an enumeration."""
        self.fields: list[str] | None = None
        """The constructor's parameters, for a dataclass or a named tuple."""

    def lookup(self, name: str, after: Class | None = None) -> Any:
        start = self.lineage.index(after) + 1 if after in self.lineage else 0
        return next((c.attrs[name] for c in self.lineage[start:] if name in c.attrs), MISSING)


class Instance:
    def __init__(self, cls: Class) -> None:
        self.cls = cls
        self.attrs: Scope = {}


class Bound:
    """A callable with its first arguments given: a method, or `functools.partial`."""

    def __init__(self, function: Any, *args: Any, **keywords: Any) -> None:
        self.function, self.args, self.keywords = function, args, keywords


class Descriptor:
    """`property`, `staticmethod`, `classmethod` or `cached_property` around a function."""

    def __init__(self, kind: str, function: Any) -> None:
        self.kind, self.function = kind, function


class Stream:
    """A lazy iterator."""

    def __init__(self, items: Iterator[Any]) -> None:
        self.items = items


class Model:
    """A stand-in for a module or an object of the standard library. Its public attributes are what code can reach."""

    absent: frozenset[str] = frozenset()
    """Attributes that the real thing certainly lacks. Any other that is not modelled is unknown."""
    plain: ClassVar[bool] = False
    """Whether it can be compared, hashed and printed like plain data."""

    def __init__(self, rt: Interpreter) -> None:
        self._rt = rt
        self._attrs: Scope = {}

    def _get(self, name: str) -> Any:
        if name in self._attrs:
            return self._attrs[name]
        if name in self.absent:
            return MISSING
        # Special methods are spelled `_enter_`, so that the host never takes them for its own.
        spelled = name[1:-1] if name.startswith("__") and name.endswith("__") else name
        reachable = name not in ("absent", "plain") if spelled[:1] != "_" else spelled != name and spelled[1] != "_"
        value = getattr(self, spelled, MISSING) if reachable else MISSING
        return self._unmodelled(name) if value is MISSING else value

    def _unmodelled(self, name: str) -> Any:
        return Unknown(f"`{name}`, which is not modelled")


def tolerant(function: F) -> F:
    """Marks a model's function that takes unknown arguments. Any other gives an unknown for them, uncalled."""
    vars(function)["tolerant"] = True
    return function


class Frame:
    def __init__(self, module: Module, file: File | None, globals_: Scope, locals_: Scope) -> None:
        self.module = module
        self.file = file
        self.globals = globals_
        self.locals = locals_
        self.closure: tuple[Scope, ...] = ()
        self.redirected: dict[str, Scope] = {}
        """Where the names declared `global` or `nonlocal` live."""
        self.function: Function | None = None
        self.in_class = False
        self.line = 0
        self.returns: list[Any] = []
        self.undecided: Unknown | None = None
        """The unknown condition that chooses among `returns`."""
        self.lasting: Guard = CERTAIN
        """That no earlier `break` or `return` was taken."""
        self.on_yield: Callable[[Any], None] | None = None
        self.handling: Instance | None = None
        self.mark = 0
        """How many events had happened when the code that could raise because of them began."""

    def child(self) -> Frame:
        """The frame of a function, class body or comprehension that is written in this one."""
        frame = Frame(self.module, self.file, self.globals, {})
        visible = self.locals is not self.globals and not self.in_class
        frame.closure = (self.locals, *self.closure) if visible else self.closure
        frame.line = self.line
        return frame


class RaisedError(Exception):
    """An exception of the interpreted program, on its way to a handler that is known to exist."""

    def __init__(self, value: Instance) -> None:
        self.value = value


class OutOfFuelError(Exception):
    pass
