"""This module models `object`, `type`, and the descriptors that classes are built with."""

from __future__ import annotations

from wheelcheck.interpreter.language.attributes import find_attribute, set_own_attribute
from wheelcheck.interpreter.language.classes import (
    BASE_EXCEPTION,
    CLASSMETHOD,
    METHOD,
    MODULE,
    OBJECT,
    PROPERTY,
    STATICMETHOD,
    TYPE,
    attribute,
    class_of,
    is_a,
    method,
)
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.protocols import items, lookup, special_method
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    Bound,
    Class,
    Dict,
    Function,
    Instance,
    List,
    Module,
    Origin,
    Slot,
    Takes,
    Unknown,
    Value,
    unknown,
    unwrapped,
    value_of,
)
from wheelcheck.interpreter.stdlib.exports import name_or_placeholder

ANYTHING = Takes.ANYTHING
_MAX_ANCESTORS = 4096
"""This limits the ancestors of all the bases of one class together, since merging them takes the host's time."""
_SUBCLASSES_PER_STEP = 16

# object.


@method(OBJECT, "__new__", takes=ANYTHING)
def _new_object(rt: Runtime, cls: Value, /, *args: Value, **keywords: Value) -> Value:
    return Instance(cls) if type(cls) is Class else unknown(cls)


@method(OBJECT, "__init__", takes=ANYTHING)
def _init_object(rt: Runtime, self: Value, /, *args: Value, **keywords: Value) -> Value:
    if type(self) is Instance and is_a(self, BASE_EXCEPTION):
        rt.store.put(self.attrs, "args", args)
    return None


@method(OBJECT, "__init_subclass__", takes=ANYTHING)
def _init_subclass(rt: Runtime, /, *args: Value, **keywords: Value) -> Value:
    return None


@method(OBJECT, "__setattr__", takes=ANYTHING)
def _set_attribute(rt: Runtime, self: Value, name: Value, value: Value) -> Value:
    if isinstance(name, str):
        set_own_attribute(rt, self, name, value)
    elif isinstance(self, Instance | Module):
        rt.store.open(self.attrs, unknown(name))
    return None


@method(OBJECT, "__getattribute__")
def _get_attribute(rt: Runtime, self: Value, name: Value) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    return rt.attribute(self, name)


# type.


@method(TYPE, "__new__", takes=ANYTHING)
def _new_class(rt: Runtime, meta: Value, name: Value, bases: Value, namespace: Value, /, **options: Value) -> Value:
    namespace = unwrapped(namespace)
    if type(meta) is not Class or type(namespace) is not Dict:
        return unknown(meta, namespace)

    known_bases: list[Class] = []
    unknown_bases: list[Unknown] = []
    for slot in items(rt, bases):
        base = value_of(slot)
        if type(base) is Class:
            known_bases.append(base)
        elif type(base) is Unknown:
            unknown_bases.append(base)
        else:
            unknown_bases.append(unknown(base))
    if sum(len(base.mro) for base in known_bases) > _MAX_ANCESTORS:
        return Unknown("a class with too many bases")

    cls = Class(name_or_placeholder(name), known_bases or (OBJECT,), Dict(namespace.entries.copy()))
    cls.meta = None if meta is TYPE else meta
    if unknown_bases:
        _note_unknown_bases(rt, cls, unknown_bases)
    _attach_members(rt, cls)
    for known_base in known_bases:
        rt.store.put(rt.python.subclasses, (known_base, cls), cls)

    hook = lookup(rt, cls, "__init_subclass__", after=cls)
    if type(hook) is Instance:
        # A hook that the program defines is wrapped in a `classmethod`.
        hook = rt.store.get(hook.attrs, "__func__")
    rt.call(value_of(hook), [cls], options)
    return cls


def _note_unknown_bases(rt: Runtime, cls: Class, bases: list[Unknown]) -> None:
    cls.unknown_base = unknown(*bases, cls.unknown_base)
    all_harmless = all(base.origin is Origin.HARMLESS for base in bases)
    cls.unknown_base.origin = Origin.HARMLESS if all_harmless else Origin.COMPUTED
    # A base may call the methods that reach the loader, so the modules that define it must be parsed.
    if cls.unknown_base.needs and rt.can_load(cls):
        rt.want(cls.unknown_base.needs)


