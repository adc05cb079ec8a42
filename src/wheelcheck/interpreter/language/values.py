"""The interpreter's values: a closed union. No object of the host is among them, beside immutable scalars."""

from __future__ import annotations

import ast
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from pathlib import PurePath
from types import EllipsisType
from typing import Final, TypeAlias

from wheelcheck.loader.doubts import Doubt
from wheelcheck.machine.distribution import File

now = itertools.count(1).__next__
"""A clock. What was made after a doubt arose, or after a checkpoint, needs no record of how it was without them."""
NOTHING_NEEDED: frozenset[File] = frozenset()


class Absent(Enum):
    ABSENT = auto()


ABSENT: Final = Absent.ABSENT


class Origin(Enum):
    """Where an unknown comes from, which tells what a call of it may do."""

    COMPUTED = auto()
    HARMLESS = auto()
    """It neither raises nor calls back during start-up, as logging does not."""
    STANDARD = auto()
    """A part of the standard library that is not modelled. It may depend on the machine, and fail."""
    NATIVE = auto()


class Unknown:
    __slots__ = ("label", "needs", "origin", "prefix", "reason", "suffix", "tests")

    def __init__(self, reason: str, needs: frozenset[File] = NOTHING_NEEDED, origin: Origin = Origin.COMPUTED) -> None:
        self.reason = reason
        self.needs = needs
        """Modules that were only outlined, and might settle it if they were parsed."""
        self.origin = origin
        self.label = ""
        """The name that it was last reached by."""
        self.prefix = self.suffix = ""
        """What is known of a string or a path."""
        self.tests: dict[object, Doubt] = {}
        """So that later tests of the same value agree."""


class Choice:
    """One value if a doubt holds, and another if it does not. Either may be absent."""

    __slots__ = ("doubt", "no", "size", "truth", "yes")

    def __init__(self, doubt: Doubt, yes: Slot, no: Slot) -> None:
        self.doubt, self.yes, self.no = doubt, yes, no
        self.size: int = (yes.size if type(yes) is Choice else 1) + (no.size if type(no) is Choice else 1)
        self.truth: Doubt | None = None

    def leaves(self) -> Iterator[Slot]:
        for arm in (self.yes, self.no):
            yield from arm.leaves() if type(arm) is Choice else (arm,)


class Dict:
    """A dictionary, a namespace, or the attributes of an object. Only the store changes it."""

    __slots__ = ("born", "entries")

    def __init__(self, entries: dict[Value, Slot] | None = None) -> None:
        self.born = now()
        self.entries: dict[Value, Slot] = {} if entries is None else entries


class List:
    __slots__ = ("born", "items")

    def __init__(self, items: Iterable[Slot] = ()) -> None:
        self.born = now()
        self.items = list(items)


class Set:
    __slots__ = ("frozen", "members")

    def __init__(self, *, frozen: bool = False) -> None:
        self.members, self.frozen = Dict(), frozen


class Iter:
    """A lazy iterator. What it has produced is kept, so that its position can be undone like any other write."""

    __slots__ = ("busy", "cursor", "finished", "lost_steps", "may_catch", "produced", "sent", "source", "start")

    def __init__(self, source: Iterator[Slot]) -> None:
        self.source = source
        self.produced: list[Slot] = []
        self.cursor = Dict({0: 0})
        self.busy = self.finished = False
        self.sent: Value | Thrown = None
        """What the `yield` that a generator waits at will give."""
        self.may_catch = True
        """False for a generator that is certain to pass on an error which is thrown into it."""
        self.start: Callable[[], Iterator[Slot]] | None = None
        """Makes the source anew."""
        self.lost_steps: set[int] = set()
        """The positions at which it acted on the process in a scenario that has ended, and cannot act again."""

    @classmethod
    def restartable(cls, start: Callable[[], Iterator[Slot]]) -> Iter:
        """Returns an iterator that runs code of the program, which each scenario must be able to run for itself."""
        iterator = cls(start())
        iterator.start = start
        return iterator

    def undo_step(self, position: int, *, acted: bool) -> None:
        """The source cannot go back, but if this was its first step, it can start again."""
        if position == 0 and self.start:
            self.source, self.produced, self.lost_steps = self.start(), [], set()
            self.finished, self.sent = False, None
        elif acted:
            self.lost_steps.add(position)


