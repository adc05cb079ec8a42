"""From plans to real bytes, laid over the wheel."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from pathlib import Path
from typing import NamedTuple

from wheelcheck.binary import edit_binary
from wheelcheck.binary.base import FormatError
from wheelcheck.binary.edit import Edit, NoRoomError
from wheelcheck.errors import InputError, describe
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.model import Action
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.hook import insert, patch_text
from wheelcheck.repairs.plan import Item, RefusalError
from wheelcheck.repairs.strategy import Strategy
from wheelcheck.wheelfile.writer import NewMember


class Output(NamedTuple):
    """A member that is new, or takes another's place."""

    file: File
    replaces: File | None = None
    item: Item | None = None
    edit: Edit | None = None
    executable: bool = False


class Draft:
    def __init__(self, wheel: WheelDistribution, outputs: Sequence[Output] = (), actions: Sequence[Action] = ()):
        self.outputs = outputs
        self.actions = actions
        self.items = {output.file: output.item for output in outputs if output.item}
        replaced = (output.replaces.name for output in outputs if output.replaces)
        self.wheel = wheel.overlaid((output.file for output in outputs), replaced) if outputs else wheel

    def members(self) -> dict[str, NewMember]:
        members = {}
        for file, replaces, _, _, executable in self.outputs:
            assert isinstance(file.content, Path | bytes)
            old = replaces.name if replaces else file.name if file.name in self.wheel.wheel.members else None
            members[file.name] = NewMember(file.content, old, executable)
        return members


