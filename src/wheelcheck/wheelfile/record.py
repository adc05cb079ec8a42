"""RECORD: the hash and size of every file of a distribution."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
from collections.abc import Iterable

from wheelcheck.errors import InputError

Row = tuple[str, int | None]
"""The hash as "algorithm=digest" or "", and the size."""


def parse_record(data: bytes, label: object) -> dict[str, Row]:
    text = data.decode("utf-8-sig", "replace").replace("\\", "/")
    try:
        rows = (row if len(row) == 3 else _three_columns(row) for row in csv.reader(io.StringIO(text, newline="")))
        return {
            name.removeprefix("./"): (digest.strip(), int(size) if size.strip().isdecimal() else None)
            for name, digest, size in rows
            if name.strip()
        }
    except (csv.Error, ValueError) as error:
        raise InputError(label, f"RECORD cannot be read: {error}") from None


def _three_columns(row: list[str]) -> list[str]:
    # Some tools do not quote a name that holds commas.
    return [",".join(row[:-2]), *row[-2:]] if len(row) > 3 else [*row, "", "", ""][:3]


def format_record(rows: Iterable[tuple[str, Row]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows((name, digest, size) for name, (digest, size) in rows)
    return text.getvalue().encode()


def _entry(algorithm: str, digest: bytes) -> str:
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


class Hasher:
    """Hashes a file as RECORD does, with the algorithm of the `expected` entry."""

    def __init__(self, expected: str = "") -> None:
        algorithm, _, self._expected = expected.partition("=")
        if algorithm not in hashlib.algorithms_guaranteed or algorithm.startswith("shake"):
            algorithm, self._expected = "sha256", ""
        self._state = hashlib.new(algorithm)
        self.update = self._state.update

    def entry(self) -> str:
        return _entry(self._state.name, self._state.digest())

    def matches(self) -> bool:
        # Some build tools write padding, the other base64 alphabet, or hexadecimal.
        expected = self._expected.rstrip("=").replace("+", "-").replace("/", "_")
        return expected in ("", self.entry().partition("=")[2], self._state.hexdigest())


def hash_chunks(chunks: Iterable[bytes], expected: str = "") -> Hasher:
    hasher = Hasher(expected)
    for chunk in chunks:
        hasher.update(chunk)
    return hasher
