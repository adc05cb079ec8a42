"""Finding `[tool.wheelcheck]` in pyproject.toml."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wheelcheck.errors import InputError, UsageError
from wheelcheck.options import Environment, Policy
from wheelcheck.options.table import SYSTEMS, TABLE, key_of, options_of
from wheelcheck.storage import check_owner, read_text

_MENTION = re.compile(r"wh?e+l+s?[-_ ]?c|l[-_ ]?check", re.IGNORECASE)


def _nearest() -> Path | None:
    here = Path.cwd()
    return next((path for folder in (here, *here.parents) if (path := folder / "pyproject.toml").is_file()), None)


def load(chosen: str | None) -> dict[str, Any]:
    """Values by field name, and under "per_system" those of each system's table. Paths start from the file's folder."""
    if chosen == "":
        raise UsageError("--config takes a file's name, and was given an empty one")
    path = _nearest() if chosen is None else Path(chosen)
    text = read_text(path) if path else ""
    # Importing the parser would slow every small run down.
    if path is None or (chosen is None and not _MENTION.search(text)):
        return {}
    import tomllib

    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        if chosen is None and "wheelcheck" not in text:
            return {}
        raise InputError(path, f"is not valid TOML: {error}") from None
    if miss := next(_near_misses(document), None):
        raise InputError(path, f"[{miss}] is not read; did you mean [{TABLE}]?")
    tools = document.get("tool")
    if not (isinstance(tools, dict) and "wheelcheck" in tools):
        if chosen is None:
            return {}
        raise InputError(path, f"has no [{TABLE}] table")
    if chosen is None:
        check_owner(path, Path.cwd(), "to use it, name it with --config")
    from wheelcheck.cli.config_values import values_of

    return values_of(path, tools["wheelcheck"])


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
