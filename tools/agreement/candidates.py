"""This module proposes faults to try, from what an entry's code used while it worked."""

import posixpath
import random
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from tools.agreement.downloads import project_of
from tools.agreement.entries import Entry, Fault, Kind
from tools.agreement.machines import Usage
from tools.agreement.planting import required_projects
from tools.agreement.symbols import Symbols, new_name_for, read_symbols

# So many packages load NumPy that its OpenBLAS would be the commonest library in a list.
_SPARED_DEPENDENCIES = {"numpy"}


@dataclass(frozen=True)
class LoadedBinary:
    pin: str
    member: str
    symbols: Symbols

    @property
    def is_extension(self) -> bool:
        module = posixpath.basename(self.member).partition(".")[0]
        return f"PyInit_{module}" in self.symbols.exports


def propose_faults(entry: Entry, wheels: dict[str, Path], usage: Usage) -> list[Fault]:
    """Returns the candidates in an order that is random, so that nobody picks them, and the same on every run."""
    chance = random.Random(entry.name)
    audited = entry.pins[0]
    binaries = _loaded_binaries(wheels, usage)
    needed_symbols = set(usage.looked_up)
    for binary in binaries:
        needed_symbols |= binary.symbols.imports

    faults = []
    for binary in binaries:
        if binary.is_extension:
            if binary.pin == audited:
                faults.append(Fault(Kind.EXTENSION_LEFT_OUT, binary.pin, binary.member))
        elif binary.pin == audited or project_of(binary.pin) not in _SPARED_DEPENDENCIES:
            faults += _faults_of_library(binary, needed_symbols, chance)

    installed = {project_of(pin) for pin in entry.pins[1:]}
    for project in sorted(required_projects(wheels[audited]) & installed):
        faults.append(Fault(Kind.REQUIREMENT_DROPPED, audited, name=project))

    chance.shuffle(faults)
    return faults


def _loaded_binaries(wheels: dict[str, Path], usage: Usage) -> list[LoadedBinary]:
    # Windows reports a path in the case that it was asked for in.
    mapped = {posixpath.normpath(path.replace("\\", "/")).lower() for path in usage.mapped}
    binaries = []
    for pin, wheel in wheels.items():
        with zipfile.ZipFile(wheel) as archive:
            for member in sorted(archive.namelist()):
                # An installer takes NAME.data/SCHEME/ off the front of a path.
                ending = "/" + re.sub(r"^[^/]+\.data/[^/]+/", "", member).lower()
                if not any(path.endswith(ending) for path in mapped):
                    continue
                symbols = read_symbols(archive.read(member))
                if symbols is not None:
                    binaries.append(LoadedBinary(pin, member, symbols))
    return binaries


def _faults_of_library(library: LoadedBinary, needed_symbols: set[str], chance: random.Random) -> list[Fault]:
    folder, file_name = posixpath.split(library.member)
    new_path = posixpath.join(folder, "elsewhere", file_name)
    faults = [
        Fault(Kind.LIBRARY_LEFT_OUT, library.pin, library.member),
        Fault(Kind.LIBRARY_MOVED, library.pin, library.member, becomes=new_path),
    ]

    exports = sorted(needed_symbols.intersection(library.symbols.exports))
    chance.shuffle(exports)
    for export in exports:
        new_name = new_name_for(export, library.symbols)
        if new_name is not None:
            faults.append(Fault(Kind.EXPORT_RENAMED, library.pin, library.member, export, new_name))
            break
    return faults
