"""What a draft changes, and why, for the report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from wheelcheck.model import Action
from wheelcheck.options.repair import RepairOptions
from wheelcheck.repairs.plan import Output
from wheelcheck.repairs.strategy import Strategy


def actions_of(outputs: Sequence[Output], strategies: Sequence[Strategy], options: RepairOptions) -> Iterator[Action]:
    for output in outputs:
        yield from _binary_actions(output, options)
    for strategy in strategies:
        yield from _patch_actions(strategy)
    for folder in (folder for strategy in strategies for folder in strategy.plan.folders):
        yield Action("create", f"{folder}/", "the code adds this folder to the search, which fails if it is absent")


def _binary_actions(output: Output, options: RepairOptions) -> Iterator[Action]:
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
    if options.sign_command and output.needs_signing:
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
