"""The values of `[tool.wheelcheck]`. Its keys are the options' fields, so the two cannot drift apart."""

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
    general = _table(path, TABLE, table)
    special = {system: general.pop(system) for system in SYSTEMS if system in general}
    per_system = {system: _settings(path, f"{TABLE}.{system}", own) for system, own in special.items()}
    return _settings(path, TABLE, general) | {"per_system": per_system}


def _table(path: Path, name: str, table: object) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(path, f"[{name}] must be a table")
    return dict(table)


def _settings(path: Path, name: str, table: object) -> dict[str, Any]:
    settings = _table(path, name, table)
    repair = _table(path, f"{name}.repair", settings.pop("repair", {}))
    values = _section(path, name, settings, options_of(Environment, Policy, VerifyOptions))
    return values | _section(path, f"{name}.repair", repair, options_of(RepairOptions))


def _section(path: Path, section: str, table: dict[str, Any], options: dict[str, Option]) -> dict[str, Any]:
    names, values = {key_of(name): name for name in options}, {}
    for key, value in table.items():
        if key not in names:
            raise InputError(path, f"unknown key {key} in [{section}]{_advice(section, key, list(names))}")
        option = options[names[key]]
        if option.whole_run and not set(SYSTEMS).isdisjoint(section.split(".")):
            raise InputError(path, f"{key} in [{section}] is about the whole run; it belongs in [{TABLE}]")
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
    if key in map(key_of, options_of(Environment, Policy, VerifyOptions)):
        return f"; it belongs in [{outer}]"
    if key in SYSTEMS and section == f"{TABLE}.repair":
        return f"; did you mean [{TABLE}.{key}.repair]?"
    return did_you_mean(key.lower(), (*known, *SYSTEMS, "repair"))


def _anchored(value: Any, folder: Path, option: Option) -> Any:
    if isinstance(value, list):
        return [_anchored(item, folder, option) for item in value]
    if isinstance(value, dict):
        return {key: _anchored(item, folder, option) for key, item in value.items()}
    is_path = option.path or (isinstance(value, str) and value.endswith(".whl"))
    return str(folder / value) if is_path and value and "://" not in value and folder != Path.cwd() else value
