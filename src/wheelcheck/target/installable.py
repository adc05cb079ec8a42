"""Which wheels an up-to-date machine of a target's kind installs, and which of them it prefers."""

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
"""The lowest is preferred."""
_ITS_OWN = "own"


def _manylinux(target: Target) -> Iterator[str]:
    # Such a wheel was built on or for this very machine, so pip takes it first.
    yield f"linux_{target.machine}"
    legacy = {floor: name for name, floor in LEGACY_MANYLINUX.items()}
    for minor in range(50, 4, -1):
        yield f"manylinux_2_{minor}_{target.machine}"
        if (2, minor) in legacy:
            yield f"{legacy[2, minor]}_{target.machine}"


def _android(target: Target) -> Iterable[str]:
    # The app's own minimum decides, and may be as high as the newest release.
    level = max(36, target.floor[0] if target.floor else 0)
    return tags.android_platforms(level, mobile.ANDROID_ABIS[target.arch])


def _ios(target: Target) -> Iterable[str]:
    version = max((26, 0), target.floor or (0, 0))
    return tags.ios_platforms(version, f"{target.arch}_{mobile.ios_sdk(target.tag)}")


_PLATFORMS: dict[str, Callable[[Target], Iterable[str]]] = {
    "win": lambda target: [target.tag],
    "linux": _manylinux,
    "manylinux": _manylinux,
    "musllinux": lambda target: [f"{kind}_{target.machine}" for kind in ("linux", "musllinux_1_2", "musllinux_1_1")],
    "macosx": lambda target: tags.mac_platforms(max((26, 0), target.floor or (0, 0)), target.arch),
    "android": _android,
    "ios": _ios,
    "pyodide": lambda target: mobile.pyodide_abi(target.tag).tags,
}


def _tags(target: Target, platforms: Sequence[str]) -> list[Tag]:
    prefix = {"cpython": "cp", "pypy": "pp"}.get(target.implementation, target.implementation)
    interpreter = target.expand(prefix + "{x}{y}")
    if target.implementation == "cpython":
        own = tags.cpython_tags(target.python, [target.abi], platforms)
    else:
        own = tags.generic_tags(interpreter, [target.abi], platforms)
    return [*own, *tags.compatible_tags(target.python, "pp3" if prefix == "pp" else interpreter, platforms)]


def installable_tags(target: Target) -> list[Tag]:
    """The best first."""
    return _tags(target, list(_PLATFORMS[target.family](target)))


def _positions(items: Iterable[T]) -> dict[T, int]:
    return {item: position for position, item in enumerate(dict.fromkeys(items))}


class Installable:
    """The order of `installable_tags`, without making the thousands of them: one stands for all its platforms."""

    def __init__(self, target: Target) -> None:
        self._platforms = _positions((*_PLATFORMS[target.family](target), "any"))
        self._pythons = _positions((t.interpreter, t.abi, t.platform == "any") for t in _tags(target, [_ITS_OWN]))

    def rank(self, wheel_tags: Iterable[Tag]) -> Rank | None:
        """None for a wheel that does not install."""
        ranks = (
            (self._pythons[python], self._platforms[tag.platform])
            for tag in wheel_tags
            if tag.platform in self._platforms
            and (python := (tag.interpreter, tag.abi, tag.platform == "any")) in self._pythons
        )
        return min(ranks, default=None)


installable_on = lru_cache(maxsize=64)(Installable)
