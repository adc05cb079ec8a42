"""A plan laid over the wheel: first as facts alone, which is quick, and at the end as real bytes."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wheelcheck.binary import base, edit_binary
from wheelcheck.binary.base import FormatError
from wheelcheck.binary.edit import Edit
from wheelcheck.errors import InputError, describe
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.facts import Facts
from wheelcheck.model import Action
from wheelcheck.repairs.hook import Spot, insert, patch_text
from wheelcheck.repairs.plan import Hook, Item, RefusalError
from wheelcheck.repairs.strategy import Strategy


class Output(NamedTuple):
    """A member that is new, or takes another's place."""

    file: File
    replaces: File | None = None
    item: Item | None = None
    edit: Edit | None = None


class Draft:
    def __init__(self, strategy: Strategy) -> None:
        self.strategy = strategy
        self.plan = plan = strategy.plan
        self.outputs: list[Output] = []
        for item in plan.changed:
            edit = strategy.edit(item)
            if edit is not None or item.added or item.label:
                self._add_binary(item, edit)
        for anchor, hook in plan.hooks.items():
            self.outputs += self._patch(anchor, hook)
        # Installers do not make empty folders.
        self.outputs += (Output(self._file("site", f"{folder}/.keep", b"")) for folder in plan.folders)

    def _file(self, scheme: str, relative: str, content: Path | bytes, replaces: File | None = None) -> File:
        # A member that is replaced stays in its folder of the archive, which may be .data/platlib.
        name = self.plan.wheel.wheel.member_name(scheme, relative)
        name = replaces.name.removesuffix(replaces.relative) + relative if replaces else name
        return File(name, scheme, relative, self.plan.wheel, content)

    def _add_binary(self, item: Item, edit: Edit | None) -> None:
        plan, replaces = self.plan, None if item.added else item.source
        file = self._file(item.place.scheme, item.place.join(plan.final_name(item)), b"", replaces)
        facts = plan.facts.get(item.source)
        plan.facts.assume(
            file,
            Facts(
                tuple(part.edited(base.Edit(*edit[:3])) if edit is not None else part for part in facts.slices),
                facts.digest,
            ),
        )
        self.outputs.append(Output(file, replaces, item, edit))

    def _spot(self, library: Item | File) -> Spot:
        if isinstance(library, File):
            return library.scheme, library.relative
        return library.place.scheme, library.place.join(self.plan.final_name(library))

    def _patch(self, anchor: File | None, hook: Hook) -> Iterator[Output]:
        module = f"_{self.plan.wheel.name.replace('-', '_')}_libraries"
        relative = anchor.relative if anchor else f"{module}.py"
        spots = ([*map(self._spot, libraries)] for libraries in (hook.folders, hook.preloads, hook.on_path))
        text = patch_text(self.strategy.target, relative, *spots)
        old = anchor or next((file for file in self.plan.wheel.files if file.name == relative), None)
        try:
            content = insert(old.read() if old else b"", text, at_markers=self.plan.options.custom_patch)
        except RefusalError as refusal:
            raise RefusalError(f"{relative} cannot be patched: {refusal}") from None
        yield Output(self._file("site", relative, content, old), old)
        if old is None:
            yield Output(self._file("site", f"{module}.pth", f"import {module}\n".encode()))

    @property
    def items(self) -> dict[File, Item]:
        return {output.file: output.item for output in self.outputs if output.item}

    def distribution(self) -> WheelDistribution:
        replaced = (output.replaces.name for output in self.outputs if output.replaces)
        return self.plan.wheel.overlaid((output.file for output in self.outputs), replaced)

    def realise(self, folder: Path) -> bool:
        """Make the real bytes of each binary, in `folder`, and read them back. Returns whether they are as assumed."""
        binaries = [output for output in self.outputs if output.item]
        facts = self.plan.facts
        assumed = {file: facts.get(file) for file in self.items}
        for number, output in enumerate(binaries):
            output.file.content = folder / str(number) / output.file.basename
        # Inflating and editing PE files runs well in threads.
        list(facts.pool.map(self._build, binaries))
        if self.plan.options.sign_command and not self.plan.options.dry_run:
            for output in filter(self._needs_signing, binaries):
                _sign(self.plan.options.sign_command, output.file)
        facts.forget(assumed)
        facts.prefetch(assumed, fresh=True)
        return all(_tables(facts.get(file)) == _tables(planned) for file, planned in assumed.items())

    def _build(self, output: Output) -> None:
        item, path = output.item, output.file.content
        assert item is not None and isinstance(path, Path)
        try:
            path.parent.mkdir(parents=True)
            with path.open("wb") as sink:
                sink.writelines(item.source.chunks())
            if self.plan.options.strip and self.strategy.strips:
                _run(["strip", "--strip-unneeded", str(path)], "--strip")
            if output.edit is not None and (any(output.edit) or not self.strategy.strips):
                edit_binary(path, self.plan.facts.get(item.source).slices[0], output.edit)
        except OSError as error:
            raise InputError(path, f"cannot be written: {describe(error)}") from None
        except FormatError as error:
            raise RefusalError(f"{item.source.name} {error}") from None

    def _was_signed(self, item: Item) -> bool:
        return any(part.signed for part in self.plan.facts.get(item.source).slices)

    def _needs_signing(self, output: Output) -> bool:
        return output.item is not None and (output.edit is not None or not self._was_signed(output.item))

    def actions(self) -> Iterator[Action]:
        for file, _, item, edit in self.outputs:
            if item and item.added:
                origin = item.source.name
                yield Action("vendor", file.name, f"{item.reason}; from {origin}")
            elif item and item.label:
                yield Action("rename", file.name, item.reason)
            if item and edit is not None:
                changes = [
                    *(f"{old} is now {new}" for old, new in edit.renames.items()),
                    *(f"searches {p}" for p in edit.search_paths),
                ]
                if changes or item.rewrite:
                    yield Action("edit", file.name, "; ".join(filter(None, (*changes, item.rewrite))))
                if self._was_signed(item):
                    yield Action("unsign", file.name, "the edit voids its signature")
            if item and self.plan.options.sign_command and self._needs_signing(Output(file, None, item, edit)):
                yield Action("sign", file.name, "--sign-command")
        for anchor, hook in self.plan.hooks.items():
            where = anchor.name if anchor else "a new .pth file, which does not run in a --target folder"
            deeds = {
                "adds the folder of {}": hook.folders,
                "puts {} on PATH": hook.on_path,
                "loads {} first": hook.preloads,
            }
            for deed, libraries in deeds.items():
                for library, reason in libraries.items():
                    scheme, relative = self._spot(library)
                    name = relative if scheme == "site" else f"{relative} among the {scheme} files"
                    yield Action("patch", where, f"{deed.format(name)}, {reason}")
        for folder in self.plan.folders:
            yield Action("create", f"{folder}/", "the code adds this folder to the search, which fails if it is absent")


def _tables(facts: Facts) -> list[dict[str, object]]:
    """Without the fields that have their default, which a reader may leave unset."""
    return [{k: v for k, v in part.dump().items() if v != getattr(type(part), k, None)} for part in facts.slices]


def _sign(command: str, file: File) -> None:
    """No shell is involved, so that a file's name cannot become a command."""
    try:
        # Backslashes are path separators on Windows, not escapes.
        words = shlex.split(command.replace("\\", "\\\\") if os.sep == "\\" else command)
    except ValueError as error:
        raise RefusalError(f"--sign-command cannot be split into words: {error}") from None
    placed = [word.replace("{file}", str(file.content)).replace("{}", str(file.content)) for word in words]
    _run(placed if placed != words else [*words, str(file.content)], "--sign-command")


def _run(words: list[str], flag: str) -> None:
    try:
        done = subprocess.run(words, input="", capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise RefusalError(f"{flag} cannot run {words[0]}: {describe(error)}") from None
    if done.returncode:
        raise RefusalError(
            f"{flag} failed with status {done.returncode}: {(done.stderr or done.stdout).strip()[-300:]}"
        )