class Workshop:
    """Builds a wheel's drafts in a folder. A binary whose plan is as it was for the last one is not built again."""

    def __init__(
        self,
        wheel: WheelDistribution,
        strategies: Sequence[Strategy],
        options: RepairOptions,
        facts: FactStore,
        folder: Path,
    ) -> None:
        self._wheel, self._strategies, self._options = wheel, strategies, options
        self._facts, self._folder = facts, folder
        self._built: dict[Item, Output] = {}

    def build(self) -> Draft:
        """Raises `RefusalError`."""
        outputs = [output for strategy in self._strategies for output in self._binaries(strategy)]
        outputs += self._patches()
        # Installers do not make empty folders.
        folders = dict.fromkeys(folder for strategy in self._strategies for folder in strategy.plan.folders)
        outputs += (Output(self._file("site", f"{folder}/.keep", b"")) for folder in folders)
        reason = "the code adds this folder to the search, which fails if it is absent"
        actions = [
            *(action for output in outputs for action in self._actions(output)),
            *(action for strategy in self._strategies for action in _patch_actions(strategy)),
            *(Action("create", f"{folder}/", reason) for folder in folders),
        ]
        return Draft(self._wheel, outputs, actions)

    def _file(self, scheme: str, relative: str, content: Path | bytes, replaces: File | None = None) -> File:
        # A member that is replaced stays in its folder of the archive, which may be .data/platlib.
        name = self._wheel.wheel.member_name(scheme, relative) if replaces is None else replaces.name
        name = name.removesuffix(replaces.relative) + relative if replaces else name
        return File(name, scheme, relative, self._wheel, content)

    def _binaries(self, strategy: Strategy) -> list[Output]:
        strategy.name_items()
        edits = {item: strategy.edit(item) for item in strategy.plan.items.values()}
        wanted = {item: edit for item, edit in edits.items() if edit is not None or item.added or item.label}
        jobs = {}
        for item, edit in sorted(wanted.items(), key=lambda pair: -pair[0].source.size):
            old = self._built.get(item)
            if not (old and old.edit == edit and (old.file.scheme, old.file.relative) == item.spot):
                self._discard(item)
                jobs[item] = self._facts.pool.submit(self._make, item, edit, strategy)
        # All threads must have left the folder before a failure has it removed.
        try:
            wait(jobs.values())
        finally:
            wait([job for job in jobs.values() if not job.cancel()])
        for item, job in jobs.items():
            try:
                self._built[item] = output = job.result()
            except FormatError as error:
                if isinstance(error, NoRoomError) and strategy.shorten_names():
                    return self._binaries(strategy)
                raise RefusalError(f"{item.source.name} {error}") from None
            if self._options.sign_command and not self._options.dry_run and self._needs_signing(output):
                _sign(self._options.sign_command, output.file)
        return [self._built[item] for item in wanted]

    def _discard(self, item: Item) -> None:
        if old := self._built.pop(item, None):
            self._facts.forget([old.file])

    def _make(self, item: Item, edit: Edit | None, strategy: Strategy) -> Output:
        try:
            path = Path(tempfile.mkdtemp(dir=self._folder), item.final_name)
            with path.open("wb") as sink:
                sink.writelines(item.source.chunks())
            if self._options.strip and strategy.strips:
                _run(["strip", "--strip-unneeded", str(path)], "--strip")
            if edit is not None and (any(edit) or not strategy.strips):
                edit_binary(path, item.slices[0], edit)
        except OSError as error:
            raise InputError(error.filename or self._folder, f"cannot be written: {describe(error)}") from None
        replaces = None if item.added else item.source
        return Output(self._file(*item.spot, path, replaces), replaces, item, edit, strategy.executable_files)

    def _patches(self) -> Iterator[Output]:
        module = f"_{self._wheel.name.replace('-', '_')}_libraries"
        for anchor in dict.fromkeys(anchor for strategy in self._strategies for anchor in strategy.plan.hooks):
            relative = anchor.relative if anchor else f"{module}.py"
            hooks = ((s.target, hook) for s in self._strategies if (hook := s.plan.hooks.get(anchor)))
            text = "".join(patch_text(target, relative, *hook.spots()) for target, hook in hooks)
            old = anchor or next((file for file in self._wheel.files if file.name == relative), None)
            try:
                content = insert(old.read() if old else b"", text, at_markers=self._options.custom_patch)
            except RefusalError as refusal:
                raise RefusalError(f"{relative} cannot be patched: {refusal}") from None
            yield Output(self._file("site", relative, content, old), old)
            if old is None:
                yield Output(self._file("site", f"{module}.pth", f"import {module}\n".encode()))

    @staticmethod
    def _needs_signing(output: Output) -> bool:
        return output.item is not None and (output.edit is not None or not output.item.signed)

    def _actions(self, output: Output) -> Iterator[Action]:
        name, item, edit = output.file.name, output.item, output.edit
        if item and item.added:
            yield Action("vendor", name, f"{item.reason}; from {item.source.name}")
        elif item and item.label:
            yield Action("rename", name, item.reason)
        if item and edit is not None:
            changes = [
                *(f"{old} is now {new}" for old, new in edit.renames.items()),
                *(f"no longer needs {library}" for library in edit.dropped_imports),
                *(f"searches {path}" for path in edit.search_paths),
                *filter(None, [item.rewrite]),
            ]
            if changes:
                yield Action("edit", name, "; ".join(changes))
            if item.signed:
                yield Action("unsign", name, "the edit voids its signature")
        if self._options.sign_command and self._needs_signing(output):
            yield Action("sign", name, "--sign-command")


def _patch_actions(strategy: Strategy) -> Iterator[Action]:
    for anchor, hook in strategy.plan.hooks.items():
        where = anchor.name if anchor else "a new .pth file, which does not run in a --target folder"
        deeds = {
            "adds the folder of {}": hook.folders,
            "loads {} first": hook.preloads,
            "puts {} on PATH": hook.on_path,
        }
        for (deed, libraries), spots in zip(deeds.items(), hook.spots(), strict=True):
            for reason, (scheme, relative) in zip(libraries.values(), spots, strict=True):
                name = relative if scheme == "site" else f"{relative} among the {scheme} files"
                yield Action("patch", where, f"{deed.format(name)}, {reason}")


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
