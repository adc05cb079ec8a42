"""From the targets that a caller names to the wheels of one call."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from wheelcheck.context.resources import Resources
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


class Batch:
    def __init__(self, subjects: Iterable[Subject]) -> None:
        self.subjects: Final = tuple(subjects)
        self.wheels: Final = tuple(subject.wheel for subject in self.subjects if subject.wheel)
        """They serve as each other's dependencies."""


def failed(path: str, error: WheelcheckError) -> TargetReport:
    return TargetReport(path=path, ok=False, error=str(error))


def open_batch(
    resources: Resources, targets: Targets, platforms: Sequence[str] = (), python: tuple[int, int] | None = None
) -> Batch:
    """`platforms` and `python` narrow a published release down, where the options do not."""
    found: dict[object, Subject] = {}
    for target in [targets] if isinstance(targets, str | os.PathLike) else targets:
        text = os.fspath(target)
        try:
            for subject in _expand(resources, text, platforms, python):
                found.setdefault(subject.wheel or subject.path, subject)
        except WheelcheckError as error:
            found[text] = Subject(text, verdict=failed(text, error))
    subjects = tuple(found.values())
    if all(subject.verdict and subject.verdict.skipped for subject in subjects):
        # A run that checks nothing must not pass.
        paths = [subject.path for subject in subjects]
        errors = [InputError(path, "is not a wheel, and no other target is") for path in paths]
        errors = errors or [InputError("(no target)", "there is no wheel to check")]
        subjects = tuple(Subject(error.path, verdict=failed(error.path, error)) for error in errors)
    return Batch(subjects)


def _expand(
    resources: Resources, text: str, platforms: Sequence[str], python: tuple[int, int] | None
) -> Iterator[Subject]:
    if os.path.isdir(text):
        if not (paths := _distributions_in(text)):
            deeper = "; for those in its subfolders, use FOLDER/**/*.whl" if _wheels_below(text) else ""
            raise InputError(text, f"this folder holds no wheel{deeper}")
        yield from (_open(resources, path) for path in paths)
    elif os.path.lexists(text):
        yield _open(resources, text)
    elif text.lower().startswith(("http://", "https://")):
        yield _download(resources, text)
    elif _RELEASE.fullmatch(text) and not text.endswith(".whl"):
        from wheelcheck.resolve.releases import release_wheels

        options, python = resources.options, resources.python or python
        wheels = release_wheels(resources.catalog, text, options.platform or platforms, python, prereleases=options.pre)
        yield from (Subject(wheel.filename, resources.catalog.opener.open_whole(wheel)) for wheel in wheels)
    elif re.search(r"[*?[]", text):
        yield from _matches(resources, text)
    else:
        raise InputError(text, "no such file or folder")


def _download(resources: Resources, url: str) -> Subject:
    from wheelcheck.resolve.offer import download_at

    # The file's name stands for the URL, which may hold secrets.
    link = download_at(url)
    name = link.filename.rpartition("@")[2]
    try:
        return Subject(name, resources.catalog.opener.open_whole(link))
    except WheelcheckError as error:
        return Subject(name, verdict=failed(name, error))


def _matches(resources: Resources, text: str) -> Iterator[Subject]:
    # The part that exists is no pattern, though it may hold brackets.
    folder = os.path.dirname(text)
    while not os.path.isdir(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    found = False
    for match in sorted(glob.glob(glob.escape(folder) + text[len(folder) :], recursive=True)):
        paths = _distributions_in(match) or _wheels_below(match) if os.path.isdir(match) else [match]
        found = found or bool(paths)
        yield from (_open(resources, path) for path in paths)
        if not paths and "**" not in text:
            found = True
            yield _skipped(match, "a folder without wheels")
    if not found:
        raise InputError(text, "no file matches this pattern")


def _distributions_in(folder: str) -> list[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(folder, describe(error)) from None
    # macOS leaves "._NAME" beside each file that it copies to another kind of disk.
    wanted = (name for name in names if name.lower().endswith((".whl", *_SOURCE_ARCHIVES)) and name[:2] != "._")
    return [os.path.join(folder, name) for name in wanted]


def _wheels_below(folder: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(folder), "**", "*.whl"), recursive=True))


def _skipped(path: str, what: str) -> Subject:
    return Subject(path, verdict=TargetReport(path=path, ok=True, skipped=True, notes=(f"skipped: {what}",)))


def _open(resources: Resources, path: str) -> Subject:
    if path.lower().endswith(_SOURCE_ARCHIVES) and ".whl." not in os.path.basename(path):
        return _skipped(path, "a source archive")
    try:
        return Subject(path, resources.shelf.open(Path(path)))
    except InputError as error:
        return Subject(path, verdict=failed(path, error))
