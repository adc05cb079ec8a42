"""Builds a draft from the plans: the edited and vendored binaries, the patched Python files, and the new tags."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import wait
from pathlib import Path

from wheelcheck.binary import edit_binary
from wheelcheck.binary.base import FormatError
from wheelcheck.binary.edit import Edit, NoRoomError
from wheelcheck.errors import InputError, describe
from wheelcheck.machine.distribution import File, WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.model import Action
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.plan import Draft, Hook, Item, Output, RefusalError, spot_of
from wheelcheck.repairs.python_patch import insert, patch_text
from wheelcheck.repairs.strategy import Strategy


class Builder:
    """Builds a wheel's drafts in a folder. A binary whose plan has not changed since the last draft is kept."""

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
                actions += _binary_actions(output, self._options)

        plans = [strategy.plan for strategy in self._strategies]
        for anchor in dict.fromkeys(anchor for plan in plans for anchor in plan.hooks):
            patched = self._patched(anchor)
            outputs += patched
            for plan in plans:
                if patched and anchor in plan.hooks:
                    actions += _patch_actions(anchor, plan.hooks[anchor])

        for relative, path in plans[0].data.items():
            # What is only data on one of the wheel's systems may be a plug-in on another, and is built already.
            if all(relative in plan.data for plan in plans):
                file = self._file("site", relative, path)
                outputs.append(Output(file, executable=bool(path.stat().st_mode & 0o111)))
                actions.append(Action("vendor", file.name, f"--include-data; from {path}", origin=str(path)))

        for folder in dict.fromkeys(folder for plan in plans for folder in plan.folders):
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
        strategy.name_items()
        edits: dict[Item, Edit | None] = {}
        for item in strategy.plan.items.values():
            edit = strategy.edit(item)
            if edit is not None or item.added or item.label:
                edits[item] = edit

        jobs = {}
        for item in sorted(edits, key=lambda item: item.source.size, reverse=True):
            old = self._built.get(item)
            if old and old.edit == edits[item] and spot_of(old.file) == spot_of(item):
                continue
            if old:
                self._facts.forget([self._built.pop(item).file])
            jobs[item] = self._facts.pool.submit(self._make, item, edits[item], strategy)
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
                _sign(self._options.sign_command, str(output.file.content))
        return [self._built[item] for item in edits]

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
        return Output(self._file(*spot_of(item), path, replaces), replaces, item, edit, strategy.executable_files)

    def _patched(self, anchor: File | None) -> list[Output]:
        """Return the patched `anchor`. Without one, the patch goes into a module of its own, run by a .pth file."""
        module = f"_{self._wheel.name.replace('-', '_')}_libraries"
        relative = anchor.relative if anchor else f"{module}.py"
        old = anchor or next((file for file in self._wheel.files if file.name == relative), None)
        text = ""
        for strategy in self._strategies:
            if hook := strategy.plan.hooks.get(anchor):
                folders, preloads, on_path = hook.spots()
                text += patch_text(strategy.target, relative, folders, preloads, on_path, hook.variables)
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


def _binary_actions(output: Output, options: RepairOptions) -> list[Action]:
    """Say what was done to one binary, and why."""
    name, item, edit = output.file.name, output.item, output.edit
    assert item is not None
    actions = []
    if item.added:
        actions.append(Action("vendor", name, f"{item.reason}; from {item.source.name}", origin=item.source.name))
    elif item.label:
        actions.append(Action("rename", name, item.reason))
    if edit is not None:
        changes = [f"{old} is now {new}" for old, new in edit.renames.items()]
        changes += [f"no longer needs {library}" for library in edit.dropped_imports]
        changes += [f"searches {path}" for path in edit.search_paths]
        if item.rewrite:
            changes.append(item.rewrite)
        if changes:
            actions.append(Action("edit", name, "; ".join(changes)))
        if item.signed:
            actions.append(Action("unsign", name, "the edit voids its signature"))
    if options.sign_command and output.needs_signing:
        actions.append(Action("sign", name, "--sign-command"))
    return actions


def _patch_actions(anchor: File | None, hook: Hook) -> list[Action]:
    """Say what the patch of one Python file does, and why."""
    where = anchor.name if anchor else "a new .pth file, which does not run in a --target folder"
    steps = {
        "adds the folder of {}": hook.folders,
        "loads {} first": hook.preloads,
        "puts {} on PATH": hook.on_path,
    }
    actions = []
    for step, libraries in steps.items():
        for library, reason in libraries.items():
            scheme, name = spot_of(library)
            if scheme != "site":
                name += f" among the {scheme} files"
            actions.append(Action("patch", where, f"{step.format(name)}, {reason}"))
    for name, destination in hook.variables.items():
        actions.append(Action("patch", where, f"sets {name} to {destination}"))
    return actions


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
    try:
        done = subprocess.run(words, input="", capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise RefusalError(f"{flag} cannot run {words[0]}: {describe(error)}") from None
    if done.returncode:
        said = (done.stderr or done.stdout).strip()[-300:]
        raise RefusalError(f"{flag} failed with status {done.returncode}: {said}")
