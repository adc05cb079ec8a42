"""The machine that a wheel is for, read from its tags and never from the host."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from packaging import tags
from packaging.tags import Tag

from wheelcheck.platforms import LINUX, MACOS, WINDOWS, Platform

LEGACY_MANYLINUX = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
PUBLISHED_AS = {"linux": "manylinux"}
"""Families of tags that indexes refuse, and what such a wheel becomes."""
_ARCHITECTURES = {
    **{name: (name,) for name in ("x86_64", "arm64", "armv7l", "ppc64", "ppc64le", "s390x", "riscv64", "loongarch64")},
    **dict.fromkeys(("win32", "i686"), ("x86",)),
    **dict.fromkeys(("win_amd64", "intel", "universal", "fat64"), ("x86_64",)),
    **dict.fromkeys(("win_arm64", "aarch64"), ("arm64",)),
    "universal2": ("x86_64", "arm64"),
}
_FAMILIES = {"win": WINDOWS, "linux": LINUX, "manylinux": LINUX, "musllinux": LINUX, "macosx": MACOS}
_NEWEST_MINOR = 30
# Tags name no patch release. A late one satisfies requirements such as ">=3.9.2".
_MICRO = 10


class PlatformTag(NamedTuple):
    family: str
    floor: tuple[int, int] | None
    """The oldest glibc, musl or macOS that the tag promises."""
    architectures: tuple[str, ...]


def parse_platform_tag(tag: str) -> PlatformTag | None:
    """None for a platform that is not modelled."""
    floor: tuple[int, int] | None = None
    head, _, machine = tag.partition("_")
    if tag.startswith("win"):
        head, machine = "win", tag
    elif head in LEGACY_MANYLINUX:
        head, floor = "manylinux", LEGACY_MANYLINUX[head]
    elif versioned := re.fullmatch(r"(\d{1,3})_(\d{1,3})_(.+)", machine):
        floor, machine = (int(versioned[1]), int(versioned[2])), versioned[3]
    if head not in _FAMILIES or machine not in _ARCHITECTURES:
        return None
    return PlatformTag(head, floor, _ARCHITECTURES[machine])


class Target(NamedTuple):
    family: str
    arch: str
    tag: str
    floor: tuple[int, int] | None
    python: tuple[int, int]
    free_threaded: bool = False
    pinned: bool = True
    """Whether the wheel installs on this Python version alone."""
    layout: str = "venv"
    portable: bool = False
    """Whether the wheel is tagged `any`, so that this is only one of the places where it is judged."""

    @property
    def platform(self) -> Platform:
        return _FAMILIES[self.family]

    @property
    def machine(self) -> str:
        return self.platform.machines.get(self.arch, self.arch)

    @property
    def bits(self) -> int:
        return 32 if self.arch in ("x86", "armv7l") else 64

    @property
    def version_info(self) -> tuple[int, int, int]:
        return (*self.python, _MICRO)

    @property
    def full_version(self) -> str:
        return ".".join(map(str, self.version_info))

    @property
    def abi(self) -> str:
        return self.expand("cp{x}{y}{t}") + ("m" if self.python < (3, 8) else "")

    @property
    def extension_suffixes(self) -> tuple[str, ...]:
        return tuple(map(self.expand, self.platform.extension_suffixes))

    def expand(self, template: str) -> str:
        """Fill in one of the templates of `Platform`."""
        cpu = {"x86": "i386", "armv7l": "arm", "ppc64": "powerpc64", "ppc64le": "powerpc64le"}.get(self.arch)
        libc = "musl" if self.family == "musllinux" else "gnu"
        return template.format(
            x=self.python[0],
            y=self.python[1],
            t="t" * self.free_threaded,
            tag=self.tag,
            dashed_tag=self.tag.replace("_", "-"),
            machine=self.machine,
            triplet=f"{cpu or self.machine}-linux-{libc}{'eabihf' * (self.arch == 'armv7l')}",
        )

    def markers(self) -> dict[str, str]:
        """The whole marker environment: `packaging` fills any gap from the host."""
        return {
            "implementation_name": "cpython",
            "implementation_version": self.full_version,
            "os_name": self.platform.os_name,
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            "platform_release": self.platform.release,
            "platform_system": self.platform.system,
            "platform_version": "",
            "python_full_version": self.full_version,
            "python_version": self.expand("{x}.{y}"),
            "sys_platform": self.platform.sys_platform,
        }

    def installable_tags(self) -> dict[Tag, int]:
        """The tags that an up-to-date machine of this kind installs, each with its rank (0 is best)."""
        platforms = list(_INSTALLABLE[self.family](self))
        ordered = (
            *tags.cpython_tags(self.python, [self.abi], platforms),
            *tags.compatible_tags(self.python, self.expand("cp{x}{y}"), platforms),
        )
        return {tag: rank for rank, tag in reversed(list(enumerate(ordered)))}


def _manylinux(target: Target) -> Iterator[str]:
    legacy = {floor: name for name, floor in LEGACY_MANYLINUX.items()}
    for minor in range(50, 4, -1):
        yield f"manylinux_2_{minor}_{target.machine}"
        if (2, minor) in legacy:
            yield f"{legacy[2, minor]}_{target.machine}"
    yield f"linux_{target.machine}"


_INSTALLABLE: dict[str, Callable[[Target], Iterable[str]]] = {
    "win": lambda target: [target.tag],
    "linux": _manylinux,
    "manylinux": _manylinux,
    "musllinux": lambda target: [f"{kind}_{target.machine}" for kind in ("musllinux_1_2", "musllinux_1_1", "linux")],
    "macosx": lambda target: tags.mac_platforms(max((26, 0), target.floor or (0, 0)), target.arch),
}


def _pythons(tag: Tag) -> range:
    """The minor versions of CPython 3 that install a wheel with this tag."""
    match = re.fullmatch(r"(cp|py)3(\d{0,2})", tag.interpreter)
    if not match:
        return range(0)
    minor = int(match[2] or 0)
    open_ended = match[1] == "py" or tag.abi.startswith("abi3") or not match[2]
    return range(minor, (_NEWEST_MINOR if open_ended else minor) + 1)


def targets_for(
    wheel_tags: Iterable[Tag],
    python: tuple[int, int] | None = None,
    layout: str = "venv",
    allows: Callable[[str], bool] = lambda version: True,
) -> tuple[Target, ...]:
    """One target for each system and architecture that the tags promise; none if they are not modelled.

    `allows` is the wheel's Requires-Python. The Python is `python` or the host's, or else the nearest that fits.
    """
    ordered = sorted(wheel_tags, key=str)
    minors = {minor for tag in ordered for minor in _pythons(tag)}
    if not minors:
        return ()
    wanted = (python or sys.version_info)[1]
    if len(minors) > 1:
        minors = {minor for minor in minors if allows(f"3.{minor}.{_MICRO}")} or minors
    minor = min(minors, key=lambda candidate: (abs(candidate - wanted), -candidate))
    free_threaded = all(tag.abi.endswith("t") for tag in ordered)
    found: dict[tuple[str, str], Target] = {}
    parsed = [(tag.platform, platform) for tag in ordered if (platform := parse_platform_tag(tag.platform))]
    # The oldest floor is the promise that has to hold.
    for name, platform in sorted(parsed, key=lambda pair: pair[1].floor or (99, 0)):
        for arch in platform.architectures:
            target = Target(
                platform.family, arch, name, platform.floor, (3, minor), free_threaded, len(minors) == 1, layout
            )
            found.setdefault((target.platform.name, arch), target)
    return tuple(found.values())
