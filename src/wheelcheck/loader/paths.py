"""This module holds the loaders' rule for absolute paths, which must not depend on the Python that runs the audit."""

from __future__ import annotations

import re

from wheelcheck.target.platforms import WINDOWS, Platform

_WINDOWS_ROOT = re.compile(r"(.:)?[\\/]")


def has_root(platform: Platform, path: str) -> bool:
    r"""Returns whether a loader opens a path as it stands, and does not look for it below some other folder.

    On Windows, that holds for `C:\x` and `\\server\x`, and also for `\x`, which starts at the root of the current
    drive. It does not hold for `C:x`. `ntpath.isabs` cannot stand in, since it rejects `\x` from Python 3.13.
    """
    if platform is WINDOWS:
        return _WINDOWS_ROOT.match(path) is not None
    return path.startswith("/")
