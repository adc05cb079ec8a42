"""A file that some source offers."""

from __future__ import annotations

from typing import NamedTuple

from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version


class Download(NamedTuple):
    """As an index lists it. Plain data, so that it can be cached."""

    filename: str
    location: str
    """A URL without credentials, or a local path."""
    digest: str = ""
    """"algorithm=hex", if the source gives one."""
    requires_python: str | None = None
    yanked: bool = False
    uploaded: float | None = None
    metadata: str | None = None
    """The digest of the PEP 658 metadata file; "" if it has none, and None if there is no such file."""

    @property
    def remote(self) -> bool:
        return self.location.startswith(("http://", "https://"))


class Offer(NamedTuple):
    name: str
    version: Version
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
        name, version = parse_sdist_filename(link.filename.replace(".tar.bz2", ".tar.gz"))
    except ValueError:
        return None
    return Offer(canonicalize_name(name), version, frozenset(), (), link)


def local_path(location: str) -> str:
    """The path that a `file:` URL stands for; anything else as it is."""
    if not location.startswith("file:"):
        return location
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    parts = urlsplit(location)
    return url2pathname(parts.path if parts.netloc in ("", "localhost") else f"//{parts.netloc}{parts.path}")


def best_digest(hashes: dict[str, str] | None) -> str:
    known = (name for name in ("sha256", "sha512", "sha384", "sha1", "md5") if hashes and hashes.get(name))
    return next((f"{name}={str(hashes[name]).lower()}" for name in known if hashes), "")
