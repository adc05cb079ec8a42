"""This module holds what the lookups of the host's packages share."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

COMMON_LICENCES = Path("/usr/share/common-licenses")
LICENCE_NAME = re.compile(r"licen[cs]e|copying|copyright|notice|unlicense", re.IGNORECASE)


class HostPackage(NamedTuple):
    """This record describes a package that one of the host's package managers installed."""

    kind: str
    """Its type in a package URL: "deb", "rpm", "apk", "conda", "vcpkg" or "brew"."""
    name: str
    version: str
    vendor: str = ""
    """The Linux distribution."""
    qualifiers: Mapping[str, str] = {}
    """What else tells this build from others. An empty value is unknown."""
    licence: str = ""
    """Its licence, as the package states it."""
    texts: tuple[Path, ...] = ()
    """Its licence files."""


def text_of(path: Path) -> str:
    """Return a file's text, or "" if it cannot be read, since provenance is never a reason to fail."""
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


def files_below(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def paragraphs(text: str) -> Iterator[dict[str, str]]:
    """Yield the paragraphs of a Debian control file, with the first line of each field."""
    for paragraph in text.split("\n\n"):
        yield dict(re.findall(r"(?m)^([\w-]+): *(.*)", paragraph))
