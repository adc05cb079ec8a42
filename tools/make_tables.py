"""Derive the loaders' tables in src/wheelcheck/systems/data from their sources. See docs/architecture.md."""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path

from tools.tables.common import DATA, binary, write_groups

WINDOWS_ARCHITECTURES = {"x86": "x86", "amd64": "x86_64", "arm64": "arm64"}


def windows(dll_lists: Path, api_set_schema: Path, import_definitions: Path) -> None:
    present = defaultdict(list)
    for listed, arch in WINDOWS_ARCHITECTURES.items():
        for name in (dll_lists / f"win10-{listed}.txt").read_text(encoding="utf-8-sig").lower().splitlines():
            if name.endswith(".dll") and " " not in name and not name.startswith(("api-", "ext-")):
                present[name.removesuffix(".dll")].append(arch)
    groups = defaultdict(set)
    for name, architectures in present.items():
        groups[" ".join(architectures)].add(name)
    # Names in the schema are UTF-16, side by side, without ends.
    text = api_set_schema.read_bytes().decode("utf-16-le", "replace")
    text += " ".join(path.name.lower() for path in import_definitions.rglob("*.def*"))
    groups["api-sets"] = set(re.findall(r"((?:api|ext)-[a-z0-9-]+?-l\d+-\d+)-\d", text))
    write_groups("windows.txt", groups)


def exports(*paths: Path) -> set[str]:
    names = {name for path in paths for name in binary(path).exports}
    return {name for name in names if not re.match(r"[A-Z]+_\d|GLIBC_|__|_nss_|$", name)}


def linux(policies: Path, libraries: Path, musl: Path) -> None:
    glibc = (libraries / name for name in ("libc.so.6", "libm.so.6", "libresolv.so.2"))
    write_groups("linux.txt", {"libc": exports(*glibc, musl), "libz.so.1": exports(libraries / "libz.so.1")})
    manylinux(policies)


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


def _ceilings(families: dict[str, list[str]]) -> list[str]:
    """The highest number of each series, such as GLIBC_2.28 or GLIBCXX_LDBL_3.4.21, and the names without one."""
    newest: dict[str, tuple[list[int], str]] = {}
    for name in (f"{family}_{version}" for family, versions in families.items() for version in versions):
        series, _, number = name.rpartition("_")
        key, rank = (series, list(map(int, number.split(".")))) if number[0].isdigit() else (name, [])
        newest[key] = max(newest.get(key, (rank, name)), (rank, name))
    return [name for _, name in newest.values()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--windows", nargs=3, type=Path, metavar=("DLL_LISTS", "APISETSCHEMA_DLL", "MINGW_DEFS"))
    parser.add_argument("--linux", nargs=3, type=Path, metavar=("POLICIES", "GLIBC_FOLDER", "MUSL_LIBC"))
    parser.add_argument("--python", type=Path, metavar="INSTALLATIONS")
    options = parser.parse_args()
    if options.python:
        from tools.tables import python

        python.derive(options.python)
    if options.windows:
        windows(*options.windows)
    if options.linux:
        linux(*options.linux)
