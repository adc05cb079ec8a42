"""The object model: attributes, calls, truth, iteration and text."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

from wheelcheck.loader.doubts import CERTAIN, Guard, either
from wheelcheck.startup import plain
from wheelcheck.startup.runtime import Runtime
from wheelcheck.startup.values import (
    MISSING,
    Bound,
    Class,
    Deferred,
    Descriptor,
    Function,
    Instance,
    Model,
    Module,
    OutOfFuelError,
    Scope,
    Stream,
    Unknown,
    tolerant,
    unknown,
)

_REAL_ERRORS = (KeyError, IndexError, ValueError, ZeroDivisionError, StopIteration)
_MODEL_ERRORS = (TypeError, AttributeError, OverflowError, LookupError, RuntimeError, re.error)
_LOADER_NAMES = re.compile(r"(?i)dll_?director|load_?library|dlopen|^(c|win)dll$")
_PUTS_ITEMS = ("append", "insert", "add", "extend")


class Super:
    def __init__(self, after: Class, subject: Any) -> None:
        self.after, self.subject = after, subject


class Objects(Runtime):
    def run_function(self, function: Function, args: list[Any], keywords: Scope) -> Any:
        raise NotImplementedError

    def module_attribute(self, module: Module, name: str) -> Any:
        raise NotImplementedError

    def construct(self, kind: type, args: list[Any], keywords: Scope) -> Any:
        """Call a built-in type."""
        raise NotImplementedError

    def by_host(self, operation: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """An error that the real program would meet is raised in it. One that may be the model's gives an unknown."""
        try:
            result = operation(*args, **keywords)
        except RecursionError:
            raise OutOfFuelError from None
        except _REAL_ERRORS as error:
            kind = next(kind for kind in _REAL_ERRORS if isinstance(error, kind))
            return self.fail(kind, empty_handed=kind is IndexError)
        except _MODEL_ERRORS:
            return self.fail(TypeError) if any(arg is None for arg in args) else unknown(*args)
        if type(result) in (str, bytes, list, tuple):
            plain.check_size(len(result))
            self.spend(len(result) >> 8)
        return result

    # Attributes.

    def attribute(self, value: Any, name: str) -> Any:
        found = self.find_attribute(value, name)
        return self.fail(AttributeError, name, empty_handed=value is None) if found is MISSING else found

    def find_attribute(self, value: Any, name: str) -> Any:
        """`MISSING` if it certainly has none."""
        kind = type(value)
        if kind is Unknown:
            derived = unknown(value)
            derived.label = name
            return derived
        if kind is Module:
            return self.module_attribute(value, name)
        if isinstance(value, Model):
            return self.by_host(value._get, name)
        if kind is Instance:
            return self._instance_attribute(value, name)
        if kind is Class:
            found = value.name if name == "__name__" else self._bind(value.lookup(name), None, value)
            return unknown(value.foreign) if found is MISSING and (value.foreign or name[:2] == "__") else found
        if kind is Super:
            return self._super_attribute(value, name)
        if kind is Function and name in value.attrs:
            return value.attrs[name]
        if kind is Descriptor and name in ("setter", "deleter"):
            return tolerant(lambda _: value)
        if kind in plain.METHODS and name in plain.METHODS[kind] and hasattr(kind, name):
            return tolerant(lambda *args, **keywords: self._method(value, name, list(args), keywords))
        if kind is type and value is dict and name == "fromkeys":
            return lambda keys, default=None: self.construct(dict, [[(k, default) for k in self.items(keys)]], {})
        if kind is type and name in plain.METHODS.get(value, ()):
            return lambda subject, *args: self.call(self.attribute(subject, name), list(args))
        certain = kind in plain.METHODS or value is None
        return MISSING if certain and not hasattr(kind, name) else unknown()

    def _bind(self, found: Any, instance: Instance | None, cls: Class, name: str = "") -> Any:
        if type(found) in (Function, FunctionType) and instance:
            return Bound(found, instance)
        if type(found) is not Descriptor:
            return found
        if found.kind in ("staticmethod", "classmethod"):
            return found.function if found.kind == "staticmethod" else Bound(found.function, cls)
        if instance is None:
            return found
        result = self.call(found.function, [instance])
        if found.kind == "cached_property" and name:
            self.set_attribute(instance, name, result)
        return result

    def _instance_attribute(self, instance: Instance, name: str) -> Any:
        cls = instance.cls
        if name in instance.attrs:
            return instance.attrs[name]
        if name in ("__class__", "__dict__"):
            return cls if name == "__class__" else instance.attrs
        if (found := cls.lookup(name)) is not MISSING:
            return self._bind(found, instance, cls, name)
        if (fallback := cls.lookup("__getattr__")) is not MISSING:
            return self.call(fallback, [instance, name])
        return unknown(cls.foreign) if cls.foreign or self.is_exception(cls) else MISSING

    def _super_attribute(self, proxy: Super, name: str) -> Any:
        instance = proxy.subject if isinstance(proxy.subject, Instance) else None
        cls = instance.cls if instance else proxy.subject
        if not isinstance(cls, Class):
            return unknown(cls)
        if (found := cls.lookup(name, proxy.after)) is not MISSING:
            return self._bind(found, instance, cls)
        if name == "__new__":
            return tolerant(lambda made, *args, **keywords: Instance(made) if isinstance(made, Class) else unknown())
        return cls.foreign if name == "__init__" and isinstance(cls.foreign, MethodType) else unknown()

    def special(self, value: Any, name: str) -> Any:
        """A special method, or None."""
        if isinstance(value, Instance) and (found := value.cls.lookup(name)) is not MISSING:
            return Bound(found, value)
        return getattr(value, name[1:-1], None) if isinstance(value, Model) else None

    def attributes_of(self, value: Any) -> Scope | None:
        if isinstance(value, Model):
            return value._attrs
        if isinstance(value, Module):
            return value.namespace
        return value.attrs if isinstance(value, Instance | Class | Function) else None

    def set_attribute(self, value: Any, name: str, item: Any) -> None:
        if (attrs := self.attributes_of(value)) is not None:
            self.touch(attrs)
            attrs[name] = item

    # Calls.

    def call(self, callee: Any, args: list[Any], keywords: Scope | None = None) -> Any:
        keywords, kind = keywords or {}, type(callee)
        self.spend(2)
        if kind is Function:
            return self.run_function(callee, args, keywords)
        if kind is Bound:
            return self.call(callee.function, [*callee.args, *args], callee.keywords | keywords)
        if kind is Class:
            return self._instantiate(callee, args, keywords)
        if kind is type:
            return self.construct(callee, args, keywords)
        if kind in (FunctionType, MethodType):
            given = (*args, *keywords.values())
            if not hasattr(callee, "tolerant") and any(type(value) is Unknown for value in given):
                return unknown(*given)
            return self.by_host(lambda *values: callee(*values, **keywords), *args)
        if kind is Unknown:
            self._call_unknown(callee, [*args, *keywords.values()])
        elif method := self.special(callee, "__call__"):
            return self.call(method, args, keywords)
        return unknown(callee, *args)

    def _call_unknown(self, callee: Unknown, args: list[Any]) -> None:
        paths = (str(arg) for arg in args if isinstance(arg, str) or (isinstance(arg, Model) and arg.plain))
        opaque = callee.native or callee.needs
        if (args and _LOADER_NAMES.search(callee.label)) or (opaque and any(map(self._holds_libraries, paths))):
            self.blind_spot(f"what `{callee.label or 'a call'}` loads", callee)
        elif any(isinstance(arg, MethodType) and _LOADER_NAMES.search(arg.__name__) for arg in args):
            self.blind_spot("a loader function is passed to code that is not modelled")

    def _holds_libraries(self, path: str) -> bool:
        if len(path) > 1024 or not self.files.paths.isabs(path):
            return False
        named = self.target.platform.binary_names.search
        return any(map(named, [path] if self.files.get(path) else self.files.list_folder(path)))

    def _instantiate(self, cls: Class, args: list[Any], keywords: Scope) -> Any:
        new, init = cls.lookup("__new__"), cls.lookup("__init__")
        instance = Instance(cls) if new is MISSING else self.call(new, [cls, *args], keywords)
        if not isinstance(instance, Instance):
            return instance
        if self.is_exception(cls):
            instance.attrs["args"] = tuple(args)
        if init is not MISSING:
            self.call(init, [instance, *args], keywords)
        elif cls.fields is not None:
            instance.attrs |= dict(zip(cls.fields, args, strict=False)) | keywords
            if finish := self.special(instance, "__post_init__"):
                self.call(finish, [])
        elif isinstance(cls.foreign, MethodType):
            self.call(cls.foreign, args, keywords)
        return instance

    def _method(self, subject: Any, name: str, args: list[Any], keywords: Scope) -> Any:
        """A method of plain data."""
        if name in ("extend", "join", "union", "difference", "intersection") or (name, type(subject)) == (
            "update",
            set,
        ):
            args = [list(self.items(arg)) for arg in args]
        if name in plain.MUTATORS or name == "sort":
            self.touch(subject)
        if name == "sort":
            subject[:] = self.ordered(subject, **keywords)
            return None
        if isinstance(subject, str | bytes):
            if name == "format":
                args = [self.printable(arg) for arg in args]
            if blocked := plain.obstacle(args, keywords):
                return blocked
            plain.check_text_method(subject, name, args, keywords)
        elif name in _PUTS_ITEMS:
            self.note_doubted(args[-1] if name == "extend" else args[-1:])
            plain.check_size(len(subject) * 16)
            if isinstance(subject, set) and plain.obstacle(args, objects=True):
                args = [unknown(*args)]
        elif isinstance(subject, dict) and name == "update":
            args = [self.construct(dict, args, {})]
        elif isinstance(subject, dict):
            blocked = plain.obstacle(args[:1], objects=True) or (self.vague_key(subject, args[0]) if args else None)
            if blocked:
                return blocked
        elif name not in ("copy", "pop", "clear", "reverse") and (
            blocked := plain.obstacle(subject, args, objects=True)
        ):
            return blocked
        result = self.by_host(getattr(subject, name), *args, **keywords)
        if isinstance(subject, dict) and name in ("keys", "values", "items"):
            self.spend(len(subject) >> 4)
            return [self.resolved(item) for item in result] if name == "values" else list(result)
        return self.resolved(result)

    def vague_key(self, mapping: dict[Any, Any], key: Any) -> Unknown | None:
        """A lookup that misses may have hit a key that is unknown."""
        if isinstance(key, list | dict | set) or key in mapping or len(mapping) > 256:
            return None
        return next((unknown(other) for other in mapping if type(other) is Unknown), None)

    def note_doubted(self, items: Iterable[Any]) -> None:
        for item in items if self.process.context else ():
            if isinstance(item, str | Model | tuple):
                self.touch(self.doubted_items)
                old = self.doubted_items.get(id(item), (None, None))[1]
                self.doubted_items[id(item)] = item, either(old, self.process.context)

    def doubts_of(self, item: Any) -> Guard:
        """The doubts under which an item was put into its container."""
        return self.doubted_items.get(id(item), (None, CERTAIN))[1]

    def resolved(self, value: Any) -> Any:
        return self.attribute(*value) if type(value) is Deferred else value

    # Protocols.

    def truth(self, value: Any) -> bool | Unknown:
        if isinstance(value, bool | Unknown):
            return value
        if isinstance(value, Instance):
            method = self.special(value, "__bool__") or self.special(value, "__len__")
            return self.truth(self.call(method, [])) if method else True
        return bool(value)

    def iterate(self, value: Any) -> Iterator[Any] | Unknown:
        kind = type(value)
        if isinstance(value, Stream):
            return value.items
        if isinstance(value, list | tuple | str | bytes | range):
            return iter(value)
        if kind in (dict, set, frozenset):
            # Sets are walked in one fixed order, so that a verdict does not change from run to run.
            return iter(
                list(value) if kind is dict else sorted(value, key=lambda item: item if type(item) is str else "")
            )
        if method := self.special(value, "__iter__"):
            result = self.call(method, [])
            return unknown() if result is value else self.iterate(result)
        if kind is Class and value.members is not None:
            return iter(list(value.members))
        if kind is Instance and value.cls.fields and value.cls.foreign:
            return iter([self.attribute(value, field) for field in value.cls.fields])
        return unknown(value)

    def items(self, value: Any) -> Iterator[Any]:
        """The items, with one unknown standing for those of something unknown."""
        items = self.iterate(value)
        if isinstance(items, Unknown):
            yield items
            return
        for item in items:
            self.spend(1)
            yield item

    def ordered(self, values: Any, key: Any = None, reverse: Any = False) -> list[Any]:
        items = list(self.items(values))
        keys = items if key is None else [self.call(key, [item]) for item in items]
        if plain.obstacle(keys, reverse):
            return items
        return [items[n] for n in sorted(range(len(items)), key=keys.__getitem__, reverse=bool(reverse))]

    def text(self, value: Any) -> str | Unknown:
        """`str(value)`."""
        if method := self.special(value, "__str__"):
            result = self.call(method, [])
            return result if isinstance(result, str) else unknown(result)
        if isinstance(value, Instance) and self.is_exception(value.cls):
            args = value.attrs.get("args")
            return self.text(args[0]) if isinstance(args, tuple) and len(args) == 1 else unknown()
        return plain.obstacle(value) or str(value)

    def printable(self, value: Any) -> Any:
        return self.text(value) if isinstance(value, Instance | Model) else value

    def path(self, value: Any) -> str | Unknown:
        """`os.fspath(value)`."""
        if method := self.special(value, "__fspath__"):
            value = self.call(method, [])
        if isinstance(value, bytes):
            value = value.decode("utf-8", "replace")
        if value is None:
            return self.fail(TypeError)
        return value if isinstance(value, str) and len(value) < 32_768 else unknown(value)

    def operate(self, kind: type[ast.operator], left: Any, right: Any) -> Any:
        if kind is ast.Div and (method := self.special(left, "__truediv__")):
            return self.call(method, [right])
        if kind is ast.Div and (method := self.special(right, "__rtruediv__")):
            return self.call(method, [left])
        if kind is ast.Mod and isinstance(left, str):
            right = tuple(map(self.printable, right)) if type(right) is tuple else self.printable(right)
        joins = kind in (ast.Add, ast.BitOr, ast.Mult) and type(left) in plain.CONTAINERS and type(right) is not Unknown
        if blocked := None if joins else plain.obstacle(left, right):
            if kind is ast.Add and isinstance(sequence := left if type(right) is Unknown else right, list):
                return [*sequence, blocked]
            return unknown(left, right, blocked)
        if kind not in plain.BINARY:
            return unknown()
        self.by_host(plain.check_binary, kind, left, right)
        return self.by_host(plain.BINARY[kind], left, right)
