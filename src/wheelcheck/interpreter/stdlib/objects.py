"""`object`, `type`, and the descriptors that classes are built with."""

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
from wheelcheck.interpreter.language.protocols import items, lookup, special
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
    Takes,
    Unknown,
    Value,
    unknown,
    unwrapped,
    value_of,
)

ANYTHING = Takes.ANYTHING
_MAX_BASES = 64


@method(OBJECT, "__new__", takes=ANYTHING)
def _new_object(rt: Runtime, cls: Value, /, *args: Value, **keywords: Value) -> Value:
    return Instance(cls) if type(cls) is Class else unknown(cls)


@method(OBJECT, "__init__", takes=ANYTHING)
def _initialise(rt: Runtime, self: Value, /, *args: Value, **keywords: Value) -> Value:
    if type(self) is Instance and is_a(self, BASE_EXCEPTION):
        rt.store.put(self.attrs, "args", args)
    return None


@method(OBJECT, "__init_subclass__", takes=ANYTHING)
def _no_hook(rt: Runtime, /, *args: Value, **keywords: Value) -> Value:
    return None


@method(OBJECT, "__setattr__", takes=ANYTHING)
def _set(rt: Runtime, self: Value, name: Value, value: Value) -> Value:
    if isinstance(name, str):
        set_own_attribute(rt, self, name, value)
    elif isinstance(self, Instance | Module):
        rt.store.open(self.attrs, unknown(name))
    return None


@method(OBJECT, "__getattribute__")
def _get(rt: Runtime, self: Value, name: Value) -> Value:
    return rt.attribute(self, name) if isinstance(name, str) else unknown(name)


@method(TYPE, "__new__", takes=ANYTHING)
def _new_class(rt: Runtime, meta: Value, name: Value, bases: Value, namespace: Value, /, **options: Value) -> Value:
    namespace = unwrapped(namespace)
    if type(meta) is not Class or type(namespace) is not Dict:
        return unknown(meta, namespace)
    given = [value_of(base) for base in items(rt, bases)]
    known = [base for base in given if type(base) is Class]
    if sum(len(base.mro) for base in known) > _MAX_BASES * _MAX_BASES:
        return Unknown("a class with too many bases")
    cls = Class(name if isinstance(name, str) else "?", known or (OBJECT,), Dict(namespace.entries.copy()))
    cls.meta = None if meta is TYPE else meta
    vague = [base if type(base) is Unknown else unknown(base) for base in given if type(base) is not Class]
    if vague:
        cls.foreign = unknown(*vague, cls.foreign)
        cls.foreign.origin = Origin.HARMLESS if all(v.origin is Origin.HARMLESS for v in vague) else Origin.COMPUTED
        if cls.foreign.needs and rt.can_load(cls):
            rt.want(cls.foreign.needs)
    _introduce(rt, cls)
    for base in known:
        rt.store.put(rt.python.subclasses, (base, cls), cls)
    hook = lookup(rt, cls, "__init_subclass__", cls)
    rt.call(value_of(rt.store.get(hook.attrs, "__func__") if type(hook) is Instance else hook), [cls], options)
    return cls


def _introduce(rt: Runtime, cls: Class) -> None:
    """Tell its functions and descriptors where they stand."""
    for name, member in list(cls.attrs.entries.items()):
        inner = member.attrs.entries.values() if type(member) is Instance and member.cls.builtin else [member]
        for function in inner:
            while type(function) is Function and function.owner is None:
                function.owner, function = cls, function.attrs.entries.get("__wrapped__")
        if name in ("__init_subclass__", "__class_getitem__") and type(member) is Function:
            cls.attrs.entries[name] = Instance(CLASSMETHOD, __func__=member)
        elif member is not ABSENT and (hook := special(rt, member, "__set_name__")):
            rt.call(hook, [cls, name])


attribute(TYPE, "__name__", "__qualname__")(lambda rt, cls: cls.name)
attribute(TYPE, "__mro__")(lambda rt, cls: unknown(cls.foreign) if cls.foreign else cls.mro)
method(TYPE, "mro")(lambda rt, cls: unknown(cls.foreign) if cls.foreign else List(cls.mro))
attribute(TYPE, "__bases__")(lambda rt, cls: unknown(cls.foreign) if cls.foreign else cls.bases)
attribute(TYPE, "__dict__")(lambda rt, cls: unknown() if cls.builtin else cls.attrs)


@method(TYPE, "__subclasses__")
def _subclasses(rt: Runtime, cls: Value) -> Value:
    if type(cls) is not Class or cls.builtin:
        return unknown()
    rt.spend(len(rt.python.subclasses.entries) // 16)
    return List(slot for key, slot in rt.python.subclasses.entries.items() if type(key) is tuple and key[0] is cls)


@method(MODULE, "__new__", takes=ANYTHING)
def _new_module(rt: Runtime, cls: Value, name: Value = "", /, *rest: Value, **keywords: Value) -> Value:
    if cls is MODULE:
        return Module(name if isinstance(name, str) else "?")
    return Instance(cls, __name__=name) if type(cls) is Class else unknown(cls)


attribute(METHOD, "__func__", "func")(lambda rt, bound: bound.function)


@method(STATICMETHOD, "__init__", takes=ANYTHING)
@method(CLASSMETHOD, "__init__", takes=ANYTHING)
def _wrap_function(rt: Runtime, self: Value, function: Value) -> Value:
    set_own_attribute(rt, self, "__func__", function)
    return None


method(STATICMETHOD, "__get__", takes=ANYTHING)(lambda rt, self, instance, cls=None: rt.attribute(self, "__func__"))
method(CLASSMETHOD, "__get__", takes=ANYTHING)(
    lambda rt, self, instance, cls: Bound(rt.attribute(self, "__func__"), cls)
)


@method(PROPERTY, "__init__", takes=ANYTHING)
def _property(
    rt: Runtime, self: Value, fget: Value = None, fset: Value = None, fdel: Value = None, doc: Value = None
) -> Value:
    set_own_attribute(rt, self, "fget", fget)
    set_own_attribute(rt, self, "fset", fset)
    return None


@method(PROPERTY, "__get__", takes=ANYTHING)
def _read_property(rt: Runtime, self: Value, instance: Value, cls: Value = None) -> Value:
    return self if instance is None else rt.call(rt.attribute(self, "fget"), [instance])


@method(PROPERTY, "__set__", takes=ANYTHING)
def _write_property(rt: Runtime, self: Value, instance: Value, value: Value) -> Value:
    setter = value_of(find_attribute(rt, self, "fset"))
    return fail(rt, AttributeError) if setter is None else rt.call(setter, [instance, value])


@method(PROPERTY, "setter", takes=ANYTHING)
def _with_setter(rt: Runtime, self: Value, function: Value) -> Value:
    return Instance(class_of(self), fget=rt.attribute(self, "fget"), fset=function)


method(PROPERTY, "deleter", takes=ANYTHING)(lambda rt, self, function: self)
