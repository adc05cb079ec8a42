"""Reading and writing attributes. Only what a model lists can be reached: no name is ever looked up on the host."""

from __future__ import annotations

from functools import partial

from wheelcheck.interpreter.language import lazy_imports
from wheelcheck.interpreter.language.classes import BASE_EXCEPTION, OBJECT, TYPE, class_of
from wheelcheck.interpreter.language.containers import or_else
from wheelcheck.interpreter.language.errors import fail, may_raise, unless
from wheelcheck.interpreter.language.protocols import lookup, special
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
"""What Python has added to these types since 3.11."""
_OF_EVERY_MODULE = ("__doc__", "__loader__", "__builtins__", "__cached__", "__annotations__", "__class__")


def attribute(rt: Runtime, value: Value, name: str) -> Value:
    found = find_attribute(rt, value, name)
    if type(found) is not Choice and found is not ABSENT:
        return found
    return or_else(rt, found, lambda: fail(rt, AttributeError, name, name=name))


def optional_attribute(rt: Runtime, value: Value, name: str) -> Slot:
    """As `hasattr` sees it. An unknown that was not stored under the name may not be there."""
    found = unless(rt, AttributeError, partial(find_attribute, rt, value, name))
    table = attributes_of(value)
    stored = table and name in table.entries and not (type(value) is Module and value.lazy)
    if type(found) is Unknown and found.label == name and not stored:
        return Choice(rt.doubt(f"whether `{name}` is there", found), found, ABSENT)
    return found


def find_attribute(rt: Runtime, value: Value, name: str) -> Slot:
    """`ABSENT` where it certainly has none."""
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
    if type(value) is Function and (found := rt.store.get(value.attrs, name)) is not ABSENT:
        return found
    cls = class_of(value)
    if (found := lookup(rt, cls, name)) is not ABSENT:
        return bind(rt, found, value, cls)
    real = _REAL_TYPES.get(type(value))
    if real and name not in dir(real) and name not in _NOT_ON_EVERY_HOST:
        return ABSENT
    if type(value) is Function and not name.startswith("__"):
        return ABSENT
    return _unmodelled(name)


def _unmodelled(name: str, origin: Origin = Origin.COMPUTED) -> Unknown:
    return member_of(Unknown(f"`{name}`, which is not modelled", origin=origin), name)


def bind(rt: Runtime, found: Value, instance: Slot, cls: Class) -> Value:
    """The descriptor protocol. `instance` is absent where the class itself is asked."""
    if type(found) is Function or (type(found) is Builtin and found.binds):
        return found if instance is ABSENT else Bound(found, instance)
    if type(found) is Builtin and found.is_property and instance is not ABSENT:
        return rt.call(found, [instance])
    if type(found) is Choice:
        return value_of(rt.flow.each(found, lambda arm: bind(rt, arm, instance, cls)))
    if getter := special(rt, found, "__get__"):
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
        return rt.call(rt.attribute(rt.import_module("importlib.util"), "_spec_of"), [module.attrs])
    if name in ("__path__", "__file__") or module.lazy:
        return ABSENT
    cls = rt.store.get(module.attrs, "__class__")
    if type(cls) is Class and (found := lookup(rt, cls, name)) is not ABSENT:
        return bind(rt, found, module, cls)
    if others := rt.store.others(module.attrs):
        may_raise(rt, unknown(others))
        return member_of(others, name)
    if name in _OF_EVERY_MODULE:
        return _unmodelled(name)
    fallback = present(rt.store.get(module.attrs, "__getattr__"))
    if fallback is ABSENT and type(cls) is Class and (hook := lookup(rt, cls, "__getattr__")) is not ABSENT:
        fallback = Bound(hook, module)
    return ABSENT if fallback is ABSENT else rt.call(fallback, [name])


def _of_instance(rt: Runtime, instance: Instance, name: str) -> Slot:
    own = rt.store.get(instance.attrs, name)
    if not may_be_absent(own):
        return own
    if own is ABSENT:
        return _inherited(rt, instance, name)
    there = rt.store.presence(own)
    return rt.flow.fork(there, lambda: present(rt.store.settle(own)), partial(_inherited, rt, instance, name))


