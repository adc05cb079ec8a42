"""This module runs the body of a module, one top-level statement at a time."""

from __future__ import annotations

import ast
from contextlib import suppress
from functools import partial

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.execute import block
from wheelcheck.interpreter.language.flow import OutOfFuelError, PathEndedError
from wheelcheck.interpreter.language.footprint import OUTSIDE_WORLD, Footprint
from wheelcheck.interpreter.language.fuel import Allowance, NotNeededError
from wheelcheck.interpreter.language.runtime import Frame, Runtime, SearchKind
from wheelcheck.interpreter.language.skipping import cut_short, forget_effects
from wheelcheck.interpreter.language.values import Code, Dict, Module, Unknown
from wheelcheck.loader.faults import Absence, Fault, FaultKind
from wheelcheck.loader.gaps import Effect
from wheelcheck.pysource.parsing import Parsed, Unparsed
from wheelcheck.pysource.relevance import Relevance

_RECENT_STATEMENTS = 3
_STEERING = OUTSIDE_WORLD | {"sys", "__path__"}
_WORDS_THAT_MATTER = frozenset({"import", "import_module", "__import__", "raise", "environ", "putenv"})


def run_body(
    rt: Runtime, relevance: Relevance, module: Module, parsed: Parsed, namespace: Dict, *, lenient: bool, outlined: bool
) -> None:
    """Runs the statements. Each has fuel of its own, so that a runaway one costs only itself.

    `lenient` goes on with the next statement after an error that ends the process, so that one run shows every fault.
    """
    frame = Frame(Code(module.file, parsed.lines, namespace), namespace)
    frame.module = module
    frame.outlined = outlined
    frame.scope = rt.flow.enter()
    height = len(rt.frames)
    marks = [len(rt.searches)]
    rt.frames.append(frame)
    rt.fuel.grant(len(parsed.lines))
    allowance = None
    if module.file and not outlined and not rt.gets_full_fuel(module.file):
        allowance = Allowance(module.file)
    try:
        for node in parsed.statements():
            marks.append(len(rt.searches))
            frame.statement = node
            frame.marks = (marks[0], marks[-_RECENT_STATEMENTS:][0])
            with rt.fuel.statement(allowance, partial(_is_needed, rt, relevance, node, frame)):
                _run_statement(rt, node, frame, lenient=lenient)
    except PathEndedError:
        pass
    finally:
        del rt.frames[height:]
    rt.flow.close(frame.scope)


def _is_needed(rt: Runtime, relevance: Relevance, statement: ast.stmt, frame: Frame) -> bool:
    """Tells whether a costly statement must run to its end, because it may import, load, raise or steer a search.

    Any other statement would not run at all if its module were outlined, so it can be stopped.
    """
    file = frame.code.file
    if file is None or file in relevance.tracer.acting or loads.just_failed(rt):
        return True
    calls = []
    pending: list[ast.AST] = [statement]
    for node in pending:
        if isinstance(node, ast.Import | ast.ImportFrom | ast.Raise | ast.Assert):
            return True
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            pending += [*node.decorator_list, node.args]
            continue
        if isinstance(node, ast.Name | ast.Attribute) and not _STEERING.isdisjoint(ast.unparse(node).split(".")):
            return True
        if isinstance(node, ast.Call):
            calls.append(ast.unparse(node.func))
        pending += ast.iter_child_nodes(node)
    return rt.may_load(statement, file) or relevance.calls_matter(file, calls)


def _run_statement(rt: Runtime, node: ast.stmt, frame: Frame, *, lenient: bool) -> None:
    if isinstance(node, Unparsed):
        frame.line = node.lineno
        _skip_unparsed(rt, node, frame)
        return
    height, searches, scope = len(rt.frames), len(rt.searches), rt.flow.enter()
    pending = rt.flow.pending()
    try:
        try:
            for _ in block(rt, [node], frame):
                pass
        except PathEndedError:
            pass
        rt.flow.close(scope)
    except (OutOfFuelError, RecursionError) as error:
        del rt.frames[height:]
        frame.loops.clear()
        rt.flow.abandon(scope, pending)
        if isinstance(error, NotNeededError):
            cut_short(rt, node, frame)
        else:
            _give_up_on(rt, node, frame)
    except PathEndedError:
        if not (lenient and rt.flow.died and not rt.process.path_condition):
            raise
        rt.flow.revive()
        ends = [search for search in rt.searches[searches:] if search.way is SearchKind.END]
        is_blamed = any(search.way is SearchKind.END and search.found for search in rt.searches)
        if is_blamed or not ends:
            rt.store.open(frame.locals, Unknown("code that the real process does not reach"))
        else:
            _leave_out(rt, node, frame, f"code that raises {ends[0].path}")


def _give_up_on(rt: Runtime, node: ast.stmt, frame: Frame) -> None:
    """The statement has run out of fuel, so what the rest of it would have written is not known."""
    what, footprint = "code that runs for too long to follow", Footprint(rt)
    with rt.fuel.statement(), suppress(OutOfFuelError):
        footprint.add_statement(node, frame.code, frame.locals)
        forget_effects(rt, footprint, Unknown(what))
    _leave_out(rt, node, frame, what, calls_import=footprint.imports_more)


def _leave_out(rt: Runtime, node: ast.stmt, frame: Frame, what: str, *, calls_import: bool = False) -> None:
    """Notes that the rest of this statement did not run."""
    may_load = rt.may_load(node, frame.code.file)
    holds_import = any(isinstance(part, ast.Import | ast.ImportFrom) for part in ast.walk(node))
    imports = (holds_import or calls_import) and not isinstance(node, ast.ImportFrom)
    _note_gap(rt, frame, what, matters=may_load or imports)


def _skip_unparsed(rt: Runtime, node: Unparsed, frame: Frame) -> None:
    for name in sorted(node.assigned):
        if name in frame.locals.entries:
            rt.store.put(frame.locals, name, Unknown(node.reason))
    if node.words is None or not node.words.isdisjoint(_WORDS_THAT_MATTER):
        matters = True
    else:
        matters = rt.may_load(node, frame.code.file)
    _note_gap(rt, frame, node.reason, matters=matters)


def _note_gap(rt: Runtime, frame: Frame, what: str, *, matters: bool) -> None:
    """Code that did not run may have bound any name. If it could load or import, the wheel is not proven."""
    rt.gap(Effect.ANYTHING if matters else Effect.NONE, what)
    rt.store.open(frame.locals, Unknown(what))
    if matters and rt.machine.is_own(frame.code.file):
        doubts = frozenset({rt.process.gaps[-1].doubt})
        loads.record(rt, Fault(FaultKind.NOT_FOUND, "", (), detail=Absence.UNFOLLOWED, doubts=doubts))