class Thrown:
    def __init__(self, error: Instance) -> None:
        self.error = error


class Module:
    __slots__ = ("attrs", "file", "lazy", "name")

    def __init__(self, name: str, file: File | None = None, lazy: Callable[[str], Slot] | None = None) -> None:
        self.name, self.file = name, file
        self.attrs = Dict({"__name__": name})
        self.lazy = lazy
        """For the standard library: makes an attribute on first use."""


class Code:
    """Where code was written, and the names that it can see."""

    __slots__ = ("class_name", "closure", "file", "globals", "lines")

    def __init__(
        self, file: File | None, lines: list[str], globals_: Dict, closure: tuple[Dict, ...] = (), class_name: str = ""
    ) -> None:
        self.file, self.lines, self.globals, self.closure = file, lines, globals_, closure
        self.class_name = class_name
        """The innermost class that the code is written in."""

    def seeing(self, names: Dict) -> Code:
        """Returns the same place, with one more enclosing scope."""
        return Code(self.file, self.lines, self.globals, (names, *self.closure), self.class_name)

    def in_class(self, name: str) -> Code:
        return Code(self.file, self.lines, self.globals, self.closure, name)

    def mangled(self, name: str) -> str:
        """Returns the name as Python compiles it: in the class `Base`, `__name` becomes `_Base__name`."""
        if not self.class_name or not name.startswith("__") or name.endswith("__") or "." in name:
            return name
        owner = self.class_name.lstrip("_")
        return f"_{owner}{name}" if owner else name


FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Function:
    __slots__ = ("attrs", "code", "defaults", "node", "owner")

    def __init__(self, node: FunctionNode, code: Code, defaults: dict[str, Value]) -> None:
        self.node, self.code, self.defaults = node, code, defaults
        self.attrs = Dict({"__name__": "<lambda>" if isinstance(node, ast.Lambda) else node.name})
        self.owner: Class | None = None


class Takes(Enum):
    """Which arguments a model is called with."""

    KNOWN = auto()
    """An unknown argument gives an unknown result. A choice gives a call for each of its values."""
    UNKNOWN = auto()
    """It sees unknowns, and no choices."""
    ANYTHING = auto()


class Builtin:
    """A modelled function. It gets the runtime, and then the program's arguments."""

    __slots__ = ("binds", "is_property", "loads", "name", "run", "takes")

    def __init__(self, name: str, run: Callable[..., Value], takes: Takes = Takes.KNOWN, *, loads: bool = False):
        self.name, self.run, self.takes = name, run, takes
        self.loads = loads
        """Whether it acts on the loader."""
        self.binds = self.is_property = False


class Bound:
    """A callable with its first arguments given: a method, or `functools.partial`."""

    __slots__ = ("args", "function", "keywords")

    def __init__(self, function: Value, *args: Value, keywords: Keywords | None = None) -> None:
        self.function, self.args, self.keywords = function, args, keywords or {}


class Class:
    __slots__ = ("attrs", "bases", "builtin", "foreign", "loads", "meta", "mro", "name", "sees_errors")

    def __init__(self, name: str, bases: Iterable[Class] = (), attrs: Dict | None = None, *, builtin: bool = False):
        self.name, self.bases = name, tuple(bases)
        self.attrs = attrs or Dict()
        self.builtin = builtin
        """Modelled classes are shared by all replays, and cannot be changed."""
        self.loads = False
        """For a modelled class: whether making an instance acts on the loader."""
        self.sees_errors = False
        """For a modelled context manager: whether its `__exit__` does more with an error than tidy up."""
        self.mro: tuple[Class, ...] = (self, *_linearized(self.bases))
        self.foreign: Unknown | None = next((base.foreign for base in self.bases if base.foreign), None)
        """A base class that is not known."""
        self.meta: Class | None = next((base.meta for base in self.bases if base.meta), None)


