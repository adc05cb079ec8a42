"""This module models the ways to declare a class: `typing`, `abc`, `types`, `dataclasses` and `collections`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from wheelcheck.interpreter.language import classes, containers
from wheelcheck.interpreter.language.attributes import set_own_attribute
from wheelcheck.interpreter.language.classes import DICT, OBJECT, TUPLE, TYPE, class_of, method, model_class
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.protocols import all_items, lookup, special_method
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Builtin,
    Class,
    Dict,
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
from wheelcheck.interpreter.stdlib.exports import Exports, name_or_placeholder

ANYTHING = Takes.ANYTHING
_FIELD = model_class("Field")
_NAMED_TUPLE = model_class("NamedTuple", TUPLE)
_DEFAULT_DICT = model_class("defaultdict", DICT)

typing = Exports()
abc = Exports()
types = Exports()
dataclasses = Exports()
collections = Exports()
MODULES = {"typing": typing, "abc": abc, "types": types, "dataclasses": dataclasses, "collections": collections}


def _unchanged(rt: Runtime, value: Value) -> Value:
    return value


def _as_method(name: str, run: Callable[..., Value]) -> Builtin:
    """Return a model that binds like a method, for a class that belongs to one replay."""
    builtin = Builtin(name, run, ANYTHING)
    builtin.binds = True
    return builtin


# typing, abc and types.

typing.constants(TYPE_CHECKING=False, Generic=OBJECT, NamedTuple=_NAMED_TUPLE)
typing.function("cast", takes=ANYTHING)(lambda rt, kind, value: value)
typing.function("final", "overload", "override", "no_type_check", "runtime_checkable", takes=ANYTHING)(_unchanged)
abc.constants(ABC=OBJECT, ABCMeta=TYPE)
abc.function("abstractmethod", takes=ANYTHING)(_unchanged)
types.constants(ModuleType=classes.MODULE, FunctionType=classes.FUNCTION, NoneType=classes.NONE)
types.function("MappingProxyType", takes=ANYTHING)(_unchanged)


def _init_namespace(rt: Runtime, self: Value, /, **fields: Value) -> Value:
    for name, value in fields.items():
        set_own_attribute(rt, self, name, value)
    return None


def _simple_namespace_class(rt: Runtime) -> Value:
    return Class("SimpleNamespace", (OBJECT,), Dict({"__init__": _as_method("__init__", _init_namespace)}))


types.computed(SimpleNamespace=_simple_namespace_class)

# The fields of dataclasses and named tuples.


def _field_names(rt: Runtime, cls: Class) -> list[str]:
    """Return the annotated names of a class, with those of its bases first."""
    names: dict[str, None] = {}
    for base in reversed(cls.mro):
        annotations = rt.store.get(base.attrs, "__annotations__")
        if type(annotations) is not Dict:
            continue
        for name in annotations.entries:
            if isinstance(name, str):
                names[name] = None
    return list(names)


def _field_values(
    rt: Runtime, cls: Class, names: list[str], args: tuple[Value, ...], keywords: Keywords
) -> dict[str, Slot]:
    """Return the value that a call of the class gives each field, from the arguments or else from its default."""
    parameters = [name for name in names if _is_init_parameter(lookup(rt, cls, name))]
    given = dict(zip(parameters, args, strict=False)) | keywords
    values: dict[str, Slot] = {}
    for name in names:
        if name in given:
            values[name] = given[name]
        else:
            values[name] = _default_value(rt, lookup(rt, cls, name))
    return values


def _is_init_parameter(declared: Slot) -> bool:
    """Tell whether a field takes an argument, which it does unless it is declared as `field(init=False)`."""
    return type(declared) is not Instance or declared.attrs.entries.get("init") is not False


def _default_value(rt: Runtime, declared: Slot) -> Slot:
    if type(declared) is not Instance or declared.cls is not _FIELD:
        return declared
    factory = rt.store.get(declared.attrs, "default_factory")
    if factory is ABSENT:
        return rt.store.get(declared.attrs, "default")
    return rt.call(factory)


# dataclasses.

dataclasses.function("field", takes=ANYTHING)(lambda rt, **options: Instance(_FIELD, **options))


@dataclasses.function("dataclass", takes=ANYTHING)
def _dataclass(rt: Runtime, cls: Value = None, /, *, init: Value = True, **options: Value) -> Value:
    if cls is None:
        return Builtin("dataclass", partial(_dataclass, init=init), ANYTHING)
    if type(cls) is not Class or cls.builtin:
        return cls
    names = _field_names(rt, cls)
    if init and "__init__" not in cls.attrs.entries:
        rt.store.put(cls.attrs, "__init__", _as_method("__init__", partial(_init_dataclass, cls, names)))
    if "__eq__" not in cls.attrs.entries:
        rt.store.put(cls.attrs, "__eq__", _as_method("__eq__", partial(_compare_dataclass, names)))
    return cls


def _init_dataclass(
    cls: Class, names: list[str], rt: Runtime, self: Value, /, *args: Value, **keywords: Value
) -> Value:
    for name, value in _field_values(rt, cls, names, args, keywords).items():
        if cls.unknown_base:
            # An unknown base may have fields too, so it is not known which argument goes where.
            value = unknown(cls.unknown_base)
        set_own_attribute(rt, self, name, value)
    post_init = special_method(rt, self, "__post_init__")
    if post_init:
        rt.call(post_init)
    return None


def _compare_dataclass(names: list[str], rt: Runtime, self: Value, other: Value) -> Value:
    if self is other:
        return True
    if class_of(other) is not class_of(self):
        return False
    ours = tuple(rt.attribute(self, name) for name in names)
    theirs = tuple(rt.attribute(other, name) for name in names)
    return containers.equal(rt, ours, theirs)


# Named tuples.


@method(_NAMED_TUPLE, "__new__", takes=ANYTHING)
def _new_named_tuple(rt: Runtime, cls: Value, /, *args: Value, **keywords: Value) -> Value:
    if type(cls) is not Class or cls is _NAMED_TUPLE:
        return unknown(cls)
    slots = _field_values(rt, cls, _field_names(rt, cls), args, keywords)
    fields = {name: value_of(slot) for name, slot in slots.items()}
    return Instance(cls, None, tuple(fields.values()), **fields)


@collections.function("namedtuple")
def _namedtuple(rt: Runtime, typename: Value, field_names: Value, *, defaults: Value = (), **options: Value) -> Value:
    """Return the class that the same declaration with `typing.NamedTuple` would give."""
    names: Sequence[Value] | Unknown
    if isinstance(field_names, str):
        names = field_names.replace(",", " ").split()
    else:
        names = all_items(rt, field_names)
    default_values = all_items(rt, defaults or ())
    if isinstance(names, Unknown) or isinstance(default_values, Unknown):
        return unknown()
    if not all(isinstance(name, str) for name in names):
        return unknown()

    attrs = Dict({"__annotations__": Dict(dict.fromkeys(names)), "_fields": tuple(names)})
    # The defaults belong to the last fields.
    attrs.entries.update(zip(reversed(names), reversed(default_values), strict=False))
    return Class(name_or_placeholder(typename), (_NAMED_TUPLE,), attrs)


# The dictionaries of collections.

collections.constants(OrderedDict=DICT, defaultdict=_DEFAULT_DICT)


@method(_DEFAULT_DICT, "__init__", takes=ANYTHING)
def _init_default_dict(rt: Runtime, self: Value, factory: Value = None, /, *args: Value, **keywords: Value) -> Value:
    rt.set_attribute(self, "default_factory", factory)
    return rt.call(rt.attribute(unwrapped(self), "update"), args, keywords)


@method(_DEFAULT_DICT, "__missing__", takes=ANYTHING)
def _missing(rt: Runtime, self: Value, key: Value) -> Value:
    factory = rt.attribute(self, "default_factory")
    if factory is None:
        fail(rt, KeyError, key)
    value = rt.call(factory)
    containers.set_item(rt, self, key, value)
    return value
