"""This module makes the members that describe a draft: its SBOM, licences and symbol files, and its new WHEEL."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelcheck.errors import InputError, describe
from wheelcheck.host import libraries as host
from wheelcheck.host.packages import packages_of
from wheelcheck.host.packages_base import COMMON_LICENCES, HostPackage
from wheelcheck.model import Action
from wheelcheck.options.repair import RepairOptions
from wheelcheck.quantities import some_of
from wheelcheck.repairs.plan import Draft
from wheelcheck.repairs.sbom import Vendored, bill_of_materials
from wheelcheck.repairs.strategy import matches
from wheelcheck.wheelfile.wheel import Wheel
from wheelcheck.wheelfile.writer import NewMember

_NAMES_SHOWN = 6
_SBOM = "sboms/wheelcheck.cdx.json"


class DistInfo:
    """This class collects the members that describe a draft, and the file name that goes with them."""

    def __init__(self, wheel: Wheel) -> None:
        self._wheel = wheel
        self.filename = wheel.filename
        self.members: dict[str, NewMember] = {}
        self.actions: list[Action] = []
        self.notes: list[str] = []

    def add(self, content: Path | bytes, action: Action) -> None:
        """Add the member that the action names."""
        name = action.subject
        self.members[name] = NewMember(content, name if name in self._wheel.members else None)
        self.actions.append(action)


def dist_info_for(draft: Draft, options: RepairOptions) -> DistInfo:
    wheel = draft.wheel.wheel
    dist_info = DistInfo(wheel)
    _describe_vendored(dist_info, draft, options)
    if draft.platforms:
        dist_info.filename = f"{wheel.filename.rpartition('-')[0]}-{'.'.join(draft.platforms)}.whl"
        action = Action("retag", f"{wheel.dist_info}/WHEEL", f"the wheel fits {', '.join(draft.platforms)}")
        dist_info.add(_retagged(wheel, draft.platforms), action)
    return dist_info


def _describe_vendored(dist_info: DistInfo, draft: Draft, options: RepairOptions) -> None:
    """Add the symbol files and the licences of what comes from this machine, and list it all in the SBOM."""
    wheel = draft.wheel.wheel
    origins = {file: item.origin for file, item in draft.items.items() if item.origin}
    packages = packages_of(origins.values())
    vendored = []
    # The packages of one project, and many that are under one licence, have the same text.
    member_of_text: dict[bytes, str] = {}
    for file in sorted(origins, key=lambda file: file.name):
        item, path = draft.items[file], origins[file]
        for extra in _developer_files(path, options):
            member = file.name.removesuffix(file.basename) + extra.name
            dist_info.add(extra, Action("vendor", member, f"it belongs to {item.name}", origin=str(extra)))
        licence_files: dict[str, None] = {}
        for member, text in _licence_texts(wheel, item.name, packages.get(path), options):
            if text not in member_of_text:
                member_of_text[text] = member
                dist_info.add(text, Action("license", member, f"the licence of {item.name}"))
            licence_files[wheel.normal_name(member_of_text[text])] = None
        vendored.append(Vendored(file.name, item, path, packages.get(path), tuple(licence_files)))

    if vendored:
        action = Action("record", f"{wheel.dist_info}/{_SBOM}", "lists what was vendored")
        dist_info.add(bill_of_materials(wheel, _SBOM, vendored), action)
    unlicensed = list(dict.fromkeys(library.item.name for library in vendored if not library.licence_files))
    if unlicensed:
        dist_info.notes.append(f"no licence text was found for {some_of(unlicensed, _NAMES_SHOWN)}; see --license")


def _developer_files(library: Path, options: RepairOptions) -> list[Path]:
    """Return the symbol file and the import library that lie beside a DLL, as far as the options ask for them."""
    suffixes = []
    if options.include_symbols:
        suffixes.append(".pdb")
    if options.include_imports:
        suffixes.append(".lib")
    found = [host.beside(library, suffix) for suffix in suffixes]
    return [path for path in found if path]


def _licence_texts(
    wheel: Wheel, library: str, package: HostPackage | None, options: RepairOptions
) -> Iterator[tuple[str, bytes]]:
    """Yield each text with its member's name. What --license gives takes the place of the package's own."""
    given = [Path(path) for pattern, path in options.license.items() if matches(library, [pattern])]
    if package and not given:
        folder = package.name
        texts = list(package.texts)
    else:
        folder = library
        texts = given
    names = [text.name for text in texts]
    for text in texts:
        name = text.name
        if names.count(name) > 1:
            name = f"{text.parent.name}-{name}"
        owner = COMMON_LICENCES.name if text.parent == COMMON_LICENCES else folder
        try:
            yield f"{wheel.dist_info}/licenses/{_plain(owner)}/{_plain(name)}", text.read_bytes()
        except OSError as error:
            raise InputError(text, describe(error)) from None


def _plain(name: str) -> str:
    """Return the name as one part of a path that every system takes."""
    return re.sub(r'[\\/:*?"<>|]|\.$', "_", name)


def _retagged(wheel: Wheel, platforms: Sequence[str]) -> bytes:
    """Return the text of WHEEL for these platforms."""
    tag_fields = set()
    for tag in wheel.tags:
        for platform in platforms:
            tag_fields.add(f"Tag: {tag.interpreter}-{tag.abi}-{platform}")
    fields = sorted(tag_fields)
    replaced = [b"tag:"]
    if wheel.pure:
        fields.insert(0, "Root-Is-Purelib: false")
        replaced.append(b"root-is-purelib:")
    lines = []
    for line in wheel.read_dist_info("WHEEL").splitlines():
        if line and not line.lower().startswith(tuple(replaced)):
            lines.append(line)
    lines += [field.encode() for field in fields]
    return b"\n".join(lines) + b"\n"
