"""This module handles locations. A location is a local path or a URL, and a URL may hold secrets."""

from __future__ import annotations

import os
import re
from urllib.parse import unquote, urlsplit

_USER = re.compile(r"(?<=://)[^/]*@")


def is_remote(location: str) -> bool:
    return location[:8].lower().startswith(("http://", "https://"))


def is_url(location: str) -> bool:
    """Tell whether a location is a URL of any scheme, and not a plain path."""
    return "://" in location or location.startswith("file:")


def without_user(url: str) -> str:
    return _USER.sub("", url, count=1)


def redact(url: str) -> str:
    """Return a URL without its user, password and query, any of which may be a secret."""
    if "://" not in url:
        return url
    return re.sub(r"[?#].*", "", without_user(url))


def is_well_formed(url: str) -> bool:
    """Tell whether a URL can be parsed. It cannot if a password holds "/", "?" or "#", which `redact` would miss."""
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def local_path(location: str) -> str:
    """Return the path that a `file:` URL stands for, and any other location as it is."""
    if not location.startswith("file:"):
        return location
    parts = urlsplit(location)
    path = parts.path
    if parts.netloc not in ("", "localhost"):
        path = f"//{parts.netloc}{path}"
    if os.name != "nt":
        return unquote(path, errors="surrogateescape")
    from urllib.request import url2pathname

    return url2pathname(path)


def file_name(location: str) -> str:
    if is_url(location):
        return unquote(re.sub(r"[?#].*", "", location).rpartition("/")[2])
    return os.path.basename(location)
