"""This module finds loads that work only if the file system lists a folder in alphabetical order.

    for path in glob.glob(HERE + "/lib*.so"):
        ctypes.CDLL(path)

If libb.so finds liba.so only because that is already loaded, this works on the packager's machine and fails on some
users'. So such a wheel is replayed once more, with every listing reversed.
"""

from __future__ import annotations

from wheelcheck.interpreter.interpreter import Interpreter
from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.trace import Load, LoadKind, Trace
from wheelcheck.machine.distribution import File

_ORDER = Doubt("the order in which the file system lists a folder, which the code does not sort")


def loads_follow_listing(rt: Interpreter, trace: Trace) -> bool:
    for load in trace.loads:
        if load.request.how is not LoadKind.LIBRARY or not isinstance(load.root, File):
            continue
        if rt.listings.led_to(rt.files.path_of(load.root)):
            return True
    return False


def with_failures_in_reverse(usual: Trace, reverse: Trace) -> Trace:
    """Returns the usual trace with the failures that only the reverse order has, each under a doubt."""
    known = {(fault.kind, fault.library) for load in usual.loads for fault in load.faults}
    added: list[Load] = []
    for load in reverse.loads:
        faults = [fault for fault in load.faults if fault.fatal and (fault.kind, fault.library) not in known]
        if faults:
            added.append(load._replace(faults=tuple(faults), condition=load.condition | {_ORDER}))
    return usual._replace(loads=(*usual.loads, *added))
