"""What each cause says to people. One small function a finding code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from wheelcheck.binary.symbols import demangle, nearest, without_result
from wheelcheck.loader.system import leaf
from wheelcheck.loader.trace import How, Kind, Provider
from wheelcheck.machine.distribution import File
from wheelcheck.model import Finding, counted
from wheelcheck.rules.causes import Cause

_SYMBOLS_SHOWN = 5


class Words(NamedTuple):
    message: str
    hint: str
    details: tuple[tuple[str, str], ...] = ()


def _library(cause: Cause) -> str:
    fault = cause.first.fault
    return fault.library if fault.chain else leaf(fault.library)


def _needs(cause: Cause) -> str:
    """Such as "app/_ext.pyd needs core.dll"."""
    fault, request = cause.first.fault, cause.first.load.request
    if fault.importer is None:
        return f"{request.source.file if request.source else 'Python'} loads {_library(cause)}"
    verb = {"delay": "delay-loads", "weak": "weakly links to", "forward": "forwards an export to"}.get(
        fault.link, "needs"
    )
    return f"{fault.importer.name} {verb} {fault.library}"


def _name(cause: Cause, library: Provider | None) -> str:
    if isinstance(library, File):
        return library.name if cause.system.machine.is_own(library) else f"{library.name} ({library.owner})"
    supplier = "Python" if library and library.origin == "python" else cause.system.title
    return f"{leaf(library.name)} of {supplier}" if library else "no library"


def _searched(cause: Cause) -> tuple[tuple[str, str], ...]:
    fault = cause.first.fault
    places = [("searched", "\n".join(fault.searched))] if fault.searched else []
    if not fault.chain and leaf(fault.library) != fault.library:
        places = [("asked for", fault.library)]
    return (*places, *([("note", fault.detail)] if fault.detail else []))


def _missing(cause: Cause) -> Words:
    name = leaf(_library(cause))
    hint = (
        f"run `wheelcheck repair --add-path FOLDER` with the folder that holds {name}, or require"
        " a package that ships it"
    )
    if name.lower().startswith(("api-ms-", "ext-ms-")):
        hint = "this is not an API set of Windows 10; link with the import libraries of an older Windows SDK"
    return Words(f"{_needs(cause)}, which nothing installed supplies", hint, _searched(cause))


def _unreachable(cause: Cause) -> Words:
    first, copy = cause.first, cause.first.copy
    assert copy is not None
    who = "the wheel" if cause.system.machine.is_own(copy) else copy.owner
    why = f": {first.fault.detail}" if first.fault.detail else ""
    details = [
        ("installed at", cause.system.machine.files.path_of(copy)),
        *(row for row in _searched(cause) if row[0] != "note"),
    ]
    if any(load.root is copy and load.request.how is How.LIBRARY for load in cause.trace.loads):
        details.append(("note", f"{copy.basename} is loaded too, but too late for this"))
    hint = f"run `wheelcheck repair`, or {cause.system.reach_advice(first.fault)}"
    if not first.fault.chain and leaf(first.fault.library) != first.fault.library:
        hint = "correct the path in the code, or ship the file at that path"
    return Words(f"{_needs(cause)}, which {who} installs where the loader does not look{why}", hint, tuple(details))


def _redistributable(cause: Cause) -> Words:
    fix = "run `wheelcheck repair` to ship it" if cause.first.owner is None else f"only {cause.first.owner} can ship it"
    if cause.system.host:
        return Words(f"{_needs(cause)}, which this machine lacks", "install the latest Visual C++ Redistributable")
    return Words(
        f"{_needs(cause)}, a Visual C++ runtime that a clean Windows lacks",
        f"{fix}; or require the Visual C++ Redistributable of your users, and pass --assume vcredist",
    )


def _symbol_rows(cause: Cause, symbols: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    found = cause.first.fault.file
    binary = cause.system.machine.binary(found) if isinstance(found, File) else None
    for symbol in symbols[:_SYMBOLS_SHOWN]:
        similar = nearest(symbol, binary.exports) if binary else None
        full = [demangle(name) for name in (symbol, similar) if name]
        short = list(map(without_result, full))
        wants, *has = short if len(set(short)) == len(short) else full
        yield "wants", f"ordinal {symbol[1:]}" if symbol.startswith("#") else wants
        yield from (("has", text) for text in has)
    if len(symbols) > _SYMBOLS_SHOWN:
        yield "wants", f"and {len(symbols) - _SYMBOLS_SHOWN:,} more"


def _symbols_of(cause: Cause) -> tuple[str, ...]:
    return tuple(sorted({symbol for incident in cause.incidents for symbol in incident.fault.symbols}))


def _missing_symbol(cause: Cause) -> Words:
    machine, fault, symbols = cause.system.machine, cause.first.fault, _symbols_of(cause)
    assert fault.importer is not None
    others = len({incident.fault.importer for incident in cause.incidents}) - 1
    who = (
        f"{fault.importer.name} and {counted(others, 'other binary')} import"
        if others
        else f"{fault.importer.name} imports"
    )
    lacks = f"{leaf(fault.library)} lacks" if fault.library else "no loaded library defines"
    rows = tuple(_symbol_rows(cause, symbols))
    found = fault.file if isinstance(fault.file, File) else None
    ours = next((f for f in machine.files.named(leaf(fault.library)) if machine.is_own(f) and f is not found), None)
    if found is None:
        hint = "link to the library that defines it, or load that library first with RTLD_GLOBAL"
    elif ours:
        hint = (
            f"{_name(cause, found)} is loaded in place of {ours.name}; run `wheelcheck repair` to"
            " give yours a unique name"
        )
    elif machine.is_own(found):
        hint = f"ship the {found.basename} that {fault.importer.basename} was linked to, or rebuild against this one"
    elif cause.first.owner:
        hint = f"require versions of {fault.importer.owner.name} and {found.owner.name} that were built for each other"
    else:
        hint = f"rebuild against {found.owner}, or require the {found.owner.name} that it was built against"
    return Words(f"{lacks} {counted(len(symbols), 'symbol')} that {who}: {rows[0][1]}", hint, rows)


def _wrong_architecture(cause: Cause) -> Words:
    machine, file = cause.system.machine, cause.first.fault.file
    assert isinstance(file, File)
    has = " and ".join(f"{part.arch} ({part.format})" for part in machine.facts.get(file).slices)
    return Words(
        f"{_name(cause, file)} is built for {has}, and {machine.target.tag} needs {machine.target.arch}",
        f"ship a build of {file.basename} for {machine.target.arch} {cause.system.title}, or correct the wheel's tag",
    )


def _corrupt(cause: Cause) -> Words:
    first = cause.first
    if first.lost_by:
        owner, message = (
            first.lost_by,
            f"{_needs(cause)}, which the RECORD of {first.lost_by} lists, and which is not there",
        )
    else:
        assert isinstance(first.fault.file, File)
        owner, message = first.fault.file.owner, f"{_name(cause, first.fault.file)} {first.fault.detail}"
    hint = f"fetch {owner.filename} again; if it is published so, exclude that version and tell its authors"
    if cause.system.host:
        hint = f"reinstall it: pip install --force-reinstall --no-cache-dir --no-deps {owner.name}"
    elif owner.name == cause.system.machine.subject.name:
        hint = "build the wheel again, from an intact copy of the file"
    importer = first.fault.importer
    return Words(
        message, hint, (("note", f"{importer.basename} is not at fault: it only needs this file"),) if importer else ()
    )


def _too_new(cause: Cause) -> Words:
    fault = cause.first.fault
    subject = _name(cause, fault.file) if fault.file else fault.chain[-1].name
    needed = ", ".join(sorted({part for incident in cause.incidents for part in incident.fault.detail.split(", ")}))
    return Words(
        f"{subject} needs {needed}, which {cause.system.target.tag} does not promise",
        "build it for an older system, or raise the wheel's platform tag",
    )


def _wrong_python(cause: Cause) -> Words:
    target = cause.system.target
    promise = target.expand("Python {x}.{y}{t}") if target.pinned else "several versions of Python"
    message = f"{_needs(cause)}, which users need not have: the wheel is tagged for {promise}"
    return Words(message, cause.system.python_advice())


def _old_runtime(cause: Cause) -> Words:
    fault = max((incident.fault for incident in cause.incidents), key=lambda f: int(f.detail.rpartition(".")[2]))
    runtime, toolset = fault.detail.split()
    return Words(
        f"{_name(cause, fault.file)} is version {runtime}, and {fault.chain[-1].name} was built with toolset {toolset}",
        f"ship a runtime of version {toolset} or later; an older one can crash in std::mutex",
    )


def _clash(template: str, hint: str) -> Callable[[Cause], Words]:
    def words(cause: Cause) -> Words:
        fault = cause.first.fault
        return Words(template.format(file=_name(cause, fault.file), rival=_name(cause, fault.rival)), hint)

    return words


_RULES: dict[str, Callable[[Cause], Words]] = {
    "missing-library": _missing,
    "unreachable-library": _unreachable,
    "needs-redistributable": _redistributable,
    "missing-symbol": _missing_symbol,
    "wrong-architecture": _wrong_architecture,
    "corrupt-file": _corrupt,
    "platform-too-new": _too_new,
    "wrong-python": _wrong_python,
    "old-runtime": _old_runtime,
    "debug-runtime": lambda cause: Words(
        f"{_needs(cause)}, which comes only with Visual Studio and may not be shipped",
        "build in release mode (/MD, not /MDd), and with /openmp rather than /openmp:llvm",
    ),
    "loader-rejects": lambda cause: Words(
        f"{_name(cause, cause.first.fault.file)} {cause.first.fault.detail}", cause.system.rejection_advice
    ),
    "needs-driver": lambda cause: Words(
        f"{_needs(cause)}, which comes with a GPU or device driver",
        "pass --assume gpu-driver if your users must have the driver",
    ),
    "optional-windows-feature": lambda cause: Words(
        f"{_needs(cause)}, which {cause.system.optional[leaf(_library(cause)).lower()]} lack",
        f"delay-load it, or pass --assume {leaf(_library(cause)).lower()} and tell your users",
    ),
    "name-collision": _clash(
        "{file} is loaded first, and is used in place of {rival}, a different file of the same name",
        "run `wheelcheck repair` to give your copy a unique name",
    ),
    "shadowed-library": _clash("{file} wins over {rival}", "give the shipped library another name, or remove it"),
    "duplicate-library": _clash(
        "{file} is a renamed copy of {rival}, and both get loaded",
        "repair the original wheel with `wheelcheck repair`, which uses the dependency's copy",
    ),
    "duplicate-runtime": _clash(
        "two OpenMP runtimes load into one process: {rival} and {file}", "link to the runtime that is loaded first"
    ),
}


_BY_KIND: dict[Kind, Callable[[Cause], Words]] = {
    Kind.NO_FOLDER: lambda cause: Words(
        f"os.add_dll_directory() is given {cause.first.fault.library}, which does not exist",
        "ship the folder, or test that it exists first",
        (("users see", "FileNotFoundError: [WinError 2] The system cannot find the file specified"),),
    ),
    Kind.NO_ENTRY: lambda cause: Words(
        f"{_name(cause, cause.first.fault.file)} is imported, and does not export {cause.first.fault.symbols[0]}",
        "give the file the name of the module that it defines",
        (("users see", "ImportError: dynamic module does not define module export function"),),
    ),
}


def _installed_advice(cause: Cause) -> str:
    """Whoever has only installed a wheel cannot repair it."""
    first, name = cause.first, leaf(_library(cause))
    if first.copy:
        remedy = f"in your own code, before the import, {cause.system.reach_advice(first.fault)}"
    elif first.fault.kind is Kind.ABSENT:
        remedy = f"install what supplies {name}"
    else:
        remedy = "import the packages in the other order"
    return f"{remedy}; and tell the authors of {first.owner or cause.system.machine.subject}"


def to_finding(cause: Cause) -> Finding:
    first, machine = cause.first, cause.system.machine
    fault, request = first.fault, first.load.request
    words, code = (_BY_KIND.get(fault.kind) or _RULES[first.code])(cause), first.code
    if cause.system.host and "wheelcheck repair" in words.hint:
        words = words._replace(hint=_installed_advice(cause))
    symptom = cause.system.symptom(fault, request.how, request.name)
    source, rows = request.source, list(words.details)
    if first.doubts:
        doubt = min(first.doubts, key=lambda d: (d.source is None, d.reason))
        code, source = "unproven", source or doubt.source
        rows = [("unknown", f"{doubt.source}  {doubt.reason}" if doubt.source else doubt.reason), *rows]
        words = Words(f"this may fail: {words.message}", "run `wheelcheck verify` to load it for real")
    elif request.how is How.DORMANT and first.severity == "warning":
        rows.append(("note", "nothing was seen to load this binary, so it fails only if something does"))
        binary = machine.binary(first.load.root) if isinstance(first.load.root, File) else None
        flag = "--analyze-existing-exes" if binary and binary.program else "--analyze-existing"
        words = words._replace(hint=words.hint.replace("wheelcheck repair", f"wheelcheck repair {flag}"))
    elif symptom:
        hidden = " (caught, so a feature goes missing)" if request.guarded else ""
        rows.insert(0, ("users see", symptom + hidden))
    suppliers = (f for f in (first.copy, fault.file, fault.rival) if isinstance(f, File))
    supplier = min(suppliers, key=machine.is_own, default=None)
    culprit = fault.importer or (fault.file if isinstance(fault.file, File) else None)
    return Finding(
        code=code,
        severity=first.severity,
        message=words.message,
        hint=words.hint,
        binary=culprit.name if culprit else None,
        library=_library(cause) or None,
        symbols=_symbols_of(cause),
        chain=tuple(file.name for file in fault.chain),
        provider=str(provider) if (provider := first.lost_by or (supplier and supplier.owner)) else None,
        source=source,
        owner=str(first.owner) if first.owner else None,
        affects=cause.affects,
        details=tuple(rows),
    )
