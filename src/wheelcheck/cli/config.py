"""`[tool.wheelcheck]` in pyproject.toml. Its keys are the options' fields, so the two cannot drift apart."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

from wheelcheck.codes import did_you_mean
from wheelcheck.errors import InputError, UsageError
from wheelcheck.options import Environment, Policy, RepairOptions
from wheelcheck.options.table import SYSTEMS, Option, Shape, key_of, options_of
from wheelcheck.storage import read_text

_TABLE = "tool.wheelcheck"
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
        raise InputError(path, f"[{miss}] is not read; did you mean [{_TABLE}]?")
    tools = document.get("tool")
    if not (isinstance(tools, dict) and "wheelcheck" in tools):
        if chosen is None:
            return {}
        raise InputError(path, f"has no [{_TABLE}] table")
    general = _table(path, _TABLE, tools["wheelcheck"])
    special = {system: general.pop(system) for system in SYSTEMS if system in general}
    per_system = {system: _settings(path, f"{_TABLE}.{system}", table) for system, table in special.items()}
    return _settings(path, _TABLE, general) | {"per_system": per_system}


def _near_misses(document: dict[str, Any]) -> Iterator[str]:
    """Tables that were meant to be ours: they have nearly its name, and its keys."""
    known = {*map(key_of, options_of(Environment, Policy)), "repair", *SYSTEMS}
    tables = [(name, name, table) for name, table in document.items()]
    for parent in (name for name in document if name.lower() in ("tool", "tools") and isinstance(document[name], dict)):
        tables += ((f"{parent}.{name}", name, table) for name, table in document[parent].items())
    for full_name, name, table in tables:
        if full_name != _TABLE and isinstance(table, dict) and table.keys() & known and _is_nearly_ours(name):
            yield full_name


def _is_nearly_ours(name: str) -> bool:
    from difflib import SequenceMatcher

    letters = "".join(filter(str.isalpha, name.lower())).removeprefix("tool")
    return SequenceMatcher(None, letters, "wheelcheck").ratio() >= 0.85


def _table(path: Path, name: str, table: object) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(path, f"[{name}] must be a table")
    return dict(table)


def _settings(path: Path, name: str, table: object) -> dict[str, Any]:
    settings = _table(path, name, table)
    repair = _table(path, f"{name}.repair", settings.pop("repair", {}))
    values = _section(path, name, settings, options_of(Environment, Policy))
    return values | _section(path, f"{name}.repair", repair, options_of(RepairOptions))


def _section(path: Path, section: str, table: dict[str, Any], options: dict[str, Option]) -> dict[str, Any]:
    names, values = {key_of(name): name for name in options}, {}
    for key, value in table.items():
        if key not in names:
            raise InputError(path, f"unknown key {key} in [{section}]{_advice(section, key, list(names))}")
        option = options[names[key]]
        if option.whole_run and not set(SYSTEMS).isdisjoint(section.split(".")):
            raise InputError(path, f"{key} in [{section}] is about the whole run; it belongs in [{_TABLE}]")
        value = value.isoformat() if isinstance(value, date) else value
        value = str(value) if option.or_number and type(value) is int else value
        value = [value] if option.shape is Shape.LIST and isinstance(value, str) else value
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
        if type(value) is not option.shape.toml_type or not all(isinstance(item, str) for item in items):
            raise InputError(path, f"{key} in [{section}] must be {option.shape.described}")
        if option.choices and value not in option.choices:
            raise InputError(path, f"{key} in [{section}] must be one of {', '.join(option.choices)}")
        if option.minimum is not None and isinstance(value, int) and value < option.minimum:
            raise InputError(path, f"{key} in [{section}] must be at least {option.minimum}")
        values[names[key]] = _anchored(value, path.parent, option)
    return values


def _advice(section: str, key: str, known: list[str]) -> str:
    outer = section.removesuffix(".repair")
    if key in map(key_of, options_of(RepairOptions)):
        return f"; it belongs in [{outer}.repair]"
    if key in map(key_of, options_of(Environment, Policy)):
        return f"; it belongs in [{outer}]"
    if key in SYSTEMS and section == f"{_TABLE}.repair":
        return f"; did you mean [{_TABLE}.{key}.repair]?"
    return did_you_mean(key.lower(), (*known, *SYSTEMS, "repair"))


def _anchored(value: Any, folder: Path, option: Option) -> Any:
    if isinstance(value, list):
        return [_anchored(item, folder, option) for item in value]
    if isinstance(value, dict):
        return {key: _anchored(item, folder, option) for key, item in value.items()}
    is_path = option.path or (isinstance(value, str) and value.endswith(".whl"))
    return str(folder / value) if is_path and value and "://" not in value and folder != Path.cwd() else value
