"""This module models `enum`. As in Python, a metaclass turns the attributes of a class into its members."""

from __future__ import annotations

from wheelcheck.interpreter.language import containers
from wheelcheck.interpreter.language.classes import INT, STR, TYPE, class_of, is_a, method, model_class
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.protocols import items, special_method, text, truth
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Class,
    Dict,
    Function,
    Instance,
    Takes,
    Unknown,
    Value,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.interpreter.stdlib.exports import Exports

_ENUM_TYPE = model_class("EnumType", TYPE)
_ENUM = model_class("Enum")
_ENUM.meta = _ENUM_TYPE
_STR_ENUM = model_class("StrEnum", STR, _ENUM)
_INT_ENUM = model_class("IntEnum", INT, _ENUM)
_INT_FLAG = model_class("IntFlag", _INT_ENUM)
_AUTO = model_class("auto")

exports = Exports()
MODULES = {"enum": exports}
exports.classes(_ENUM, _STR_ENUM, _INT_ENUM, _INT_FLAG, _AUTO)
exports.function("unique", takes=Takes.ANYTHING)(lambda rt, value: value)


@method(_ENUM_TYPE, "__init__", takes=Takes.ANYTHING)
def _make_members(rt: Runtime, cls: Value, /, *args: Value, **options: Value) -> Value:
    if type(cls) is not Class or cls.builtin:
        return None
    members = Dict()
    last_number = 0
    for name, slot in list(cls.attrs.entries.items()):
        value = value_of(slot)
        if not isinstance(name, str) or name.startswith("_") or _is_descriptor(rt, value):
            continue
        if is_a(slot, _AUTO):
            value = _auto_value(cls, name, last_number)
        if isinstance(value, int):
            last_number = value
        member = _make_member(rt, cls, name, value)
        cls.attrs.entries[name] = member
        members.entries[name] = member
    cls.attrs.entries["__members__"] = members
    return None


def _is_descriptor(rt: Runtime, value: Value) -> bool:
    return type(value) is Function or special_method(rt, value, "__get__") is not None


def _auto_value(cls: Class, name: str, last_number: int) -> Value:
    if _STR_ENUM in cls.mro:
        return name.lower()
    if _INT_FLAG in cls.mro:
        return max(1, 2 * last_number)
    return last_number + 1


def _make_member(rt: Runtime, cls: Class, name: str, value: Value) -> Instance:
    if "__new__" in cls.attrs.entries:
        member = Instance(cls, name=name)
        rt.store.open(member.attrs, Unknown("a member of an enumeration with a constructor"))
    else:
        # With `str` or `int` mixed in, the member also serves as its value.
        wrapped = value if STR in cls.mro or INT in cls.mro else ABSENT
        member = Instance(cls, None, wrapped, name=name, value=value, _name_=name, _value_=value)
    if "__init__" in cls.attrs.entries:
        args = [value_of(slot) for slot in value] if type(value) is tuple else [value]
        rt.call(rt.attribute(member, "__init__"), args)
    return member


@method(_ENUM_TYPE, "__iter__")
def _members(rt: Runtime, cls: Value) -> Value:
    by_name = rt.attribute(cls, "__members__")
    return rt.call(rt.attribute(by_name, "values"))


@method(_ENUM_TYPE, "__getitem__")
def _member_by_name(rt: Runtime, cls: Value, name: Value) -> Value:
    return containers.get_item(rt, rt.attribute(cls, "__members__"), name)


@method(_ENUM_TYPE, "__call__")
def _member_by_value(rt: Runtime, cls: Value, value: Value) -> Value:
    for slot in items(rt, _members(rt, cls)):
        member = value_of(slot)
        if member is value:
            return member
        is_match = truth(rt, containers.equal(rt, rt.attribute(member, "value"), value))
        if is_match is True:
            return member
        if is_match is not False:
            return unknown(value)
    # Flags can be combined, and `_missing_` can accept any value.
    if type(cls) is not Class or _INT_FLAG in cls.mro or "_missing_" in cls.attrs.entries:
        return unknown()
    return fail(rt, ValueError)


@method(_ENUM, "__str__")
def _member_text(rt: Runtime, self: Value) -> Value:
    if is_a(self, _STR_ENUM) or (is_a(self, _INT_ENUM) and rt.target.python >= (3, 11)):
        return text(rt, unwrapped(self))
    # Before 3.11 a member with a mixed-in type prints as its name, and formats as its value.
    if unwrapped(self) is not self and rt.target.python < (3, 11):
        return Unknown("the text of a member of an enumeration")
    name = rt.attribute(self, "name")
    if not isinstance(name, str):
        return unknown()
    return f"{class_of(self).name}.{name}"
