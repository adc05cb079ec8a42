"""Editing an ELF file's dynamic section with LIEF."""

from __future__ import annotations

from pathlib import Path

import lief
from lief import ELF

from wheelcheck.binary.base import Edit, FormatError
from wheelcheck.binary.elf import merged_paths


def apply(path: Path, edit: Edit) -> None:
    lief.logging.disable()
    binary = ELF.parse(path)
    if binary is None:
        raise FormatError("cannot be parsed for editing")
    tags = ELF.DynamicEntry.TAG
    for entry in binary.dynamic_entries:
        if isinstance(entry, ELF.DynamicEntryLibrary) and entry.name in edit.renames:
            entry.name = edit.renames[str(entry.name)]
    # A version reference names its file too; left alone, it aborts the loader.
    for requirement in binary.symbols_version_requirement:
        requirement.name = edit.renames.get(requirement.name, requirement.name)
    if edit.identity:
        soname = binary.get(tags.SONAME)
        if isinstance(soname, ELF.DynamicSharedObject):
            soname.name = edit.identity
        else:
            binary.add(ELF.DynamicSharedObject(edit.identity))
    # Adding a RUNPATH would cut the file off from the RPATHs that it inherits, so its own kind is kept.
    current = binary.get(tags.RUNPATH) or binary.get(tags.RPATH)
    if isinstance(current, ELF.DynamicEntryRunPath):
        current.runpath = ":".join(merged_paths(tuple(current.paths), edit)) or "$ORIGIN"
    elif isinstance(current, ELF.DynamicEntryRpath):
        current.rpath = ":".join(merged_paths(tuple(current.paths), edit)) or "$ORIGIN"
    elif edit.search_paths:
        binary.add(ELF.DynamicEntryRpath(":".join(edit.search_paths)))
    path.write_bytes(binary.write_to_bytes())
