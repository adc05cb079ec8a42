"""This module describes what a repair did to each file, and why, as the actions of the report."""

from __future__ import annotations

from wheelcheck.machine.distribution import File
from wheelcheck.model import Action
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.plan import Hook, Item, Output, location_of


def binary_actions(output: Output, options: RepairOptions) -> list[Action]:
    """Say what was done to one binary, and why."""
    name = output.file.name
    item = output.item
    edit = output.edit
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
        if item.rewrite_reason:
            changes.append(item.rewrite_reason)
        if changes:
            actions.append(Action("edit", name, "; ".join(changes)))
        if item.signed:
            actions.append(Action("unsign", name, "the edit voids its signature"))
    if options.sign_command and output.needs_signing:
        actions.append(Action("sign", name, "--sign-command"))
    return actions


def patch_actions(anchor: File | None, hook: Hook) -> list[Action]:
    """Say what the patch of one Python file does, and why."""
    steps = []
    for library, reason in hook.folders.items():
        steps.append(f"adds the folder of {_installed_name(library)}, {reason}")
    for library, reason in hook.preloads.items():
        steps.append(f"loads {_installed_name(library)} first, {reason}")
    for library, reason in hook.on_path.items():
        steps.append(f"puts {_installed_name(library)} on PATH, {reason}")
    for name, destination in hook.variables.items():
        steps.append(f"sets {name} to {destination}")
    subject = anchor.name if anchor else "a new .pth file, which does not run in a --target folder"
    return [Action("patch", subject, step) for step in steps]


def _installed_name(library: Item | File) -> str:
    scheme, relative = location_of(library)
    if scheme == "site":
        return relative
    return f"{relative} among the {scheme} files"
