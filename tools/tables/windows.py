"""This module derives the DLLs and API sets of Windows."""

import re
from collections import defaultdict
from pathlib import Path

from tools.tables.common import write_groups

WINDOWS_ARCHITECTURES = {"x86": "x86", "amd64": "x86_64", "arm64": "arm64"}


def derive(dll_lists: Path, api_set_schema: Path, import_definitions: Path) -> None:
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
