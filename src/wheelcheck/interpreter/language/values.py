"""This module defines the values that interpreted code computes with.

The host is the Python that runs wheelcheck, and the program is the wheel's code. Immutable scalars and tuples stand
for themselves. Every other value of the program is an instance of a class below, so the program can never reach an
object of the host.

    name = "core"                       # "core"
    names = [name]                      # List(["core"])
    version = _native.version()         # Unknown, because native code is not run.
    file = f"core{version}.dll"         # Unknown, with the prefix "core" and the suffix ".dll".
    kind = "gpu" if version else "cpu"  # Choice(D, "gpu", "cpu"), where the doubt D is "version is true".
    if version:
        names.append("cuda")            # List(["core", Choice(D, "cuda", ABSENT)])

A doubt is a condition that cannot be decided without running the program. A slot is what a variable, an attribute or
an item holds: a value, or `ABSENT` if there is none. A model is our own version of a part of the standard library.

The code tests values with `type(value) is List` where it can, because that is faster than `isinstance`.
"""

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
"""Returns the next tick of a logical clock, by which objects, doubts and checkpoints are ordered.

An object that was made after a doubt arose, or after a checkpoint, needs no record of how it was before them.
"""
NOTHING_NEEDED: frozenset[File] = frozenset()
_MAX_AFFIX_LENGTH = 1024


class Absent(Enum):
    """This is the type of `ABSENT`, which marks a slot that holds no value."""

    ABSENT = auto()


ABSENT: Final = Absent.ABSENT


class Origin(Enum):
    """The origin of an unknown tells what a call of it may do."""

    COMPUTED = auto()
    """The program computed it."""
    HARMLESS = auto()
    """It neither raises nor calls back during start-up. An example is `logging`."""
    STANDARD = auto()
    """It is a part of the standard library that is not modelled. It may depend on the machine, and may fail."""
    NATIVE = auto()
    """It comes from native code."""


class Unknown:
    """An unknown is a value that the interpreter could not compute. Its `reason` tells the user why."""

    __slots__ = ("label", "needs", "origin", "prefix", "reason", "suffix", "tests")

    def __init__(self, reason: str, needs: frozenset[File] = NOTHING_NEEDED, origin: Origin = Origin.COMPUTED) -> None:
        self.reason = reason
        self.needs = needs
        """These modules were outlined or skipped. The value might be known if they were run in full."""
        self.origin = origin
        self.label = ""
        """This is the name by which the value was last reached."""
        self.prefix = self.suffix = ""
        """If the value is a string or a path, it is known to start and to end with these."""
        self.tests: dict[object, Doubt] = {}
        """Each test of the value keeps its doubt here, so that the same test gets the same answer later."""


class Choice:
    """A choice is `yes` if its doubt holds, and `no` if it does not. Either arm may be absent, or another choice."""

    __slots__ = ("doubt", "no", "size", "truth", "yes")

    def __init__(self, doubt: Doubt, yes: Slot, no: Slot) -> None:
        self.doubt = doubt
        self.yes = yes
        self.no = no
        yes_size = yes.size if type(yes) is Choice else 1
        no_size = no.size if type(no) is Choice else 1
        self.size: int = yes_size + no_size
        """This is the number of leaves."""
        self.truth: Doubt | None = None
        """Once the choice has been tested for truth, this is the doubt under which it is true."""

    def leaves(self) -> Iterator[Slot]:
        """Yields every slot that the choice may turn out to be."""
        for arm in (self.yes, self.no):
            if type(arm) is Choice:
                yield from arm.leaves()
            else:
                yield arm


class Dict:
    """A `Dict` is a dictionary, a namespace, or the attributes of an object. Only the store may change it."""

    __slots__ = ("born", "entries")

    def __init__(self, entries: dict[Value, Slot] | None = None) -> None:
        self.born = now()
        self.entries: dict[Value, Slot] = {} if entries is None else entries


