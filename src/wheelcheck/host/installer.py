"""This module writes the commands that change an installed environment, as its user would type them."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from wheelcheck.host.installed import Installation, InstalledDistribution


def _quoted(word: str) -> str:
    """Put a word with a space or a sign such as `<` in double quotes, which every shell understands."""
    if re.fullmatch(r"[\w@+=:,./\\~-]+", word):
        return word
    return f'"{word}"'


class Installer:
    """This class writes the commands for one environment, which need not be the active one, and may have no pip."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._uses_uv = "uv" in installation.settings and "pip" not in installation.distributions

    @property
    def python(self) -> str:
        """Return the command that starts the environment's Python."""
        for name in ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe"):
            path = self._installation.root / name
            if os.path.lexists(path):
                on_path = shutil.which("python")
                if on_path and Path(on_path).parent == path.parent:
                    return "python"
                return _quoted(str(path))
        return "python"

    def install(self, *words: str) -> str:
        if self._installation.layout == "target":
            words = ("--upgrade", "--target", str(self._installation.root), *words)
        return self._pip("install", *dict.fromkeys(words))

    def uninstall(self, *names: str) -> str:
        return self._pip("uninstall", *names)

    def reinstall(self, distribution: InstalledDistribution) -> str:
        """Say how to get the same release back. Without its version, pip would upgrade it past every requirement."""
        pin = f"{distribution.name}=={distribution.version}"
        if distribution.installer == "conda":
            return f"reinstall {distribution} with `conda install --force-reinstall`"
        flags = ["--force-reinstall", "--no-cache-dir", "--no-deps"]
        url = distribution.direct_url
        if url is None:
            command = f"run `{self.install(*flags, pin)}`"
            # No file on PyPI has a local version, such as 2.7.0+cu128.
            if "+" in distribution.version:
                command += ", with the index that it came from"
            return command
        # A project of the same name on the index may be someone else's.
        if url.endswith(".whl"):
            return f"run `{self.install(*flags, '--no-index', '--find-links', url, pin)}`"
        return f"install {distribution} again from {url}"

    def _pip(self, command: str, *words: str) -> str:
        arguments = " ".join(map(_quoted, words))
        if self._uses_uv:
            return f"uv pip {command} --python {_quoted(str(self._installation.root))} {arguments}"
        if "pip" in self._installation.distributions or not self._installation.settings:
            return f"{self.python} -m pip {command} {arguments}"
        return f"pip --python {_quoted(str(self._installation.root))} {command} {arguments}"
