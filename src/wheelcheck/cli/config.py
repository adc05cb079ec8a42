"""This module finds `[tool.wheelcheck]` in a pyproject.toml."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from wheelcheck.errors import InputError, UsageError
from wheelcheck.options import Environment, Policy
from wheelcheck.options.table import SYSTEMS, TABLE, key_of, options_of
from wheelcheck.storage import check_owner, read_text

# This matches "wheelcheck" and its likely misspellings. A file without any is not worth parsing.
_MENTION = re.compile(r"wh?e+l+s?[-_ ]?c|l[-_ ]?check", re.IGNORECASE)


class Configuration(NamedTuple):
    file: Path | None
    """The file that the values come from, or None if there is none."""
    values: dict[str, Any]
    """The values by field name, and under "per_system" each system's. Paths start from the file's folder."""


def load(chosen: str | None = None, project: str | None = None) -> Configuration:
    """Read the file of --config, or else the pyproject.toml nearest to --project, or else to the working folder."""
    if chosen == "":
        raise UsageError("--config takes a file's name, and was given an empty one")
    if project is not None and not os.path.isdir(project):
        raise InputError(project, "no such folder (--project)")
    if chosen is not None:
        table = _table_in(Path(chosen), is_chosen=True)
        if table is None:
            raise InputError(chosen, f"has no [{TABLE}] table")
        return _configuration(Path(chosen), table)
    # A package without a policy of its own keeps that of the repository around it.
    starts = [Path.cwd()]
    if project is not None:
        starts.insert(0, Path(os.path.abspath(project)))
    for start in starts:
        path = _nearest_pyproject(start)
        if path is None:
            continue
        table = _table_in(path, is_chosen=False)
        if table is not None:
            check_owner(path, start, "to use it, name it with --config")
            return _configuration(path, table)
    return Configuration(None, {})


def _nearest_pyproject(start: Path) -> Path | None:
    for folder in (start, *start.parents):
        if (folder / "pyproject.toml").is_file():
            return folder / "pyproject.toml"
    return None


def _configuration(path: Path, table: object) -> Configuration:
    from wheelcheck.cli.config_values import values_of

    return Configuration(path, values_of(path, table))


def _table_in(path: Path, *, is_chosen: bool) -> object | None:
    """Return the file's [tool.wheelcheck], or None if it has none."""
    text = read_text(path)
    # Importing the parser would slow every small run down.
    if not (is_chosen or _MENTION.search(text)):
        return None
    import tomllib

    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        if not is_chosen and "wheelcheck" not in text:
            return None
        raise InputError(path, f"is not valid TOML: {error}") from None
    misspelled = _misspelled_table(document)
    if misspelled:
        raise InputError(path, f"[{misspelled}] is not read; did you mean [{TABLE}]?")
    tools = document.get("tool")
    if not isinstance(tools, dict):
        return None
    return tools.get("wheelcheck")


def _misspelled_table(document: dict[str, Any]) -> str | None:
    """Return the full name of a table that was meant to be ours: it has nearly our name, and some of our keys."""
    candidates = [(name, name, table) for name, table in document.items()]
    for parent, children in document.items():
        if parent.lower() in ("tool", "tools") and isinstance(children, dict):
            candidates += [(f"{parent}.{name}", name, table) for name, table in children.items()]

    our_keys = {*map(key_of, options_of(Environment, Policy)), "repair", *SYSTEMS}
    for full_name, name, table in candidates:
        if full_name != TABLE and isinstance(table, dict) and table.keys() & our_keys and _is_nearly_ours(name):
            return full_name
    return None


def _is_nearly_ours(name: str) -> bool:
    from difflib import SequenceMatcher

    letters = "".join(filter(str.isalpha, name.lower())).removeprefix("tool")
    return SequenceMatcher(None, letters, "wheelcheck").ratio() >= 0.85
