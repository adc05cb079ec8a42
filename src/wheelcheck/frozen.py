"""Frozen dataclasses that are quick to define."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(*, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    """As `dataclass(frozen=True)`, which compiles each method anew: that was a tenth of a small audit."""

    def define(cls: type[T]) -> type[T]:
        made: Any = dataclass(frozen=True, kw_only=kw_only, eq=False, repr=False)(cls)
        names = [entry.name for entry in fields(made)]
        values = attrgetter(*names)
        made.__eq__ = lambda self, other: values(self) == values(other) if type(other) is type(self) else NotImplemented
        made.__hash__ = lambda self: hash(values(self))
        made.__repr__ = lambda self: _shown(self, names)
        return cls

    return define


def _shown(value: object, names: list[str]) -> str:
    return f"{type(value).__qualname__}({', '.join(f'{name}={getattr(value, name)!r}' for name in names)})"
