"""What goes into a repaired wheel beside code: the bill of materials, licences, symbol files, new tags."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelcheck.errors import InputError, describe
from wheelcheck.host import libraries as host
from wheelcheck.host.packages import packages_of
from wheelcheck.host.packages_base import COMMON_LICENCES, HostPackage
from wheelcheck.model import Action
from wheelcheck.options.repair import RepairOptions
from wheelcheck.quantities import counted
from wheelcheck.repairs.plan import Draft
from wheelcheck.repairs.sbom import Vendored, bill_of_materials
from wheelcheck.repairs.strategy import matches
from wheelcheck.target.platforms import WINDOWS
from wheelcheck.wheelfile.wheel import Wheel
from wheelcheck.wheelfile.writer import NewMember

_NAMES_SHOWN = 6


class Papers(NamedTuple):
    filename: str
    members: dict[str, NewMember]
    actions: list[Action]
    notes: list[str]


def papers_for(draft: Draft, platforms: Sequence[str], options: RepairOptions) -> Papers:
    """`platforms` are the wheel's new tags, if it gets any."""
    wheel = draft.wheel.wheel
    filename = f"{wheel.filename.rpartition('-')[0]}-{'.'.join(platforms)}.whl" if platforms else wheel.filename
    papers = Papers(filename, {}, [], [])

    def add(name: str, content: Path | bytes, kind: str, reason: str) -> None:
        papers.members[name] = NewMember(content, name if name in wheel.members else None)
        papers.actions.append(Action(kind, name, reason))

    items = sorted(draft.items.items(), key=lambda pair: pair[0].name)
    origins = {file: (item, item.origin) for file, item in items if item.origin}
    packages, vendored = packages_of(path for _, path in origins.values()), []
    shipped: dict[bytes, str] = {}
    for file, (item, path) in origins.items():
        for companion in _companions(path, options):
            member = file.name.removesuffix(file.basename) + companion.name
            add(member, companion, "vendor", f"it belongs to {item.name}")
        texts: dict[str, None] = {}
        for name, text in _licence_texts(wheel, item.name, packages.get(path), options):
            # The packages of one project, and many that are under one licence, have the same text.
            if text not in shipped:
                shipped[text] = name
                add(name, text, "license", f"the licence of {item.name}")
            texts[shipped[text]] = None
        vendored.append(Vendored(file.name, item, path, packages.get(path), tuple(texts)))
    if vendored:
        name = "sboms/wheelcheck.cdx.json"
        add(f"{wheel.dist_info}/{name}", bill_of_materials(wheel, name, vendored), "record", "lists what was vendored")
    if bare := list(dict.fromkeys(library.item.name for library in vendored if not library.licence_files)):
        more = f" and {counted(len(bare) - _NAMES_SHOWN, 'other')}" if bare[_NAMES_SHOWN:] else ""
        papers.notes.append(f"no licence text was found for {', '.join(bare[:_NAMES_SHOWN])}{more}; see --license")
    if platforms:
        add(f"{wheel.dist_info}/WHEEL", _retagged(wheel, platforms), "retag", f"the wheel fits {', '.join(platforms)}")
    return papers


def _companions(library: Path, options: RepairOptions) -> list[Path]:
    suffixes = [".pdb"] * options.include_symbols + [".lib"] * options.include_imports
    beside = host.listing([library.parent], WINDOWS) if suffixes else {}
    return [path for suffix in suffixes if (path := beside.get(library.stem.lower() + suffix)) and path.is_file()]


def _licence_texts(
    wheel: Wheel, library: str, package: HostPackage | None, options: RepairOptions
) -> Iterator[tuple[str, bytes]]:
    """Each with its member's name. What --license gives takes the place of the package's own."""
    given = [Path(path) for pattern, path in options.license.items() if matches(library, [pattern])]
    folder, texts = (package.name, package.texts) if package and not given else (library, tuple(given))
    names = [text.name for text in texts]
    for text in texts:
        name = text.name if names.count(text.name) == 1 else f"{text.parent.name}-{text.name}"
        owner = COMMON_LICENCES.name if text.parent == COMMON_LICENCES else folder
        try:
            yield f"{wheel.dist_info}/licenses/{_plain(owner)}/{_plain(name)}", text.read_bytes()
        except OSError as error:
            raise InputError(text, describe(error)) from None


def _plain(name: str) -> str:
    """One part of a path, that every system takes."""
    return re.sub(r'[\\/:*?"<>|]|\.$', "_", name)


def _retagged(wheel: Wheel, platforms: Sequence[str]) -> bytes:
    """The new WHEEL."""
    fields = sorted({f"Tag: {tag.interpreter}-{tag.abi}-{platform}" for tag in wheel.tags for platform in platforms})
    replaced = (b"tag:", b"root-is-purelib:") if wheel.pure else b"tag:"
    fields = ["Root-Is-Purelib: false"] * wheel.pure + fields
    kept = (line for line in wheel.read_dist_info("WHEEL").splitlines() if not line.lower().startswith(replaced))
    return b"\n".join((*filter(None, kept), *map(str.encode, fields), b""))
