"""This module models threads, thread pools and event loops, as far as start-up code waits for them.

Nothing runs in parallel here. A thread runs at once when it is started, under the doubt that it finishes in time,
and joining it lifts that doubt. A task of a pool runs when the program waits for it.
"""

from __future__ import annotations

from functools import partial

from wheelcheck.interpreter.language.classes import OBJECT, method, model_class
from wheelcheck.interpreter.language.containers import or_else
from wheelcheck.interpreter.language.errors import absent_if_raises
from wheelcheck.interpreter.language.protocols import all_items, for_item, items, pairs
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    Bound,
    Class,
    Dict,
    Instance,
    Keywords,
    List,
    Takes,
    Unknown,
    Value,
    unknown,
    value_of,
)
from wheelcheck.interpreter.stdlib.exports import Exports
from wheelcheck.loader.doubts import Doubt

ANYTHING = Takes.ANYTHING
_THREAD = model_class("Thread")
_POOL = model_class("ThreadPoolExecutor")
_FUTURE = model_class("Future")
_LOCK = model_class("lock")

threading = Exports()
futures = Exports()
asyncio = Exports()
MODULES = {"threading": threading, "concurrent.futures": futures, "asyncio": asyncio}

# threading.

threading.classes(_THREAD)
threading.function("Lock", "RLock")(lambda rt: Instance(_LOCK))
threading.computed(local=lambda rt: Class("local", (OBJECT,)))
method(_LOCK, "__exit__", takes=ANYTHING)(lambda rt, self, *error: None)
method(_LOCK, "acquire", "release", "__enter__", takes=ANYTHING)(lambda rt, self, *args, **options: True)


@method(_THREAD, "__init__", takes=ANYTHING)
def _init_thread(
    rt: Runtime,
    self: Value,
    group: Value = None,
    target: Value = None,
    name: Value = None,
    args: Value = (),
    kwargs: Value = None,
    **options: Value,
) -> Value:
    positional = all_items(rt, args)
    if isinstance(positional, Unknown):
        positional = [positional]
    keywords: Keywords = {}
    if type(kwargs) is Dict:
        for key, slot in pairs(rt, kwargs):
            if isinstance(key, str):
                keywords[key] = value_of(slot)
    if target is not None:
        target = Bound(target, *positional, keywords=keywords)
    rt.set_attribute(self, "_target", target)
    return None


@method(_THREAD, "run")
def _run_thread(rt: Runtime, self: Value) -> Value:
    target = rt.attribute(self, "_target")
    if target is None:
        return None
    return rt.call(target)


@method(_THREAD, "start")
def _start(rt: Runtime, self: Value) -> Value:
    """Run the thread under a doubt, which becomes its payload. A thread that cannot reach the loader is not run."""
    run = rt.attribute(self, "run")
    if type(self) is Instance and (rt.can_load(run) or rt.can_load(rt.attribute(self, "_target"))):
        has_run = rt.doubt("whether a thread has run by then")
        self.payload = has_run
        # An error ends only the thread.
        rt.flow.when(has_run, lambda: absent_if_raises(rt, BaseException, partial(rt.call, run)))
    return None


@method(_THREAD, "join")
def _join(rt: Runtime, self: Value, timeout: Value = None) -> Value:
    if type(self) is Instance and isinstance(self.payload, Doubt) and timeout is None:
        rt.store.conclude(self.payload)
    return None


# concurrent.futures.

futures.classes(_POOL)
method(_POOL, "__init__", takes=ANYTHING)(lambda rt, self, *args, **options: rt.set_attribute(self, "_tasks", List()))
method(_POOL, "__enter__")(lambda rt, self: self)


@method(_POOL, "submit", takes=ANYTHING)
def _submit(rt: Runtime, self: Value, function: Value, /, *args: Value, **keywords: Value) -> Value:
    future = Instance(_FUTURE, _call=Bound(function, *args, keywords=keywords))
    tasks = rt.attribute(self, "_tasks")
    rt.call(rt.attribute(tasks, "append"), [future])
    return future


@method(_POOL, "map", takes=ANYTHING)
def _map(rt: Runtime, self: Value, function: Value, *iterables: Value, **options: Value) -> Value:
    """Submit every task now, and return an iterator that waits for each in turn."""
    builtin_map = value_of(rt.builtin("map"))
    submit = Bound(rt.attribute(self, "submit"), function)
    submitted = List(items(rt, rt.call(builtin_map, [submit, *iterables])))
    return rt.call(builtin_map, [rt.attribute(_FUTURE, "result"), submitted])


@method(_FUTURE, "result", takes=ANYTHING)
def _result(rt: Runtime, self: Value, timeout: Value = None) -> Value:
    """Return the task's result, and run the task first if it has not run yet."""
    if type(self) is not Instance:
        return unknown(self)
    earlier = rt.store.get(self.attrs, "_result")
    result = or_else(rt, earlier, partial(rt.call, rt.attribute(self, "_call")))
    rt.store.put(self.attrs, "_result", result)
    return result


@method(_POOL, "shutdown", "__exit__", takes=ANYTHING)
def _shutdown(rt: Runtime, self: Value, *args: Value, **options: Value) -> Value:
    """Run the tasks that are left. Their errors are lost, since nothing asks for their results."""
    for task in items(rt, rt.attribute(self, "_tasks")):
        for_item(rt, task, lambda future: absent_if_raises(rt, BaseException, partial(_result, rt, future)))
    return None


# asyncio.


@asyncio.function("run")
def _run_coroutine(rt: Runtime, main: Value, **options: Value) -> Value:
    """Run a coroutine, which the interpreter represents as a call that has not been made yet."""
    if type(main) is not Bound:
        return unknown(main)
    return rt.call(main)
