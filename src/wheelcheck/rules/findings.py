"""From a cause to the finding that reports it."""

from __future__ import annotations

from dataclasses import replace

from wheelcheck.loader.faults import Kind
from wheelcheck.loader.symptoms import symptom
from wheelcheck.loader.trace import How
from wheelcheck.machine.distribution import File
from wheelcheck.model import Finding, Remedy, SymptomDetail
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import Words, hint_for, how_to_reach, library_of
from wheelcheck.rules.startup import WORDS_BY_KIND
from wheelcheck.rules.wording import words_by_code
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import DESKTOPS


def _once_installed(cause: Cause) -> Remedy:
    """Whoever has only installed a wheel cannot repair it."""
    first = cause.first
    if first.copy:
        step = f"in your own code, before the import, {how_to_reach(cause.system.target.platform, first.fault)}"
    elif first.fault.kind is Kind.ABSENT:
        step = f"install what supplies {leaf(library_of(cause))}"
    else:
        step = "import the packages in the other order"
    return Remedy(f"{step}; and tell the authors of {first.owner or cause.system.machine.subject}")


def _basic_words(cause: Cause) -> Words:
    if cause.first.fault.kind in WORDS_BY_KIND:
        return WORDS_BY_KIND[cause.first.fault.kind](cause)
    if cause.system.target.platform in DESKTOPS:
        return words_by_code(cause)
    from wheelcheck.rules.mobile_wording import mobile_words

    return mobile_words(cause)


def _words(cause: Cause) -> Words:
    first, machine = cause.first, cause.system.machine
    request = first.load.request
    message, remedy, details, headline = _basic_words(cause)
    if cause.system.host and remedy.mend:
        remedy = _once_installed(cause)
    if doubt := first.doubt:
        unknown = ("unknown", f"{doubt.source}  {doubt.reason}" if doubt.source else doubt.reason)
        advice = "run `wheelcheck verify` to load it for real"
        if machine.target.platform not in DESKTOPS:
            advice = f"import it on {cause.system.title}, as cibuildwheel's test-command does"
        if headline:
            headline = f"this may fail: {headline}"
        return Words(f"this may fail: {message}", Remedy(advice), (unknown, *details), headline)
    if request.how is How.DORMANT and first.severity == "warning":
        binary = machine.binary(first.load.root) if isinstance(first.load.root, File) else None
        flag = "--analyze-existing-exes" if binary and binary.program else "--analyze-existing"
        note = ("note", "nothing was seen to load this binary, so it fails only if something does")
        return Words(message, replace(remedy, flags=(flag,)), (*details, note), headline)
    on_musl = machine.target.family == "musllinux"
    if seen := symptom(machine.target.platform, first.fault, request.how, request.name, musl=on_musl):
        # A handler around the load does not catch what fails at a later call.
        if request.guarded and not first.fault.deferred:
            seen += " (caught, so a feature goes missing)"
        details = (SymptomDetail("users see", seen), *details)
    return Words(message, remedy, details, headline)


def to_finding(cause: Cause) -> Finding:
    first, machine, words = cause.first, cause.system.machine, _words(cause)
    fault = first.fault
    suppliers = (f for f in (first.copy, fault.file, fault.rival) if isinstance(f, File))
    supplier = min(suppliers, key=machine.is_own, default=None)
    provider = first.lost_by or (supplier and supplier.owner)
    culprit = fault.importer or (fault.file if isinstance(fault.file, File) else None)
    return Finding(
        code="unproven" if first.doubt else first.code,
        severity=first.severity,
        message=words.message,
        headline=words.headline,
        hint=hint_for(words.remedy, fault.library),
        remedy=words.remedy,
        binary=culprit.name if culprit else None,
        library=library_of(cause) or None,
        symbols=cause.symbols,
        chain=tuple(file.name for file in fault.chain),
        provider=str(provider) if provider else None,
        source=first.load.request.source or (first.doubt.source if first.doubt else None),
        owner=str(first.owner) if first.owner else None,
        involves=tuple(party.name for party in (provider, first.owner) if party),
        affects=cause.affects,
        details=words.details,
    )
