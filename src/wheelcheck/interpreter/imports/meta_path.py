"""This module asks the finders that code has put on `sys.meta_path` for a module that is not among the files."""

from __future__ import annotations

from wheelcheck.interpreter.language.protocols import items
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import ABSENT, Instance, Module, Unknown, Value, unknown, value_of
from wheelcheck.loader.gaps import Effect
from wheelcheck.pysource.finder import Found


def ask_finders(rt: Runtime, name: str, parent: Module | None) -> Found | Unknown | None:
    """Returns the file that a finder names, an unknown if it supplies the module itself, or None if none answers."""
    folders = value_of(rt.store.get(parent.attrs, "__path__")) if parent else None
    for finder in map(value_of, items(rt, rt.python.meta_path)):
        find_spec = rt.find_attribute(finder, "find_spec")
        if find_spec is ABSENT:
            continue
        spec = rt.call(value_of(find_spec), [name, folders, None])
        if spec is None:
            continue
        found = _plain_file(rt, spec)
        if found:
            return found
        rt.gap(Effect.NONE, f"an import hook supplies {name}")
        return unknown(spec, reason="an import hook")
    return None


def _plain_file(rt: Runtime, spec: Value) -> Found | None:
    """Returns the installed file that the spec names, if the spec leaves the loading to Python."""
    if type(spec) is not Instance or not spec.cls.builtin:
        return None
    loader = rt.store.get(spec.attrs, "loader")
    origin = rt.store.get(spec.attrs, "origin")
    file = rt.files.get(rt.process.absolute(origin)) if isinstance(origin, str) else None
    if file is None or type(loader) is not Instance or not loader.cls.builtin:
        return None
    if file.basename.startswith("__init__."):
        return Found(file, (rt.files.folder_of(file),))
    return Found(file)
