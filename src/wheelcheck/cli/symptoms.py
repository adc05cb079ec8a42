"""This module maps the errors that users see to the finding codes that may lie behind them."""

from __future__ import annotations

import re
from typing import NamedTuple

from wheelcheck.target.platforms import ANDROID, IOS, PYODIDE


class Symptom(NamedTuple):
    """An error that users see. `pattern` is a regular expression for its text, in any case."""

    pattern: str
    meaning: str
    codes: tuple[str, ...]
    """The codes that may lie behind it, with the likeliest first."""
    platform: str = ""
    """A tag of the system that says this, if wheelcheck itself does not run there."""


def _windows(number: int, *statuses: int) -> str:
    """Return a pattern for an error number of Windows, and for the exit statuses of the crashes that it causes."""
    patterns = [rf"^{number}$", rf"(error|err|code|status)\W*{number}\b"]
    for status in statuses:
        # Shells print a status in hex, unsigned or signed.
        patterns += [f"{status:x}", str(status), str(status - 2**32)]
    return "|".join(patterns)


_ABSENT = ("missing-library", "unreachable-library")
_ANDROID, _IOS, _PYODIDE = ANDROID.commonest_tag, IOS.commonest_tag, PYODIDE.commonest_tag
SYMPTOMS = (
    Symptom(r'library "[^"]+" not found|is not accessible (for the|by) namespace|dlopen failed: library',
            "Android did not find a library, or keeps it from apps.", (*_ABSENT, "platform-too-new"), _ANDROID),
    Symptom(r"cannot locate symbol", "A library lacks a function, or this Android is too old to have it.",
            ("missing-symbol", "platform-too-new"), _ANDROID),
    Symptom(r"program alignment .* cannot be smaller|16 ?kb (page|compatible|aligned)",
            "The device's pages are larger than the binary's.", ("page-size",), _ANDROID),
    Symptom(r"has text relocations|both writable and executable|has no section headers|using ie access model",
            "Android's loader refuses the file itself.", ("loader-rejects",), _ANDROID),
    Symptom(r"is for em_\w+ .*instead of|is (32|64)-bit instead of", "A binary is for another processor.",
            ("wrong-architecture",), _ANDROID),
    Symptom(r"incompatible platform", "A binary is for another of macOS, iOS and the iOS simulator.",
            ("wrong-architecture",), _IOS),
    Symptom(r"binary file is not permitted|invalid bundle structure", "The app holds a binary outside a framework.",
            ("loader-rejects",), _IOS),
    Symptom(r"(failed to (find|load)|could not load) dynamic lib|synchronous loading of external files",
            "Pyodide could not load a binary, or one that it needs.", (*_ABSENT, "missing-symbol"), _PYODIDE),
    Symptom(r"cannot resolve symbol|dynamic linking error|bad export type for",
            "Pyodide found every library, and none defines a symbol.", ("missing-symbol", "wrong-python"), _PYODIDE),
    Symptom(r"linkerror|imported function does not match the expected type",
            "A binary was built for another ABI of Pyodide, with -pthread, or with a wrong declaration.",
            ("missing-symbol", "loader-rejects"), _PYODIDE),
    Symptom(r"need to see wasm magic number|need the dylink section", "A file is no WebAssembly side module.",
            ("wrong-architecture", "corrupt-file"), _PYODIDE),
    Symptom(r"(vcruntime|msvcp|ucrtbase|vcomp)\w*d\.dll", "A debug runtime is absent.", ("debug-runtime",)),
    Symptom(r"(vcruntime|msvc[pr]|vcomp|concrt)\d+\w*(?<!d)\.dll", "The Visual C++ runtime is absent or too old.",
            ("needs-redistributable", "old-runtime")),
    Symptom(r"libcuda\.so|nvcuda\.dll|libnvidia-|no nvidia driver", "A GPU's driver is absent.", ("needs-driver",)),
    Symptom(r"libpython[23]|python3\d+t?\.dll|symbol\W+_*Py|python version mismatch",
            "The binary was built for another Python.", ("wrong-python", "unstable-abi")),
    Symptom(_windows(126, 0xC0000135, 0xC06D007E) + r"|specified module could not be found|could not find module"
            r"|or one of its dependencies|\.dll\W* (was not found|is missing)",
            "Windows did not find the DLL that it names, or one that this DLL needs.",
            (*_ABSENT, "needs-redistributable", "debug-runtime", "optional-windows-feature")),
    Symptom(_windows(127, 0xC0000139, 0xC06D007F) + r"|specified procedure could not be found|entry point",
            "Windows found every DLL, and one of them lacks a function.",
            ("missing-symbol", "name-collision", "shadowed-library")),
    Symptom(_windows(182, 0xC0000138) + r"|operating system cannot run|the ordinal \d+",
            "Windows found every DLL, and one of them lacks an ordinal.", ("missing-symbol", "name-collision")),
    Symptom(_windows(193, 0xC000007B) + r"|not a valid win32 application",
            "A DLL is for another processor, or is damaged.", ("wrong-architecture", "corrupt-file")),
    Symptom(_windows(1114, 0xC0000142, 0xC0000005) + r"|initialization routine failed|access violation",
            "A DLL crashed, often as it started.", ("old-runtime", "name-collision", "needs-cpu-feature")),
    Symptom(r"cannot open shared object file|error loading shared librar|library not loaded|image not found",
            "The loader did not find a library.", _ABSENT),
    Symptom(r"undefined symbol|symbol not found|symbol lookup error", "A library lacks a function.",
            ("missing-symbol", "name-collision", "platform-too-new")),
    Symptom(r"(glibc|glibcxx|cxxabi)_[\w.]+|which is newer than running os",
            "The system is older than the one that the binary was built for.", ("platform-too-new",)),
    Symptom(r"wrong elf class|incompatible architecture|wrong architecture|exec format error",
            "A binary is for another processor.", ("wrong-architecture", "wrong-tag")),
    Symptom(r"invalid elf header|file too short|not a mach-o file|bus error", "A file is damaged, or is no library.",
            ("corrupt-file", "wrong-architecture")),
    Symptom(r"executable stack|static tls|code signature|duplicate lc_rpath|cannot dynamically load|cannot be dlopen",
            "The loader refuses the file itself.", ("loader-rejects",)),
    Symptom(r"not (properly |page-)aligned", "The kernel's pages are larger than the binary's.", ("page-size",)),
    Symptom(rf"illegal instruction|sigill|isa level is lower|{_windows(132, 0xC000001D)}",
            "The processor lacks an instruction.", ("needs-cpu-feature",)),
    Symptom(r"no kernel image|nokernelimage|no_binary_for_gpu|sm_\d+ is not compatible",
            "The wheel has no code for this GPU.", ("missing-gpu-code",)),
    Symptom(r"_array_api|compiled using numpy 1|multiarray failed to import|dtype size changed",
            "An extension was built for another NumPy.", ("abi-mismatch",)),
    Symptom(r"omp: error #15|libi?omp\w*\.\w+ already initialized", "Two OpenMP runtimes met.", ("duplicate-runtime",)),
    Symptom(r"no module named", "A module was left out of its wheel, or is for another Python or platform.",
            ("missing-module", "wrong-python", "wrong-tag")),
    Symptom(r"does not define module export function", "The file is not the module that its name says.",
            ("missing-symbol",)),
    Symptom(r"no matching distribution|not a supported wheel", "No wheel fits this platform and Python.",
            ("missing-wheel", "unresolvable-dependency")),
)  # fmt: skip
# Windows words its errors in the user's language, and Python gives this one without a number.
_ANY_LANGUAGE = Symptom(
    r"dll load failed",
    "Windows could not load the extension module, or a DLL that it needs.",
    (*_ABSENT, "needs-redistributable", "missing-symbol", "wrong-architecture"),
)


def symptoms_in(text: str) -> list[Symptom]:
    # A terminal may have wrapped the text anywhere.
    text = " ".join(text.split())
    found = [symptom for symptom in SYMPTOMS if re.search(symptom.pattern, text, re.IGNORECASE)]
    if not found and re.search(_ANY_LANGUAGE.pattern, text, re.IGNORECASE):
        return [_ANY_LANGUAGE]
    return found


def package_in(text: str) -> str | None:
    """Return the top-level package whose import failed, if the text shows it."""
    for pattern in (r"-packages[\\/]+([A-Za-z_]\w*)", r"No module named '([A-Za-z_]\w*)\."):
        names = re.findall(pattern, text, re.ASCII)
        if names:
            return str(names[-1])
    return None
