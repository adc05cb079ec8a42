"""What glibc, musl, GCC's libraries and zlib export, and the manylinux policies."""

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
    """Writes the symbols that libm, libpthread and the like had before glibc 2.30, and libc.so.6 did not.

    Under the name of a processor stand the few that its libc.so.6 did have.
    """
    in_parts, in_libc = set(), defaultdict(set)
    for name, library, minor, cpus in _glibc(zig_lib / "libc" / "glibc" / "abilists"):
        if minor < 30 and library in ("m", "pthread", "dl", "rt", "util"):
            in_parts.add(name)
        elif minor < 30 and library == "c":
            for cpu in cpus:
                in_libc[_ARCHITECTURES.get(cpu, cpu)].add(name)
    outside = in_parts - in_libc["x86_64"]
    exceptions = {arch: outside & in_libc[arch] for arch in PROCESSORS if outside & in_libc[arch]}
    write_groups("glibc-parts.txt", {"outside libc": outside, **exceptions})


def _glibc(path: Path) -> Iterator[_GlibcSymbol]:
    """Yields each version of each symbol, from zig's digest of the ABI lists."""
    data = io.BytesIO(path.read_bytes())

    def byte() -> int:
        return data.read(1)[0]

    def text() -> str:
        return bytes(iter(byte, 0)).decode()

    def number() -> int:
        value, shift, part = 0, 0, 0x80
        while part & 0x80:
            part = byte()
            value |= (part & 0x7F) << shift
            shift += 7
        return value

    libraries = [text() for _ in range(byte())]
    minors = [data.read(3)[1] for _ in range(byte())]
    triples = [text() for _ in range(byte())]
    for has_size in (False, True, True):
        name = ""
        for _ in range(int.from_bytes(data.read(2), "little")):
            name = name or text()
            mask = number()
            cpus = {triple.partition("-")[0] for bit, triple in enumerate(triples) if mask >> bit & 1}
            if has_size:
                number()
            library, version = byte(), 0
            while not version & 0x80:
                version = byte()
                yield _GlibcSymbol(name, libraries[library & 0x3F], minors[version & 0x7F], cpus)
            if library & 0x80:
                name = ""


def _by_first_version(paths: Iterable[Path]) -> dict[str, set[str]]:
    versions = defaultdict(set)
    for library in map(binary, paths):
        for name, _, version in (entry.rpartition("@") for entry in library.versioned_names.split("\0")):
            if name != version:
                versions[name].add(version)
    groups = defaultdict(set)
    for name, found in versions.items():
        groups[min(found, key=lambda version: list(map(int, re.findall(r"\b\d+|(?<=_)\d+", version))))].add(name)
    return groups


def manylinux(policies: Path) -> None:
    lines, known = [], set()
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
    """The highest number of each series, such as GLIBC_2.28 or GLIBCXX_LDBL_3.4.21, and the names without one."""
    newest: dict[str, tuple[list[int], str]] = {}
    for name in (f"{family}_{version}" for family, versions in families.items() for version in versions):
        series, _, number = name.rpartition("_")
        key, rank = (series, list(map(int, number.split(".")))) if number[0].isdigit() else (name, [])
        newest[key] = max(newest.get(key, (rank, name)), (rank, name))
    return [name for _, name in newest.values()]
