"""Making a module's object, and loading an extension module into one."""

from __future__ import annotations

from wheelcheck.interpreter.language import loads
from wheelcheck.interpreter.language.errors import exception
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import List, Module, Origin, Unknown
from wheelcheck.loader.faults import Fault, Kind
from wheelcheck.machine.distribution import File
from wheelcheck.pysource.finder import Found


def create_module(rt: Runtime, name: str, found: Found) -> Module:
    module = Module(name, found.file)
    entries = module.attrs.entries
    entries["__package__"] = name if found.folders else name.rpartition(".")[0]
    entries["__file__"] = rt.files.path_of(found.file) if found.file else None
    entries["__doc__"] = Unknown("a docstring")
    if found.folders:
        entries["__path__"] = List(found.folders)
    return module


def load_extension(rt: Runtime, module: Module, place: str) -> None:
    root = loads.load_or_raise(rt, rt.process.extension_request(place), ImportError).root
    rt.store.open(module.attrs, Unknown(f"native code in {module.name}", origin=Origin.NATIVE))
    leaf = module.name.rpartition(".")[2]
    if isinstance(root, File) and (binary := rt.machine.binary(root)) and not binary.is_module(leaf):
        fault = Fault(Kind.NO_ENTRY, root.basename, (), root, symbols=(f"PyInit_{leaf}",))
        loads.fault_or_raise(rt, fault, exception(ImportError, "dynamic module does not define module export function"))
