"""This module finds and reads the files that hold uv's settings: `uv.toml`, and `[tool.uv]` of pyproject.toml."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from wheelcheck.errors import InputError
from wheelcheck.storage import check_owner, read_text

T = TypeVar("T")
_UNTRUSTED = "work in a folder that does not lie below it"
_TYPE_NAMES: dict[type, str] = {str: "a string", bool: "true or false", list: "a list", dict: "a table"}


class Table(NamedTuple):
    """A TOML table that knows its file, so that a wrong value gets a clear error."""

    file: Path
    values: dict[str, Any]

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.values.get(key)
        if value is None or isinstance(value, kind):
            return value
        raise InputError(self.file, f"uv's setting {key} must be {_TYPE_NAMES[kind]}")

    def table(self, key: str) -> Table:
        return Table(self.file, self.get(key, dict) or {})

    def items(self, key: str, kind: type[T]) -> list[T]:
        """Return a list whose items are all of one kind. A single item stands for a list of one."""
        value = self.values.get(key, [])
        if not isinstance(value, list):
            value = [value]
        if not all(isinstance(item, kind) for item in value):
            raise InputError(self.file, f"each entry of uv's setting {key} must be {_TYPE_NAMES[kind]}")
        return list(value)

    def tables(self, key: str) -> list[Table]:
        return [Table(self.file, values) for values in self.items(key, dict)]


def project_tables(start: Path) -> list[Table]:
    """Return `[tool.uv]` of the project that holds `start`, and then that of its workspace's root."""
    folders = [folder for folder in (start, *start.parents) if (folder / "pyproject.toml").is_file()]
    tables = []
    for folder in folders:
        table = _tool_uv(folder)
        if table is None:
            continue
        if folder == folders[0] or _is_member(folders[0], table):
            check_owner(table.file, start, _UNTRUSTED)
            tables.append(table)
        if "workspace" in table.values:
            break
    return tables


def settings_tables(start: Path, projects: list[Table]) -> list[Table]:
    """Return the tables of settings that uv would merge, from the project's down to the system's."""
    chosen = os.environ.get("UV_CONFIG_FILE")
    if chosen:
        return [_read(Path(chosen).absolute())]
    if is_switched_on("UV_NO_CONFIG"):
        return []
    tables = []
    # In a workspace, the members' own settings do not count.
    first = start
    if projects and "workspace" in projects[-1].values:
        first = projects[-1].file.parent
    for folder in (first, *first.parents):
        nearest = _uv_toml(folder) or _tool_uv(folder)
        if nearest:
            check_owner(nearest.file, start, _UNTRUSTED)
            tables.append(nearest)
            break
    for folders in (_user_folders(), _system_folders()):
        for folder in folders:
            table = _uv_toml(folder / "uv")
            if table:
                tables.append(table)
                break
    return tables


def is_switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "t", "yes", "y", "on")


def _user_folders() -> list[Path]:
    if os.name == "nt":
        return _folders_in("APPDATA")
    return _folders_in("XDG_CONFIG_HOME") or [Path(os.path.expanduser("~/.config"))]


def _system_folders() -> list[Path]:
    if os.name == "nt":
        return _folders_in("PROGRAMDATA")
    shared = _folders_in("XDG_CONFIG_DIRS") or [Path("/etc/xdg")]
    return [*shared, Path("/etc")]


def _folders_in(variable: str) -> list[Path]:
    return [Path(name) for name in os.environ.get(variable, "").split(os.pathsep) if name]


def _is_member(project: Path, root: Table) -> bool:
    """Tell whether the project in this folder is a member of the workspace that `root` defines."""
    workspace = root.table("workspace")
    relative = project.relative_to(root.file.parent)

    def is_listed_in(key: str) -> bool:
        return any(fnmatch(str(relative), os.path.normpath(glob)) for glob in workspace.items(key, str))

    return is_listed_in("members") and not is_listed_in("exclude")


def _uv_toml(folder: Path) -> Table | None:
    file = folder / "uv.toml"
    if not os.path.isfile(file):
        return None
    return _read(file)


def _tool_uv(folder: Path) -> Table | None:
    file = folder / "pyproject.toml"
    # Most projects have no such table, and need not wait for the parser.
    if not os.path.isfile(file) or not re.search(r"\buv\b", read_text(file)):
        return None
    tools = _read(file).table("tool")
    if "uv" not in tools.values:
        return None
    return tools.table("uv")


def _read(file: Path) -> Table:
    import tomllib

    try:
        return Table(file, tomllib.loads(read_text(file)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(file, f"is not valid TOML: {error}") from None
