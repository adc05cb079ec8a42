"""This module calls any value, and accounts for what a call of unknown code may do.

    find_library("core")        # A `Function` of the program is interpreted.
    os.path.join(HERE, name)    # A `Builtin` runs its model. If `name` is a choice, it runs once for each leaf.
    Loader(path)                # A `Class` runs `__new__` and `__init__`.
    _native.setup(load, names)  # An `Unknown` cannot be run.

The last call returns an unknown, and may have done anything with its arguments. If `load` is a function that can
reach the loader, it is run under the doubt "whether it runs". If `names` is an object, it may have gained
attributes. And the call may have raised, so the handlers around it may run.

If the callee is unknown only because its module was outlined, and the call could bear on a load, then the module is
asked for with `rt.want`, and the replay starts again with that module parsed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice

from wheelcheck.interpreter.language.attributes import bind
from wheelcheck.interpreter.language.classes import BASE_EXCEPTION, OBJECT, TYPE, WRAPPER, class_of, is_a
from wheelcheck.interpreter.language.errors import absent_if_raises, fail, may_raise
from wheelcheck.interpreter.language.footprint import OUTSIDE_WORLD
from wheelcheck.interpreter.language.loads import just_failed, may_make
from wheelcheck.interpreter.language.protocols import each, lookup, path, special_method, summary_item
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
from wheelcheck.loader.paths import has_root
from wheelcheck.loader.trace import Load

_LOADER_WORDS = ("dll_director", "dlldirector", "load_library", "loadlibrary", "dlopen")
"""An unknown function with one of these in its name probably acts on the loader."""
_FILE_WRITERS = frozenset({"urlretrieve", "symlink", "link", "rename", "move", "copy", "copy2", "copyfile"})
"""An unknown function with one of these names probably makes the file that its second argument names."""
_ITEMS_LOOKED_AT = 16
_MAX_PATH_LENGTH = 1024

Callback = Function | Bound | Builtin | Class | Instance


def call(rt: Runtime, callee: Value, args: Sequence[Value] = (), keywords: Keywords | None = None) -> Value:
    """Returns the result of `callee(*args, **keywords)`."""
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
    if method := special_method(rt, callee, "__call__"):
        return call(rt, method, args, keywords)
    if type(callee) in SCALARS:
        fail(rt, TypeError, "object is not callable")
    replacement = None
    if type(callee) is Module:
        # An outlined package may have put a function in place of the submodule of the same name.
        package = rt.store.get(rt.python.modules, callee.name.rpartition(".")[0])
        if type(package) is Module:
            replacement = rt.store.others(package.attrs)
    return call_unknown(rt, unknown(replacement, class_of(callee).unknown_base), [*args, *keywords.values()])


# Models.


def _call_model(rt: Runtime, model: Builtin, args: Sequence[Value], keywords: Keywords) -> Value:
    """Runs a model, after dealing with the choices and unknowns that it cannot handle itself."""
    if model.takes is not Takes.ANYTHING:
        given = [*args, *keywords.values()]
        for position, arg in enumerate(given):
            if type(arg) is Choice:
                return each(rt, arg, partial(_call_with_leaf, rt, model, given, list(keywords), position))
        if model.takes is Takes.KNOWN and Unknown in map(type, given):
            result = unknown(*given)
            if model.name in OUTSIDE_WORLD or any(map(comes_from_a_load, given)):
                # The model would have looked at a file or into a library, so code that was skipped must run after all.
                rt.want(result.needs & rt.fuel.starved)
            may_raise(rt, result)
            return result
    try:
        return model.run(rt, *args, **keywords)
    except TypeError as error:
        # If the traceback goes on into the model, this is a bug of ours and must show.
        if error.__traceback__ is None or error.__traceback__.tb_next:
            raise
    # The arguments did not fit the model's signature.
    result = Unknown(f"a call of `{model.name}` in a form that is not modelled")
    rt.gap(Effect.ANYTHING if model.loads else Effect.NONE, result.reason)
    return result


def _call_with_leaf(
    rt: Runtime, model: Builtin, given: list[Value], keyword_names: list[str], position: int, leaf: Value
) -> Value:
    """Calls a model with one argument replaced. `given` holds the positional arguments and then the keywords'."""
    given = given.copy()
    given[position] = leaf
    positional_count = len(given) - len(keyword_names)
    keywords = dict(zip(keyword_names, given[positional_count:], strict=True))
    return _call_model(rt, model, given[:positional_count], keywords)


