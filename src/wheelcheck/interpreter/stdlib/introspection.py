"""This module models frame objects and `inspect`, which start-up code mostly uses to find its own file.

The payload of a frame object is the interpreter's stack up to that frame, with the innermost frame last.
"""

from __future__ import annotations

from wheelcheck.interpreter.language.classes import attribute, is_a, model_class
from wheelcheck.interpreter.language.containers import get_item
from wheelcheck.interpreter.language.protocols import summary_item
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.values import (
    Class,
    Dict,
    Function,
    Instance,
    Keywords,
    List,
    Module,
    Slot,
    Takes,
    Unknown,
    Value,
    unknown,
    value_of,
)
from wheelcheck.interpreter.stdlib.exports import Exports, record

_FRAME = model_class("frame")
inspect = Exports()
MODULES = {"inspect": inspect}

# Frame objects.


def _frame_object(rt: Runtime, stack: list[Frame]) -> Value:
    """Return the object for the innermost frame of the stack, or an unknown if the stack is empty."""
    if not stack:
        return Unknown("the frames of the program that imports it")
    frame = stack[-1]
    file = value_of(rt.store.get(frame.code.globals, "__file__"))
    name = value_of(rt.store.get(frame.function.attrs, "__name__")) if frame.function else "<module>"
    code = Instance(model_class("code"), co_filename=file, co_name=name)
    return Instance(
        _FRAME, stack, f_code=code, f_globals=frame.code.globals, f_locals=frame.locals, f_lineno=frame.line
    )


def _callers(stack: list[Frame]) -> list[Frame]:
    """Return the stack without its innermost frame.

    Nothing is left after a module's frame, because the next frames are the import system's, which are unknown.
    """
    if not stack or stack[-1].module:
        return []
    return stack[:-1]


@attribute(_FRAME, "f_back")
def _calling_frame(rt: Runtime, self: Value) -> Value:
    if type(self) is Instance and isinstance(self.payload, list):
        return _frame_object(rt, _callers(self.payload))
    return _frame_object(rt, [])


@inspect.function("currentframe")
def frame_at(rt: Runtime, depth: Value = 0) -> Value:
    """Return `sys._getframe(depth)`."""
    if not isinstance(depth, int):
        return _frame_object(rt, [])
    stack = rt.frames.copy()
    for _ in range(min(depth, len(stack))):
        stack = _callers(stack)
    return _frame_object(rt, stack)


# inspect.

inspect.function("isclass")(lambda rt, value: type(value) is Class)
inspect.function("ismodule")(lambda rt, value: type(value) is Module)
inspect.function("isfunction")(lambda rt, value: type(value) is Function)
# These only look at their arguments. Without a model, they would be taken to call or change them.
inspect.function("signature", "getdoc", "getmembers", takes=Takes.ANYTHING)(lambda rt, *args, **options: unknown(*args))


@inspect.function("getfile", "getsourcefile", "getabsfile")
def _file_of(rt: Runtime, value: Value) -> Value:
    if is_a(value, _FRAME):
        value = rt.attribute(value, "f_globals")
    elif type(value) is Class:
        value = value_of(rt.store.get(rt.python.modules, rt.attribute(value, "__module__")))

    if type(value) is Function:
        namespace = value.code.globals
    elif type(value) is Module:
        namespace = value.attrs
    elif type(value) is Dict:
        namespace = value
    else:
        return unknown(value)
    return value_of(rt.store.get(namespace, "__file__"))


@inspect.function("getmodule")
def _module_of(rt: Runtime, value: Value) -> Value:
    namespace = value
    if is_a(value, _FRAME):
        namespace = rt.attribute(value, "f_globals")
    elif type(value) is Function:
        namespace = value.code.globals
    if type(namespace) is not Dict:
        return unknown()
    return value_of(rt.store.get(rt.python.modules, get_item(rt, namespace, "__name__")))


def _location_fields(rt: Runtime, frame: Value) -> Keywords:
    name = rt.attribute(rt.attribute(frame, "f_code"), "co_name")
    return {"filename": _file_of(rt, frame), "lineno": rt.attribute(frame, "f_lineno"), "function": name}


@inspect.function("getframeinfo")
def _frame_info(rt: Runtime, frame: Value, context: Value = 1) -> Value:
    return record(**_location_fields(rt, frame), code_context=unknown(), index=unknown())


@inspect.function("stack")
def _stack(rt: Runtime, context: Value = 1) -> Value:
    rows: list[Slot] = []
    frame = frame_at(rt)
    while is_a(frame, _FRAME):
        rows.append(record(frame=frame, **_location_fields(rt, frame)))
        frame = frame_at(rt, len(rows))
    # At least one unknown frame follows, and perhaps more.
    return List([*rows, frame, summary_item(rt, unknown(frame))])
