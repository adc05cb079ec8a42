"""This module reads the values of `--with`, which are wheels and requirements to install beside the subject."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from wheelcheck.errors import UsageError
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.resolve.offer import Download, download_at
from wheelcheck.resolve.opener import Opener
from wheelcheck.resolve.settings import check_url
from wheelcheck.resolve.urls import is_remote, redact

# Without a space, a scheme or the start of a path, "@" is part of a folder's name.
_DIRECT_REFERENCE = re.compile(r"[\w.-]+ *(\[.*\])?(\s+@|@\s|@[\w+]+:|@[./])")


class Additions(NamedTuple):
    wheels: list[WheelDistribution]
    requirements: list[Requirement]


def read_additions(entries: Iterable[str | os.PathLike[str]], opener: Opener) -> Additions:
    """Open the entries that name a wheel, and parse the others as requirements."""
    wheels = []
    requirements = []
    for entry in entries:
        text = os.fspath(entry)
        link = _wheel_at(text)
        if link is not None:
            wheel = opener.open(link)
            wheel.metadata.validate()
            wheels.append(wheel)
            continue
        try:
            requirements.append(Requirement(text))
        except InvalidRequirement:
            raise UsageError(f"--with {redact(text)} is neither a wheel nor a requirement") from None
    return Additions(wheels, requirements)


def _wheel_at(text: str) -> Download | None:
    """Return the wheel that `text` names by its URL or path, or None if `text` should be a requirement."""
    if is_remote(text) or text.startswith("file:"):
        check_url(text)
        return download_at(text)
    if text.endswith(".whl") and (os.path.exists(text) or not _DIRECT_REFERENCE.match(text)):
        return Download(Path(text).name, os.path.expanduser(text))
    return None