# Classes.


def instantiate(rt: Runtime, cls: Value, /, *args: Value, **keywords: Value) -> Value:
    """Makes an instance of the class, as `type.__call__` does."""
    if type(cls) is not Class:
        return unknown(cls)
    if cls is TYPE and len(args) == 1:
        return each(rt, args[0], _type_of)
    constructor = bind(rt, value_of(lookup(rt, cls, "__new__")), ABSENT, cls)
    instance = call(rt, constructor, [cls, *args], keywords)
    return each(rt, instance, partial(_initialise, rt, cls, args, keywords))


def _type_of(value: Value) -> Value:
    return unknown(value) if type(value) is Unknown else class_of(value)


def _initialise(rt: Runtime, cls: Class, args: Sequence[Value], keywords: Keywords, instance: Value) -> Value:
    """Runs `__init__` on the result of `__new__`, if that is an instance of the class, and returns the result."""
    if not is_a(instance, cls):
        return instance
    if type(instance) is Instance and is_a(instance, BASE_EXCEPTION):
        rt.store.put(instance.attrs, "args", tuple(args))
    initialiser = value_of(lookup(rt, class_of(instance), "__init__"))
    if initialiser is not OBJECT.attrs.entries["__init__"]:
        call(rt, initialiser, [instance, *args], keywords)
    elif cls.unknown_base:
        call_unknown(rt, member_of(cls.unknown_base, "__init__"), [instance, *args, *keywords.values()])
    return instance


_TYPE_CALL = Builtin("__call__", instantiate, Takes.ANYTHING)
_TYPE_CALL.binds = True
TYPE.attrs.entries["__call__"] = _TYPE_CALL


# Unknown code.


def call_unknown(rt: Runtime, callee: Unknown, args: Sequence[Value], *, decorating: bool = False) -> Unknown:
    """Records all that a call of unknown code may do, and returns its unknown result."""
    result = unknown(callee, *args)
    _look_up_symbol(rt, callee, args)
    if callee.origin is Origin.HARMLESS:
        result.origin = Origin.HARMLESS
        return result

    # The callee's module is worth parsing if it may load, use a loaded library, or give up over a failed search.
    if callee.needs and (rt.is_relevant(callee.label) or any(map(comes_from_a_load, args)) or just_failed(rt)):
        rt.want(callee.needs)

    # A callee that is given `__name__` can find the calling module in `sys.modules`, and add names to it.
    module = rt.frames[-1].module if rt.frames else None
    if module and callee.origin is not Origin.STANDARD and any(type(arg) is str and arg == module.name for arg in args):
        rt.store.open(module.attrs, callee)

    if args and any(word in callee.label.lower() for word in _LOADER_WORDS):
        rt.gap(Effect.ANYTHING, f"what `{callee.label}` loads", callee)
    for arg in args:
        _escape(rt, callee, arg, decorating=decorating)
    if callee.label in _FILE_WRITERS and len(args) > 1 and isinstance(args[1], str | Instance):
        may_make(rt, path(rt, args[1]))
    may_raise(rt, callee)
    return result


def _look_up_symbol(rt: Runtime, callee: Unknown, args: Sequence[Value]) -> None:
    """Looks up the symbol if the call has the form `c_int.in_dll(library, name)` or `prototype((name, library))`."""
    name: Slot
    library: Slot
    if callee.label == "in_dll":
        if len(args) != 2:
            return
        library, name = args
    elif args and type(args[0]) is tuple and len(args[0]) == 2:
        name, library = args[0]
    else:
        return
    if type(name) is str and type(library) is Instance and "_handle" in library.attrs.entries:
        rt.call(rt.attribute(library, "__getitem__"), [name])


def comes_from_a_load(arg: Value) -> bool:
    """Tells whether the value is a loaded library, or the error of a failed load.

    Code that is given one may look up functions in the library, or raise the error again.
    """
    return type(arg) is Instance and (isinstance(arg.payload, Load) or "_handle" in arg.attrs.entries)


