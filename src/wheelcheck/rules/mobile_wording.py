"""This module words the findings whose cause or remedy is different on Android, iOS and Pyodide."""

from __future__ import annotations

import re

from wheelcheck.loader.faults import ApiLevel, FaultKind, MinimumOs, Pythons, Unseen
from wheelcheck.model import Remedy, RepairStep
from wheelcheck.quantities import some_of
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import (
    LINK_STATICALLY,
    Words,
    and_others,
    dotted,
    foreign_python_message,
    library_of,
    name_of,
)
from wheelcheck.rules.wording import words_by_code
from wheelcheck.systems.android import STABLE_PYTHON
from wheelcheck.systems.names import leaf
from wheelcheck.target.mobile import ANDROID_ABIS, ios_sdk
from wheelcheck.target.platforms import ANDROID, IOS, PYODIDE

_OF_LINUX = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so\.\d|(ld-linux|ld-musl|libc\.musl)[-.].*")
_OF_THE_NDK = ("libc++_shared.so", "libomp.so")
_PRIVATE_ON_ANDROID = ("libssl.so", "libcrypto.so", "libsqlite.so", "libc++.so", "libcutils.so", "libutils.so")


def mobile_words(cause: Cause) -> Words:
    """Return the words for a cause. Most are those of the desktop systems, with another remedy at most."""
    code = cause.first.code
    fault = cause.first.fault
    platform = cause.system.target.platform
    if code == "platform-too-new":
        return _too_new_for_android(cause) if platform is ANDROID else _too_new_for_ios(cause)
    if code == "wrong-python" and not isinstance(fault.detail, Pythons):
        return _wrong_python(cause)

    words = words_by_code(cause)
    if fault.detail is Unseen.MOVED_TO_FRAMEWORK and fault.importer is None:
        return words._replace(remedy=Remedy("on iOS, give ctypes.CDLL the same path with .fwork in place of .so"))
    if code in ("missing-library", "unreachable-library") and platform is IOS:
        return words._replace(remedy=Remedy(LINK_STATICALLY))
    if code == "missing-library" and platform is ANDROID:
        return _missing_on_android(cause, words)
    if code == "missing-symbol" and platform is not PYODIDE and not (fault.file or fault.detail):
        # The usual advice, to load another library first, does not help here.
        return words._replace(remedy=Remedy("link to the library that defines it"))
    return words


def _missing_on_android(cause: Cause, words: Words) -> Words:
    name = leaf(library_of(cause))
    if _OF_LINUX.fullmatch(name):
        return words._replace(remedy=Remedy("that is a library of Linux: build it with Android's NDK"))
    if name in _OF_THE_NDK:
        note = "it belongs to the compiler, and lies in the NDK; no device offers it"
    elif name in _PRIVATE_ON_ANDROID:
        note = "Android has a library of this name, which is private: no app may load it"
    else:
        return words
    return Words(words.message, Remedy("link it statically", RepairStep.VENDOR), (*words.details, ("note", note)))


def _subject(cause: Cause, singular: str, plural: str) -> str:
    """Return the start of a sentence about all the binaries that have the cause."""
    files = dict.fromkeys(incident.fault.file or incident.fault.importer for incident in cause.incidents)
    names = [name_of(cause, file) if file else "Python code" for file in files]
    return and_others(names, singular, plural)


def _too_new_for_android(cause: Cause) -> Words:
    target = cause.system.target
    needs = {incident.fault.detail for incident in cause.incidents if isinstance(incident.fault.detail, ApiLevel)}
    newest_first = sorted(needs, key=lambda need: (-need.level, need.reason))
    level = newest_first[0].level
    retag = f"tag the wheel android_{level}_{ANDROID_ABIS[target.arch]}"
    if cause.first.fault.kind is FaultKind.NEEDS_UPDATE:
        return Words(
            f"{_subject(cause, 'was', 'were')} built for API level {level}, which {target.tag} does not promise",
            Remedy(f"build it with ANDROID_API_LEVEL set to the tag's level, or {retag}"),
            (("note", f"the functions that it takes from {cause.first.fault.library} are not checked by level"),),
        )
    reasons = some_of([need.reason for need in newest_first])
    return Words(
        f"{_subject(cause, 'needs', 'need')} API level {level} for {reasons}, which {target.tag} does not promise",
        Remedy(f"do without it, or {retag}"),
    )


def _too_new_for_ios(cause: Cause) -> Words:
    target = cause.system.target
    details = [incident.fault.detail for incident in cause.incidents]
    version = max(detail.version for detail in details if isinstance(detail, MinimumOs))
    tag = f"ios_{version[0]}_{version[1]}_{target.arch}_{ios_sdk(target.tag)}"
    return Words(
        f"{_subject(cause, 'needs', 'need')} iOS {dotted(version)}, which {target.tag} does not promise",
        Remedy(f"build it and its static libraries with a lower IPHONEOS_DEPLOYMENT_TARGET, or tag the wheel {tag}"),
        tuple(("wants", symbol) for symbol in cause.symbols[:3]),
    )


def _wrong_python(cause: Cause) -> Words:
    target = cause.system.target
    if target.platform is IOS:
        advice = "link it with -framework Python, which it must name as @rpath/Python.framework/Python"
    elif target.platform is PYODIDE:
        advice = "do not link it to Python's library: Pyodide's main module supplies the symbols"
    elif target.pinned:
        advice = f"link it to {target.expand('libpython{x}.{y}{t}.so')}, or correct the wheel's tag"
    else:
        advice = f"link it to {STABLE_PYTHON}, which is the stable ABI's library, or tag the wheel for one Python"
    return Words(foreign_python_message(cause), Remedy(advice))
