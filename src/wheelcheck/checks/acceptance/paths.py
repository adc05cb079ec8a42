"""This module checks the name of a wheel, and the names of the files that it installs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from packaging.tags import Tag

from wheelcheck.checks.acceptance.problems import Kind, Problem, packing_problem
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.wheelfile.wheel import Wheel

_LONGEST_MEMBER = 160
"""Windows allows 260 characters by default, and the path of site-packages often takes 100 of them."""
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
_FORBIDDEN_ON_WINDOWS = re.compile(r'[<>"|?*]')
RESERVED_SCRIPT = re.compile(r"(pythonw?|python3|python3\.\d+t?|pythonw3\.\d+t|graalpy|pypy[23]?)(\.py)?")
"""uv lets no wheel replace the interpreter of a venv."""


def problems(distribution: WheelDistribution) -> Iterator[Problem]:
    wheel = distribution.wheel
    yield from _of_the_wheels_name(wheel)
    yield from _of_member_names(wheel)
    for file in distribution.files:
        if file.scheme != "scripts":
            continue
        if "/" in file.relative:
            message = f"uv refuses a folder among the scripts: {file.name}"
            yield Problem(Kind.UNINSTALLABLE, "script", message, "move the folder into the package", file.name)
        elif RESERVED_SCRIPT.fullmatch(file.relative):
            message = f"uv refuses a script that is named like the interpreter: {file.name}"
            yield Problem(Kind.UNINSTALLABLE, "script", message, "rename the script", file.name)


def _of_the_wheels_name(wheel: Wheel) -> Iterator[Problem]:
    if wheel.filename.partition("-")[0] != wheel.normal_stem.partition("-")[0]:
        message = f"PyPI refuses a file name that is not normalised: it must start with {wheel.normal_stem}"
        yield packing_problem(Kind.UPLOAD_REFUSED, "file-name", message)
    elif wheel.dist_info != f"{wheel.normal_stem}.dist-info":
        message = f"PyPI looks for {wheel.normal_stem}.dist-info, and the wheel has {wheel.dist_info}"
        yield packing_problem(Kind.UPLOAD_REFUSED, "dist-info", message)


def _of_member_names(wheel: Wheel) -> Iterator[Problem]:
    folders: set[str] = set()
    for name in wheel.members:
        if _CONTROL_CHARACTER.search(name):
            message = f"uv and PyPI refuse the control character in the name {name!r}"
            yield Problem(Kind.UNINSTALLABLE, "member-name", message, "rename the file, or leave it out", name)
        folder = name.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    for name in sorted(folders & wheel.members.keys()):
        message = f"{name} is both a file and a folder, so installers fail"
        yield Problem(Kind.UNINSTALLABLE, "file-and-folder", message, "rename one of them, or leave it out", name)


def problems_on_windows(wheel: Wheel, tags: Collection[Tag]) -> Iterator[Problem]:
    """Find the members that Windows cannot hold, if these tags promise Windows."""
    only_for_windows = all(tag.platform.startswith("win") for tag in tags)
    if not any(tag.platform == "any" or tag.platform.startswith("win") for tag in tags):
        return
    too_long = [name for name in wheel.members if len(name) > _LONGEST_MEMBER]
    for name in sorted(too_long, key=len, reverse=True):
        message = f"a path of {len(name)} characters fails to install on Windows unless long paths are enabled: {name}"
        hint = f"shorten the wheel's paths to {_LONGEST_MEMBER} characters, or leave those files out"
        yield Problem(Kind.LONG_PATH, "long-path", message, hint, name)
    if only_for_windows:
        for name in filter(_FORBIDDEN_ON_WINDOWS.search, wheel.members):
            message = f"Windows cannot create a file that is named {name}"
            yield Problem(Kind.UNINSTALLABLE, "member-name", message, "rename the file, or leave it out", name)