def _linearized(bases: tuple[Class, ...]) -> tuple[Class, ...]:
    """Returns the ancestors of a class in Python's C3 order: each before its bases, and bases in the order given."""
    if len(bases) == 1:
        return bases[0].mro
    # Each queue is reversed, so that its next class is its last item.
    queues = [list(reversed(order)) for order in (*(base.mro for base in bases), bases) if order]
    waiting = Counter(cls for queue in queues for cls in queue[:-1])
    merged: dict[Class, None] = {}
    while queues:
        ready = [queue[-1] for queue in queues if not waiting[queue[-1]]]
        if not ready:
            # Python would refuse such bases. Here it is likelier that one class models several, as `object` does.
            ancestors = [cls for base in bases for cls in base.mro]
            return tuple(reversed(dict.fromkeys(reversed(ancestors))))
        merged[ready[0]] = None
        for queue in queues:
            if queue[-1] is ready[0]:
                queue.pop()
                waiting.subtract(queue[-1:])
        queues = [queue for queue in queues if queue]
    return tuple(merged)


class Instance:
    __slots__ = ("attrs", "cls", "payload", "wrapped")

    def __init__(self, cls: Class, payload: object = None, wrapped: Slot = ABSENT, /, **attrs: Value) -> None:
        self.cls = cls
        self.payload = payload
        """What a model keeps of it. No program can reach this."""
        self.wrapped = wrapped
        """The string, list or the like, if its class derives from one."""
        self.attrs = Dict(dict(attrs.items()))

    @property
    def _key(self) -> object:
        if isinstance(self.payload, PurePath):
            return self.payload
        return self.wrapped if isinstance(self.wrapped, str | int) else id(self)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        """Paths and members of enumerations serve as keys."""
        return self._key == (other._key if isinstance(other, Instance) else other)


class Super:
    __slots__ = ("after", "subject")

    def __init__(self, after: Class, subject: Value) -> None:
        self.after, self.subject = after, subject


Scalar: TypeAlias = bool | int | float | str | bytes | range | slice | EllipsisType | None
Data: TypeAlias = Scalar | tuple["Slot", ...] | List | Dict | Set | Iter
Object: TypeAlias = Module | Function | Builtin | Bound | Class | Instance | Super
Value: TypeAlias = Data | Object | Unknown | Choice
Slot: TypeAlias = Value | Absent
Keywords: TypeAlias = dict[str, Value]
SCALARS = frozenset({bool, int, float, str, bytes, range, slice, EllipsisType, type(None)})

NOT_IMPLEMENTED: Final = Unknown("NotImplemented")
OTHERS: Final = Unknown("other keys")
"""The key under which a `Dict` says that it may hold more. Its value is the unknown that says why."""


def unknown(*sources: Slot, reason: str = "a value that is computed at run time") -> Unknown:
    """A new unknown that derives from any among `sources`."""
    result: Unknown | None = None
    for source in sources:
        if type(source) is Choice:
            source = unknown(Unknown(source.doubt.cause, source.doubt.needs), source.yes, source.no)
        if type(source) is not Unknown:
            continue
        if result is None:
            result = Unknown(source.reason, source.needs)
        elif not source.needs <= result.needs:
            result.needs |= source.needs
    return result or Unknown(reason)


def member_of(whole: Unknown, name: str) -> Unknown:
    member = Unknown(whole.reason, whole.needs, whole.origin)
    member.label = name
    return member


def concatenated(parts: Iterable[str | Unknown]) -> str | Unknown:
    """An unknown string keeps its known start and end."""
    parts = list(parts)
    vague = [(at, part) for at, part in enumerate(parts) if isinstance(part, Unknown)]
    texts = [part if isinstance(part, str) else "" for part in parts]
    if not vague:
        return "".join(texts)
    result = unknown(*parts)
    (first, start), (last, end) = vague[0], vague[-1]
    result.prefix = ("".join(texts[:first]) + start.prefix)[:1024]
    result.suffix = (end.suffix + "".join(texts[last:]))[-1024:]
    return result


def present(slot: Slot) -> Slot:
    """The value, given that there is one."""
    if type(slot) is not Choice:
        return slot
    yes, no = present(slot.yes), present(slot.no)
    if yes is ABSENT or no is ABSENT:
        return no if yes is ABSENT else yes
    return slot if yes is slot.yes and no is slot.no else Choice(slot.doubt, yes, no)


def value_of(slot: Slot) -> Value:
    """The same, with an unknown where there is none."""
    value = present(slot)
    return unknown() if value is ABSENT else value


def unwrapped(value: Value) -> Value:
    return value.wrapped if type(value) is Instance and value.wrapped is not ABSENT else value