def _attach_members(rt: Runtime, cls: Class) -> None:
    """Tell the functions and descriptors of a new class which class they belong to."""
    for name, member in list(cls.attrs.entries.items()):
        if type(member) is Instance and member.cls.builtin:
            # A modelled descriptor, such as a property, keeps its functions in its attributes.
            for function in member.attrs.entries.values():
                _set_owner(function, cls)
        else:
            _set_owner(member, cls)

        if name in ("__init_subclass__", "__class_getitem__") and type(member) is Function:
            cls.attrs.entries[name] = Instance(CLASSMETHOD, __func__=member)
        elif member is not ABSENT:
            set_name = special_method(rt, member, "__set_name__")
            if set_name:
                rt.call(set_name, [cls, name])


def _set_owner(function: Slot, cls: Class) -> None:
    """Give a function, and those that it wraps, the class that `super()` starts from."""
    while type(function) is Function and function.owner is None:
        function.owner = cls
        function = function.attrs.entries.get("__wrapped__")


attribute(TYPE, "__name__", "__qualname__")(lambda rt, cls: cls.name)
attribute(TYPE, "__mro__")(lambda rt, cls: unknown(cls.unknown_base) if cls.unknown_base else cls.mro)
method(TYPE, "mro")(lambda rt, cls: unknown(cls.unknown_base) if cls.unknown_base else List(cls.mro))
attribute(TYPE, "__bases__")(lambda rt, cls: unknown(cls.unknown_base) if cls.unknown_base else cls.bases)
attribute(TYPE, "__dict__")(lambda rt, cls: unknown() if cls.builtin else cls.attrs)


@method(TYPE, "__subclasses__")
def _subclasses(rt: Runtime, cls: Value) -> Value:
    if type(cls) is not Class or cls.builtin:
        return unknown()
    # Each key is a pair of a base and its subclass.
    table = rt.python.subclasses.entries
    rt.spend(len(table) // _SUBCLASSES_PER_STEP)
    return List(subclass for key, subclass in table.items() if type(key) is tuple and key[0] is cls)


# Modules, methods and descriptors.


@method(MODULE, "__new__", takes=ANYTHING)
def _new_module(rt: Runtime, cls: Value, name: Value = "", /, *rest: Value, **keywords: Value) -> Value:
    if cls is MODULE:
        return Module(name_or_placeholder(name))
    return Instance(cls, __name__=name) if type(cls) is Class else unknown(cls)


attribute(METHOD, "__func__", "func")(lambda rt, bound: bound.function)


@method(STATICMETHOD, "__init__", takes=ANYTHING)
@method(CLASSMETHOD, "__init__", takes=ANYTHING)
def _wrap_function(rt: Runtime, self: Value, function: Value) -> Value:
    set_own_attribute(rt, self, "__func__", function)
    return None


method(STATICMETHOD, "__get__", takes=ANYTHING)(lambda rt, self, instance, cls=None: rt.attribute(self, "__func__"))


@method(CLASSMETHOD, "__get__", takes=ANYTHING)
def _bind_to_class(rt: Runtime, self: Value, instance: Value, cls: Value) -> Value:
    return Bound(rt.attribute(self, "__func__"), cls)


@method(PROPERTY, "__init__", takes=ANYTHING)
def _init_property(
    rt: Runtime, self: Value, fget: Value = None, fset: Value = None, fdel: Value = None, doc: Value = None
) -> Value:
    set_own_attribute(rt, self, "fget", fget)
    set_own_attribute(rt, self, "fset", fset)
    return None


@method(PROPERTY, "__get__", takes=ANYTHING)
def _read_property(rt: Runtime, self: Value, instance: Value, cls: Value = None) -> Value:
    if instance is None:
        return self
    return rt.call(rt.attribute(self, "fget"), [instance])


@method(PROPERTY, "__set__", takes=ANYTHING)
def _write_property(rt: Runtime, self: Value, instance: Value, value: Value) -> Value:
    setter = value_of(find_attribute(rt, self, "fset"))
    if setter is None:
        fail(rt, AttributeError)
    return rt.call(setter, [instance, value])


@method(PROPERTY, "setter", takes=ANYTHING)
def _with_setter(rt: Runtime, self: Value, function: Value) -> Value:
    return Instance(class_of(self), fget=rt.attribute(self, "fget"), fset=function)


method(PROPERTY, "deleter", takes=ANYTHING)(lambda rt, self, function: self)
