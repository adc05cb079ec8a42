"""This module writes the software bill of materials (SBOM), which names no folder of the build machine."""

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
    """This record describes one vendored library. `member` and `licence_files` are names in the archive."""

    member: str
    item: Item
    origin: Path
    package: HostPackage | None
    licence_files: tuple[str, ...]


def bill_of_materials(wheel: Wheel, name: str, libraries: Sequence[Vendored]) -> bytes:
    """Return a CycloneDX document without a timestamp or a serial number, so that the same input gives the same bytes.

    What an earlier repair listed, in the file of this name in .dist-info, stays listed.
    """
    components = [_component(library) for library in libraries]
    with suppress(InputError, ValueError, LookupError, TypeError):
        earlier = json.loads(wheel.read_dist_info(name))["components"]
        by_reference = {component["bom-ref"]: component for component in (*earlier, *components)}
        components = list(by_reference.values())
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
    """Return the package URL, such as `pkg:deb/debian/zlib1g@1.2.13?arch=amd64`."""
    path = "/".join(quote(part, safe="") for part in (package.vendor, package.name) if part)
    purl = f"pkg:{package.kind}/{path}@{quote(package.version, safe=':')}"
    qualifiers = []
    for key, value in sorted(package.qualifiers.items()):
        if value:
            qualifiers.append(f"{key}={quote(value, safe=':')}")
    if qualifiers:
        purl += "?" + "&".join(qualifiers)
    return purl


def _component(library: Vendored) -> dict[str, object]:
    """Return the SBOM's entry for one library."""
    item = library.item
    component: dict[str, object] = {"type": "library", "bom-ref": library.member, "name": item.name}

    # A number in a file's name counts changes of the ABI, and is never given as a version.
    binary = item.slices[0]
    if isinstance(binary, PortableExecutable) and binary.version:
        component["version"] = ".".join(map(str, binary.version))
        publisher = _publisher(library.origin)
        if publisher:
            component["publisher"] = publisher
    package = library.package
    if package:
        component.update(name=package.name, version=package.version, purl=_purl(package))
        if package.licence:
            component["licenses"] = [{"license": {"name": package.licence}}]

    # The item's digest is in the form of RECORD, which is base64 without padding.
    digest = base64.urlsafe_b64decode(item.digest.removeprefix("sha256=") + "=")
    component["hashes"] = [{"alg": "SHA-256", "content": digest.hex()}]
    properties = [{"name": "wheelcheck:path", "value": library.member}]
    for name in library.licence_files:
        properties.append({"name": "wheelcheck:license-file", "value": name})
    component["properties"] = properties
    return component


def _publisher(path: Path) -> str | None:
    """Return the company that a DLL's version resource names."""
    import pefile

    with suppress(pefile.PEFormatError, OSError), path.open("rb") as file:
        # pefile would collect all the garbage of the process when it closes a file that it has opened itself.
        image = pefile.PE(data=mmap(file.fileno(), 0, access=ACCESS_READ), fast_load=True)
        image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_RESOURCE"]])
        for group in getattr(image, "FileInfo", ()):
            for entry in group:
                for table in getattr(entry, "StringTable", ()):
                    name: bytes | None = table.entries.get(b"CompanyName")
                    if name:
                        return name.decode("utf-8", "replace")
    return None
