"""A file that some source offers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl

from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from wheelcheck.resolve.urls import file_name, is_remote, local_path

_SOURCE_SUFFIX = re.compile(r"\.(tar(\.(bz2|xz|lz|lzma))?|tgz|tbz|txz)$")


class Download(NamedTuple):
    """As an index lists it. Plain data, so that it can be cached."""

    filename: str
    location: str
    """A URL, which may hold secrets, or a local path."""
    digest: str = ""
    """"algorithm=hex", if the source gives one."""
    requires_python: str | None = None
    yanked: bool = False
    uploaded: float | None = None
    metadata: str | None = None
    """The digest of the PEP 658 metadata file; "" if it has none, and None if there is no such file."""
    whole: bool = False
    """Whether all of the file is fetched and checked against `digest`, and not only the ranges that are read."""

    @property
    def remote(self) -> bool:
        return is_remote(self.location)


class Offer(NamedTuple):
    name: str
    version: Version | None
    """None for source whose version only a build would tell."""
    tags: frozenset[Tag]
    """Empty for a source archive."""
    build: tuple[()] | tuple[int, str]
    link: Download


def parse_offer(link: Download) -> Offer | None:
    """None for a file that is not a distribution."""
    try:
        if link.filename.endswith(".whl"):
            name, version, build, tags = parse_wheel_filename(link.filename)
            return Offer(name, version, tags, build, link)
        name, version = parse_sdist_filename(_SOURCE_SUFFIX.sub(".tar.gz", link.filename))
    except ValueError:
        return None
    return Offer(canonicalize_name(name), version, frozenset(), (), link)


def download_at(url: str) -> Download:
    """Return the file at a URL or path. If the fragment gives a hash, the file is checked against it as a whole."""
    address, _, fragment = url.partition("#") if "://" in url or url.startswith("file:") else (url, "", "")
    digest = best_digest(dict(parse_qsl(fragment)))
    return Download(file_name(address), local_path(address), digest, whole=bool(digest))


def best_digest(hashes: Mapping[str, str] | None) -> str:
    known = (name for name in ("sha256", "sha512", "sha384", "sha224", "sha1", "md5") if hashes and hashes.get(name))
    return next((f"{name}={str(hashes[name]).lower()}" for name in known if hashes), "")
