"""This module opens the wheels that a caller names by path, folder, glob, URL or published release."""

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
    """One thing that a target stands for. It has either a wheel to work on, or its final report already."""

    path: str
    wheel: WheelDistribution | None = None
    verdict: TargetReport | None = None


class Batch:
    """The subjects of one call."""

    def __init__(self, subjects: Iterable[Subject]) -> None:
        self.subjects: Final = tuple(subjects)
        self.wheels: Final = tuple(subject.wheel for subject in self.subjects if subject.wheel)
        """The wheels among the subjects. They serve as each other's dependencies."""


def failed(path: str, error: WheelcheckError) -> TargetReport:
    return TargetReport(path=path, ok=False, error=str(error))


def _unusable(path: str, error: WheelcheckError) -> Subject:
    return Subject(path, verdict=failed(path, error))


def target_names(targets: Targets) -> list[str]:
    """Return one target, or several, as a list of strings."""
    if isinstance(targets, str | os.PathLike):
        return [os.fspath(targets)]
    return [os.fspath(target) for target in targets]


def open_batch(
    resources: Resources, targets: Targets, platforms: Sequence[str] = (), python: tuple[int, int] | None = None
) -> Batch:
    """Open each wheel once. `platforms` and `python` narrow a published release down, where the options do not."""
    found: dict[object, Subject] = {}
    for text in target_names(targets):
        try:
            for subject in _expand(resources, text, platforms, python):
                found.setdefault(subject.wheel or subject.path, subject)
        except WheelcheckError as error:
            found[text] = _unusable(text, error)
    subjects = list(found.values())

    # A run that checks nothing must not pass.
    if not subjects:
        errors = [InputError("(no target)", "there is no wheel to check")]
    elif all(subject.verdict and subject.verdict.skipped for subject in subjects):
        errors = [InputError(subject.path, "is not a wheel, and no other target is") for subject in subjects]
    else:
        return Batch(subjects)
    return Batch(_unusable(error.path, error) for error in errors)


def _expand(
    resources: Resources, text: str, platforms: Sequence[str], python: tuple[int, int] | None
) -> Iterator[Subject]:
    """Yield what one target stands for. An existing path wins over any other reading of the text."""
    if os.path.isdir(text):
        yield from _folder(resources, text)
    elif os.path.lexists(text):
        yield _open(resources, text)
    elif text.lower().startswith(("http://", "https://")):
        yield _download(resources, text)
    elif _RELEASE.fullmatch(text) and not text.endswith(".whl"):
        yield from _release(resources, text, platforms, python)
    elif re.search(r"[*?[]", text):
        yield from _glob(resources, text)
    else:
        raise InputError(text, "no such file or folder")


def _folder(resources: Resources, folder: str) -> list[Subject]:
    paths = _distributions_in(folder)
    if not paths:
        message = "this folder holds no wheel"
        if _wheels_below(folder):
            message += "; for those in its subfolders, use FOLDER/**/*.whl"
        raise InputError(folder, message)
    return [_open(resources, path) for path in paths]


def _release(
    resources: Resources, requirement: str, platforms: Sequence[str], python: tuple[int, int] | None
) -> Iterator[Subject]:
    from wheelcheck.resolve.releases import release_wheels

    options = resources.options
    platforms = options.platform or platforms
    python = resources.python or python
    for link in release_wheels(resources.catalog, requirement, platforms, python, prereleases=options.pre):
        yield Subject(link.filename, resources.catalog.opener.open_whole(link))


def _download(resources: Resources, url: str) -> Subject:
    from wheelcheck.resolve.offer import download_at

    # The file's name stands for the URL, which may hold secrets.
    link = download_at(url)
    name = link.filename.rpartition("@")[2]
    try:
        return Subject(name, resources.catalog.opener.open_whole(link))
    except WheelcheckError as error:
        return _unusable(name, error)


def _glob(resources: Resources, text: str) -> Iterator[Subject]:
    # The part that exists is no pattern, though it may hold brackets.
    folder = os.path.dirname(text)
    while not os.path.isdir(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    pattern = glob.escape(folder) + text[len(folder) :]

    found = False
    for match in sorted(glob.glob(pattern, recursive=True)):
        paths = [match]
        if os.path.isdir(match):
            paths = _distributions_in(match) or _wheels_below(match)
        for path in paths:
            found = True
            yield _open(resources, path)
        # A recursive pattern matches every folder, so an empty one is not worth a line.
        if not paths and "**" not in text:
            found = True
            yield _skipped(match, "a folder without wheels")
    if not found:
        raise InputError(text, "no file matches this pattern")


def _distributions_in(folder: str) -> list[str]:
    """Return the paths of the wheels and the source archives that lie directly in a folder."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(folder, describe(error)) from None
    paths = []
    for name in names:
        # macOS leaves "._NAME" beside each file that it copies to another kind of disk.
        if name.lower().endswith((".whl", *_SOURCE_ARCHIVES)) and not name.startswith("._"):
            paths.append(os.path.join(folder, name))
    return paths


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
        return _unusable(path, error)