def _escape(rt: Runtime, callee: Unknown, arg: Slot, *, decorating: bool) -> None:
    """Records that unknown code has got hold of a value, and may call it, load the file that it names, or change it."""
    if type(arg) is Choice:
        for leaf in arg.leaves():
            _escape(rt, callee, leaf, decorating=decorating)
    elif isinstance(arg, Callback) and rt.can_load(arg):
        _may_call_back(rt, callee, arg, decorating=decorating)
    elif isinstance(arg, str | Instance) and (callee.origin is Origin.NATIVE or callee.needs):
        may_load_path(rt, callee, arg)
    elif isinstance(arg, tuple | List | Dict):
        for slot in islice(_possible_callbacks(arg), _ITEMS_LOOKED_AT):
            if isinstance(slot, Function | Bound | Builtin):
                _escape(rt, callee, slot, decorating=decorating)

    # Whatever else the callee does, it may add items or attributes.
    if type(arg) is List and (callee.needs or callee.origin is Origin.STANDARD):
        end = len(arg.items)
        rt.store.splice(arg, end, end, [summary_item(rt, callee)])
    elif type(arg) is Dict and (callee.needs or "__name__" in arg.entries):
        rt.store.open(arg, callee)
    elif isinstance(arg, Module | Instance) or (type(arg) is Class and not arg.builtin):
        rt.store.open(arg.attrs, callee)


def _possible_callbacks(container: tuple[Slot, ...] | List | Dict) -> Iterable[Slot]:
    """Returns the items of a container that unknown code might call."""
    if isinstance(container, tuple):
        return container
    if isinstance(container, List):
        return container.items
    if "__name__" in container.entries:
        # This is `globals()`, which is passed in order to be filled, and not to have its functions called.
        return ()
    return container.entries.values()


def _may_call_back(rt: Runtime, callee: Unknown, callback: Callback, *, decorating: bool) -> None:
    """Runs, under a doubt, a callback that can reach the loader and that unknown code was given."""
    if callee.needs:
        # Parsing the callee's module will tell what really happens.
        rt.want(callee.needs)
        return
    receiver = f"`{callee.label}`" if callee.label else "unknown code"
    why = Unknown(f"code that is handed to {receiver}")
    is_plain_class = type(callback) is Class and not callback.loads
    is_plain_instance = type(callback) is Instance and WRAPPER not in callback.cls.mro
    if is_plain_class or is_plain_instance:
        # There is no telling which of its methods would be called.
        rt.gap(Effect.ANYTHING, why.reason)
        return
    argument_count = _required_argument_count(callback)
    doubt = rt.doubt("whether it runs", why, unlikely=decorating or argument_count > 0)
    run: Callable[[], Slot] = partial(call, rt, callback, [why] * argument_count)
    if doubt.unlikely:
        # An error in a call that is probably never made must not end the process.
        run = partial(absent_if_raises, rt, BaseException, run)
    rt.flow.when(doubt, run)


def _required_argument_count(callback: Callback) -> int:
    """Returns how many more positional arguments the callback needs. A model is taken to need one in all."""
    function: Value = callback
    given = 0
    if type(callback) is Bound:
        function = callback.function
        given = len(callback.args)
    required = 1
    if type(function) is Function:
        signature = function.node.args
        required = len(signature.posonlyargs) + len(signature.args) - len(signature.defaults)
    return max(required - given, 0)


def may_load_path(rt: Runtime, callee: Unknown, arg: Value) -> None:
    """Records a gap if unknown code is given the absolute path of a library, or of a folder that holds one."""
    if not (isinstance(arg, str | bytes) or special_method(rt, arg, "__fspath__")):
        return
    files = rt.files
    place = path(rt, arg)
    if not isinstance(place, str) or len(place) >= _MAX_PATH_LENGTH or not has_root(rt.target.platform, place):
        return
    names = files.entries(place) if files.get(place) is None else [place]
    if any(map(rt.target.platform.binary_names.search, names)):
        about = unknown(callee)
        about.prefix = files.absolute(place)
        rt.gap(Effect.LIBRARY, f"what `{callee.label or 'a call'}` does with a library's path", about)
