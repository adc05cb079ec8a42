"""Finding `[tool.wheelcheck]` in pyproject.toml."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wheelcheck.errors import InputError, UsageError
from wheelcheck.options import Environment, Policy
from wheelcheck.options.table import SYSTEMS, TABLE, key_of, options_of
from wheelcheck.storage import check_owner, read_text

_MENTION = re.compile(r"wh?e+l+s?[-_ ]?c|l[-_ ]?check", re.IGNORECASE)


class Configuration(NamedTuple):
    file: Path | None
    """The file that the values come from, or None if there is none."""
    values: dict[str, Any]
    """By field name, and under "per_system" those of each system's table. Paths start from the file's folder."""


def load(chosen: str | None = None, project: str | None = None) -> Configuration:
    """Reads the file of --config, or else the pyproject.toml nearest to --project, or else to the working folder."""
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
    starts = [Path.cwd()] if project is None else [Path(os.path.abspath(project)), Path.cwd()]
    for start in starts:
        path = _nearest(start)
        if path is None:
            continue
        table = _table_in(path, is_chosen=False)
        if table is not None:
            check_owner(path, start, "to use it, name it with --config")
            return _configuration(path, table)
    return Configuration(None, {})


def _nearest(start: Path) -> Path | None:
    for folder in (start, *start.parents):
        if (folder / "pyproject.toml").is_file():
            return folder / "pyproject.toml"
    return None


def _configuration(path: Path, table: object) -> Configuration:
    from wheelcheck.cli.config_values import values_of

    return Configuration(path, values_of(path, table))


def _table_in(path: Path, *, is_chosen: bool) -> object | None:
    """Returns the file's [tool.wheelcheck], or None if it has none."""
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
    miss = next(_near_misses(document), None)
    if miss:
        raise InputError(path, f"[{miss}] is not read; did you mean [{TABLE}]?")
    tools = document.get("tool")
    if not isinstance(tools, dict):
        return None
    return tools.get("wheelcheck")


def _near_misses(document: dict[str, Any]) -> Iterator[str]:
    """Tables that were meant to be ours: they have nearly its name, and its keys."""
    known = {*map(key_of, options_of(Environment, Policy)), "repair", *SYSTEMS}
    tables = [(name, name, table) for name, table in document.items()]
    for parent in (name for name in document if name.lower() in ("tool", "tools") and isinstance(document[name], dict)):
        tables += ((f"{parent}.{name}", name, table) for name, table in document[parent].items())
    for full_name, name, table in tables:
        if full_name != TABLE and isinstance(table, dict) and table.keys() & known and _is_nearly_ours(name):
            yield full_name


def _is_nearly_ours(name: str) -> bool:
    from difflib import SequenceMatcher

    letters = "".join(filter(str.isalpha, name.lower())).removeprefix("tool")
    return SequenceMatcher(None, letters, "wheelcheck").ratio() >= 0.85
