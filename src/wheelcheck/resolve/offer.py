"""This module describes the files that an index, a folder or a lock file offers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl

from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from wheelcheck.resolve.urls import file_name, is_remote, is_url, local_path

_SOURCE_SUFFIX = re.compile(r"\.(tar(\.(bz2|xz|lz|lzma))?|tgz|tbz|txz)$")


class Download(NamedTuple):
    """A download is a file as an index lists it. It holds only plain data, so that it can be cached."""

    filename: str
    location: str
    """A URL, which may hold secrets, or a local path."""
    digest: str = ""
    """The hash as "algorithm=hex", if the source gives one."""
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
    """An offer is a download of a wheel or an sdist, with what its file name says."""

    name: str
    version: Version | None
    """The version is None for source code whose version only a build would tell."""
    tags: frozenset[Tag]
    """An sdist has no tags."""
    build: tuple[()] | tuple[int, str]
    link: Download


def parse_offer(link: Download) -> Offer | None:
    """Parse a download's file name. Return None for a file that is not a distribution."""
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
    address = url
    fragment = ""
    if is_url(url):
        address, _, fragment = url.partition("#")
    digest = best_digest(dict(parse_qsl(fragment)))
    return Download(file_name(address), local_path(address), digest, whole=bool(digest))


def best_digest(hashes: Mapping[str, str] | None) -> str:
    """Return the preferred one of a file's hashes as "algorithm=hex", or "" if none is of a known algorithm."""
    if not hashes:
        return ""
    for algorithm in ("sha256", "sha512", "sha384", "sha224", "sha1", "md5"):
        if hashes.get(algorithm):
            return f"{algorithm}={str(hashes[algorithm]).lower()}"
    return ""
