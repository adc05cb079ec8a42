"""Constraints files, in pip's requirements file format."""

from __future__ import annotations

import getopt
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import urljoin

from packaging.requirements import InvalidRequirement, Requirement

from wheelcheck.errors import InputError
from wheelcheck.resolve.hashes import RequiredHashes
from wheelcheck.resolve.remarks import Unhonoured
from wheelcheck.resolve.settings import Settings, check_url, only_binary
from wheelcheck.resolve.urls import is_remote, local_path, redact
from wheelcheck.resolve.web import Web
from wheelcheck.storage import decode, read_text

MAX_FILE_SIZE = 16 << 20
_MAX_DEPTH = 32
_COMMENT = re.compile(r"(^|\s+)#.*")
_SHORT = {
    "-c": "constraint",
    "-r": "requirement",
    "-e": "editable",
    "-f": "find-links",
    "-i": "index-url",
    "-C": "config-settings",
}
_BY_PROJECT = ("no-binary", "only-binary", "all-releases", "only-final")
_WITH_VALUE = (*_SHORT.values(), *_BY_PROJECT, "extra-index-url", "trusted-host", "hash", "use-feature")
_SWITCHES = ("no-index", "pre", "prefer-binary", "require-hashes", "no-require-hashes")
_WITHOUT_EFFECT = ("no-require-hashes", "config-settings", "use-feature")
"""Nothing is built."""


class Constraints:
    """The requirements of the files that `settings` names, and the settings after their option lines."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.requirements: list[Requirement] = []
        self.hashes = RequiredHashes()
        for location in dict.fromkeys(settings.constraints):
            self._read(location, ())

    def _read(self, location: str, including: tuple[str, ...]) -> None:
        location = location if is_remote(location) else os.path.expanduser(local_path(location))
        label = redact(location)
        if location in including or len(including) > _MAX_DEPTH:
            raise InputError(label, "includes itself")
        for number, line in _logical_lines(self._text(location)):
            requirement, *rest = re.split(r"(?:^|\s)(?=-)", line, maxsplit=1)
            try:
                if requirement:
                    self.requirements.append(Requirement(requirement))
                options = _options(rest[0]) if rest else []
            except InvalidRequirement:
                unset = "; the variable is not set" if "${" in line else ""
                raise InputError(label, f"line {number} is not a requirement: {redact(line)}{unset}") from None
            except getopt.GetoptError:
                self._note(f"the option in line {number}", label)
                continue
            except ValueError as error:
                raise InputError(label, f"line {number} is not valid: {error}") from None
            for name, value in options:
                if name in ("constraint", "requirement") and not requirement:
                    self._read(_beside(location, value), (*including, location))
                    if name == "requirement":
                        self._note("installing what -r lists", f"{label}; its versions count as constraints")
                elif name == "hash" and requirement:
                    self._require_hash(self.requirements[-1], value, f"{label}, line {number}")
                elif name not in _WITHOUT_EFFECT and (requirement or not self._apply(name, value, location)):
                    self._note(f"--{name}", label)

    def _require_hash(self, requirement: Requirement, value: str, origin: str) -> None:
        algorithm, _, digest = value.lower().partition(":")
        if algorithm not in ("sha256", "sha384", "sha512") or not digest:
            raise InputError(origin, f"--hash {value} must start with sha256:, sha384: or sha512:")
        self.hashes.add(requirement, f"{algorithm}={digest}")

    def _text(self, location: str) -> str:
        if not is_remote(location):
            return read_text(Path(location))
        check_url(location)
        with closing(Web(self.settings)) as web:
            return decode(web.client(location).read(location, MAX_FILE_SIZE))

    def _apply(self, name: str, value: str, location: str) -> bool:
        old = self.settings
        match name:
            case "index-url":
                self.settings = old._replace(indexes=(value,))
            case "extra-index-url":
                self.settings = old._replace(indexes=(*old.indexes, value))
            case "no-index":
                self.settings = old._replace(no_index=True)
            case "find-links":
                near = _beside(location, value)
                self.settings = old._replace(find_links=(*old.find_links, near if os.path.exists(near) else value))
            case "trusted-host":
                self.settings = old._replace(trusted_hosts=(*old.trusted_hosts, value))
            case "only-binary":
                self.settings = old._replace(only_binary=only_binary(value, old.only_binary))
            case "prefer-binary":
                self.settings = old._replace(prefer_binary=True)
            case "pre":
                self.settings = old._replace(prereleases=True)
        return self.settings is not old

    def _note(self, setting: str, origin: str) -> None:
        if (remark := Unhonoured(setting, origin)) not in self.settings.remarks:
            self.settings = self.settings._replace(remarks=(*self.settings.remarks, remark))


def _beside(location: str, other: str) -> str:
    if is_remote(location):
        return urljoin(location, other)
    absolute = is_remote(other) or other.startswith("file:")
    return other if absolute else os.path.normpath(os.path.join(os.path.dirname(location), other))


def _options(text: str) -> list[tuple[str, str]]:
    """By long name."""
    words = shlex.split(text.replace("\\", "/") if os.name == "nt" else text)
    short = "".join(f"{flag[1]}:" for flag in _SHORT)
    found, loose = getopt.gnu_getopt(words, short, [*(f"{name}=" for name in _WITH_VALUE), *_SWITCHES])
    if loose and len(found) == 1 and found[0][0] in ("-c", "-r", "-f", "--constraint", "--requirement", "--find-links"):
        # A path with spaces, and without quotes.
        found = [(found[0][0], " ".join((found[0][1], *loose)))]
    elif loose:
        raise ValueError("it starts with a dash, and holds more than options")
    return [(_SHORT.get(flag, flag[2:]), value) for flag, value in found]


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each with its first line's number: continuations joined, comments removed, and ${VARIABLES} filled in."""
    parts: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], start=1):
        is_comment = _COMMENT.match(line)
        parts.append("" if is_comment else line.removesuffix("\\"))
        if is_comment or not line.endswith("\\"):
            if joined := _COMMENT.sub("", "".join(parts)).strip():
                filled = re.sub(r"\$\{([A-Z0-9_]+)\}", lambda found: os.environ.get(found[1]) or found[0], joined)
                yield number - len(parts) + 1, filled
            parts = []
