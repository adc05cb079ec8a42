"""This module replays a wheel, and replays it again while the verdict depends on a module that was only outlined."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from wheelcheck.interpreter.interpreter import Interpreter
from wheelcheck.loader.start import new_process
from wheelcheck.loader.trace import Trace
from wheelcheck.machine.machine import Machine
from wheelcheck.pysource.relevance import Relevance
from wheelcheck.pysource.sources import Sources
from wheelcheck.replay import listing_order
from wheelcheck.replay.recording import Recording
from wheelcheck.replay.refinement import refine
from wheelcheck.replay.scenarios import Recorder

_ROUNDS_BEFORE_PARSING_ALL = 24
_RECURSION_LIMIT = 6_000

Judge = Callable[[Recording], Trace]


class _NewRoundError(Exception):
    """This restarts the replay when more modules need parsing, which is cheaper than finishing the round first."""


class Replayer:
    """A replayer holds what replays can share: the sources, and which modules the last wheel needed."""

    exhaustive = False
    """This makes it parse every module that is imported. That is slow, and the tests hold the usual way equal to it."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._last: Relevance | None = None

    def replay(self, machine: Machine, judge: Judge, *, only: Sequence[str] = (), first: Sequence[str] = ()) -> Trace:
        """Return what `judge` makes of the recording. See `Recorder.record` for `only` and `first`."""
        self.sources.survey(machine.subject)
        relevance = self._relevance_on(machine)
        with _deep_recursion():
            rt, trace = _until_settled(machine, relevance, judge, only, first)
            if listing_order.loads_follow_listing(rt, trace):
                _, reverse = _until_settled(machine, relevance, judge, only, first, reverse_listings=True)
                trace = listing_order.with_failures_in_reverse(trace, reverse)
        self.sources.save()
        return trace

    def _relevance_on(self, machine: Machine) -> Relevance:
        if self._last is None or not self._last.serves(machine):
            relevance = Relevance(machine, self.sources, exhaustive=self.exhaustive)
            if self._last:
                relevance.inherit(self._last)
            self._last = relevance
        return self._last


def _until_settled(
    machine: Machine,
    relevance: Relevance,
    judge: Judge,
    only: Sequence[str],
    first: Sequence[str],
    *,
    reverse_listings: bool = False,
) -> tuple[Interpreter, Trace]:
    """Replay until no more modules need parsing or fuel, and return the last round."""
    passed_over: set[object] = set()
    rounds = 0
    while True:
        # Each round parses at least one more module. A long chain of them is cut short by parsing all.
        rounds += 1
        relevance.exhaustive |= rounds > _ROUNDS_BEFORE_PARSING_ALL
        rt = Interpreter(new_process(machine), relevance, passed_over)
        rt.listings.is_reversed = reverse_listings
        try:
            recording = Recorder(rt, partial(_restart_if_refined, rt, judge)).record(only, first)
        except _NewRoundError:
            continue
        trace = judge(recording)
        if not refine(rt, trace, recording, is_finished=True):
            return rt, trace


def _restart_if_refined(rt: Interpreter, judge: Judge, recording: Recording) -> None:
    if refine(rt, judge(recording), recording, is_finished=False):
        raise _NewRoundError


@contextmanager
def _deep_recursion() -> Iterator[None]:
    """Each level of a chain of imports takes several of the host's frames."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
