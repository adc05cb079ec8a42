"""This module derives what glibc, musl, GCC's libraries and zlib export, and the manylinux policies."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tools.tables.common import DATA, binary, write_groups
from wheelcheck.target.processors import PROCESSORS

_OLDEST_GLIBC = 5
_PARTS_OF_GLIBC = ("m", "pthread", "dl", "rt", "util")
_ARCHITECTURES = {"aarch64": "arm64", "arm": "armv7l", "powerpc64": "ppc64", "powerpc64le": "ppc64le"}
"""zig's names for processors, where they differ from wheelcheck's."""
_OF_THE_PROGRAM = {"main", "_start", "_init", "_fini", "_end", "_edata", "__bss_start", "__data_start", "data_start"}


class _GlibcSymbol(NamedTuple):
    name: str
    library: str
    minor: int
    cpus: set[str]


def symbols(zig_lib: Path, libraries: Path) -> None:
    """Below `libraries` lie libz, libnsl, libgcc_s and libstdc++ for any processors, and the libc.so of musl 1.2.3."""
    groups = defaultdict(set)
    first: dict[str, int] = {}
    for name, _, minor, _ in _glibc(zig_lib / "libc" / "glibc" / "abilists"):
        first[name] = min(minor, first.get(name, minor))
    for name, minor in (first | dict.fromkeys(_OF_THE_PROGRAM, 0)).items():
        groups[f"GLIBC_2.{max(minor, _OLDEST_GLIBC)}"].add(name)
    stubs = (zig_lib / "libc" / "musl" / "libc.S").read_text(encoding="utf-8")
    groups["musl"] = set(re.findall(r"^(\w+):", stubs, re.MULTILINE)) | _OF_THE_PROGRAM
    # Later releases no longer export the large-file aliases, and their loader still binds them.
    groups["musl"] |= {name for name in binary(next(libraries.rglob("libc.so"))).exports if "64" in name}
    for name in ("libz.so.1", "libnsl.so.1", "libgcc_s.so.1"):
        for library in map(binary, libraries.rglob(name)):
            groups[name] |= library.exports - set(library.versions)
    write_groups("linux.txt", groups)
    write_groups("libstdcxx.txt", _by_first_version(libraries.rglob("libstdc++.so.6")))


def outside_libc(zig_lib: Path) -> None:
    """Write the symbols that libm, libpthread and the like had before glibc 2.30, and libc.so.6 did not.

    Under the name of a processor stand the few that its libc.so.6 did have.
    """
    in_parts = set()
    in_libc = defaultdict(set)
    for name, library, minor, cpus in _glibc(zig_lib / "libc" / "glibc" / "abilists"):
        if minor < 30 and library in _PARTS_OF_GLIBC:
            in_parts.add(name)
        elif minor < 30 and library == "c":
            for cpu in cpus:
                in_libc[_ARCHITECTURES.get(cpu, cpu)].add(name)
    outside = in_parts - in_libc["x86_64"]
    exceptions = {arch: outside & in_libc[arch] for arch in PROCESSORS if outside & in_libc[arch]}
    write_groups("glibc-parts.txt", {"outside libc": outside, **exceptions})


class _Digest(io.BytesIO):
    """This class reads the values of zig's digest of glibc's ABI lists. A byte's high bit marks the end of a list."""

    def byte(self) -> int:
        return self.read(1)[0]

    def text(self) -> str:
        """Read a string that ends with a NUL."""
        return bytes(iter(self.byte, 0)).decode()

    def number(self) -> int:
        """Read an unsigned LEB128 number."""
        value = 0
        shift = 0
        while True:
            part = self.byte()
            value |= (part & 0x7F) << shift
            if part < 0x80:
                return value
            shift += 7

    def indexes(self) -> Iterator[int]:
        while True:
            index = self.byte()
            yield index & 0x7F
            if index & 0x80:
                return


def _glibc(path: Path) -> Iterator[_GlibcSymbol]:
    """Yield each version of each symbol, from zig's digest of the ABI lists."""
    digest = _Digest(path.read_bytes())
    libraries = [digest.text() for _ in range(digest.byte())]
    minors = [digest.read(3)[1] for _ in range(digest.byte())]
    triples = [digest.text() for _ in range(digest.byte())]

    # Three lists follow. The first has the functions, and the others have data, which has a size.
    for has_size in (False, True, True):
        name = ""
        for _ in range(int.from_bytes(digest.read(2), "little")):
            # A symbol may have several entries, of which only the first has its name.
            if not name:
                name = digest.text()
            mask = digest.number()
            cpus = {triple.partition("-")[0] for bit, triple in enumerate(triples) if mask & (1 << bit)}
            if has_size:
                digest.number()
            library = digest.byte()
            for version in digest.indexes():
                yield _GlibcSymbol(name, libraries[library & 0x3F], minors[version], cpus)
            if library & 0x80:
                name = ""


def _by_first_version(paths: Iterable[Path]) -> dict[str, set[str]]:
    """Group the exports of these libraries by the lowest version that any of them gives each."""
    versions = defaultdict(set)
    for library in map(binary, paths):
        for entry in library.versioned_names.split("\0"):
            name, _, version = entry.rpartition("@")
            if name != version:
                versions[name].add(version)
    groups = defaultdict(set)
    for name, found in versions.items():
        groups[min(found, key=_numbers_in)].add(name)
    return groups


def _numbers_in(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\b\d+|(?<=_)\d+", version)]


def manylinux(policies: Path) -> None:
    """`policies` is auditwheel's folder of policy files. The first manylinux policy is for a plain `linux` tag."""
    lines = []
    known = set()
    for policy in json.loads((policies / "manylinux-policy.json").read_text(encoding="utf-8"))[1:]:
        newest = {
            arch: " ".join(sorted(_ceilings(families))) for arch, families in sorted(policy["symbol_versions"].items())
        }
        entry = {"adds": sorted(set(policy["lib_whitelist"]) - known), "newest": newest}
        entry["forbids"] = {library: " ".join(sorted(names)) for library, names in sorted(policy["blacklist"].items())}
        known |= set(policy["lib_whitelist"])
        lines.append(f'"{policy["name"].rpartition("_")[2]}": {json.dumps(entry)}')
    (DATA / "manylinux.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    forbidden = defaultdict(set)
    for policy in json.loads((policies / "musllinux-policy.json").read_text(encoding="utf-8")):
        for library, names in policy["blacklist"].items():
            forbidden[library].update(names)
    write_groups("musllinux.txt", forbidden)


def _ceilings(families: dict[str, list[str]]) -> list[str]:
    """Return the highest version of each series, such as GLIBCXX_LDBL_3.4.21, and the versions without a number."""
    newest: dict[str, tuple[list[int], str]] = {}
    for family, versions in families.items():
        for version in versions:
            name = f"{family}_{version}"
            series, _, number = name.rpartition("_")
            if number[0].isdigit():
                candidate = ([int(part) for part in number.split(".")], name)
                newest[series] = max(newest.get(series, candidate), candidate)
            else:
                newest[name] = ([], name)
    return [name for _, name in newest.values()]
