"""This module describes how an option is given on the command line and in pyproject.toml.

The field `no_deps: bool = switch("Install no dependencies.")` defines the keyword `no_deps`, the flag `--no-deps` with
its help, and the key `no-deps` of [tool.wheelcheck].
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from wheelcheck.errors import UsageError
from wheelcheck.target.platforms import PLATFORMS

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

StrPath = str | os.PathLike[str]
T = TypeVar("T")
TABLE = "tool.wheelcheck"
SYSTEMS = tuple(platform.name for platform in PLATFORMS)
# A command line that was written for Windows has semicolons, wherever it runs.
PATH_SEPARATORS = f";{os.pathsep}"


class Shape(Enum):
    """A shape is the kind of value that an option takes: its type in TOML, and the words for that in errors."""

    SWITCH = bool, "true or false"
    NUMBER = int, "a number"
    TEXT = str, "a string"
    LIST = list, "a list of strings"
    TABLE = dict, "a table of strings"

    def __init__(self, toml_type: type, described: str) -> None:
        self.toml_type = toml_type
        self.described = described


class Option(NamedTuple):
    """This record tells the command line and the configuration reader how to treat one field."""

    shape: Shape
    help: str
    metavar: str | None = None
    short: str = ""
    aliases: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    minimum: int | None = None
    negatable: bool = False
    """Whether there is a flag --no-NAME too."""
    separators: str = ""
    """The characters at which each value of a list is split."""
    path: bool = False
    """Whether a configured value starts from the configuration's folder."""
    envvar: str | None = None
    has_flag: bool = True
    or_number: bool = False
    """Whether a text may be configured as a number too."""
    overrides: tuple[str, ...] = ()
    """The fields that have no effect while this one is set. Whoever gives both is told which won."""
    whole_run: bool = False
    """Whether it cannot differ from one system's wheels to another's."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Options:
    """This is the base of every class of options."""

    per_system: Mapping[str, Self] = field(default_factory=dict)
    """The options that replace these for one system's wheels. The keys are from `SYSTEMS`, such as "linux"."""

    def __post_init__(self) -> None:
        if unknown := self.per_system.keys() - SYSTEMS:
            raise UsageError(f"per_system takes {', '.join(SYSTEMS)}, and not {', '.join(sorted(unknown))}")
        for name, option in options_of(type(self)).items():
            value = getattr(self, name)
            # A lone string would otherwise count as the list of its letters.
            if option.shape is Shape.LIST and isinstance(value, str | os.PathLike):
                object.__setattr__(self, name, (value,))

    def on(self, *systems: str) -> Self:
        """Return the options for a wheel of these systems. One for several, or for none, gets the general options."""
        if len(set(systems)) != 1:
            return self
        return self.per_system.get(systems[0], self)


def switch(help: str, **details: Any) -> bool:
    """Declare an option that is on or off."""
    return field(default=False, metadata={"option": Option(Shape.SWITCH, help, **details)})


def tristate(help: str) -> bool | None:
    """Declare a switch that has a flag --no-NAME too, and is None where neither flag is given."""
    return field(default=None, metadata={"option": Option(Shape.SWITCH, help, negatable=True)})


def number(default: T, help: str, **details: Any) -> T:
    """Declare an option that takes a whole number."""
    return field(default=default, metadata={"option": Option(Shape.NUMBER, help, "N", **details)})


def text(default: T, metavar: str | None, help: str, **details: Any) -> T:
    """Declare an option that takes one string."""
    return field(default=default, metadata={"option": Option(Shape.TEXT, help, metavar, **details)})


def many(metavar: str, help: str, **details: Any) -> Sequence[str]:
    """Declare an option that may be repeated, and collects a list of strings."""
    return field(default=(), metadata={"option": Option(Shape.LIST, help, metavar, **details)})


def pairs(metavar: str, help: str, **details: Any) -> Mapping[str, str]:
    """Declare an option that may be repeated, and collects KEY=VALUE pairs."""
    return field(default_factory=dict, metadata={"option": Option(Shape.TABLE, help, metavar, **details)})


def options_of(*classes: type[DataclassInstance]) -> dict[str, Option]:
    """Return the options that these classes declare, by field name."""
    options = {}
    for cls in classes:
        for entry in fields(cls):
            if entry.metadata:
                options[entry.name] = entry.metadata["option"]
    return options


def key_of(name: str) -> str:
    """Return a field's key in the configuration, which is its flag without the dashes."""
    return name.rstrip("_").replace("_", "-")
