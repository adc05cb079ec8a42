"""Locations: URLs, which may hold secrets, and local paths."""

from __future__ import annotations

import os
import re
from urllib.parse import unquote, urlsplit

_USER = re.compile(r"(?<=://)[^/]*@")


def is_remote(location: str) -> bool:
    return location[:8].lower().startswith(("http://", "https://"))


def without_user(url: str) -> str:
    return _USER.sub("", url, count=1)


def redact(url: str) -> str:
    """Without the user, the password and the query, any of which may be a secret."""
    return re.sub(r"[?#].*", "", without_user(url)) if "://" in url else url


def is_well_formed(url: str) -> bool:
    """False where a password holds a "/", "?" or "#", so that `redact` cannot tell it from the rest."""
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def local_path(location: str) -> str:
    """The path that a `file:` URL stands for; anything else as it is."""
    if not location.startswith("file:"):
        return location
    parts = urlsplit(location)
    path = parts.path if parts.netloc in ("", "localhost") else f"//{parts.netloc}{parts.path}"
    if os.name != "nt":
        return unquote(path, errors="surrogateescape")
    from urllib.request import url2pathname

    return url2pathname(path)


def file_name(location: str) -> str:
    if "://" in location or location.startswith("file:"):
        return unquote(re.sub(r"[?#].*", "", location).rpartition("/")[2])
    return os.path.basename(location)
