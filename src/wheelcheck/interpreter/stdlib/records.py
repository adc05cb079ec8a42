"""The ways to declare a class: `typing`, `abc`, `dataclasses`, `collections`, `types` and `enum`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wheelcheck.interpreter.language import classes, containers
from wheelcheck.interpreter.language.attributes import set_own_attribute
from wheelcheck.interpreter.language.classes import (
    DICT,
    INT,
    OBJECT,
    STR,
    TUPLE,
    TYPE,
    class_of,
    is_a,
    method,
    model_class,
)
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.protocols import exact, items, lookup, special, text, truth
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Builtin,
    Class,
    Dict,
    Function,
    Instance,
    Keywords,
    Slot,
    Takes,
    Unknown,
    Value,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.interpreter.stdlib.exports import Exports

ANYTHING = Takes.ANYTHING
_FIELD, _AUTO = map(model_class, ("Field", "auto"))
_NAMED_TUPLE, _DEFAULT_DICT = model_class("NamedTuple", TUPLE), model_class("defaultdict", DICT)
typing, abc, dataclasses, collections, types, enum = (Exports() for _ in range(6))
MODULES = {
    "typing": typing,
    "abc": abc,
    "dataclasses": dataclasses,
    "collections": collections,
    "types": types,
    "enum": enum,
}


def _same(rt: Runtime, value: Value) -> Value:
    return value


typing.constants(TYPE_CHECKING=False, Generic=OBJECT, NamedTuple=_NAMED_TUPLE)
typing.function("cast", takes=ANYTHING)(lambda rt, kind, value: value)
typing.function("final", "overload", "override", "no_type_check", "runtime_checkable", takes=ANYTHING)(_same)
abc.constants(ABC=OBJECT, ABCMeta=TYPE)
abc.function("abstractmethod", takes=ANYTHING)(_same)
types.constants(ModuleType=classes.MODULE, FunctionType=classes.FUNCTION, NoneType=classes.NONE)
types.function("MappingProxyType", takes=ANYTHING)(_same)


def _assign_all(rt: Runtime, self: Value, /, **fields: Value) -> Value:
    for name, value in fields.items():
        set_own_attribute(rt, self, name, value)
    return None


def _bound(name: str, run: Callable[..., Value]) -> Builtin:
    builtin = Builtin(name, run, ANYTHING)
    builtin.binds = True
    return builtin


types.computed(
    SimpleNamespace=lambda rt: Class("SimpleNamespace", (OBJECT,), Dict({"__init__": _bound("__init__", _assign_all)}))
)

# Records with fields.


def _annotated(rt: Runtime, cls: Class) -> list[str]:
    tables = (rt.store.get(base.attrs, "__annotations__") for base in reversed(cls.mro))
    names = (name for table in tables if type(table) is Dict for name in table.entries)
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _default(rt: Runtime, declared: Slot) -> Slot:
    if type(declared) is not Instance or declared.cls is not _FIELD:
        return declared
    factory = rt.store.get(declared.attrs, "default_factory")
    return rt.store.get(declared.attrs, "default") if factory is ABSENT else rt.call(factory)


def _filled(rt: Runtime, cls: Class, names: list[str], args: tuple[Value, ...], keywords: Keywords) -> dict[str, Slot]:
    def takes_argument(name: str) -> bool:
        declared = lookup(rt, cls, name)
        return not (type(declared) is Instance and declared.attrs.entries.get("init") is False)

    given = dict(zip(filter(takes_argument, names), args, strict=False)) | keywords
    return {name: given[name] if name in given else _default(rt, lookup(rt, cls, name)) for name in names}


@dataclasses.function("dataclass", takes=ANYTHING)
def _dataclass(rt: Runtime, cls: Value = None, /, *, init: Value = True, **options: Value) -> Value:
    if cls is None:
        return Builtin("dataclass", partial(_dataclass, init=init), ANYTHING)
    if type(cls) is not Class or cls.builtin:
        return cls
    names = _annotated(rt, cls)

    def initialise(rt: Runtime, self: Value, /, *args: Value, **keywords: Value) -> Value:
        for name, value in _filled(rt, cls, names, args, keywords).items():
            set_own_attribute(rt, self, name, unknown(cls.foreign) if cls.foreign else value)
        if finish := special(rt, self, "__post_init__"):
            rt.call(finish)
        return None

    def equal(rt: Runtime, self: Value, other: Value) -> Value:
        if self is other or class_of(other) is not class_of(self):
            return self is other
        return containers.equal(rt, *(tuple(rt.attribute(side, name) for name in names) for side in (self, other)))

    for name, run in {"__init__": initialise if init else None, "__eq__": equal}.items():
        if run and name not in cls.attrs.entries:
            rt.store.put(cls.attrs, name, _bound(name, run))
    return cls


dataclasses.function("field", takes=ANYTHING)(lambda rt, **options: Instance(_FIELD, **options))


@method(_NAMED_TUPLE, "__new__", takes=ANYTHING)
def _new_named_tuple(rt: Runtime, cls: Value, /, *args: Value, **keywords: Value) -> Value:
    if type(cls) is not Class or cls is _NAMED_TUPLE:
        return unknown(cls)
    fields = {name: value_of(slot) for name, slot in _filled(rt, cls, _annotated(rt, cls), args, keywords).items()}
    return Instance(cls, None, tuple(fields.values()), **fields)


@collections.function("namedtuple")
def _namedtuple(rt: Runtime, typename: Value, field_names: Value, *, defaults: Value = (), **options: Value) -> Value:
    names = field_names.replace(",", " ").split() if isinstance(field_names, str) else exact(rt, field_names)
    last = exact(rt, defaults or ())
    if isinstance(names, Unknown) or isinstance(last, Unknown) or not all(isinstance(name, str) for name in names):
        return unknown()
    attrs = Dict({"__annotations__": Dict(dict.fromkeys(names)), "_fields": tuple(names)})
    attrs.entries.update(zip(reversed(names), reversed(last), strict=False))
    return Class(typename if isinstance(typename, str) else "?", (_NAMED_TUPLE,), attrs)


collections.constants(OrderedDict=DICT, defaultdict=_DEFAULT_DICT)


@method(_DEFAULT_DICT, "__init__", takes=ANYTHING)
def _new_default_dict(rt: Runtime, self: Value, factory: Value = None, /, *args: Value, **keywords: Value) -> Value:
    rt.set_attribute(self, "default_factory", factory)
    return rt.call(rt.attribute(unwrapped(self), "update"), args, keywords)


@method(_DEFAULT_DICT, "__missing__", takes=ANYTHING)
def _missing(rt: Runtime, self: Value, key: Value) -> Value:
    factory = rt.attribute(self, "default_factory")
    containers.set_item(rt, self, key, value := fail(rt, KeyError, key) if factory is None else rt.call(factory))
    return value


# Enumerations.

_ENUM_TYPE, _ENUM = model_class("EnumType", TYPE), model_class("Enum")
_ENUM.meta = _ENUM_TYPE
_STR_ENUM, _INT_ENUM = model_class("StrEnum", STR, _ENUM), model_class("IntEnum", INT, _ENUM)
_INT_FLAG = model_class("IntFlag", _INT_ENUM)
enum.classes(_ENUM, _STR_ENUM, _INT_ENUM, _INT_FLAG, _AUTO)
enum.function("unique", takes=ANYTHING)(_same)


def _is_descriptor(rt: Runtime, value: Value) -> bool:
    return type(value) is Function or special(rt, value, "__get__") is not None


@method(_ENUM_TYPE, "__init__", takes=ANYTHING)
def _make_members(rt: Runtime, cls: Value, /, *args: Value, **options: Value) -> Value:
    if type(cls) is not Class or cls.builtin:
        return None
    members, number, mixed = Dict(), 0, any(base in cls.mro for base in (STR, INT))
    for name, slot in list(cls.attrs.entries.items()):
        if not isinstance(name, str) or name.startswith("_") or _is_descriptor(rt, value_of(slot)):
            continue
        following = max(1, 2 * number) if _INT_FLAG in cls.mro else number + 1
        value = (name.lower() if _STR_ENUM in cls.mro else following) if is_a(slot, _AUTO) else value_of(slot)
        number = value if isinstance(value, int) else number
        member = Instance(cls, None, value if mixed else ABSENT, name=name, value=value, _name_=name, _value_=value)
        if "__new__" in cls.attrs.entries:
            member = Instance(cls, name=name)
            rt.store.open(member.attrs, Unknown("a member of an enumeration with a constructor"))
        if "__init__" in cls.attrs.entries:
            rt.call(rt.attribute(member, "__init__"), list(map(value_of, value)) if type(value) is tuple else [value])
        cls.attrs.entries[name] = members.entries[name] = member
    cls.attrs.entries["__members__"] = members
    return None


def _members(rt: Runtime, cls: Value) -> Value:
    return rt.call(rt.attribute(rt.attribute(cls, "__members__"), "values"))


@method(_ENUM_TYPE, "__call__")
def _by_value(rt: Runtime, cls: Value, value: Value) -> Value:
    for member in map(value_of, items(rt, _members(rt, cls))):
        same = truth(rt, member is value or containers.equal(rt, rt.attribute(member, "value"), value))
        if same is not False:
            return member if same is True else unknown(value)
    vague = type(cls) is not Class or _INT_FLAG in cls.mro or "_missing_" in cls.attrs.entries
    return unknown() if vague else fail(rt, ValueError)


method(_ENUM_TYPE, "__iter__")(_members)
method(_ENUM_TYPE, "__getitem__")(lambda rt, cls, name: containers.get_item(rt, rt.attribute(cls, "__members__"), name))


@method(_ENUM, "__str__")
def _member_text(rt: Runtime, self: Value) -> Value:
    if is_a(self, _STR_ENUM) or (is_a(self, _INT_ENUM) and rt.target.python >= (3, 11)):
        return text(rt, unwrapped(self))
    # Before 3.11 a member with a mixed-in type prints as its name, and formats as its value.
    if unwrapped(self) is not self and rt.target.python < (3, 11):
        return Unknown("the text of a member of an enumeration")
    return f"{class_of(self).name}.{name}" if isinstance(name := rt.attribute(self, "name"), str) else unknown()
