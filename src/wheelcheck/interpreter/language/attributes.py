"""This module reads and writes attributes.

The program can reach only what a model lists, because no attribute is ever fetched from an object of the host. An
attribute that the real object may have, and that its model lacks, is unknown rather than absent.
"""

from __future__ import annotations

from functools import partial

from wheelcheck.interpreter.language import lazy_imports
from wheelcheck.interpreter.language.classes import BASE_EXCEPTION, OBJECT, TYPE, class_of
from wheelcheck.interpreter.language.containers import or_else
from wheelcheck.interpreter.language.errors import absent_if_raises, fail, may_raise
from wheelcheck.interpreter.language.protocols import lookup, special_method
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.store import may_be_absent
from wheelcheck.interpreter.language.values import (
    ABSENT,
    SCALARS,
    Bound,
    Builtin,
    Choice,
    Class,
    Dict,
    Function,
    Instance,
    List,
    Module,
    Origin,
    Set,
    Slot,
    Super,
    Unknown,
    Value,
    member_of,
    present,
    unknown,
    value_of,
)
from wheelcheck.loader.gaps import Effect

_REAL_TYPES: dict[type, type] = {List: list, Dict: dict, Set: set, tuple: tuple, **{kind: kind for kind in SCALARS}}
_NOT_ON_EVERY_HOST = frozenset({"is_integer", "from_number", "__buffer__", "__release_buffer__"})
"""Python has added these to the built-in types since 3.11."""
_OF_EVERY_MODULE = ("__doc__", "__loader__", "__builtins__", "__cached__", "__annotations__", "__class__")


def attribute(rt: Runtime, value: Value, name: str) -> Value:
    """Returns an attribute, and raises `AttributeError` in the program where there is none."""
    found = find_attribute(rt, value, name)
    if type(found) is not Choice and found is not ABSENT:
        return found
    return or_else(rt, found, lambda: fail(rt, AttributeError, name, name=name))


def optional_attribute(rt: Runtime, value: Value, name: str) -> Slot:
    """Returns an attribute as `hasattr` sees it. An unknown that the program did not store there may be absent."""
    found = absent_if_raises(rt, AttributeError, partial(find_attribute, rt, value, name))
    if type(found) is not Unknown or found.label != name:
        return found
    table = attributes_of(value)
    is_standard_module = type(value) is Module and value.lazy
    if table and name in table.entries and not is_standard_module:
        return found
    return Choice(rt.doubt(f"whether `{name}` is there", found), found, ABSENT)


def find_attribute(rt: Runtime, value: Value, name: str) -> Slot:
    """Returns an attribute, or `ABSENT` where the value certainly has none of this name."""
    if type(value) is Module:
        return _of_module(rt, value, name)
    if type(value) is Unknown:
        if value.origin is Origin.COMPUTED:
            may_raise(rt, value)
        return member_of(value, name)
    if type(value) is Choice:
        return rt.flow.each(value, lambda arm: find_attribute(rt, arm, name))
    if name == "__class__":
        return class_of(value)
    if type(value) is Instance:
        return _of_instance(rt, value, name)
    if type(value) is Class:
        return _of_class(rt, value, name)
    if type(value) is Super:
        return _of_super(rt, value, name)
    if type(value) is Function:
        found = rt.store.get(value.attrs, name)
        if found is not ABSENT:
            return found
    cls = class_of(value)
    found = lookup(rt, cls, name)
    if found is not ABSENT:
        return bind(rt, found, value, cls)
    real = _REAL_TYPES.get(type(value))
    if real and name not in dir(real) and name not in _NOT_ON_EVERY_HOST:
        return ABSENT
    if type(value) is Function and not name.startswith("__"):
        return ABSENT
    return _unmodelled(name)


def _unmodelled(name: str) -> Unknown:
    return member_of(Unknown(f"`{name}`, which is not modelled"), name)


def bind(rt: Runtime, found: Value, instance: Slot, cls: Class) -> Value:
    """Applies the descriptor protocol to what was found in a class. `instance` is absent if the class was asked."""
    if type(found) is Function or (type(found) is Builtin and found.binds):
        return found if instance is ABSENT else Bound(found, instance)
    if type(found) is Builtin and found.is_property and instance is not ABSENT:
        return rt.call(found, [instance])
    if type(found) is Choice:
        return value_of(rt.flow.each(found, lambda arm: bind(rt, arm, instance, cls)))
    if getter := special_method(rt, found, "__get__"):
        return rt.call(getter, [None if instance is ABSENT else instance, cls])
    return found


def _of_module(rt: Runtime, module: Module, name: str) -> Slot:
    found = rt.store.get(module.attrs, name)
    if found is ABSENT and module.lazy and name not in module.attrs.entries:
        found = module.lazy(name)
    if found is not ABSENT:
        return lazy_imports.resolved(rt, found)
    if name == "__dict__":
        return module.attrs
    if name == "__spec__":
        spec_of = rt.attribute(rt.import_module("importlib.util"), "_spec_of")
        return rt.call(spec_of, [module.attrs])
    if name in ("__path__", "__file__") or module.lazy:
        return ABSENT

    # The program may have given the module a class of its own.
    cls = rt.store.get(module.attrs, "__class__")
    if type(cls) is Class:
        found = lookup(rt, cls, name)
        if found is not ABSENT:
            return bind(rt, found, module, cls)
    if others := rt.store.others(module.attrs):
        may_raise(rt, unknown(others))
        return member_of(others, name)
    if name in _OF_EVERY_MODULE:
        return _unmodelled(name)

    # The last resort is a `__getattr__` in the module, or else in its class.
    fallback = present(rt.store.get(module.attrs, "__getattr__"))
    if fallback is not ABSENT:
        return rt.call(fallback, [name])
    if type(cls) is Class:
        fallback = lookup(rt, cls, "__getattr__")
        if fallback is not ABSENT:
            return rt.call(Bound(fallback, module), [name])
    return ABSENT


