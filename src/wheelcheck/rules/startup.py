"""This module words the faults that Python code causes, such as an absent module or a search that finds nothing."""

from __future__ import annotations

from collections.abc import Callable

from packaging.utils import canonicalize_name

from wheelcheck.loader.faults import Absence, FaultKind
from wheelcheck.model import Remedy, SymptomDetail
from wheelcheck.quantities import counted
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import Words, name_of
from wheelcheck.systems.known_modules import distribution_for, is_of_known_distribution, is_of_some_python

_LEFT_OUT = Remedy("ship the library in the wheel, or require the package that holds it")


def _no_module(cause: Cause) -> Words:
    fault, source = cause.first.fault, cause.first.load.request.source
    name = fault.library
    who = source.file if source else "--import"
    seen = (SymptomDetail("users see", f"ModuleNotFoundError: No module named {name!r}"),)
    if fault.detail is Absence.NO_SUCH_NAME:
        package, _, member = name.rpartition(".")
        seen = (SymptomDetail("users see", f"ImportError: cannot import name {member!r} from {package!r}"),)
    if cause.first.code == "wrong-tag":
        target = cause.system.target
        message = f"{who} imports {name}, which the wheel has for only some platforms, and it is tagged for any"
        return Words(message, Remedy("build one wheel for each platform"), (*seen, ("lacks it", target.platform.name)))
    if fault.detail is Absence.STUB:
        message = f"the wheel has the type stubs of {name}, and neither that module nor any other native code"
        return Words(message, Remedy("build the extension into the wheel"))
    if fault.importer:
        who = f"{fault.importer.name}, as it starts,"
    if fault.detail is Absence.NOT_INSTALLED or "." not in name:
        return Words(f"{who} imports {name}, which is not installed", _how_to_supply(cause), seen)
    remedy = Remedy("build it into the wheel, or require the wheel that holds it; if it is optional, catch ImportError")
    return Words(f"{who} imports {name}, which its package lacks", remedy, seen)


def _how_to_supply(cause: Cause) -> Remedy:
    name, machine = cause.first.fault.library, cause.system.machine
    if cause.first.fault.detail is not Absence.NOT_INSTALLED:
        return Remedy("build it into the wheel, or require the package that holds it")
    if is_of_some_python(name) and not is_of_known_distribution(name):
        python = f"{machine.target.python_title} on {machine.target.platform.name}"
        return Remedy(f"the standard library of {python} has no {name}: import it only where it exists")
    package = distribution_for(name)
    if machine.setup.host:
        return Remedy(f"install the package that holds it, most likely {package}")
    metadata = (cause.first.owner or machine.subject).metadata
    for extra in sorted(metadata.extras, key=lambda extra: extra in ("all", "full")):
        added = set(metadata.requirements_for(frozenset({extra}))) - set(metadata.requirements_for(frozenset()))
        if package in [canonicalize_name(requirement.name) for requirement in added]:
            return Remedy(f"{package} comes only with the extra [{extra}]: require it always, or catch ImportError")
    return Remedy(
        f"require the package that holds it, most likely {package}; if users install that apart, pass --with {package}"
    )


def _no_function(cause: Cause) -> Words:
    fault, source = cause.first.fault, cause.first.load.request.source
    lacks = f"{name_of(cause, fault.file)} lacks {counted(len(cause.symbols), 'symbol')}"
    message = f"{lacks} that {source.file if source else 'Python code'} looks up"
    rows = (
        SymptomDetail("users see", f"AttributeError: {fault.symbols[0]}"),
        *(("wants", name) for name in cause.symbols[:5]),
    )
    remedy = Remedy("ship the version that the code was written for, or test for it with hasattr()")
    return Words(f"{message}: {cause.symbols[0]}", remedy, rows, headline=message)


def _not_found(cause: Cause) -> Words:
    fault, source = cause.first.fault, cause.first.load.request.source
    who = source.file if source else "the code"
    where = fault.library
    assert isinstance(fault.detail, Absence)
    unknown_path = f"{who} loads a library whose path is not known"
    if where != "*":
        unknown_path += f" ({where})"
    message = {
        Absence.PROBE: f"{who} looks for {where}, finds nothing, and gives up",
        Absence.LISTING: f"{who} looks for a library in {where}, finds none, and gives up",
        Absence.UNKNOWN_PATH: unknown_path,
        Absence.UNFOLLOWED: f"{who} may load a library in code that was not followed",
        Absence.RAISES: f"import {where} ends in an exception",
        Absence.NOTHING_NATIVE: "the wheel is tagged for a platform, and neither holds nor loads any native code",
    }[fault.detail]
    return Words(message, _LEFT_OUT)


def _no_folder(cause: Cause) -> Words:
    message = f"os.add_dll_directory() is given {cause.first.fault.library}, which does not exist"
    seen = SymptomDetail("users see", "FileNotFoundError: [WinError 2] The system cannot find the file specified")
    return Words(message, Remedy("ship the folder, or test that it exists first"), (seen,))


def _no_init_function(cause: Cause) -> Words:
    fault = cause.first.fault
    message = f"{name_of(cause, fault.file)} is imported, and does not export {fault.symbols[0]}"
    seen = SymptomDetail("users see", "ImportError: dynamic module does not define module export function")
    return Words(message, Remedy("give the file the name of the module that it defines"), (seen,))


WORDS_BY_KIND: dict[FaultKind, Callable[[Cause], Words]] = {
    FaultKind.NO_MODULE: _no_module,
    FaultKind.NO_FUNCTION: _no_function,
    FaultKind.NOT_FOUND: _not_found,
    FaultKind.NO_FOLDER: _no_folder,
    FaultKind.NO_ENTRY: _no_init_function,
}
