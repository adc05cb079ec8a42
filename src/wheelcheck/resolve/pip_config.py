"""What `pip install` would read from its configuration files and its variables."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wheelcheck.errors import InputError
from wheelcheck.storage import read_text


class PipValue(NamedTuple):
    text: str
    origin: str
    """The file or the variable that it comes from."""


class PipConfig:
    def __init__(self) -> None:
        sections: dict[str, dict[str, PipValue]] = {"global": {}, "install": {}}
        for path in filter(os.path.isfile, _files()):
            for section, key, text in _entries(path):
                sections.get(section, {})[_key(key)] = PipValue(text, str(path))
        variables = {_key(name[4:]): PipValue(text, name) for name, text in os.environ.items() if name[:4] == "PIP_"}
        layers = (*sections.values(), variables)
        self.values = {key: value for layer in layers for key, value in layer.items() if value.text}

    def text(self, key: str) -> str:
        return self.values[key].text.strip() if key in self.values else ""

    def words(self, key: str) -> tuple[str, ...]:
        return tuple(self.text(key).split())

    def switch(self, key: str) -> bool:
        return self.text(key).lower() in ("1", "true", "t", "yes", "y", "on")


def _key(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def _entries(path: Path) -> list[tuple[str, str, str]]:
    import configparser

    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(read_text(path))
    except configparser.Error:
        # The parser's message would quote the line, which may hold a password.
        raise InputError(path, "is not a valid pip configuration file") from None
    return [(section, key, text) for section in parser.sections() for key, text in parser.items(section)]


def _files() -> Iterator[Path]:
    """In rising order of precedence. Names of all systems are tried, since only the host's exist."""
    env, home = os.environ, Path(os.path.expanduser("~"))
    chosen = env.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return
    xdg = env.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)
    shared = [*xdg, env.get("PROGRAMDATA"), "/Library/Application Support"]
    folders = [*(Path(folder, "pip") for folder in shared if folder), Path("/etc")]
    if not (chosen and os.path.exists(chosen)):
        config_home = env.get("XDG_CONFIG_HOME") or home / ".config"
        personal = [home, home / "Library/Application Support", config_home, env.get("APPDATA")]
        folders += [home / ".pip", *(Path(folder, "pip") for folder in personal if folder)]
    yield from (folder / name for folder in (*folders, Path(sys.prefix)) for name in ("pip.conf", "pip.ini"))
    if chosen:
        yield Path(chosen)
