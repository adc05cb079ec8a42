"""From plans to real bytes."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from pathlib import Path

from wheelcheck.binary import edit_binary
from wheelcheck.binary.base import FormatError
from wheelcheck.binary.edit import Edit, NoRoomError
from wheelcheck.errors import InputError, describe
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.actions import actions_of
from wheelcheck.repairs.plan import Draft, Item, Output, RefusalError
from wheelcheck.repairs.python_patch import insert, patch_text
from wheelcheck.repairs.strategy import Strategy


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
        return Draft(self._wheel, outputs, list(actions_of(outputs, self._strategies, self._options)))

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
            if self._options.sign_command and not self._options.dry_run and output.needs_signing:
                sign(self._options.sign_command, str(output.file.content))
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
                strip(str(path))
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


def strip(path: str) -> None:
    _run(["strip", "--strip-unneeded", path], "--strip")


def sign(command: str, path: str) -> None:
    """No shell is involved, so that a file's name cannot become a command."""
    try:
        # Backslashes are path separators on Windows, not escapes.
        words = shlex.split(command.replace("\\", "\\\\") if os.sep == "\\" else command)
    except ValueError as error:
        raise RefusalError(f"--sign-command cannot be split into words: {error}") from None
    placed = [word.replace("{file}", path).replace("{}", path) for word in words]
    _run(placed if placed != words else [*words, path], "--sign-command")


def _run(words: list[str], flag: str) -> None:
    try:
        done = subprocess.run(words, input="", capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise RefusalError(f"{flag} cannot run {words[0]}: {describe(error)}") from None
    if done.returncode:
        said = (done.stderr or done.stdout).strip()[-300:]
        raise RefusalError(f"{flag} failed with status {done.returncode}: {said}")