def _of_instance(rt: Runtime, instance: Instance, name: str) -> Slot:
    own = rt.store.get(instance.attrs, name)
    if not may_be_absent(own):
        return own
    if own is ABSENT:
        return _inherited(rt, instance, name)
    is_present = rt.store.presence(own)
    return rt.flow.fork(is_present, lambda: present(rt.store.settle(own)), partial(_inherited, rt, instance, name))


def _inherited(rt: Runtime, instance: Instance, name: str) -> Slot:
    """Returns an attribute that the instance does not hold itself."""
    cls = instance.cls
    if name == "__dict__":
        return instance.attrs
    found = lookup(rt, cls, name)
    # An unknown base may override whatever `object` defines.
    may_be_overridden = cls.unknown_base and found is OBJECT.attrs.entries.get(name)
    if found is not ABSENT and not may_be_overridden:
        return bind(rt, found, instance, cls)
    if why := cls.unknown_base or rt.store.others(instance.attrs):
        if rt.can_load(instance):
            # An unknown method may call the known ones, so a call of it must be seen to get the instance.
            return Bound(member_of(why, name), instance)
        return member_of(why, name)
    if fallback := special_method(rt, instance, "__getattr__"):
        return rt.call(fallback, [name])
    if name in ("__cause__", "__context__"):
        return None if BASE_EXCEPTION in cls.mro else ABSENT
    return _absent_or_unmodelled(cls, name)


def _absent_or_unmodelled(cls: Class, name: str) -> Slot:
    """Judges an attribute that was not found. It may be a special one, or one that a modelled base leaves out."""
    if name.startswith("__"):
        return _unmodelled(name)
    for base in cls.mro:
        if base.builtin and base is not OBJECT:
            return _unmodelled(name)
    return ABSENT


def _of_class(rt: Runtime, cls: Class, name: str) -> Slot:
    found = lookup(rt, cls, name)
    may_be_overridden = cls.unknown_base and found is OBJECT.attrs.entries.get(name, ABSENT)
    if found is not ABSENT and not may_be_overridden:
        return bind(rt, found, ABSENT, cls)
    metaclass = cls.meta or TYPE
    found = lookup(rt, metaclass, name)
    if found is not ABSENT:
        return bind(rt, found, cls, metaclass)
    if why := cls.unknown_base or metaclass.unknown_base or rt.store.others(cls.attrs):
        return member_of(why, name)
    if fallback := special_method(rt, cls, "__getattr__"):
        return rt.call(fallback, [name])
    return _absent_or_unmodelled(cls, name)


def _of_super(rt: Runtime, proxy: Super, name: str) -> Slot:
    subject = proxy.subject
    instance: Slot
    if type(subject) is Class and proxy.after in subject.mro:
        # This is `super()` in a class method.
        cls, instance = subject, ABSENT
    else:
        cls, instance = class_of(subject), subject
    found = lookup(rt, cls, name, proxy.after)
    if cls.unknown_base and name != "__new__" and found in (ABSENT, OBJECT.attrs.entries.get(name)):
        return Bound(member_of(cls.unknown_base, name), subject)
    if found is ABSENT or type(subject) is Unknown:
        return _unmodelled(name)
    return bind(rt, found, instance, cls)


def attributes_of(value: Value) -> Dict | None:
    """Returns the value's `__dict__`, or None if it has none."""
    return value.attrs if isinstance(value, Module | Instance | Class | Function) else None


def set_attribute(rt: Runtime, value: Value, name: str, item: Slot) -> None:
    """Sets an attribute, or deletes it if the item is `ABSENT`."""
    if type(value) is Choice:
        rt.flow.each(value, lambda arm: set_attribute(rt, arm, name, item))
    elif item is not ABSENT and (setter := special_method(rt, value, "__setattr__")):
        rt.call(setter, [name, item])
    else:
        set_own_attribute(rt, value, name, item)


def set_own_attribute(rt: Runtime, value: Value, name: str, item: Slot) -> None:
    """Sets or deletes an attribute as `object` does it, without the `__setattr__` of any subclass."""
    descriptor = lookup(rt, value.cls, name) if type(value) is Instance else ABSENT
    table = attributes_of(value)
    if item is not ABSENT and descriptor is not ABSENT and (setter := special_method(rt, descriptor, "__set__")):
        rt.call(setter, [value, item])
    elif type(value) is Class and value.builtin:
        rt.gap(Effect.NONE, f"{value.name}.{name} is replaced")
    elif table:
        if type(value) is Module and value.lazy:
            # The original is made first, so that a write under a doubt has it as its other arm.
            find_attribute(rt, value, name)
        rt.store.put(table, name, item)
        if name == "__class__":
            # A new class is followed only for a module, and only if all of its bases are known.
            is_followed = type(value) is Module and type(item) is Class and not item.unknown_base
            if not is_followed:
                rt.store.open(table, Unknown("an object whose class is replaced"))
    elif type(value) is Unknown and rt.can_load(item):
        rt.want(value.needs)
    elif type(value) in _REAL_TYPES:
        fail(rt, AttributeError, name)
