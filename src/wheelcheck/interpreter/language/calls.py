"""Calling any value, and what a call of unknown code may do."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from wheelcheck.interpreter.language.attributes import bind
from wheelcheck.interpreter.language.classes import BASE_EXCEPTION, OBJECT, TYPE, WRAPPER, class_of, is_a
from wheelcheck.interpreter.language.errors import fail, may_raise, unless
from wheelcheck.interpreter.language.footprint import OUTSIDE_WORLD
from wheelcheck.interpreter.language.loads import just_failed, may_make
from wheelcheck.interpreter.language.protocols import each, lookup, path, some, special
from wheelcheck.interpreter.language.runtime import Runtime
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
    Keywords,
    List,
    Module,
    Origin,
    Slot,
    Takes,
    Unknown,
    Value,
    member_of,
    unknown,
    value_of,
)
from wheelcheck.loader.gaps import Effect
from wheelcheck.loader.trace import Load

_LOADER_WORDS = ("dll_director", "dlldirector", "load_library", "loadlibrary", "dlopen")
_WRITE_TO_SECOND = frozenset({"urlretrieve", "symlink", "link", "rename", "move", "copy", "copy2", "copyfile"})
_ITEMS_LOOKED_AT = 16


def call(rt: Runtime, callee: Value, args: Sequence[Value] = (), keywords: Keywords | None = None) -> Value:
    keywords = keywords or {}
    rt.spend(2)
    if type(callee) is Function:
        return rt.run_function(callee, args, keywords)
    if type(callee) is Bound:
        return call(rt, callee.function, [*callee.args, *args], callee.keywords | keywords)
    if type(callee) is Builtin:
        return _call_model(rt, callee, args, keywords)
    if type(callee) is Unknown:
        return call_unknown(rt, callee, [*args, *keywords.values()])
    if type(callee) is Choice:
        return each(rt, callee, lambda arm: call(rt, arm, args, keywords))
    if type(callee) is Class and (callee.meta is None or lookup(rt, callee.meta, "__call__") is _TYPE_CALL):
        return instantiate(rt, callee, *args, **keywords)
    if dunder := special(rt, callee, "__call__"):
        return call(rt, dunder, args, keywords)
    if type(callee) in SCALARS:
        fail(rt, TypeError, "object is not callable")
    # An outlined package may have put a function in place of the submodule of the same name.
    parent = rt.store.get(rt.python.modules, callee.name.rpartition(".")[0]) if type(callee) is Module else None
    hidden = rt.store.others(parent.attrs) if type(parent) is Module else None
    return call_unknown(rt, unknown(hidden, class_of(callee).foreign), [*args, *keywords.values()])


def _call_model(rt: Runtime, model: Builtin, args: Sequence[Value], keywords: Keywords) -> Value:
    if model.takes is not Takes.ANYTHING:
        given = [*args, *keywords.values()]
        for position, arg in enumerate(given):
            if type(arg) is Choice:
                return each(rt, arg, partial(_call_with, rt, model, given, list(keywords), position))
        if model.takes is Takes.KNOWN and Unknown in map(type, given):
            result = unknown(*given)
            if model.name in OUTSIDE_WORLD or any(map(comes_from_a_load, given)):
                # A look at a file or into a library is not made, so code that was skipped must run after all.
                rt.want(result.needs & rt.fuel.starved)
            may_raise(rt, result)
            return result
    try:
        return model.run(rt, *args, **keywords)
    except TypeError as error:
        # With a frame of the model in its traceback, it is a bug of ours and must show.
        if error.__traceback__ is None or error.__traceback__.tb_next:
            raise
    reason = Unknown(f"a call of `{model.name}` in a form that is not modelled")
    rt.gap(Effect.ANYTHING if model.loads else Effect.NONE, reason.reason)
    return reason


def _call_with(rt: Runtime, model: Builtin, given: list[Value], names: list[str], position: int, arm: Value) -> Value:
    given, count = [*given[:position], arm, *given[position + 1 :]], len(given) - len(names)
    return _call_model(rt, model, given[:count], dict(zip(names, given[count:], strict=True)))


def instantiate(rt: Runtime, cls: Value, /, *args: Value, **keywords: Value) -> Value:
    """`type.__call__`."""
    if type(cls) is not Class:
        return unknown(cls)
    if cls is TYPE and len(args) == 1:
        return each(rt, args[0], lambda arm: unknown(arm) if type(arm) is Unknown else class_of(arm))
    made = call(rt, bind(rt, _own(rt, cls, "__new__"), ABSENT, cls), [cls, *args], keywords)
    return each(rt, made, partial(_initialised, rt, cls, args, keywords))


def _own(rt: Runtime, cls: Class, name: str) -> Value:
    return value_of(lookup(rt, cls, name))


def _initialised(rt: Runtime, cls: Class, args: Sequence[Value], keywords: Keywords, made: Value) -> Value:
    if not is_a(made, cls):
        return made
    if type(made) is Instance and is_a(made, BASE_EXCEPTION):
        rt.store.put(made.attrs, "args", tuple(args))
    initialiser = _own(rt, class_of(made), "__init__")
    if initialiser is not OBJECT.attrs.entries["__init__"]:
        call(rt, initialiser, [made, *args], keywords)
    elif cls.foreign:
        call_unknown(rt, member_of(cls.foreign, "__init__"), [made, *args, *keywords.values()])
    return made


_TYPE_CALL = TYPE.attrs.entries["__call__"] = Builtin("__call__", instantiate, Takes.ANYTHING)
_TYPE_CALL.binds = True


def call_unknown(rt: Runtime, callee: Unknown, args: Sequence[Value], *, decorating: bool = False) -> Unknown:
    result = unknown(callee, *args)
    _look_up_symbol(rt, callee, args)
    if callee.origin is Origin.HARMLESS:
        result.origin = Origin.HARMLESS
        return result
    if callee.needs and (rt.is_relevant(callee.label) or any(map(comes_from_a_load, args)) or just_failed(rt)):
        rt.want(callee.needs)
    module = rt.frames[-1].module if rt.frames else None
    if module and callee.origin is not Origin.STANDARD and any(type(arg) is str and arg == module.name for arg in args):
        # Given `__name__`, it can find the module in `sys.modules`, and fill it.
        rt.store.open(module.attrs, callee)
    if args and any(word in callee.label.lower() for word in _LOADER_WORDS):
        rt.gap(Effect.ANYTHING, f"what `{callee.label}` loads", callee)
    for arg in args:
        _hand_over(rt, callee, arg, decorating=decorating)
    if callee.label in _WRITE_TO_SECOND and len(args) > 1 and isinstance(args[1], str | Instance):
        may_make(rt, path(rt, args[1]))
    may_raise(rt, callee)
    return result


def _look_up_symbol(rt: Runtime, callee: Unknown, args: Sequence[Value]) -> None:
    """As any C type does with `in_dll(library, name)`, and any prototype with `(name, library)`."""
    pair = args[::-1] if callee.label == "in_dll" else args[0] if args and type(args[0]) is tuple else ()
    if len(pair) == 2 and type(pair[0]) is str and type(pair[1]) is Instance and "_handle" in pair[1].attrs.entries:
        rt.call(rt.attribute(pair[1], "__getitem__"), [pair[0]])


def comes_from_a_load(arg: Value) -> bool:
    """A library, in which the callee may look functions up, or the error of a load, which it may raise again."""
    return type(arg) is Instance and (isinstance(arg.payload, Load) or "_handle" in arg.attrs.entries)


def _hand_over(rt: Runtime, callee: Unknown, arg: Slot, *, decorating: bool) -> None:
    """Unknown code may call what it is given, change it, or load the file that it names."""
    if type(arg) is Choice:
        for leaf in arg.leaves():
            _hand_over(rt, callee, leaf, decorating=decorating)
    elif isinstance(arg, Function | Bound | Builtin | Class | Instance) and rt.can_load(arg):
        _may_run(rt, callee, arg, unlikely=decorating)
    elif isinstance(arg, str | Instance) and (callee.origin is Origin.NATIVE or callee.needs):
        may_load_path(rt, callee, arg)
    elif isinstance(arg, tuple | List | Dict):
        slots = arg.entries.values() if isinstance(arg, Dict) else arg.items if isinstance(arg, List) else arg
        for slot, _ in zip(slots, range(_ITEMS_LOOKED_AT), strict=False):
            if isinstance(slot, Function | Bound | Builtin) and not (type(arg) is Dict and "__name__" in arg.entries):
                _hand_over(rt, callee, slot, decorating=decorating)
    if type(arg) is List and (callee.needs or callee.origin is Origin.STANDARD):
        rt.store.splice(arg, len(arg.items), len(arg.items), [some(rt, callee)])
    elif type(arg) is Dict and (callee.needs or "__name__" in arg.entries):
        rt.store.open(arg, callee)
    elif isinstance(arg, Module | Instance | Class) and not (type(arg) is Class and arg.builtin):
        rt.store.open(arg.attrs, callee)


def _may_run(
    rt: Runtime, callee: Unknown, arg: Function | Bound | Builtin | Class | Instance, *, unlikely: bool
) -> None:
    if callee.needs:
        if unlikely or isinstance(arg, Class | Instance):
            rt.want(callee.needs)
        else:
            rt.want(callee.needs)
        return
    handed = Unknown(f"code that is handed to {f'`{callee.label}`' if callee.label else 'unknown code'}")
    if (type(arg) is Class and not arg.loads) or (type(arg) is Instance and WRAPPER not in arg.cls.mro):
        rt.gap(Effect.ANYTHING, handed.reason)
        return
    wrapped = arg.function if type(arg) is Bound else arg
    given = len(arg.args) if type(arg) is Bound else 0
    if type(wrapped) is Function:
        signature = wrapped.node.args
        count = len(signature.posonlyargs) + len(signature.args) - len(signature.defaults) - given
    else:
        count = int(not (type(arg) is Bound and arg.args))
    doubt = rt.doubt("whether it runs", handed, unlikely=unlikely or count > 0)
    run = partial(call, rt, arg, [handed] * max(count, 0))
    rt.flow.when(doubt, partial(unless, rt, BaseException, run) if doubt.unlikely else run)


def may_load_path(rt: Runtime, callee: Unknown, arg: Value) -> None:
    if not (isinstance(arg, str | bytes) or special(rt, arg, "__fspath__")):
        return
    place, files = path(rt, arg), rt.files
    if isinstance(place, str) and len(place) < 1024 and files.paths.isabs(place):
        is_file = files.get(place) is not None
        if any(map(rt.target.platform.binary_names.search, [place] if is_file else files.entries(place))):
            about = unknown(callee)
            about.prefix = files.absolute(place)
            rt.gap(Effect.LIBRARY, f"what `{callee.label or 'a call'}` does with a library's path", about)
