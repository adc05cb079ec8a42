"""What goes into a repaired wheel beside code: the bill of materials, licences, symbol files, new tags."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from wheelcheck.binary.pe import PortableExecutable
from wheelcheck.errors import InputError
from wheelcheck.machine.distribution import File
from wheelcheck.model import Action
from wheelcheck.repairs.draft import Draft
from wheelcheck.repairs.plan import Item
from wheelcheck.repairs.strategy import matches
from wheelcheck.repairs.supply import Supply
from wheelcheck.version import __version__
from wheelcheck.wheelfile.wheel import Wheel
from wheelcheck.wheelfile.writer import NewMember

Paper = tuple[str, NewMember, Action]


def papers(draft: Draft, supply: Supply) -> Iterator[Paper]:
    wheel, options = draft.plan.wheel.wheel, draft.plan.options
    vendored = [(f, item, path) for f, item in draft.items.items() if isinstance(path := item.source.content, Path)]
    components = []
    for file, item, path in vendored:
        component = _component(draft, file, item, path)
        for suffix, wanted in ((".pdb", options.include_symbols), (".lib", options.include_imports)):
            if wanted and (companion := supply.beside(path, path.stem + suffix)):
                name = file.name.removesuffix(file.basename) + companion.name
                yield _paper(wheel, name, companion, "vendor", f"it belongs to {item.name}")
        for pattern, licence in options.license.items():
            if matches(item.name, [pattern]):
                if not Path(licence).is_file():
                    raise InputError(licence, "no such file (--license)")
                name = f"{wheel.dist_info}/licenses/{item.name}/{Path(licence).name}"
                component["properties"].append({"name": "wheelcheck:license-file", "value": name})
                yield _paper(wheel, name, Path(licence), "license", f"the licence of {item.name}")
        components.append(component)
    if components:
        name = f"{wheel.dist_info}/sboms/wheelcheck.cdx.json"
        yield _paper(wheel, name, _bill(wheel, name, components), "record", "lists what was vendored")


def _paper(wheel: Wheel, name: str, content: Path | bytes, kind: str, reason: str) -> Paper:
    return name, NewMember(content, name if name in wheel.members else None), Action(kind, name, reason)


def _publisher(path: Path) -> str | None:
    """The company that a version resource names."""
    import pefile

    with suppress(pefile.PEFormatError, OSError), pefile.PE(str(path), fast_load=True) as image:
        image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_RESOURCE"]])
        entries = (entry for group in getattr(image, "FileInfo", ()) for entry in group)
        names = (table.entries.get(b"CompanyName") for entry in entries for table in getattr(entry, "StringTable", ()))
        return next((name.decode("utf-8", "replace") for name in names if name), None)
    return None


def _component(draft: Draft, file: File, item: Item, path: Path) -> dict[str, Any]:
    """It names no folder of the build machine."""
    with path.open("rb") as source:
        digest = hashlib.file_digest(source, "sha256").hexdigest()
    component: dict[str, Any] = {"type": "library", "bom-ref": file.name, "name": item.name}
    binary = draft.strategy.binary(item)
    if isinstance(binary, PortableExecutable) and binary.version:
        component["version"] = ".".join(map(str, binary.version))
        component |= {"publisher": publisher} if (publisher := _publisher(path)) else {}
    elif number := re.search(r"\.so\.([\d.]+)$|\.([\d.]+)\.dylib$", path.resolve().name):
        component["version"] = number[1] or number[2]
    properties = [{"name": "wheelcheck:path", "value": file.name}]
    return component | {"hashes": [{"alg": "SHA-256", "content": digest}], "properties": properties}


def _bill(wheel: Wheel, name: str, components: list[dict[str, Any]]) -> bytes:
    """CycloneDX, without a timestamp or a serial number, so that the same input gives the same bytes."""
    with suppress(InputError, ValueError, LookupError, TypeError):
        earlier = json.loads(wheel.read_dist_info(name.partition("/")[2]))["components"]
        components = list({component["bom-ref"]: component for component in (*earlier, *components)}.values())
    purl = f"pkg:pypi/{wheel.name}@{quote(str(wheel.version))}"
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "component": {
                "type": "library",
                "bom-ref": purl,
                "name": wheel.name,
                "version": str(wheel.version),
                "purl": purl,
            },
            "tools": {"components": [{"type": "application", "name": "wheelcheck", "version": __version__}]},
        },
        "components": components,
        "dependencies": [{"ref": purl, "dependsOn": [component["bom-ref"] for component in components]}],
    }
    return json.dumps(document, indent=2).encode() + b"\n"


def retagged(wheel: Wheel, platforms: list[str]) -> tuple[str, Paper]:
    """The new file name, and the new WHEEL."""
    stem = wheel.filename.removesuffix(".whl").rpartition("-")[0]
    tags = sorted({f"Tag: {tag.interpreter}-{tag.abi}-{platform}" for tag in wheel.tags for platform in platforms})
    lines = [
        line for line in wheel.read_dist_info("WHEEL").splitlines() if line and not line.lower().startswith(b"tag:")
    ]
    content = b"\n".join((*lines, *map(str.encode, tags), b""))
    reason = f"the wheel fits {', '.join(platforms)}"
    return f"{stem}-{'.'.join(platforms)}.whl", _paper(wheel, f"{wheel.dist_info}/WHEEL", content, "retag", reason)
