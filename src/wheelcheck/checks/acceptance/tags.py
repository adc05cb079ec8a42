"""This module checks whether any installer picks a wheel's tags, and whether PyPI takes them.

pip's choice follows `packaging.tags`. PyPI's list is `_valid_platform_tag` in warehouse/forklift/legacy.py.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from packaging.tags import Tag

from wheelcheck.checks.acceptance.problems import Kind, Problem

_MACOS_MACHINES = "ppc|ppc64|i386|x86_64|arm64|intel|fat|fat3|fat64|universal|universal2"
_LINUX_MACHINES = "x86_64|i686|aarch64|armv7l|ppc64le|s390x"
_ON_PYPI = (
    r"any|win32|win_(amd64|arm64|ia64)|linux_armv[67]l",
    r"manylinux(1|2010)_(x86_64|i686)",
    rf"manylinux2014_({_LINUX_MACHINES}|ppc64)",
    rf"manylinux_\d+_\d+_({_LINUX_MACHINES}|ppc64|riscv64)",
    rf"musllinux_\d+_\d+_({_LINUX_MACHINES}|riscv64)",
    # macOS went from 15 to 26. PyPI adds each later release as it appears.
    rf"macosx_(10_\d+|1[1-5]_0|2[6-9]_0|[3-9]\d_0)_({_MACOS_MACHINES})",
    r"ios_\d+_\d+_(arm64|x86_64)_(iphoneos|iphonesimulator)",
    r"android_\d+_(armeabi_v7a|arm64_v8a|x86|x86_64)",
    r"pyemscripten_\d+_\d+_wasm32",
)
_FAMILIES_ON_PYPI = ("win", "manylinux", "musllinux", "macosx", "ios", "android", "pyemscripten")
_LINUX_SPELLINGS = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64", "x86": "i686"}
_RETAG = "correct the tag in the build, or with `wheel tags`"


def problems(tags: Collection[Tag]) -> Iterator[Problem]:
    ordered = sorted(tags, key=str)
    reasons = [_why_no_python(tag) or _why_no_machine(tag.platform) for tag in ordered]
    if all(reasons):
        yield Problem(Kind.UNINSTALLABLE, "tag", f"no installer picks {ordered[0]}: {reasons[0]}", _RETAG)
        return
    for platform in _refused_platforms(tags):
        if platform.startswith(_FAMILIES_ON_PYPI):
            yield Problem(Kind.UPLOAD_REFUSED, "tag", f"PyPI refuses the platform tag {platform}", _RETAG)


def notes(tags: Collection[Tag]) -> Iterator[str]:
    """Name the systems that PyPI does not host. Such a wheel is not finished, or is meant for another index."""
    for platform in _refused_platforms(tags):
        if platform.startswith("linux_"):
            yield "PyPI refuses a linux_* tag; `wheelcheck repair` gives the wheel a manylinux or musllinux one"
        elif not platform.startswith(_FAMILIES_ON_PYPI):
            yield f"PyPI takes no wheels for {platform}"


def _refused_platforms(tags: Collection[Tag]) -> list[str]:
    refused = []
    for platform in sorted({tag.platform for tag in tags}):
        if not any(re.fullmatch(pattern, platform) for pattern in _ON_PYPI):
            refused.append(platform)
    return refused


def _why_no_python(tag: Tag) -> str | None:
    """Say why no interpreter has this pair of Python and ABI tags. Interpreters that are not known pass."""
    if tag.platform == "any" and tag.abi != "none":
        return "a wheel for any platform must have the ABI tag none"
    if re.fullmatch(r"py\d+", tag.interpreter):
        if tag.abi != "none":
            return f"the ABI tag {tag.abi} needs an interpreter tag such as cp312, not {tag.interpreter}"
        return None
    if not tag.interpreter.startswith("cp"):
        return None
    match = re.fullmatch(r"cp([23])(\d{1,2})", tag.interpreter)
    if not match:
        return "a CPython tag is cp and a version, such as cp312"
    version = int(match[1]), int(match[2])
    if tag.abi == "none" or (tag.abi in ("abi3", "abi3t") and version >= (3, 2)):
        return None
    # The flags stand for a debug build, pymalloc, wide Unicode and free threading.
    if version < (3, 8):
        flags = "d?m?u?"
    elif version < (3, 13):
        flags = "d?"
    else:
        flags = "t?d?"
    if not re.fullmatch(tag.interpreter + flags, tag.abi):
        return f"CPython {version[0]}.{version[1]} has no ABI that is called {tag.abi}"
    return None


def _why_no_machine(platform: str) -> str | None:
    """Say why no machine has this platform tag. Systems that are not known pass."""
    if platform.startswith("win") and not re.fullmatch(r"win32|win_(amd64|arm64|arm32|ia64)", platform):
        return "the tags of Windows are win32, win_amd64 and win_arm64"
    if platform.startswith("macos"):
        return _why_no_mac(platform)
    if platform.startswith(("manylinux", "musllinux", "linux")):
        return _why_no_linux(platform)
    return None


def _why_no_mac(platform: str) -> str | None:
    match = re.fullmatch(rf"macosx_(\d+)_(\d+)_({_MACOS_MACHINES}|fat32)", platform)
    if not match:
        return "a macOS tag has the form macosx_11_0_arm64, or ends in x86_64 or universal2"
    major, minor, machine = int(match[1]), int(match[2]), match[3]
    if major >= 11 and minor:
        return f"from macOS 11 on, installers know only major versions, such as macosx_{major}_0_{machine}"
    if major < 11 and machine == "arm64":
        return "the tags for arm64 start at macosx_11_0"
    if major < 10 or minor > 16:
        return f"there is no macOS {major}.{minor}"
    return None


def _why_no_linux(platform: str) -> str | None:
    match = re.fullmatch(r"(linux|manylinux(?:1|2010|2014|_2_\d+)|musllinux_1_\d+)_(\D.*)", platform)
    if not match:
        return "a Linux tag has the form manylinux_2_28_x86_64 or musllinux_1_2_x86_64"
    policy, machine = match[1], match[2]
    if machine in _LINUX_SPELLINGS:
        return f"Linux calls this processor {_LINUX_SPELLINGS[machine]}"
    before_2014 = re.fullmatch(r"manylinux(1|2010|_2_\d|_2_1[0-6])", policy)
    if before_2014 and machine not in ("x86_64", "i686"):
        return f"the tags for {machine} start at manylinux_2_17"
    return None
