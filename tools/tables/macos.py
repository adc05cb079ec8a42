"""What libSystem exports, and the first macOS whose libc++ has each newer symbol."""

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


def derive(zig_lib: Path, libcxx: Path) -> None:
    """`libcxx` is a recent build of LLVM's libc++ for macOS."""
    system, releases = set(), defaultdict(set)
    stub = (zig_lib / "libc" / "darwin" / "libSystem.tbd").read_text(encoding="utf-8")
    for listed in re.findall(r"symbols: +\[(.*?)\]", stub, re.DOTALL):
        names = (name.strip("' \n") for name in listed.split(","))
        # "$ld$weak$os10.11$_name" tells the linker about _name.
        system |= {re.sub(r"^\$ld\$\w+\$os[\d.]+\$", "", name) for name in names}
    for name in binary(libcxx).exports:
        for release in [release for release, family in _FAMILIES.items() if re.search(family, name)][-1:]:
            releases[release].add(name)
    write_groups("macos.txt", {"libSystem": system})
    write_groups("libcxx.txt", releases)