def _inherited(rt: Runtime, instance: Instance, name: str) -> Slot:
    cls = instance.cls
    if name == "__dict__":
        return instance.attrs
    found = lookup(rt, cls, name)
    if found is not ABSENT and not (cls.foreign and found is OBJECT.attrs.entries.get(name)):
        return bind(rt, found, instance, cls)
    if vague := cls.foreign or rt.store.others(instance.attrs):
        if rt.can_load(instance):
            return Bound(member_of(vague, name), instance)
        return member_of(vague, name)
    if fallback := special(rt, instance, "__getattr__"):
        return rt.call(fallback, [name])
    modelled = any(base.builtin and base is not OBJECT for base in cls.mro)
    if name in ("__cause__", "__context__") or not (modelled or name.startswith("__")):
        return None if BASE_EXCEPTION in cls.mro and name.startswith("__") else ABSENT
    return _unmodelled(name)


def _of_class(rt: Runtime, cls: Class, name: str) -> Slot:
    found = lookup(rt, cls, name)
    inherited_from_object = found is OBJECT.attrs.entries.get(name, ABSENT)
    if found is not ABSENT and not (inherited_from_object and cls.foreign):
        return bind(rt, found, ABSENT, cls)
    meta = cls.meta or TYPE
    if (found := lookup(rt, meta, name)) is not ABSENT:
        return bind(rt, found, cls, meta)
    if vague := cls.foreign or meta.foreign or rt.store.others(cls.attrs):
        return member_of(vague, name)
    if fallback := special(rt, cls, "__getattr__"):
        return rt.call(fallback, [name])
    modelled = any(base.builtin and base is not OBJECT for base in cls.mro)
    return _unmodelled(name) if modelled or name.startswith("__") else ABSENT


def _of_super(rt: Runtime, proxy: Super, name: str) -> Slot:
    subject = proxy.subject
    of_class = type(subject) is Class and proxy.after in subject.mro
    cls = subject if type(subject) is Class and of_class else class_of(subject)
    found = lookup(rt, cls, name, proxy.after)
    if cls.foreign and name != "__new__" and found in (ABSENT, OBJECT.attrs.entries.get(name)):
        return Bound(member_of(cls.foreign, name), subject)
    if found is ABSENT or type(subject) is Unknown:
        return _unmodelled(name)
    return bind(rt, found, ABSENT if of_class else subject, cls)


def attributes_of(value: Value) -> Dict | None:
    return value.attrs if isinstance(value, Module | Instance | Class | Function) else None


def set_attribute(rt: Runtime, value: Value, name: str, item: Slot) -> None:
    """`ABSENT` deletes."""
    if type(value) is Choice:
        rt.flow.each(value, lambda arm: set_attribute(rt, arm, name, item))
    elif item is not ABSENT and (setter := special(rt, value, "__setattr__")):
        rt.call(setter, [name, item])
    else:
        set_own_attribute(rt, value, name, item)


def set_own_attribute(rt: Runtime, value: Value, name: str, item: Slot) -> None:
    """As `object` does it."""
    described = lookup(rt, value.cls, name) if type(value) is Instance else ABSENT
    table = attributes_of(value)
    if item is not ABSENT and described is not ABSENT and (setter := special(rt, described, "__set__")):
        rt.call(setter, [value, item])
    elif type(value) is Class and value.builtin:
        rt.gap(Effect.NONE, f"{value.name}.{name} is replaced")
    elif table:
        if type(value) is Module and value.lazy:
            find_attribute(rt, value, name)
        rt.store.put(table, name, item)
        if name == "__class__" and not (type(value) is Module and type(item) is Class and not item.foreign):
            rt.store.open(table, Unknown("an object whose class is replaced"))
    elif type(value) is Unknown and rt.can_load(item):
        rt.want(value.needs)
    elif type(value) in _REAL_TYPES:
        fail(rt, AttributeError, name)
