"""`[tool.wheelcheck]` in pyproject.toml. Its keys are the options' fields, so the two cannot drift apart."""

from __future__ import annotations

import dataclasses
from datetime import date
from pathlib import Path
from typing import Any

from wheelcheck.codes import did_you_mean
from wheelcheck.errors import InputError
from wheelcheck.options import Environment, Policy, RepairOptions
from wheelcheck.storage import read_text

_PATHS = frozenset(
    {
        "find_links",
        "constraint",
        "env",
        "lock",
        "cache_dir",
        "baseline",
        "wheel_dir",
        "add_path",
        "license",
        "extract_dir",
    }
)
_KINDS: dict[str, tuple[type, str]] = {
    "bool": (bool, "true or false"),
    "int": (int, "a number"),
    "Sequence": (list, "a list of strings"),
    "Mapping": (dict, "a table of strings"),
}


def _nearest() -> Path | None:
    here = Path.cwd()
    return next((path for folder in (here, *here.parents) if (path := folder / "pyproject.toml").is_file()), None)


def load(chosen: str | None) -> dict[str, Any]:
    """Values by field name. Relative paths are taken from the file's folder."""
    path = Path(chosen) if chosen else _nearest()
    text = read_text(path) if path else ""
    if path is None or (not chosen and "wheelcheck" not in text):
        return {}
    import tomllib

    try:
        table = tomllib.loads(text).get("tool", {}).get("wheelcheck", {})
        settings = {key: value for key, value in table.items() if key != "repair"}
        return _section(path, "", settings, Environment, Policy) | _section(
            path, ".repair", table.get("repair", {}), RepairOptions
        )
    except tomllib.TOMLDecodeError as error:
        raise InputError(path, f"is not valid TOML: {error}") from None
    except AttributeError:
        raise InputError(path, "[tool.wheelcheck] and [tool.wheelcheck.repair] must be tables") from None


def keys_of(*classes: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name.rstrip("_").replace("_", "-"): field for cls in classes for field in dataclasses.fields(cls)}


def _section(path: Path, suffix: str, table: dict[str, Any], *classes: Any) -> dict[str, Any]:
    fields, values = keys_of(*classes), {}
    for key, value in table.items():
        if key not in fields:
            advice = (
                "; it belongs in [tool.wheelcheck.repair]"
                if key in keys_of(RepairOptions)
                else did_you_mean(key, fields)
            )
            raise InputError(path, f"unknown key {key} in [tool.wheelcheck{suffix}]{advice}")
        field = fields[key]
        kind, described = _KINDS.get(str(field.type).partition("[")[0], (str, "a string"))
        value = (
            value.isoformat()
            if isinstance(value, date)
            else [value]
            if kind is list and isinstance(value, str)
            else value
        )
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
        if type(value) is not kind or not all(isinstance(item, str) for item in items):
            raise InputError(path, f"{key} in [tool.wheelcheck{suffix}] must be {described}")
        values[field.name] = _anchored(value, path.parent, field.name)
    return values


def _anchored(value: Any, folder: Path, name: str) -> Any:
    if isinstance(value, list):
        return [_anchored(item, folder, name) for item in value]
    if isinstance(value, dict):
        return {key: _anchored(item, folder, name) for key, item in value.items()}
    is_path = name in _PATHS or (name == "with_" and value.endswith(".whl"))
    return str(folder / value) if is_path and value and "://" not in value and folder != Path.cwd() else value
