"""This module reads the settings that `pip install` would take from its configuration files and variables."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NamedTuple

from wheelcheck.errors import InputError
from wheelcheck.storage import read_text


class PipValue(NamedTuple):
    text: str
    origin: str
    """The file or the variable that it comes from."""


class PipConfig:
    """This class merges pip's settings. Variables win over the section [install], which wins over [global]."""

    def __init__(self) -> None:
        sections: dict[str, dict[str, PipValue]] = {"global": {}, "install": {}}
        for path in _files():
            if not os.path.isfile(path):
                continue
            for section, key, text in _entries(path):
                if section in sections:
                    sections[section][_key(key)] = PipValue(text, str(path))
        variables = {}
        for name, text in os.environ.items():
            if name.startswith("PIP_"):
                variables[_key(name.removeprefix("PIP_"))] = PipValue(text, name)
        self.values: dict[str, PipValue] = {}
        for layer in (sections["global"], sections["install"], variables):
            for key, value in layer.items():
                if value.text:
                    self.values[key] = value

    def text(self, key: str) -> str:
        if key not in self.values:
            return ""
        return self.values[key].text.strip()

    def words(self, key: str) -> tuple[str, ...]:
        return tuple(self.text(key).split())

    def switch(self, key: str) -> bool:
        return self.text(key).lower() in ("1", "true", "t", "yes", "y", "on")


def _key(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def _entries(path: Path) -> list[tuple[str, str, str]]:
    """Return the section, key and value of each setting in a file."""
    import configparser

    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(read_text(path))
    except configparser.Error:
        # The parser's message would quote the line, which may hold a password.
        raise InputError(path, "is not a valid pip configuration file") from None
    return [(section, key, text) for section in parser.sections() for key, text in parser.items(section)]


def _files() -> list[Path]:
    """List pip's files in rising order of precedence. Those of all systems are listed, since only the host's exist."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    folders = _system_folders()
    # pip skips the user's own files if PIP_CONFIG_FILE names one that exists.
    if not (chosen and os.path.exists(chosen)):
        folders += _user_folders()
    folders.append(Path(sys.prefix))
    files = []
    for folder in folders:
        files += [folder / "pip.conf", folder / "pip.ini"]
    if chosen:
        files.append(Path(chosen))
    return files


def _system_folders() -> list[Path]:
    xdg_folders = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)
    parents = [*xdg_folders, os.environ.get("PROGRAMDATA"), "/Library/Application Support"]
    return [Path(parent, "pip") for parent in parents if parent] + [Path("/etc")]


def _user_folders() -> list[Path]:
    home = Path(os.path.expanduser("~"))
    config_home = os.environ.get("XDG_CONFIG_HOME") or home / ".config"
    parents = [home, home / "Library/Application Support", config_home, os.environ.get("APPDATA")]
    return [home / ".pip"] + [Path(parent, "pip") for parent in parents if parent]
