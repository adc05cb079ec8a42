"""This module reads constraints files, which are in the format of pip's requirements files."""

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
_LONG_NAMES = {
    "-c": "constraint",
    "-r": "requirement",
    "-e": "editable",
    "-f": "find-links",
    "-i": "index-url",
    "-C": "config-settings",
}
_BY_PROJECT = ("no-binary", "only-binary", "all-releases", "only-final")
_WITH_VALUE = (*_LONG_NAMES.values(), *_BY_PROJECT, "extra-index-url", "trusted-host", "hash", "use-feature")
_SWITCHES = ("no-index", "pre", "prefer-binary", "require-hashes", "no-require-hashes")
_WITHOUT_EFFECT = ("no-require-hashes", "config-settings", "use-feature")
"""These options can be ignored without a note, because nothing is built here."""
_PATH_FLAGS = ("-c", "-r", "-f", "--constraint", "--requirement", "--find-links")


class Constraints:
    """This class reads the files that `settings` names. It keeps their requirements, and applies their options."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.requirements: list[Requirement] = []
        self.hashes = RequiredHashes()
        for location in dict.fromkeys(settings.constraints):
            self._read(location, ())

    def _read(self, location: str, including: tuple[str, ...]) -> None:
        """Read one file. `including` holds the files whose -c or -r lines led to it."""
        if not is_remote(location):
            location = os.path.expanduser(local_path(location))
        label = redact(location)
        if location in including or len(including) > _MAX_DEPTH:
            raise InputError(label, "includes itself")
        for number, line in _logical_lines(self._text(location)):
            try:
                requirement, options = _parse_line(line)
            except InvalidRequirement:
                cause = f"line {number} is not a requirement: {redact(line)}"
                if "${" in line:
                    cause += "; the variable is not set"
                raise InputError(label, cause) from None
            except ValueError as error:
                raise InputError(label, f"line {number} is not valid: {error}") from None
            if requirement is not None:
                self.requirements.append(requirement)
            if options is None:
                self._note(f"the option in line {number}", label)
                continue
            for name, value in options:
                if name in _WITHOUT_EFFECT:
                    continue
                if requirement is None:
                    self._apply(name, value, location, including)
                elif name == "hash":
                    self._require_hash(requirement, value, f"{label}, line {number}")
                else:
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

    def _apply(self, name: str, value: str, location: str, including: tuple[str, ...]) -> None:
        """Apply an option from a line of the file `location` that holds no requirement."""
        old = self.settings
        match name:
            case "constraint":
                self._read(_relative_to(location, value), (*including, location))
            case "requirement":
                self._read(_relative_to(location, value), (*including, location))
                self._note("installing what -r lists", f"{redact(location)}; its versions count as constraints")
            case "index-url":
                self.settings = old._replace(indexes=(value,))
            case "extra-index-url":
                self.settings = old._replace(indexes=(*old.indexes, value))
            case "no-index":
                self.settings = old._replace(no_index=True)
            case "find-links":
                beside_file = _relative_to(location, value)
                if os.path.exists(beside_file):
                    value = beside_file
                self.settings = old._replace(find_links=(*old.find_links, value))
            case "trusted-host":
                self.settings = old._replace(trusted_hosts=(*old.trusted_hosts, value))
            case "only-binary":
                self.settings = old._replace(only_binary=only_binary(value, old.only_binary))
            case "prefer-binary":
                self.settings = old._replace(prefer_binary=True)
            case "pre":
                self.settings = old._replace(prereleases=True)
            case _:
                self._note(f"--{name}", redact(location))

    def _note(self, setting: str, origin: str) -> None:
        """Tell the user, once, that a setting is not honoured."""
        remark = Unhonoured(setting, origin)
        if remark not in self.settings.remarks:
            self.settings = self.settings._replace(remarks=(*self.settings.remarks, remark))


def _relative_to(location: str, reference: str) -> str:
    """Resolve a path or URL that is written in the file at `location`."""
    if is_remote(location):
        return urljoin(location, reference)
    if is_remote(reference) or reference.startswith("file:"):
        return reference
    return os.path.normpath(os.path.join(os.path.dirname(location), reference))


def _parse_line(line: str) -> tuple[Requirement | None, list[tuple[str, str]] | None]:
    """Split a line into its requirement, if any, and its options. The options are None if one is unknown."""
    requirement_text, *rest = re.split(r"(?:^|\s)(?=-)", line, maxsplit=1)
    requirement = None
    if requirement_text:
        requirement = Requirement(requirement_text)
    if not rest:
        return requirement, []
    try:
        return requirement, _parse_options(rest[0])
    except getopt.GetoptError:
        return requirement, None


def _parse_options(text: str) -> list[tuple[str, str]]:
    """Return the long name and the value of each option."""
    if os.name == "nt":
        # shlex would take the backslashes of a path for escapes.
        text = text.replace("\\", "/")
    short_options = "".join(f"{flag[1]}:" for flag in _LONG_NAMES)
    long_options = [f"{name}=" for name in _WITH_VALUE] + list(_SWITCHES)
    found, other_words = getopt.gnu_getopt(shlex.split(text), short_options, long_options)
    if other_words:
        if len(found) != 1 or found[0][0] not in _PATH_FLAGS:
            raise ValueError("it starts with a dash, and holds more than options")
        # The words are the rest of a path that has spaces and no quotes.
        flag, first_word = found[0]
        found = [(flag, " ".join([first_word, *other_words]))]
    return [(_LONG_NAMES.get(flag, flag.removeprefix("--")), value) for flag, value in found]


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. Continuations are joined, comments removed, and ${VARIABLES} filled in."""
    continued: list[str] = []
    # The empty line at the end closes a last line that ends with a backslash.
    for number, line in enumerate([*text.splitlines(), ""], start=1):
        if _COMMENT.match(line):
            line = ""
        if line.endswith("\\"):
            continued.append(line.removesuffix("\\"))
            continue
        joined = _COMMENT.sub("", "".join(continued) + line).strip()
        if joined:
            yield number - len(continued), re.sub(r"\$\{([A-Z0-9_]+)\}", _variable_value, joined)
        continued = []


def _variable_value(reference: re.Match[str]) -> str:
    """Return the value of a ${VARIABLE}. As in pip, one that is not set stays as it is written."""
    return os.environ.get(reference[1]) or reference[0]