class List:
    """A `List` is a list of the program. Only the store may change it."""

    __slots__ = ("born", "items")

    def __init__(self, items: Iterable[Slot] = ()) -> None:
        self.born = now()
        self.items = list(items)


class Set:
    """A `Set` is a set or a frozenset. Its members are the keys of a `Dict`."""

    __slots__ = ("frozen", "members")

    def __init__(self, *, frozen: bool = False) -> None:
        self.members = Dict()
        self.frozen = frozen


class Iter:
    """An `Iter` is a lazy iterator. It keeps what it has produced, so that a rollback can move it back."""

    __slots__ = ("busy", "cursor", "finished", "lost_steps", "may_catch", "produced", "sent", "source", "start")

    def __init__(self, source: Iterator[Slot]) -> None:
        self.source = source
        self.produced: list[Slot] = []
        self.cursor = Dict({0: 0})
        """The position in `produced` is kept under the key 0, where the store treats it like any variable."""
        self.busy = False
        self.finished = False
        self.sent: Value | Thrown = None
        """A suspended generator will receive this from its `yield`."""
        self.may_catch = True
        """This is false for a generator that is certain to pass on an error which is thrown into it."""
        self.start: Callable[[], Iterator[Slot]] | None = None
        """This makes a new `source`, which begins at the first item."""
        self.lost_steps: set[int] = set()
        """At these positions the source had side effects, which a rollback undid and which it cannot repeat."""

    @classmethod
    def restartable(cls, start: Callable[[], Iterator[Slot]]) -> Iter:
        """Returns an iterator that runs code of the program, which each scenario must be able to run for itself."""
        iterator = cls(start())
        iterator.start = start
        return iterator

    def undo_step(self, position: int, *, had_effects: bool) -> None:
        """Undoes one step as far as possible. The source cannot go back, but it can start again."""
        if position == 0 and self.start:
            self.source = self.start()
            self.produced = []
            self.lost_steps = set()
            self.finished = False
            self.sent = None
        elif had_effects:
            self.lost_steps.add(position)


class Thrown:
    """A generator that is sent this raises the error at its `yield`."""

    def __init__(self, error: Instance) -> None:
        self.error = error


class Module:
    """A `Module` is an imported module, or the model of one."""

    __slots__ = ("attrs", "file", "lazy", "name")

    def __init__(self, name: str, file: File | None = None, lazy: Callable[[str], Slot] | None = None) -> None:
        self.name = name
        self.file = file
        self.attrs = Dict({"__name__": name})
        self.lazy = lazy
        """In a module of the standard library, this makes an attribute when it is first used."""


class Code:
    """A `Code` tells where some code was written, and which namespaces it can see."""

    __slots__ = ("class_name", "closure", "file", "globals", "lines")

    def __init__(
        self, file: File | None, lines: list[str], globals_: Dict, closure: tuple[Dict, ...] = (), class_name: str = ""
    ) -> None:
        self.file = file
        self.lines = lines
        self.globals = globals_
        self.closure = closure
        """These are the variables of the enclosing functions, innermost first."""
        self.class_name = class_name
        """This names the innermost class that the code is written in."""

    def seeing(self, names: Dict) -> Code:
        """Returns a copy that has one more enclosing namespace."""
        return Code(self.file, self.lines, self.globals, (names, *self.closure), self.class_name)

    def in_class(self, name: str) -> Code:
        """Returns a copy for the body of the class with this name."""
        return Code(self.file, self.lines, self.globals, self.closure, name)

    def mangled(self, name: str) -> str:
        """Returns the name as Python compiles it: in the class `Base`, `__name` becomes `_Base__name`."""
        if not self.class_name or not name.startswith("__") or name.endswith("__") or "." in name:
            return name
        owner = self.class_name.lstrip("_")
        return f"_{owner}{name}" if owner else name


FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Function:
    """A `Function` is a function or a lambda that the program defines."""

    __slots__ = ("attrs", "code", "defaults", "node", "owner")

    def __init__(self, node: FunctionNode, code: Code, defaults: dict[str, Value]) -> None:
        self.node = node
        self.code = code
        self.defaults = defaults
        self.attrs = Dict({"__name__": "<lambda>" if isinstance(node, ast.Lambda) else node.name})
        self.owner: Class | None = None
        """A method keeps its class here, for `super()`."""


class Takes(Enum):
    """A model declares with this which arguments it can handle itself."""

    KNOWN = auto()
    """It is called once for each leaf of a choice. With an unknown argument it is not called, and gives an unknown."""
    UNKNOWN = auto()
    """It is called once for each leaf of a choice, and handles unknowns itself."""
    ANYTHING = auto()
    """It handles both choices and unknowns."""


class Builtin:
    """A `Builtin` is a modelled function. Its `run` gets the runtime, and then the program's arguments."""

    __slots__ = ("binds", "is_property", "loads", "name", "run", "takes")

    def __init__(self, name: str, run: Callable[..., Value], takes: Takes = Takes.KNOWN, *, loads: bool = False):
        self.name = name
        self.run = run
        self.takes = takes
        self.loads = loads
        """This tells whether a call acts on the loader."""
        self.binds = False
        """This tells whether it is a method, which gets the instance as its first argument."""
        self.is_property = False


class Bound:
    """A `Bound` is a callable whose first arguments are already given: a bound method, or a `functools.partial`."""

    __slots__ = ("args", "function", "keywords")

    def __init__(self, function: Value, *args: Value, keywords: Keywords | None = None) -> None:
        self.function = function
        self.args = args
        self.keywords = keywords or {}


class Class:
    """A `Class` is a class that the program defines, or the model of one."""

    __slots__ = ("attrs", "bases", "builtin", "loads", "meta", "mro", "name", "sees_errors", "unknown_base")

    def __init__(self, name: str, bases: Iterable[Class] = (), attrs: Dict | None = None, *, builtin: bool = False):
        self.name = name
        self.bases = tuple(bases)
        self.attrs = attrs or Dict()
        self.builtin = builtin
        """This is true for a modelled class. All replays share it, so the program cannot change it."""
        self.loads = False
        """This tells whether making an instance of a modelled class acts on the loader."""
        self.sees_errors = False
        """This tells whether the `__exit__` of a modelled context manager does more with an error than tidy up."""
        self.mro: tuple[Class, ...] = (self, *_linearized(self.bases))
        self.unknown_base: Unknown | None = None
        """If one of the ancestors is unknown, this stands for it."""
        self.meta: Class | None = None
        """This is the metaclass, unless that is `type`."""
        for base in self.bases:
            self.unknown_base = self.unknown_base or base.unknown_base
            self.meta = self.meta or base.meta


def _linearized(bases: tuple[Class, ...]) -> tuple[Class, ...]:
    """Returns the ancestors of a class in Python's C3 order: each before its bases, and bases in the order given."""
    if not bases:
        return ()
    if len(bases) == 1:
        return bases[0].mro
    # Each queue is reversed, so that its next class is its last item.
    queues = [list(reversed(base.mro)) for base in bases]
    queues.append(list(reversed(bases)))
    # A class has to wait as long as it stands behind another in any queue.
    waiting: Counter[Class] = Counter()
    for queue in queues:
        waiting.update(queue[:-1])
    merged: dict[Class, None] = {}
    while queues:
        ready = [queue[-1] for queue in queues if not waiting[queue[-1]]]
        if not ready:
            # Python would refuse such bases. Here it is likelier that one class models several, as `object` does.
            return _last_occurrences(bases)
        merged[ready[0]] = None
        for queue in queues:
            if queue[-1] is ready[0]:
                queue.pop()
                waiting.subtract(queue[-1:])
        queues = [queue for queue in queues if queue]
    return tuple(merged)


def _last_occurrences(bases: tuple[Class, ...]) -> tuple[Class, ...]:
    """Returns the ancestors of each base in turn. One that occurs several times keeps its last place."""
    ancestors: list[Class] = []
    for base in bases:
        ancestors += base.mro
    return tuple(reversed(dict.fromkeys(reversed(ancestors))))


