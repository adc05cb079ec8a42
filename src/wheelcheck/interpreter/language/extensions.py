"""This module makes the object for a module that was found, and loads an extension module into such an object."""

from __future__ import annotations

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.errors import exception
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import List, Module, Origin, Unknown
from wheelcheck.loader.faults import Fault, FaultKind
from wheelcheck.machine.distribution import File
from wheelcheck.pysource.finder import Found


def create_module(rt: Runtime, name: str, found: Found) -> Module:
    """Returns a module that has the attributes which the import system sets, and whose code has not run."""
    module = Module(name, found.file)
    entries = module.attrs.entries
    entries["__package__"] = name if found.folders else name.rpartition(".")[0]
    entries["__file__"] = rt.files.path_of(found.file) if found.file else None
    entries["__doc__"] = Unknown("a docstring")
    if found.folders:
        entries["__path__"] = List(found.folders)
    return module


def load_extension(rt: Runtime, module: Module, place: str) -> None:
    """Loads the extension at this path, and checks that it has the module's `PyInit_` function."""
    root = loads.load_or_raise(rt, rt.process.extension_request(place), ImportError).root
    rt.store.open(module.attrs, Unknown(f"native code in {module.name}", origin=Origin.NATIVE))
    if not isinstance(root, File):
        return
    short_name = module.name.rpartition(".")[2]
    binary = rt.machine.binary(root)
    if binary and not binary.is_module(short_name):
        fault = Fault(FaultKind.NO_ENTRY, root.basename, (), root, symbols=(f"PyInit_{short_name}",))
        loads.fault_or_raise(rt, fault, exception(ImportError, "dynamic module does not define module export function"))
