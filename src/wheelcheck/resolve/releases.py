"""The wheels of a published release."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelcheck.errors import InputError
from wheelcheck.resolve.catalog import Catalog
from wheelcheck.resolve.offer import Download, Offer
from wheelcheck.target.target import PUBLISHED_AS, parse_platform_tag, targets_for


def _kind(family: str, arch: str) -> tuple[str, str]:
    return PUBLISHED_AS.get(family, family), arch


def release_wheels(
    catalog: Catalog, text: str, platforms: Sequence[str], python: tuple[int, int] | None, *, prereleases: bool
) -> list[Download]:
    """Of the newest version that `text` allows: every wheel for `platforms`, or for each the nearest to `python`."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise InputError(text, "is neither a file nor a release such as name==1.0") from None
    parsed = filter(None, map(parse_platform_tag, platforms))
    wanted = {_kind(platform.family, arch) for platform in parsed for arch in platform.architectures}
    pinned = any(specifier.operator == "==" for specifier in requirement.specifier)
    listed = catalog.offers(canonicalize_name(requirement.name))
    offers = [offer for offer in listed if offer.tags and (pinned or not offer.link.yanked)]
    versions = {offer.version for offer in offers if offer.version}
    newest = max(requirement.specifier.filter(versions, prereleases or None), default=None)
    best: dict[object, tuple[tuple[object, ...], Offer]] = {}
    for offer in (offer for offer in offers if offer.version == newest):
        targets = targets_for(offer.tags, python)
        pure = all(tag.platform == "any" for tag in offer.tags)
        if python is None:
            # What is not modelled stays in, so that it gets `not-checked`.
            if pure or not wanted or any(_kind(target.family, target.arch) in wanted for target in targets):
                best.setdefault(offer.link.filename, ((), offer))
            continue
        if pure:
            best["any"] = (), offer
        for target in targets:
            key = _kind(target.family, target.arch)
            rank = (abs(target.python[1] - python[1]), target.free_threaded, target.tag not in platforms)
            if (not wanted or key in wanted) and (key not in best or rank < best[key][0]):
                best[key] = rank, offer
    if not best:
        where = f" for {', '.join(platforms)}" if platforms and newest else ""
        raise InputError(text, f"no source offers a wheel of this release{where}")
    return sorted({offer.link for _, offer in best.values()}, key=lambda link: link.filename)
