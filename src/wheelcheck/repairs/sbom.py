"""Writes the software bill of materials (SBOM) of what was vendored. It names no folder of the build machine."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from wheelcheck.binary.pe import PortableExecutable
from wheelcheck.errors import InputError
from wheelcheck.host.packages_base import HostPackage
from wheelcheck.repairs.plan import Item
from wheelcheck.version import __version__
from wheelcheck.wheelfile.wheel import Wheel


class Vendored(NamedTuple):
    member: str
    item: Item
    origin: Path
    package: HostPackage | None
    licence_files: tuple[str, ...]
    """Their members."""


def bill_of_materials(wheel: Wheel, name: str, libraries: Sequence[Vendored]) -> bytes:
    """CycloneDX, without a timestamp or a serial number, so that the same input gives the same bytes.

    What an earlier repair listed, in the file of this name in .dist-info, stays listed.
    """
    components = [_component(library) for library in libraries]
    with suppress(InputError, ValueError, LookupError, TypeError):
        earlier = json.loads(wheel.read_dist_info(name))["components"]
        components = list({component["bom-ref"]: component for component in (*earlier, *components)}.values())
    purl = f"pkg:pypi/{wheel.name}@{quote(str(wheel.version))}"
    subject = {"type": "library", "bom-ref": purl, "name": wheel.name, "version": str(wheel.version), "purl": purl}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "component": subject,
            "tools": {"components": [{"type": "application", "name": "wheelcheck", "version": __version__}]},
        },
        "components": components,
        "dependencies": [{"ref": purl, "dependsOn": [component["bom-ref"] for component in components]}],
    }
    return json.dumps(document, indent=2).encode() + b"\n"


def _purl(package: HostPackage) -> str:
    path = "/".join(quote(part, safe="") for part in (package.vendor, package.name) if part)
    query = "&".join(f"{key}={quote(value, safe=':')}" for key, value in sorted(package.qualifiers.items()) if value)
    return f"pkg:{package.kind}/{path}@{quote(package.version, safe=':')}?{query}".removesuffix("?")


def _component(library: Vendored) -> dict[str, object]:
    """A number in a file's name counts changes of the ABI, and is never given as a version."""
    item, package = library.item, library.package
    component: dict[str, object] = {"type": "library", "bom-ref": library.member, "name": item.name}
    if isinstance(binary := item.slices[0], PortableExecutable) and binary.version:
        component["version"] = ".".join(map(str, binary.version))
        component |= {"publisher": publisher} if (publisher := _publisher(library.origin)) else {}
    if package:
        component |= {"name": package.name, "version": package.version, "purl": _purl(package)}
        component |= {"licenses": [{"license": {"name": package.licence}}]} if package.licence else {}
    digest = base64.urlsafe_b64decode(item.digest.removeprefix("sha256=") + "=").hex()
    properties = [("path", library.member), *(("license-file", name) for name in library.licence_files)]
    return component | {
        "hashes": [{"alg": "SHA-256", "content": digest}],
        "properties": [{"name": f"wheelcheck:{name}", "value": value} for name, value in properties],
    }


def _publisher(path: Path) -> str | None:
    """The company that a version resource names."""
    import pefile

    with suppress(pefile.PEFormatError, OSError), path.open("rb") as file:
        # pefile would collect all the garbage of the process when it closes a file that it has opened itself.
        image = pefile.PE(data=mmap(file.fileno(), 0, access=ACCESS_READ), fast_load=True)
        image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_RESOURCE"]])
        entries = (entry for group in getattr(image, "FileInfo", ()) for entry in group)
        names = (table.entries.get(b"CompanyName") for entry in entries for table in getattr(entry, "StringTable", ()))
        return next((name.decode("utf-8", "replace") for name in names if name), None)
    return None
