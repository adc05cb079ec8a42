"""What the manylinux and musllinux policies promise."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any, ClassVar

from wheelcheck.systems.base import Supplied, System
from wheelcheck.systems.tables import DATA, table
from wheelcheck.target import Target

_LOADER = re.compile(r"ld-linux[\w-]*\.so\.\d|ld64\.so\.\d|ld\.so\.1")
MUSL = re.compile(r"libc\.so|(libc\.musl|ld-musl)-\w+\.so\.1")
_CXX = (
    r"_Z(T[VISTC]|G[VR]|Thn\d+_|Tv\w+?_|GTt)?Z?(N[KVRO]*)?P?K?(S[tsaiodb]|9__gnu_cxx|10__cxxabiv1|11__gnu_debug)"
    r"|_Z(n[wa]|d[la])|_ZT[IS]P?K?(D?[a-z])$"
)
# References without a version do not say where they belong. These are the names that each system library may define.
_SYMBOLS = {
    "libstdc++.so.6": re.compile(rf"{_CXX}|__(cxa_|gxx_|dynamic_cast|once_)|_Unwind_"),
    "libgcc_s.so.1": re.compile(r"_Unwind_"),
    "libGL.so.1": re.compile(r"gl[A-Z]"),
    "libexpat.so.1": re.compile(r"XML_"),
    "libICE.so.6": re.compile(r"_?Ice"),
    "libSM.so.6": re.compile(r"_?Sm"),
    "libmvec.so.1": re.compile(r"_ZGV"),
    **dict.fromkeys(("libX11.so.6", "libXext.so.6", "libXrender.so.1"), re.compile(r"_?X|DPMS|xcb_")),
    **dict.fromkeys(("libglib-2.0.so.0", "libgobject-2.0.so.0", "libgthread-2.0.so.0"), re.compile(r"_?g(lib)?_")),
}
_CXX_RESERVED = ("__cxa_throw", "__cxa_begin_catch", "__cxa_allocate_exception", "__gxx_personality", "__dynamic_cast")


@cache
def _policies() -> dict[int, Any]:
    """By glibc's minor version."""
    return {int(minor): policy for minor, policy in json.loads((DATA / "manylinux.json").read_bytes()).items()}


def policy_floors(machine: str) -> list[int]:
    return [minor for minor, policy in _policies().items() if _policy_machine(machine) in policy["newest"]]


def _policy_machine(machine: str) -> str:
    """ARMv6 has no policies of its own, and the symbol versions of ARMv7."""
    return "armv7l" if machine == "armv6l" else machine


@cache
def _split(version: str) -> tuple[str, tuple[int, ...]]:
    series, _, number = version.rpartition("_")
    return (
        (series, tuple(map(int, number.split(".")))) if re.fullmatch(r"\d{1,9}(\.\d{1,9})*", number) else (version, ())
    )


class Manylinux:
    """The libraries and symbol versions of one manylinux tag."""

    def __init__(self, machine: str, minor: int | None) -> None:
        floors = policy_floors(machine)
        # A tag between two policies gets the later one's allowances, and its own glibc.
        chosen = next((floor for floor in floors if minor is not None and floor >= minor), floors[-1])
        self.libraries = {name for floor, policy in _policies().items() if floor <= chosen for name in policy["adds"]}
        self.newest = dict(map(_split, _policies()[chosen]["newest"][_policy_machine(machine)].split()))
        self._forbidden: dict[str, str] = _policies()[chosen]["forbids"]
        self._open_ended = minor is None or minor > floors[-1]
        if minor != chosen:
            self.newest["GLIBC"] = (2, minor or 999)

    def exceeds(self, version: str) -> bool:
        series, number = _split(version)
        if self._open_ended and series != "GLIBC":
            return False
        if series in self.newest:
            return number > self.newest[series]
        return series.startswith(("GLIBC_", "CXXABI", "GLIBCXX", "LIBATOMIC", "ZLIB"))

    def forbidden(self, library: str, symbols: Iterable[str]) -> list[str]:
        """Those of `symbols` that some systems of this policy leave out of the library, whatever their version."""
        return sorted(set(self._forbidden.get(library, "").split()).intersection(symbols))

    def beyond(self, versions: Iterable[str]) -> list[str]:
        """The highest version of each series that this policy does not promise."""
        return list({_split(v)[0]: v for v in sorted(filter(self.exceeds, versions), key=_split)}.values())


class LinuxSystem(System):
    title = "Linux"
    classes: ClassVar = {
        "driver": re.compile(
            r"lib(cuda|nvcuvid|nvidia-[\w-]+|nvoptix|opencl|vulkan|ze_loader|amdhip64|hsa-runtime64)\.so[\d.]*"
        ),
        "runtime": re.compile(r"lib(stdc\+\+|gcc_s|c\+\+(abi)?|gfortran|quadmath)\.so[\d.]*"),
        "python": re.compile(r"libpython[23][\d.]*[dmt]*\.so[\d.]*|libpypy[\d.]*-c\.so"),
    }

    @cached_property
    def policy(self) -> Manylinux | None:
        return policy_of(self.target)

    def stock(self, name: str) -> Supplied | None:
        promised: object
        if self.policy is None:
            promised = name == "libz.so.1" or MUSL.fullmatch(name)
        else:
            unknown_libc = self.target.floor is None and MUSL.fullmatch(name)
            promised = name in self.policy.libraries or _LOADER.fullmatch(name) or unknown_libc
        return Supplied(name, "system") if promised else None

    def in_default_folders(self, name: str) -> Supplied | None:
        if self.host and self.host.system_libraries is not None and name in self.host.system_libraries:
            return self.stock(name) or Supplied(name, "assumed")
        return self.stock(name) or self.assumed(name)

    def may_define(self, symbol: str, libraries: Iterable[str]) -> bool:
        """Whether the C library, which every process has, or one of these system libraries, defines it."""
        if symbol in table("linux.txt")["libc"] or (symbol.startswith("__") and not symbol.startswith(_CXX_RESERVED)):
            return True
        return any(
            symbol in table("linux.txt").get(name, ()) or (name in _SYMBOLS and _SYMBOLS[name].match(symbol))
            for name in libraries
        )


def policy_of(target: Target) -> Manylinux | None:
    """None for musl, which has no symbol versions."""
    return (
        None if target.family == "musllinux" else Manylinux(target.machine, target.floor[1] if target.floor else None)
    )
