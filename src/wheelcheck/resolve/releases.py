"""This module picks the wheels of a published release, for a command such as `wheelcheck audit name==1.0`."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelcheck.errors import InputError
from wheelcheck.resolve.catalog import Catalog
from wheelcheck.resolve.offer import Download, Offer
from wheelcheck.target.target import PUBLISHED_AS, parse_platform_tag, targets_for

_Kind = tuple[str, str]
"""A kind of machine is a platform family and an architecture, such as ("win", "x86_64")."""


def _kind(family: str, arch: str) -> _Kind:
    return PUBLISHED_AS.get(family, family), arch


def release_wheels(
    catalog: Catalog, text: str, platforms: Sequence[str], python: tuple[int, int] | None, *, prereleases: bool
) -> list[Download]:
    """Return the wheels for `platforms` of the newest version that the requirement `text` allows.

    If `python` is given, each platform gets only the wheel that is nearest to that Python.
    """
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise InputError(text, "is neither a file nor a release such as name==1.0") from None
    release = _newest_release(catalog, requirement, prereleases)
    if python is None:
        chosen = _for_every_python(release, platforms)
    else:
        chosen = _nearest_to_python(release, platforms, python)
    if not chosen:
        cause = "no source offers a wheel of this release"
        if platforms and release:
            cause += f" for {', '.join(platforms)}"
        raise InputError(text, cause)
    return sorted(set(chosen), key=lambda link: link.filename)


def _newest_release(catalog: Catalog, requirement: Requirement, prereleases: bool) -> list[Offer]:
    """Return all wheels of the newest allowed version. A yanked wheel counts only if the version is pinned."""
    pinned = any(specifier.operator == "==" for specifier in requirement.specifier)
    listed = catalog.offers(canonicalize_name(requirement.name))
    wheels = [offer for offer in listed if offer.tags and (pinned or not offer.link.yanked)]
    versions = {offer.version for offer in wheels if offer.version}
    newest = max(requirement.specifier.filter(versions, prereleases or None), default=None)
    return [offer for offer in wheels if offer.version == newest]


def _kinds_of(platforms: Sequence[str]) -> set[_Kind]:
    kinds = set()
    for tag in platforms:
        platform = parse_platform_tag(tag)
        if platform is not None:
            for arch in platform.architectures:
                kinds.add(_kind(platform.family, arch))
    return kinds


def _is_pure(offer: Offer) -> bool:
    return all(tag.platform == "any" for tag in offer.tags)


def _for_every_python(release: Sequence[Offer], platforms: Sequence[str]) -> list[Download]:
    """Return each wheel for the platforms once, even if several sources offer it."""
    wanted = _kinds_of(platforms)
    by_filename: dict[str, Download] = {}
    for offer in release:
        kinds = {_kind(target.family, target.arch) for target in targets_for(offer.tags, None)}
        # Without a choice of platforms, a wheel that is not modelled stays in, so that it gets `not-checked`.
        if _is_pure(offer) or not wanted or kinds & wanted:
            by_filename.setdefault(offer.link.filename, offer.link)
    return list(by_filename.values())


def _nearest_to_python(release: Sequence[Offer], platforms: Sequence[str], python: tuple[int, int]) -> list[Download]:
    """Return the wheel that is nearest to `python` for each kind of machine, and a pure wheel if there is one."""
    wanted = _kinds_of(platforms)
    pure = []
    nearest: dict[_Kind, Download] = {}
    distances: dict[_Kind, tuple[int, bool, bool]] = {}
    for offer in release:
        if _is_pure(offer):
            pure = [offer.link]
        for target in targets_for(offer.tags, python):
            kind = _kind(target.family, target.arch)
            if wanted and kind not in wanted:
                continue
            distance = (abs(target.python[1] - python[1]), target.free_threaded, target.tag not in platforms)
            if kind not in nearest or distance < distances[kind]:
                nearest[kind] = offer.link
                distances[kind] = distance
    return [*pure, *nearest.values()]
