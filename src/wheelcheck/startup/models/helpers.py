"""The small parts of the standard library that start-up code builds on."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from wheelcheck.startup.models.installation import Record
from wheelcheck.startup.values import MISSING, Bound, Class, Descriptor, Model, Stream, Unknown, tolerant, unknown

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
