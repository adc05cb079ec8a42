"""`[tool.wheelcheck]` in pyproject.toml. Its keys are the options' fields, so the two cannot drift apart."""

from __future__ import annotations

from datetime import date
from pathlib import Path
from typing import Any

from wheelcheck.codes import did_you_mean
from wheelcheck.errors import InputError
from wheelcheck.options import Environment, Policy, RepairOptions
from wheelcheck.options.table import Option, Shape, key_of, options_of
from wheelcheck.storage import read_text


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
        return _section(path, "", settings, options_of(Environment, Policy)) | _section(
            path, ".repair", table.get("repair", {}), options_of(RepairOptions)
        )
    except tomllib.TOMLDecodeError as error:
        raise InputError(path, f"is not valid TOML: {error}") from None
    except AttributeError:
        raise InputError(path, "[tool.wheelcheck] and [tool.wheelcheck.repair] must be tables") from None


def _section(path: Path, suffix: str, table: dict[str, Any], options: dict[str, Option]) -> dict[str, Any]:
    names, values = {key_of(name): name for name in options}, {}
    for key, value in table.items():
        if key not in names:
            misplaced = key in map(key_of, options_of(RepairOptions))
            advice = "; it belongs in [tool.wheelcheck.repair]" if misplaced else did_you_mean(key, names)
            raise InputError(path, f"unknown key {key} in [tool.wheelcheck{suffix}]{advice}")
        option = options[names[key]]
        value = value.isoformat() if isinstance(value, date) else value
        value = [value] if option.shape is Shape.LIST and isinstance(value, str) else value
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
        if type(value) is not option.shape.toml_type or not all(isinstance(item, str) for item in items):
            raise InputError(path, f"{key} in [tool.wheelcheck{suffix}] must be {option.shape.described}")
        values[names[key]] = _anchored(value, path.parent, option)
    return values


def _anchored(value: Any, folder: Path, option: Option) -> Any:
    if isinstance(value, list):
        return [_anchored(item, folder, option) for item in value]
    if isinstance(value, dict):
        return {key: _anchored(item, folder, option) for key, item in value.items()}
    is_path = option.path or (isinstance(value, str) and value.endswith(".whl"))
    return str(folder / value) if is_path and value and "://" not in value and folder != Path.cwd() else value
