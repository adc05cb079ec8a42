"""From the targets that a caller names to the wheels of one call."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelcheck.api.resources import Resources
from wheelcheck.errors import InputError, WheelcheckError, describe
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.model import TargetReport
from wheelcheck.options import StrPath

Targets = StrPath | Iterable[StrPath]
_SOURCE_ARCHIVES = (".tar.gz", ".zip", ".tar.bz2", ".tgz")
_RELEASE = re.compile(r"[\w.-]+ *(===?|[<>]=?|[~!]=)[^/\\]+")


class Subject(NamedTuple):
    """One thing that a target stands for: a wheel to work on, or else the report that ends it."""

    path: str
    wheel: WheelDistribution | None = None
    verdict: TargetReport | None = None


class Batch(NamedTuple):
    subjects: tuple[Subject, ...]

    @property
    def wheels(self) -> tuple[WheelDistribution, ...]:
        """They serve as each other's dependencies."""
        return tuple(subject.wheel for subject in self.subjects if subject.wheel)


def failed(path: str, error: WheelcheckError) -> TargetReport:
    return TargetReport(path=path, ok=False, error=str(error))


def open_batch(
    resources: Resources, targets: Targets, platforms: Sequence[str] = (), python: tuple[int, int] | None = None
) -> Batch:
    """`platforms` and `python` choose among the wheels of a published release, where the options do not."""
    found: dict[object, Subject] = {}
    for target in [targets] if isinstance(targets, str | os.PathLike) else targets:
        text = os.fspath(target)
        try:
            for subject in _expand(resources, text, platforms, python):
                found.setdefault(subject.wheel or subject.path, subject)
        except WheelcheckError as error:
            found[text] = Subject(text, verdict=failed(text, error))
    return Batch(tuple(found.values()))


def _expand(
    resources: Resources, text: str, platforms: Sequence[str], python: tuple[int, int] | None
) -> Iterator[Subject]:
    if os.path.isdir(text):
        try:
            names = sorted(name for name in os.listdir(text) if name.lower().endswith((".whl", *_SOURCE_ARCHIVES)))
        except OSError as error:
            raise InputError(text, describe(error)) from None
        if not any(name.lower().endswith(".whl") for name in names):
            raise InputError(text, "this folder holds no wheel")
        yield from (_open(resources, os.path.join(text, name)) for name in names)
    elif os.path.lexists(text):
        yield _open(resources, text)
    elif _RELEASE.fullmatch(text) and not text.endswith(".whl"):
        from wheelcheck.resolve.releases import release_wheels

        options, python = resources.options, resources.python or python or sys.version_info[:2]
        wheels = release_wheels(resources.catalog, text, options.platform or platforms, python, prereleases=options.pre)
        yield from (Subject(wheel.filename, resources.catalog.open(wheel)) for wheel in wheels)
    elif re.search(r"[*?[]", text):
        folder, pattern = os.path.split(text)
        literal = os.path.join(glob.escape(folder), pattern) if os.path.isdir(folder) else text
        if not (matches := sorted(glob.glob(literal, recursive=True))):
            raise InputError(text, "no file matches this pattern")
        yield from (_open(resources, match) for match in matches if not os.path.isdir(match))
    else:
        raise InputError(text, "no such file or folder")


def _open(resources: Resources, path: str) -> Subject:
    if path.lower().endswith(_SOURCE_ARCHIVES):
        skipped = TargetReport(path=path, ok=True, skipped=True, notes=("skipped: a source archive",))
        return Subject(path, verdict=skipped)
    try:
        return Subject(path, resources.shelf.open(Path(path)))
    except InputError as error:
        return Subject(path, verdict=failed(path, error))
