"""This module makes the finding that reports a cause."""

from __future__ import annotations

from dataclasses import replace

from wheelcheck.loader.doubts import Doubt
from wheelcheck.loader.faults import FaultKind
from wheelcheck.loader.symptoms import symptom
from wheelcheck.loader.trace import LoadKind
from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.model import Finding, Remedy, SymptomDetail
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import Words, hint_for, how_to_reach, is_about_a_program, library_of
from wheelcheck.rules.startup import WORDS_BY_KIND
from wheelcheck.rules.wording import words_by_code
from wheelcheck.systems.names import leaf
from wheelcheck.target.platforms import DESKTOPS


def to_finding(cause: Cause) -> Finding:
    first = cause.first
    fault = first.fault
    words = _words(cause)
    provider = _provider(cause)
    binary = fault.importer or fault.file
    source = first.load.request.source
    if source is None and first.doubt:
        source = first.doubt.source
    return Finding(
        code="unproven" if first.doubt else first.code,
        severity=first.severity,
        message=words.message,
        headline=words.headline,
        hint=hint_for(words.remedy, fault.library),
        remedy=words.remedy,
        binary=binary.name if isinstance(binary, File) else None,
        library=library_of(cause) or None,
        symbols=cause.symbols,
        chain=tuple(file.name for file in fault.chain),
        provider=str(provider) if provider else None,
        source=source,
        owner=str(first.owner) if first.owner else None,
        involves=tuple(party.name for party in (provider, first.owner) if party),
        affects=cause.affects,
        details=words.details,
    )


def _provider(cause: Cause) -> Distribution | None:
    """Return the distribution that ships the library. Of the two sides of a clash, that is the dependency."""
    first = cause.first
    if first.lost_by:
        return first.lost_by
    files = [file for file in (first.copy, first.fault.file, first.fault.rival) if isinstance(file, File)]
    for file in files:
        if not cause.system.machine.is_own(file):
            return file.owner
    return files[0].owner if files else None


def _words(cause: Cause) -> Words:
    """Return the words for the fault, adapted to how certain it is and to who reads them."""
    first = cause.first
    words = _words_for_fault(cause)
    if first.doubt:
        return _as_unproven(cause, words, first.doubt)
    if cause.system.host and words.remedy.repair_step:
        words = words._replace(remedy=_remedy_once_installed(cause))
    if first.load.request.how is LoadKind.DORMANT and first.severity == "warning":
        return _for_unused_binary(cause, words)
    return _with_symptom(cause, words)


def _words_for_fault(cause: Cause) -> Words:
    if cause.first.fault.kind in WORDS_BY_KIND:
        return WORDS_BY_KIND[cause.first.fault.kind](cause)
    if cause.system.target.platform in DESKTOPS:
        return words_by_code(cause)
    from wheelcheck.rules.mobile_wording import mobile_words

    return mobile_words(cause)


def _as_unproven(cause: Cause, words: Words, doubt: Doubt) -> Words:
    """Say that the load may fail, what is unknown, and how to find out."""
    unknown = doubt.reason
    if doubt.source:
        unknown = f"{doubt.source}  {doubt.reason}"
    if cause.system.target.platform in DESKTOPS:
        advice = "run `wheelcheck verify` to load it for real"
    else:
        advice = f"import it on {cause.system.title}, as cibuildwheel's test-command does"
    return Words(
        message=f"this may fail: {words.message}",
        remedy=Remedy(advice),
        details=(("unknown", unknown), *words.details),
        headline=f"this may fail: {words.headline}" if words.headline else None,
    )


def _remedy_once_installed(cause: Cause) -> Remedy:
    """Return a remedy for someone who has only installed the wheel, and cannot repair it."""
    first = cause.first
    if first.copy:
        step = f"in your own code, before the import, {how_to_reach(cause.system.target.platform, first.fault)}"
    elif first.fault.kind is FaultKind.ABSENT:
        step = f"install what supplies {leaf(library_of(cause))}"
    else:
        step = "import the packages in the other order"
    return Remedy(f"{step}; and tell the authors of {first.owner or cause.system.machine.subject}")


def _for_unused_binary(cause: Cause, words: Words) -> Words:
    """Say that nothing loads the binary, and name the flag that makes a repair include it."""
    flag = "--analyze-existing-exes" if is_about_a_program(cause) else "--analyze-existing"
    note = ("note", "nothing was seen to load this binary, so it fails only if something does")
    return words._replace(remedy=replace(words.remedy, flags=(flag,)), details=(*words.details, note))


def _with_symptom(cause: Cause, words: Words) -> Words:
    """Put the error that users see, if it is known, before the other details."""
    fault = cause.first.fault
    request = cause.first.load.request
    target = cause.system.target
    seen = symptom(target.platform, fault, request.how, request.name, musl=target.family == "musllinux")
    if not seen:
        return words
    # A handler around the load does not catch what fails at a later call.
    if request.caught and not fault.deferred:
        seen += " (caught, so a feature goes missing)"
    return words._replace(details=(SymptomDetail("users see", seen), *words.details))
