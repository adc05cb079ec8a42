"""This module reads and writes RECORD, which gives the hash and size of every file of a distribution."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
from collections.abc import Iterable

from wheelcheck.errors import InputError

Row = tuple[str, int | None]
"""A row holds a file's hash, as "algorithm=digest" or "", and its size."""


def parse_record(data: bytes, label: object) -> dict[str, Row]:
    """Return the rows of a RECORD by file name. `label` names the distribution in errors."""
    text = data.decode("utf-8-sig", "replace").replace("\\", "/")
    rows: dict[str, Row] = {}
    try:
        for columns in csv.reader(io.StringIO(text, newline="")):
            if len(columns) != 3:
                columns = _three_columns(columns)
            name, digest, size_text = columns
            if name.strip():
                size = int(size_text) if size_text.strip().isdecimal() else None
                rows[name.removeprefix("./")] = (digest.strip(), size)
    except (csv.Error, ValueError) as error:
        raise InputError(label, f"RECORD cannot be read: {error}") from None
    return rows


def _three_columns(columns: list[str]) -> list[str]:
    if len(columns) > 3:
        # Some tools do not quote a name that holds commas.
        *name_parts, digest, size = columns
        return [",".join(name_parts), digest, size]
    return [*columns, "", "", ""][:3]


def format_record(rows: Iterable[tuple[str, Row]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for name, (digest, size) in rows:
        writer.writerow((name, digest, size))
    return text.getvalue().encode()


def _entry(algorithm: str, digest: bytes) -> str:
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


class Hasher:
    """This class hashes a file as RECORD does, with the algorithm of the `expected` entry."""

    def __init__(self, expected: str = "") -> None:
        algorithm, _, self._expected = expected.partition("=")
        if algorithm not in hashlib.algorithms_guaranteed or algorithm.startswith("shake"):
            algorithm = "sha256"
            self._expected = ""
        self._state = hashlib.new(algorithm)
        self.update = self._state.update

    def entry(self) -> str:
        """Return the hash as RECORD spells it."""
        return _entry(self._state.name, self._state.digest())

    def matches(self) -> bool:
        """Tell whether the hash is the expected one. Any hash matches if none is expected."""
        # Some build tools write padding, the other base64 alphabet, or hexadecimal.
        expected = self._expected.rstrip("=").replace("+", "-").replace("/", "_")
        return expected in ("", self.entry().partition("=")[2], self._state.hexdigest())


def hash_chunks(chunks: Iterable[bytes], expected: str = "") -> Hasher:
    hasher = Hasher(expected)
    for chunk in chunks:
        hasher.update(chunk)
    return hasher