class Instance:
    """An `Instance` is an object of a `Class`.

    Paths and members of enumerations serve as dictionary keys, so they hash and compare by what they stand for.
    """

    __slots__ = ("attrs", "cls", "payload", "wrapped")

    def __init__(self, cls: Class, payload: object = None, wrapped: Slot = ABSENT, /, **attrs: Value) -> None:
        self.cls = cls
        self.payload = payload
        """A model keeps its own data here, where the program cannot reach it."""
        self.wrapped = wrapped
        """If the class derives from a built-in type such as `str` or `list`, this is the string or the list."""
        self.attrs = Dict(dict(attrs.items()))

    @property
    def _key(self) -> object:
        if isinstance(self.payload, PurePath):
            return self.payload
        if isinstance(self.wrapped, str | int):
            return self.wrapped
        return id(self)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Instance):
            return self._key == other._key
        return self._key == other


class Super:
    """A `Super` is the result of `super()`. It looks in the classes that follow `after` in the subject's MRO."""

    __slots__ = ("after", "subject")

    def __init__(self, after: Class, subject: Value) -> None:
        self.after = after
        self.subject = subject


Scalar: TypeAlias = bool | int | float | str | bytes | range | slice | EllipsisType | None
Data: TypeAlias = Scalar | tuple["Slot", ...] | List | Dict | Set | Iter
Object: TypeAlias = Module | Function | Builtin | Bound | Class | Instance | Super
Value: TypeAlias = Data | Object | Unknown | Choice
Slot: TypeAlias = Value | Absent
Keywords: TypeAlias = dict[str, Value]
SCALARS = frozenset({bool, int, float, str, bytes, range, slice, EllipsisType, type(None)})

NOT_IMPLEMENTED: Final = Unknown("NotImplemented")
OTHERS: Final = Unknown("other keys")
"""A `Dict` that has this key is open: it may hold keys that are not known. The value is an unknown that says why."""


def unknown(*sources: Slot, reason: str = "a value that is computed at run time") -> Unknown:
    """Returns a new unknown that is computed from the sources.

    It has the reason of the first source that is an unknown or a choice, and the `needs` of all of them.
    """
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
    """Returns the attribute of an unknown, which is unknown for the same reason."""
    member = Unknown(whole.reason, whole.needs, whole.origin)
    member.label = name
    return member


def concatenated(parts: Iterable[str | Unknown]) -> str | Unknown:
    """Joins strings. If some are unknown, the result is an unknown that keeps the known start and end."""
    parts = list(parts)
    prefix: str | None = None
    # This collects the known text since the last unknown part.
    tail: list[str] = []
    for part in parts:
        if isinstance(part, str):
            tail.append(part)
            continue
        if prefix is None:
            prefix = "".join(tail) + part.prefix
        tail = [part.suffix]
    if prefix is None:
        return "".join(tail)
    result = unknown(*parts)
    result.prefix = prefix[:_MAX_AFFIX_LENGTH]
    result.suffix = "".join(tail)[-_MAX_AFFIX_LENGTH:]
    return result


def present(slot: Slot) -> Slot:
    """Returns the slot without its absent arms. The result is `ABSENT` only if every arm is."""
    if type(slot) is not Choice:
        return slot
    yes = present(slot.yes)
    no = present(slot.no)
    if yes is ABSENT:
        return no
    if no is ABSENT:
        return yes
    if yes is slot.yes and no is slot.no:
        return slot
    return Choice(slot.doubt, yes, no)


def value_of(slot: Slot) -> Value:
    """Returns the slot without its absent arms, or an unknown if every arm is absent."""
    value = present(slot)
    return unknown() if value is ABSENT else value


def unwrapped(value: Value) -> Value:
    """Returns the built-in value inside an instance of a subclass of `str`, `list` or the like, or else the value."""
    if type(value) is Instance and value.wrapped is not ABSENT:
        return value.wrapped
    return value
