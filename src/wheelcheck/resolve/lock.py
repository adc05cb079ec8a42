"""The files that a pylock.toml (PEP 751) pins."""

from __future__ import annotations

import tomllib
from pathlib import Path
from urllib.parse import unquote

from packaging.pylock import Pylock, PylockValidationError

from wheelcheck.errors import InputError
from wheelcheck.resolve.offer import Download, Offer, best_digest, local_path, parse_offer
from wheelcheck.resolve.settings import redact
from wheelcheck.storage import read_text
from wheelcheck.target import Target


class Lock:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._lock = Pylock.from_dict(tomllib.loads(read_text(path)))
        except (tomllib.TOMLDecodeError, PylockValidationError) as error:
            raise InputError(path, f"is not a valid lock file: {error}") from None

    def offers(self, name: str, target: Target, extras: frozenset[str]) -> list[Offer]:
        groups = frozenset(self._lock.default_groups or ())
        markers: dict[str, str | frozenset[str]] = {**target.markers(), "extras": extras, "dependency_groups": groups}
        links = []
        for package in self._lock.packages:
            if package.name == name and (package.marker is None or package.marker.evaluate(markers, "lock_file")):
                for file in filter(None, (*(package.wheels or ()), package.sdist, package.archive)):
                    location = str(self._path.parent / file.path) if file.path else local_path(file.url or "")
                    filename = getattr(file, "name", None) or Path(unquote(redact(location))).name
                    links.append(Download(filename, location, best_digest(dict(file.hashes))))
        return list(filter(None, map(parse_offer, links)))
