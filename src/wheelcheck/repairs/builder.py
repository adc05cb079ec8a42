"""This module builds a draft from the plans: the new binaries, the patched Python files, and the new tags."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, wait
from pathlib import Path

from wheelcheck.binary import edit_binary
from wheelcheck.binary.base import FormatError
from wheelcheck.binary.edit import Edit, NoRoomError
from wheelcheck.errors import InputError, describe
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.model import Action
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.actions import binary_actions, patch_actions
from wheelcheck.repairs.plan import Draft, Item, Output, RefusalError, location_of
from wheelcheck.repairs.python_patch import insert, patch_text
from wheelcheck.repairs.strategy import Strategy

_ANY_EXECUTE_BIT = 0o111
_TOOL_OUTPUT_SHOWN = 300


class Builder:
    """A builder makes a wheel's drafts in a folder. It reuses a binary whose plan is as in the last draft."""

    def __init__(
        self,
        wheel: WheelDistribution,
        strategies: Sequence[Strategy],
        options: RepairOptions,
        facts: FactStore,
        folder: Path,
    ) -> None:
        self._wheel = wheel
        self._strategies = strategies
        self._options = options
        self._facts = facts
        self._folder = folder
        self._built: dict[Item, Output] = {}

    def build(self) -> Draft:
        """Build what the plans say now. Raises `RefusalError`."""
        outputs: list[Output] = []
        actions: list[Action] = []
        for strategy in self._strategies:
            for output in self._binaries(strategy):
                outputs.append(output)
                actions += binary_actions(output, self._options)

        # Several systems may ask for a patch of the same file, or for the same folder.
        plans = [strategy.plan for strategy in self._strategies]
        anchors: dict[File | None, None] = {}
        folders: dict[str, None] = {}
        for plan in plans:
            anchors.update(dict.fromkeys(plan.hooks))
            folders.update(plan.folders)

        for anchor in anchors:
            patched = self._patched(anchor)
            outputs += patched
            for plan in plans:
                if patched and anchor in plan.hooks:
                    actions += patch_actions(anchor, plan.hooks[anchor])

        for relative, path in plans[0].data.items():
            # What is only data on one of the wheel's systems may be a plug-in on another, and is built already.
            if all(relative in plan.data for plan in plans):
                file = self._file("site", relative, path)
                outputs.append(Output(file, executable=bool(path.stat().st_mode & _ANY_EXECUTE_BIT)))
                actions.append(Action("vendor", file.name, f"--include-data; from {path}", origin=str(path)))

        for folder in folders:
            # Installers do not make empty folders.
            outputs.append(Output(self._file("site", f"{folder}/.keep", b"")))
            reason = "the code adds this folder to the search, which fails if it is absent"
            actions.append(Action("create", f"{folder}/", reason))

        platforms = self._new_platform_tags(changed=bool(outputs))
        depends_on_layout = any(plan.depends_on_layout() for plan in plans)
        return Draft(self._wheel, outputs, actions, platforms, depends_on_layout=depends_on_layout)

    def _new_platform_tags(self, *, changed: bool) -> list[str]:
        """Return no tags if the wheel keeps its own. Raises `RefusalError` if no tag would be true."""
        strategy = self._strategies[0]
        if len(self._strategies) > 1 or self._options.no_update_tags:
            return []
        has_binaries = any(strategy.binaries(strategy.target))
        if strategy.target.portable and not (has_binaries and strategy.serves_every_binary()):
            return []
        platforms = strategy.platform_tags(changed=changed)
        if set(platforms) == {tag.platform for tag in self._wheel.wheel.tags}:
            return []
        return platforms

    def _file(self, scheme: str, relative: str, content: Path | bytes, replaces: File | None = None) -> File:
        if replaces:
            # A member that is replaced stays in its folder of the archive, which may be .data/platlib.
            name = replaces.name.removesuffix(replaces.relative) + relative
        else:
            name = self._wheel.wheel.member_name(scheme, relative)
        return File(name, scheme, relative, self._wheel, content)

    def _binaries(self, strategy: Strategy) -> list[Output]:
        """Return the binaries that one strategy adds or changes."""
        strategy.name_items()
        edits: dict[Item, Edit | None] = {}
        for item in strategy.plan.items.values():
            edit = strategy.edit(item)
            if edit is not None or item.added or item.label:
                edits[item] = edit

        for item, job in self._make_in_parallel(edits, strategy).items():
            try:
                output = job.result()
            except FormatError as error:
                if isinstance(error, NoRoomError) and strategy.shorten_names():
                    return self._binaries(strategy)
                raise RefusalError(f"{item.source.name} {error}") from None
            self._built[item] = output
            if self._options.sign_command and not self._options.dry_run and output.needs_signing:
                _sign(self._options.sign_command, str(output.file.content))
        return [self._built[item] for item in edits]

    def _make_in_parallel(self, edits: dict[Item, Edit | None], strategy: Strategy) -> dict[Item, Future[Output]]:
        """Make the binaries that differ from the last draft's, largest first, and return the finished jobs."""
        jobs = {}
        for item in sorted(edits, key=lambda item: item.source.size, reverse=True):
            old = self._built.get(item)
            if old and old.edit == edits[item] and location_of(old.file) == location_of(item):
                continue
            if old:
                del self._built[item]
                self._facts.forget([old.file])
            jobs[item] = self._facts.pool.submit(self._make, item, edits[item], strategy)
        try:
            wait(jobs.values())
        finally:
            # All threads must have left the folder before an interrupt has it removed.
            started = [job for job in jobs.values() if not job.cancel()]
            wait(started)
        return jobs

    def _make(self, item: Item, edit: Edit | None, strategy: Strategy) -> Output:
        """Copy one binary into a folder of its own, and edit it there."""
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
        scheme, relative = location_of(item)
        return Output(self._file(scheme, relative, path, replaces), replaces, item, edit, strategy.executable_files)

    def _patched(self, anchor: File | None) -> list[Output]:
        """Return the patched `anchor`. Without one, the patch goes into a module of its own, run by a .pth file."""
        module = f"_{self._wheel.name.replace('-', '_')}_libraries"
        relative = anchor.relative if anchor else f"{module}.py"
        old = anchor or self._member(relative)
        text = ""
        for strategy in self._strategies:
            if anchor in strategy.plan.hooks:
                text += patch_text(strategy.target, relative, strategy.plan.hooks[anchor])
        source = old.read() if old else b""
        if text.encode() in source.replace(b"\r\n", b"\n"):
            # An earlier repair with the same flags has put it there.
            return []
        try:
            content = insert(source, text, at_markers=self._options.custom_patch)
        except RefusalError as refusal:
            raise RefusalError(f"{relative} cannot be patched: {refusal}") from None
        outputs = [Output(self._file("site", relative, content, old), old)]
        if old is None:
            outputs.append(Output(self._file("site", f"{module}.pth", f"import {module}\n".encode())))
        return outputs

    def _member(self, name: str) -> File | None:
        for file in self._wheel.files:
            if file.name == name:
                return file
        return None


def _sign(command: str, path: str) -> None:
    """Run --sign-command on a file. No shell is involved, so that a file's name cannot become a command."""
    if os.sep == "\\":
        # Backslashes are path separators on Windows, not escapes.
        command = command.replace("\\", "\\\\")
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise RefusalError(f"--sign-command cannot be split into words: {error}") from None
    placed = [word.replace("{file}", path).replace("{}", path) for word in words]
    if placed == words:
        placed.append(path)
    _run(placed, "--sign-command")


def _run(words: list[str], flag: str) -> None:
    """Run the external tool that a flag asks for. Raises `RefusalError` if it fails."""
    try:
        done = subprocess.run(words, input="", capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise RefusalError(f"{flag} cannot run {words[0]}: {describe(error)}") from None
    if done.returncode:
        said = (done.stderr or done.stdout).strip()[-_TOOL_OUTPUT_SHOWN:]
        raise RefusalError(f"{flag} failed with status {done.returncode}: {said}")
