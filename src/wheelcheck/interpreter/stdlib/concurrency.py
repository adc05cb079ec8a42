"""Threads, pools and event loops, as far as start-up code waits for them."""

from __future__ import annotations

from functools import partial

from wheelcheck.interpreter.language.classes import OBJECT, method, model_class
from wheelcheck.interpreter.language.containers import or_else
from wheelcheck.interpreter.language.errors import unless
from wheelcheck.interpreter.language.protocols import exact, for_item, items, pairs
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    Bound,
    Class,
    Dict,
    Instance,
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
_THREAD, _POOL, _FUTURE, _LOCK = map(model_class, ("Thread", "ThreadPoolExecutor", "Future", "lock"))
threading, futures, asyncio = Exports(), Exports(), Exports()
MODULES = {"threading": threading, "concurrent.futures": futures, "asyncio": asyncio}

# A thread runs when it is started, under the doubt that it gets there in time. Joining it lifts the doubt.

threading.classes(_THREAD)
threading.function("Lock", "RLock")(lambda rt: Instance(_LOCK))
threading.computed(local=lambda rt: Class("local", (OBJECT,)))
method(_LOCK, "__exit__", takes=ANYTHING)(lambda rt, self, *error: None)
method(_LOCK, "acquire", "release", "__enter__", takes=ANYTHING)(lambda rt, self, *args, **options: True)


@method(_THREAD, "__init__", takes=ANYTHING)
def _new_thread(
    rt: Runtime,
    self: Value,
    group: Value = None,
    target: Value = None,
    name: Value = None,
    args: Value = (),
    kwargs: Value = None,
    **options: Value,
) -> Value:
    given = exact(rt, args)
    named = {
        key: value_of(item) for key, item in (pairs(rt, kwargs) if type(kwargs) is Dict else ()) if isinstance(key, str)
    }
    call = Bound(target, *([given] if isinstance(given, Unknown) else given), keywords=named)
    rt.set_attribute(self, "_target", None if target is None else call)
    return None


@method(_THREAD, "run")
def _run_thread(rt: Runtime, self: Value) -> Value:
    target = rt.attribute(self, "_target")
    return None if target is None else rt.call(target)


@method(_THREAD, "start")
def _start(rt: Runtime, self: Value) -> Value:
    run = rt.attribute(self, "run")
    if type(self) is Instance and (rt.can_load(run) or rt.can_load(rt.attribute(self, "_target"))):
        self.payload = doubt = rt.doubt("whether a thread has run by then")
        # An error ends only the thread.
        rt.flow.when(doubt, partial(unless, rt, BaseException, partial(rt.call, run)))
    return None


@method(_THREAD, "join")
def _join(rt: Runtime, self: Value, timeout: Value = None) -> Value:
    if type(self) is Instance and isinstance(self.payload, Doubt) and timeout is None:
        rt.store.conclude(self.payload)
    return None


# A pool's task runs when it is waited for.

futures.classes(_POOL)
method(_POOL, "__init__", takes=ANYTHING)(lambda rt, self, *args, **options: rt.set_attribute(self, "_tasks", List()))
method(_POOL, "__enter__")(lambda rt, self: self)


@method(_POOL, "submit", takes=ANYTHING)
def _submit(rt: Runtime, self: Value, function: Value, /, *args: Value, **keywords: Value) -> Value:
    future = Instance(_FUTURE, _call=Bound(function, *args, keywords=keywords))
    rt.call(rt.attribute(rt.attribute(self, "_tasks"), "append"), [future])
    return future


@method(_POOL, "map", takes=ANYTHING)
def _map(rt: Runtime, self: Value, function: Value, *columns: Value, **options: Value) -> Value:
    rows = rt.call(value_of(rt.builtin("map")), [Bound(rt.attribute(self, "submit"), function), *columns])
    return rt.call(value_of(rt.builtin("map")), [rt.attribute(_FUTURE, "result"), List(items(rt, rows))])


@method(_FUTURE, "result", takes=ANYTHING)
def _result(rt: Runtime, self: Value, timeout: Value = None) -> Value:
    if type(self) is not Instance:
        return unknown(self)
    value = or_else(rt, rt.store.get(self.attrs, "_result"), partial(rt.call, rt.attribute(self, "_call")))
    rt.store.put(self.attrs, "_result", value)
    return value


@method(_POOL, "shutdown", "__exit__", takes=ANYTHING)
def _shut_down(rt: Runtime, self: Value, *args: Value, **options: Value) -> Value:
    for task in items(rt, rt.attribute(self, "_tasks")):
        for_item(rt, task, lambda future: unless(rt, BaseException, partial(_result, rt, future)))
    return None


# A coroutine is a call that has not been made yet.
asyncio.function("run")(lambda rt, main, **options: rt.call(main) if type(main) is Bound else unknown(main))
