"""Machines, and traces that are put together without a replay, for tests of the rules."""

from contextlib import contextmanager

from wheelcheck.context.resources import Resources
from wheelcheck.context.targets import targets_of
from wheelcheck.loader.trace import Load, LoadKind, Request, Trace
from wheelcheck.machine.machine import Machine, Setup


@contextmanager
def machine_with(project, wheel, *dependencies, **setup):
    """Install these wheels in a modelled machine, without resolving anything."""
    with Resources(project.environment(), None) as resources:
        subject, *others = (resources.shelf.open(path) for path in (wheel, *dependencies))
        (target,) = targets_of(resources, subject)
        yield Machine(Setup(target, subject, others, **setup), resources.facts)


def installed(machine, name):
    """Return the file that has this name in its wheel."""
    for distribution in machine.distributions:
        for file in distribution.files:
            if file.name == name:
                return file
    raise LookupError(name)


def load_of(root, *faults, how=LoadKind.IMPORT, links=(), doubts=(), **request):
    return Load(Request(root.name, how, **request), root, tuple(links), faults, frozenset(doubts))


def trace_of(*loads, products=()):
    return Trace(loads=loads, names_asked=frozenset(), products=frozenset(products), entries=(), gaps=())
