"""This module checks the values of `[tool.wheelcheck]`. Its keys are the options' fields, so the two agree."""

from __future__ import annotations

from datetime import date
from pathlib import Path
from typing import Any

from wheelcheck.errors import InputError, did_you_mean
from wheelcheck.options import Environment, Policy
from wheelcheck.options.repair import RepairOptions
from wheelcheck.options.table import SYSTEMS, TABLE, Option, Shape, key_of, options_of
from wheelcheck.options.verify import VerifyOptions


def values_of(path: Path, table: object) -> dict[str, Any]:
    """Return the values by field name, and under "per_system" those of each system's table."""
    general = _copy_of_table(path, TABLE, table)
    per_system = {}
    for system in SYSTEMS:
        if system in general:
            per_system[system] = _settings(path, f"{TABLE}.{system}", general.pop(system))
    return _settings(path, TABLE, general) | {"per_system": per_system}


def _copy_of_table(path: Path, name: str, table: object) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(path, f"[{name}] must be a table")
    return dict(table)


def _settings(path: Path, name: str, table: object) -> dict[str, Any]:
    """Return the values of a table together with those of the `repair` table inside it."""
    settings = _copy_of_table(path, name, table)
    repair = _copy_of_table(path, f"{name}.repair", settings.pop("repair", {}))
    values = _section(path, name, settings, options_of(Environment, Policy, VerifyOptions))
    return values | _section(path, f"{name}.repair", repair, options_of(RepairOptions))


def _section(path: Path, section: str, table: dict[str, Any], options: dict[str, Option]) -> dict[str, Any]:
    """Check one table that has no tables of options inside it, and return its values by field name."""
    field_names = {key_of(name): name for name in options}
    is_for_one_system = any(part in SYSTEMS for part in section.split("."))
    values = {}
    for key, value in table.items():
        if key not in field_names:
            raise InputError(path, f"unknown key {key} in [{section}]{_advice(section, key, list(field_names))}")
        option = options[field_names[key]]
        if option.whole_run and is_for_one_system:
            raise InputError(path, f"{key} in [{section}] is about the whole run; it belongs in [{TABLE}]")
        value = _normalised(value, option)
        expectation = _unmet_expectation(value, option)
        if expectation:
            raise InputError(path, f"{key} in [{section}] must be {expectation}")
        values[field_names[key]] = _with_paths_from(path.parent, value, option)
    return values


def _normalised(value: Any, option: Option) -> Any:
    """Accept what people write without quotes or brackets: a date, a number for a text, or one item for a list."""
    if isinstance(value, date):
        value = value.isoformat()
    if option.or_number and type(value) is int:
        value = str(value)
    if option.shape is Shape.LIST and isinstance(value, str):
        value = [value]
    return value


def _unmet_expectation(value: Any, option: Option) -> str | None:
    """Say what the value must be, if it is not."""
    items = []
    if isinstance(value, dict):
        items = list(value.values())
    elif isinstance(value, list):
        items = value
    if type(value) is not option.shape.toml_type or not all(isinstance(item, str) for item in items):
        return option.shape.described
    if option.choices and value not in option.choices:
        return f"one of {', '.join(option.choices)}"
    if option.minimum is not None and isinstance(value, int) and value < option.minimum:
        return f"at least {option.minimum}"
    return None


def _advice(section: str, key: str, known: list[str]) -> str:
    """Return the end of the message about an unknown key: the table that it belongs in, or a similar key."""
    outer = section.removesuffix(".repair")
    if key in map(key_of, options_of(RepairOptions)):
        return f"; it belongs in [{outer}.repair]"
    if key in map(key_of, options_of(Environment, Policy, VerifyOptions)):
        return f"; it belongs in [{outer}]"
    if key in SYSTEMS and section == f"{TABLE}.repair":
        return f"; did you mean [{TABLE}.{key}.repair]?"
    return did_you_mean(key.lower(), (*known, *SYSTEMS, "repair"))


def _with_paths_from(folder: Path, value: Any, option: Option) -> Any:
    """Make the relative paths in a value start from the configuration's folder."""
    if isinstance(value, list):
        return [_with_paths_from(folder, item, option) for item in value]
    if isinstance(value, dict):
        return {key: _with_paths_from(folder, item, option) for key, item in value.items()}
    is_path = option.path or (isinstance(value, str) and value.endswith(".whl"))
    if not is_path or not value or "://" in value or folder == Path.cwd():
        return value
    return str(folder / value)
