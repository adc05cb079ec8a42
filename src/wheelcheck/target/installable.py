"""This module tells which wheels an up-to-date machine of a target's kind installs, and which it prefers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

from packaging import tags
from packaging.tags import Tag

from wheelcheck.target import mobile
from wheelcheck.target.target import LEGACY_MANYLINUX, Target

T = TypeVar("T")
Rank = tuple[int, int]
"""A rank is the position of a wheel's Python tag and that of its platform tag. The lowest is preferred."""
_PLACEHOLDER_PLATFORM = "own"


def _manylinux(target: Target) -> Iterator[str]:
    # Such a wheel was built on or for this very machine, so pip takes it first.
    yield f"linux_{target.machine}"
    legacy = {floor: name for name, floor in LEGACY_MANYLINUX.items()}
    for minor in range(50, 4, -1):
        yield f"manylinux_2_{minor}_{target.machine}"
        if (2, minor) in legacy:
            yield f"{legacy[2, minor]}_{target.machine}"


def _musllinux(target: Target) -> Iterable[str]:
    return [f"{prefix}_{target.machine}" for prefix in ("linux", "musllinux_1_2", "musllinux_1_1")]


def _macos(target: Target) -> Iterable[str]:
    version = max((26, 0), target.floor or (0, 0))
    return tags.mac_platforms(version, target.arch)


def _android(target: Target) -> Iterable[str]:
    # The app's own minimum decides, and may be as high as the newest release.
    level, _ = max((36, 0), target.floor or (0, 0))
    return tags.android_platforms(level, mobile.ANDROID_ABIS[target.arch])


def _ios(target: Target) -> Iterable[str]:
    version = max((26, 0), target.floor or (0, 0))
    return tags.ios_platforms(version, f"{target.arch}_{mobile.ios_sdk(target.tag)}")


_PLATFORMS: dict[str, Callable[[Target], Iterable[str]]] = {
    "win": lambda target: [target.tag],
    "linux": _manylinux,
    "manylinux": _manylinux,
    "musllinux": _musllinux,
    "macosx": _macos,
    "android": _android,
    "ios": _ios,
    "pyodide": lambda target: mobile.pyodide_abi(target.tag).tags,
}
"""For each family, this gives the platform tags that a target installs, the best first."""


def _tags(target: Target, platforms: Sequence[str]) -> list[Tag]:
    """Return the tags that the target's Python installs on these platforms, in pip's order."""
    prefix = {"cpython": "cp", "pypy": "pp"}.get(target.implementation, target.implementation)
    interpreter = target.expand(prefix + "{x}{y}")
    if target.implementation == "cpython":
        own = tags.cpython_tags(target.python, [target.abi], platforms)
    else:
        own = tags.generic_tags(interpreter, [target.abi], platforms)
    if target.implementation == "pypy":
        # PyPy's pure wheels are tagged without a minor version.
        interpreter = "pp3"
    return [*own, *tags.compatible_tags(target.python, interpreter, platforms)]


def installable_tags(target: Target) -> list[Tag]:
    """Return every tag that the target installs, the best first."""
    return _tags(target, list(_PLATFORMS[target.family](target)))


def _positions(items: Iterable[T]) -> dict[T, int]:
    return {item: position for position, item in enumerate(dict.fromkeys(items))}


def _python_part(tag: Tag) -> tuple[str, str, bool]:
    """Return a tag's interpreter and ABI, and whether it is for any platform."""
    return tag.interpreter, tag.abi, tag.platform == "any"


class Installable:
    """This class ranks wheels in the order of `installable_tags`, without making those thousands of tags.

    The Python part of a tag and its platform are ranked apart, so one placeholder stands for all platforms.
    """

    def __init__(self, target: Target) -> None:
        platforms = _PLATFORMS[target.family](target)
        self._platforms = _positions([*platforms, "any"])
        self._pythons = _positions(map(_python_part, _tags(target, [_PLACEHOLDER_PLATFORM])))

    def rank(self, wheel_tags: Iterable[Tag]) -> Rank | None:
        """Return the rank of a wheel's best tag, or None if the wheel does not install."""
        ranks = []
        for tag in wheel_tags:
            if tag.platform not in self._platforms:
                continue
            python = _python_part(tag)
            if python in self._pythons:
                ranks.append((self._pythons[python], self._platforms[tag.platform]))
        return min(ranks, default=None)


installable_on = lru_cache(maxsize=64)(Installable)
