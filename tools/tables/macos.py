"""This module derives the first macOS whose libSystem or libc++ has each symbol."""

import re
from collections import defaultdict
from pathlib import Path

from tools.tables.common import binary, write_groups

_STREAMS = "basic_(filebuf|ifstream|ofstream|stringbuf|stringstream|istringstream|ostringstream)Ic"
# The releases are those of libc++'s own availability markup. Where its editions differ, the earliest is taken.
_FAMILIES = {
    "10.12": r"shared_mutex_base|shared_timed_mutex|uncaught_exceptions|^__Zd[la]Pvm$",
    "10.13": r"bad_optional_access|bad_variant_access|St12bad_any_cast|^__Z(n[wa]|d[la]).*align_val_t",
    "10.15": r"4__fs10filesystem|6__itoa",
    "11.0": r"__libcpp_atomic_(wait|monitor)|__cxx_atomic_notify|barrier_algorithm_base",
    "12.0": rf"^__Z(T[VTIS])?NK?St3__1\d+{_STREAMS}",
    "13.3": r"8to_charsEPcS0_[fde]|__libcpp_verbose_abort",
    "14.0": r"St3__13pmr",
    "15.0": r"__cxa_init_primary_exception|__from_native_exception_pointer|__is_posix_terminal|__get_ostream_file",
    "15.4": r"17bad_function_call|19bad_expected_access|6chrono\d+(get_tzdb_list|tzdb_list|time_zone|reload_tzdb)",
    "26.0": r"__from_chars_floating_point|13__hash_memory",
}


def libcxx(library: Path) -> None:
    """`library` is a recent build of LLVM's libc++ for macOS."""
    releases = defaultdict(set)
    for name in binary(library).exports:
        matching = [release for release, family in _FAMILIES.items() if re.search(family, name)]
        if matching:
            releases[matching[-1]].add(name)
    write_groups("libcxx.txt", releases)


def libsystem(stubs: Path) -> None:
    """`stubs` holds the libSystem.tbd of several SDKs, each named for its release, as in 13.3.tbd.

    A symbol is put under the release that follows the last SDK without it. It may have come later, but not earlier.
    """
    first: dict[str, str] = {}
    previous = None
    for path in sorted(stubs.glob("*.tbd"), key=_release_of):
        release = _release_of(path)
        heading = "always" if previous is None else _release_after(previous, release)
        for name in _symbols(path):
            # "$ld$weak$os10.11$_name" tells the linker that 10.11 lacks _name. The other markers say no such thing.
            marker = re.fullmatch(r"\$ld\$(\w+)\$os10\.(\d+)\$(.+)", name)
            if marker and marker[1] == "weak":
                first[marker[3]] = f"10.{int(marker[2]) + 1}"
            elif not name.startswith("$ld$"):
                first.setdefault(name, heading)
        previous = release
    groups = defaultdict(set)
    for name, heading in first.items():
        groups[heading].add(name)
    write_groups("macos.txt", groups)


def _release_of(stub: Path) -> tuple[int, ...]:
    return tuple(map(int, stub.stem.split(".")))


def _release_after(older: tuple[int, ...], newer: tuple[int, ...]) -> str:
    """Return the earliest release that can have added what the newer SDK has. Updates after X.3 or X.4 add nothing."""
    major, minor = older
    if newer[0] == major or (major > 10 and minor < 3):
        return f"{major}.{minor + 1}"
    return f"{newer[0]}.0"


def _symbols(stub: Path) -> list[str]:
    names = []
    for listed in re.findall(r"symbols: +\[(.*?)\]", stub.read_text(encoding="utf-8"), re.DOTALL):
        names += [name.strip("' \n") for name in listed.split(",")]
    return names
