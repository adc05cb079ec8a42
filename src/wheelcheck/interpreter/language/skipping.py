"""This module skips calls and loops that cannot reach the loader, once a statement has used up its small allowance.

Some packages spend seconds at import time on work that decides no load, such as arithmetic on physical units:

    newton = kilogram * meter / second ** 2

When the allowance is gone, the next call here is not run. Its result, and everything that it might have changed,
becomes an unknown that names this module in its `needs`. If a verdict turns out to hang on such an unknown, the
replay starts again, and the module gets full fuel. So skipping can cost a round, but does not decide a verdict.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence

from wheelcheck.interpreter.language.containers import forget_items
from wheelcheck.interpreter.language.errors import may_raise
from wheelcheck.interpreter.language.footprint import Footprint
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.values import (
    ABSENT,
    OTHERS,
    SCALARS,
    Choice,
    Dict,
    Function,
    Instance,
    List,
    Slot,
    Unknown,
    Value,
    unknown,
)

_IMPORT_HOOKS = ("__getattr__", "find_spec", "find_module")
"""The import system calls these, and their answers decide whether a module is missing."""


def skip_call(rt: Runtime, function: Function, args: Sequence[Value]) -> Unknown | None:
    """Returns the unknown result of the call, or None if it must run."""
    name = getattr(function.node, "name", "")
    if name in _IMPORT_HOOKS or not _may_skip(rt):
        return None
    footprint = Footprint(rt)
    footprint.add_values([function, *args])
    why = _skip(rt, footprint)
    if why and name == "__init__" and args and type(args[0]) is Instance:
        for attribute in sorted(footprint.initial_attributes):
            _forget(rt, args[0].attrs, attribute, why)
    return why


def skip_iterations(rt: Runtime, loop: ast.For | ast.While, frame: Frame, values: Value = None) -> Unknown | None:
    """Returns an unknown that stands for the remaining iterations of the loop, or None if they must run."""
    if not _may_skip(rt) or frame.suspends or frame.redirected:
        return None
    footprint = Footprint(rt)
    footprint.add_statement(loop, frame.code, frame.locals)
    footprint.add_values([values])
    return _skip(rt, footprint)


def cut_short(rt: Runtime, statement: ast.stmt, frame: Frame) -> None:
    """Makes unknown all that a top-level statement might still have changed when it was stopped."""
    file = frame.code.file
    assert file is not None
    rt.fuel.starved.add(file)
    why = Unknown(f"what {file.name} computes", frozenset({file}))
    footprint = Footprint(rt)
    with rt.fuel.statement():
        footprint.add_statement(statement, frame.code, frame.locals)
        if not footprint.matters:
            forget_effects(rt, footprint, why)
        else:
            # The footprint is incomplete. As after outlining, other modules keep their values, and this one does not.
            for namespace, name in footprint.variables:
                _forget(rt, namespace, name, why)
            for key, value in list(frame.locals.entries.items()):
                if isinstance(key, str) and not key.startswith("__") and type(value) in SCALARS:
                    _forget(rt, frame.locals, key, why)
    rt.store.open(frame.locals, why)


def _may_skip(rt: Runtime) -> bool:
    for frame in reversed(rt.frames):
        node = frame.function.node if frame.function else frame.statement
        if node and rt.may_load(node, frame.code.file):
            return False
        if frame.module:
            # After a search in vain, any code may be what gives up.
            return all(search.found for search in rt.searches[frame.marks[0] :])
    return False


def _skip(rt: Runtime, footprint: Footprint) -> Unknown | None:
    file = rt.fuel.sparing
    if footprint.matters or file is None:
        return None
    rt.fuel.starved.add(file)
    why = Unknown(f"what {file.name} computes", frozenset({file, *footprint.needs}))
    forget_effects(rt, footprint, why)
    may_raise(rt, why)
    return why


def forget_effects(rt: Runtime, footprint: Footprint, why: Unknown) -> None:
    """Makes unknown all that code with this footprint might have changed."""
    for namespace, name in footprint.variables:
        _forget(rt, namespace, name, why)
    # Inner containers come first, so that an outer one can drop those that have become empty.
    for container in reversed(footprint.containers):
        if isinstance(container, List):
            forget_items(rt, container, why)
        else:
            _forget_entries(rt, container, why)
    for attributes in footprint.objects:
        _forget_attributes(rt, attributes, footprint.assigned_attributes, why)


def _forget(rt: Runtime, table: Dict, key: Value, why: Unknown) -> None:
    """Makes a slot unknown. An object stays as one possibility, so that a later call of it is still followed."""
    old = rt.store.get(table, key)
    if type(old) in (Unknown, Choice) and why.needs and why.needs <= unknown(old).needs:
        return
    if old is ABSENT or type(old) in SCALARS:
        rt.store.put(table, key, unknown(why))
    elif type(old) is Unknown:
        rt.store.put(table, key, unknown(why, old))
    else:
        rt.store.put(table, key, Choice(rt.doubt("whether a value is replaced", why), unknown(why), old))


def _forget_entries(rt: Runtime, table: Dict, why: Unknown) -> None:
    """An open table may hold any key, so entries that say nothing more are dropped, and need not be seen again."""
    for key, value in list(table.entries.items()):
        if key is OTHERS:
            continue
        if _holds_no_object(value):
            rt.store.put(table, key, ABSENT)
        else:
            _forget(rt, table, key, why)
    rt.store.open(table, why)


def _holds_no_object(slot: Slot) -> bool:
    if type(slot) is Choice:
        return all(map(_holds_no_object, slot.leaves()))
    if type(slot) is Instance and slot.cls.builtin and type(slot.wrapped) is Dict:
        slot = slot.wrapped
    if type(slot) is Dict:
        return slot.entries.keys() == {OTHERS}
    return slot is ABSENT or type(slot) in SCALARS or type(slot) is Unknown


def _forget_attributes(rt: Runtime, attributes: Dict, names: set[str], why: Unknown) -> None:
    for name in sorted(names.intersection(attributes.entries)):
        _forget(rt, attributes, name, why)
    if not names.issubset(attributes.entries):
        rt.store.open(attributes, why)
