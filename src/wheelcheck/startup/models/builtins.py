"""The built-in names."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from wheelcheck.startup import plain
from wheelcheck.startup.importer import absolute_name
from wheelcheck.startup.objects import Super
from wheelcheck.startup.parsing import MAX_PARSED_SIZE, parse_text
from wheelcheck.startup.values import (
    MISSING,
    Bound,
    Class,
    Descriptor,
    Frame,
    Function,
    Instance,
    Model,
    Module,
    Scope,
    Stream,
    Unknown,
    tolerant,
    unknown,
)

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter

_TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (bool, bytes, dict, float, frozenset, int, list, object, range, set, str, tuple, type)
}
_DESCRIPTORS = ("property", "staticmethod", "classmethod")
_PURE = ("abs", "chr", "hex", "max", "min", "ord", "repr")


class _Names(Model):
    """What `dir` gives. It can only be asked whether it holds a name."""

    def __init__(self, rt: Interpreter, value: Any) -> None:
        super().__init__(rt)
        self._contains_ = lambda name: rt.call(rt.builtins._get("hasattr"), [value, name])


class Builtins(Model):
    def _unmodelled(self, name: str) -> Any:
        real = OSError if name == "WindowsError" else vars(builtins).get(name, MISSING)
        if isinstance(real, type) and issubclass(real, BaseException):
            return self._rt.exception_class(real)
        if name in _DESCRIPTORS:
            return tolerant(lambda function=None, *rest, **options: Descriptor(name, function))
        if name in _PURE:
            return lambda *args: self._pure(real, args)
        return _TYPES.get(name) or (MISSING if real is MISSING else super()._unmodelled(name))

    def _pure(self, function: Any, args: tuple[Any, ...]) -> Any:
        values = [list(self._rt.items(arg)) if isinstance(arg, Stream | range) else arg for arg in args]
        return plain.obstacle(values) or function(*values)

    def _construct(self, kind: type, args: list[Any], keywords: Scope) -> Any:
        rt = self._rt
        if kind is type and len(args) == 1:
            return (
                args[0].cls if isinstance(args[0], Instance) else _TYPES.get(type(args[0]).__name__) or unknown(*args)
            )
        if kind is dict:
            return self._dict(*args[:1]) | keywords
        if kind is object:
            return Instance(Class("object", [], {}))
        if len(args) == 1 and kind in (str, bool):
            return rt.text(args[0]) if kind is str else rt.truth(args[0])
        if args and kind in (list, tuple, set, frozenset):
            if type(args[0]) is Unknown and kind is not list:
                return unknown(args[0])
            items = list(rt.items(args[0]))
            hashed = kind in (set, frozenset)
            return rt.by_host(kind, [plain.obstacle(item, objects=True) or item for item in items] if hashed else items)
        if kind is type or (kind is bytes and args and not isinstance(args[0], str | bytes)):
            return unknown(*args)
        return plain.obstacle(args, keywords) or rt.by_host(kind, *args, **keywords)

    def _dict(self, source: Any = ()) -> dict[Any, Any]:
        if method := self._rt.special(source, "__plain__"):
            source = self._rt.call(method, [])
        if isinstance(source, dict):
            self._rt.spend(len(source) >> 4)
            return dict(source)
        result: dict[Any, Any] = {}
        for pair in self._rt.items(source):
            key, value = pair if isinstance(pair, tuple | list) and len(pair) == 2 else (unknown(pair), unknown(pair))
            self._rt.by_host(result.__setitem__, plain.obstacle(key, objects=True) or key, value)
        return result

    # Objects.

    @tolerant
    def getattr(self, value: Any, name: Any, default: Any = MISSING) -> Any:
        if not isinstance(name, str):
            return unknown(name)
        if default is MISSING:
            return self._rt.attribute(value, name)
        found = self._rt.unless(AttributeError, lambda: self._rt.find_attribute(value, name))
        return default if found is MISSING else found

    def hasattr(self, value: Any, name: str) -> Any:
        found = self._rt.unless(AttributeError, lambda: self._rt.find_attribute(value, name))
        stored = (self._rt.attributes_of(value) or {}).get(name, MISSING) is not MISSING
        return unknown(found) if type(found) is Unknown and not stored else found is not MISSING

    @tolerant
    def setattr(self, value: Any, name: Any, item: Any) -> None:
        if isinstance(name, str):
            self._rt.set_attribute(value, name, item)

    def isinstance(self, value: Any, kinds: Any) -> Any:
        results = [self._is_instance(value, kind) for kind in (kinds if type(kinds) is tuple else (kinds,))]
        return True in results or next(filter(None, results), False)

    def _is_instance(self, value: Any, kind: Any) -> bool | Unknown:
        if type(kind) is Class:
            return type(value) is Instance and kind in value.cls.lineage
        if type(kind) is type and kind is not type and not (type(value) is Instance and value.cls.foreign):
            return isinstance(value, kind)
        if isinstance(kind, MethodType) and kind.__name__.endswith(("Path", "PathLike")):
            return self._rt.special(value, "__fspath__") is not None
        return unknown(kind)

    def dir(self, value: Any = MISSING) -> Any:
        return unknown() if value is MISSING else _Names(self._rt, value)

    def callable(self, value: Any) -> bool:
        kinds = Function | Bound | Class | type | FunctionType | MethodType
        return isinstance(value, kinds) or self._rt.special(value, "__call__") is not None

    def super(self, cls: Any = None, subject: Any = None) -> Any:
        frame = self._rt.frames[-1]
        if cls is None and frame.function:
            cls, subject = frame.function.owner, next(iter(frame.locals.values()), None)
        return Super(cls, subject) if type(cls) is Class else unknown()

    def vars(self, value: Any = MISSING) -> Any:
        return self.locals() if value is MISSING else self._rt.attribute(value, "__dict__")

    def globals(self) -> Scope:
        return self._rt.frames[-1].globals

    def locals(self) -> Scope:
        return self._rt.frames[-1].locals

    @tolerant
    def print(self, *args: Any, **options: Any) -> None:
        """Output is of no interest."""

    # Iteration.

    def len(self, value: Any) -> Any:
        if method := self._rt.special(value, "__len__"):
            return self._rt.call(method, [])
        vague = isinstance(value, list) and next((item for item in value[:256] if type(item) is Unknown), None)
        return unknown(vague) if vague else len(value)

    def iter(self, values: Any) -> Stream:
        return Stream(self._rt.items(values))

    @tolerant
    def next(self, values: Any, default: Any = MISSING) -> Any:
        item = next(values.items, default) if type(values) is Stream else unknown(values)
        return self._rt.fail(StopIteration, empty_handed=True) if item is MISSING else item

    def enumerate(self, values: Any, start: int = 0) -> Stream:
        return Stream(zip(itertools.count(start), self._rt.items(values)))

    def zip(self, *columns: Any, strict: bool = False) -> Stream:
        return Stream(zip(*map(self._rt.items, columns), strict=False))

    def reversed(self, values: Any) -> Stream:
        return Stream(reversed(list(self._rt.items(values))))

    def sorted(self, values: Any, **options: Any) -> list[Any]:
        return self._rt.ordered(values, **options)

    @tolerant
    def map(self, function: Any, *columns: Any) -> Stream:
        return Stream(self._rt.call(function, list(row)) for row in self.zip(*columns).items)

    def filter(self, test: Any, values: Any) -> Stream:
        def kept() -> Iterator[Any]:
            for item in self._rt.items(values):
                truth = self._rt.truth(item if test is None else self._rt.call(test, [item]))
                if truth is not False:
                    yield item if truth is True else unknown(item, truth)

        return Stream(kept())

    def any(self, values: Any) -> Any:
        return self._search(values, True)

    def all(self, values: Any) -> Any:
        return self._search(values, False)

    def _search(self, values: Any, wanted: bool) -> Any:
        result: Any = not wanted
        for truth in map(self._rt.truth, self._rt.items(values)):
            if truth is wanted:
                return wanted
            result = unknown(result, truth) if type(truth) is Unknown else result
        return result

    # Files and code.

    def open(self, *args: Any, **options: Any) -> Any:
        return self._rt.importer.import_module("io").open(*args, **options)

    def _import_(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        importer = self._rt.importer
        name = absolute_name(name, level, self.globals().get("__package__"))
        module = importer.import_module(name)
        for member in self._rt.items(fromlist or ()):
            if type(module) is Module and isinstance(member, str) and importer.find(member, module):
                importer.take(module, member)
        return module if fromlist else importer.import_module(name.partition(".")[0])

    @tolerant
    def compile(self, source: Any, *rest: Any, **options: Any) -> Any:
        return source

    @tolerant
    def exec(self, source: Any, globals: Any = None, locals: Any = None) -> None:
        self._execute(source, globals, locals, "")

    @tolerant
    def eval(self, source: Any, globals: Any = None, locals: Any = None) -> Any:
        return self._execute(source, globals, locals, "__value__ = ").pop("__value__", unknown(source))

    def _execute(self, source: Any, globals: Any, locals: Any, prefix: str) -> Scope:
        rt, outer = self._rt, self._rt.frames[-1]
        text = source.decode("utf-8", "replace") if isinstance(source, bytes) else source
        readable = isinstance(text, str) and len(text) < MAX_PARSED_SIZE
        if readable:
            rt.spend(50 + len(text) // 20)
        parsed = parse_text(prefix + text.strip() if prefix else text) if readable else None
        if parsed is None or parsed.skipped:
            if not prefix and outer.file and rt.importer.sources.summary(outer.file).hot:
                rt.blind_spot("the code given to exec()", unknown(source))
            return {}
        own = globals if isinstance(globals, dict) else outer.globals
        scope = locals if isinstance(locals, dict) else own if own is globals else outer.locals
        rt.touch(scope)
        rt.run(parsed.body, Frame(outer.module, None, own, scope))
        return scope
