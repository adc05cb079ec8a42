"""The small parts of the standard library that start-up code builds on."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from wheelcheck.startup import plain
from wheelcheck.startup.models.installation import Record
from wheelcheck.startup.values import (
    MISSING,
    Bound,
    Class,
    Descriptor,
    Function,
    Instance,
    Model,
    Stream,
    Unknown,
    tolerant,
    unknown,
)

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter


class Functools(Model):
    @tolerant
    def partial(self, function: Any, /, *args: Any, **keywords: Any) -> Bound:
        return Bound(function, *args, **keywords)

    def cached_property(self, function: Any) -> Descriptor:
        return Descriptor("cached_property", function)

    def reduce(self, function: Any, values: Any, result: Any = MISSING) -> Any:
        for item in self._rt.items(values):
            result = item if result is MISSING else self._rt.call(function, [result, item])
        return unknown() if result is MISSING else result


class Chain(Model):
    @tolerant
    def _call_(self, *parts: Any) -> Stream:
        return self.from_iterable(parts)

    def from_iterable(self, parts: Any) -> Stream:
        return Stream(item for part in self._rt.items(parts) for item in self._rt.items(part))


class Itertools(Model):
    def __init__(self, rt: Interpreter) -> None:
        super().__init__(rt)
        self.chain = Chain(rt)

    def product(self, *columns: Any) -> Stream:
        return Stream(itertools.product(*(list(self._rt.items(column)) for column in columns)))


class Typing(Model):
    TYPE_CHECKING = False

    @tolerant
    def cast(self, kind: Any, value: Any) -> Any:
        return value

    def _unmodelled(self, name: str) -> Any:
        return self._rt.attribute(Unknown("a type"), name)


class Dataclasses(Model):
    def dataclass(self, cls: Any = None, **options: Any) -> Any:
        if not isinstance(cls, Class):
            return self.dataclass
        cls.fields = [name for base in reversed(cls.lineage) for name in base.attrs.get("__annotations__", ())]
        return cls

    def field(self, *, default: Any = MISSING, default_factory: Any = None, **options: Any) -> Any:
        if default_factory is not None:
            return Descriptor("cached_property", tolerant(lambda instance: self._rt.call(default_factory, [])))
        return unknown() if default is MISSING else default


class Collections(Model):
    """`collections` and `types`."""

    OrderedDict = dict

    @tolerant
    def SimpleNamespace(self, **fields: Any) -> Record:
        return Record(self._rt, **fields)

    def namedtuple(self, name: str, fields: Any, **options: Any) -> Class:
        cls = Class(name, [tuple], {})
        cls.fields = fields.replace(",", " ").split() if isinstance(fields, str) else list(self._rt.items(fields))
        return cls


class Copy(Model):
    def copy(self, value: Any) -> Any:
        return value.copy() if isinstance(value, list | dict | set) else value

    deepcopy = copy


class Member(Model):
    """Of an enumeration. One with a mixed-in type compares and prints as its value."""

    def __init__(self, rt: Interpreter, name: str, value: Any, *, mixed: bool) -> None:
        super().__init__(rt)
        self.name, self.value = name, value
        if mixed:
            self._plain_ = self._fspath_ = lambda: value


class Enums(Model):
    def __init__(self, rt: Interpreter) -> None:
        super().__init__(rt)
        self._auto = Instance(Class("auto", [], {}))
        self.Enum = Class("Enum", [], {"__init_subclass__": tolerant(self._enumerate)})
        self.StrEnum, self.IntEnum = (Class(f"{kind.__name__}Enum", [kind, self.Enum], {}) for kind in (str, int))

    def auto(self) -> Instance:
        return self._auto

    def _enumerate(self, cls: Class) -> None:
        names = [n for n, value in cls.attrs.items() if n[:1] != "_" and not isinstance(value, Function | Descriptor)]
        cls.members = []
        for number, name in enumerate(names, 1):
            automatic = name.lower() if self.StrEnum in cls.lineage else number
            value = automatic if cls.attrs[name] is self._auto else cls.attrs[name]
            cls.attrs[name] = Member(self._rt, name, value, mixed=cls.foreign is not None)
            cls.members.append(cls.attrs[name])

        def by_value(cls: Class, value: Any) -> Any:
            members = {member.value: member for member in cls.members or () if not plain.obstacle(member.value)}
            return plain.obstacle(value) or members.get(value) or self._rt.fail(ValueError)

        cls.attrs["__new__"] = by_value
