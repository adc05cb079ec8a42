"""This module checks what pip and uv demand of METADATA, WHEEL, RECORD and entry_points.txt."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelcheck.checks.acceptance.paths import RESERVED_SCRIPT
from wheelcheck.checks.acceptance.problems import Kind, Problem, packing_problem
from wheelcheck.wheelfile.metadata import parse_headers
from wheelcheck.wheelfile.wheel import Wheel

_REBUILD = "build the wheel again with a current build backend, and do not edit or rename it by hand"
_SCRIPT_TARGET = re.compile(r"[\w.]+:[\w.]+(\s*\[[^\]]*\])?")
"""The standard allows spaces around the colon, and pip does not."""
_LAST_PATCH_RELEASE = 40


def problems(wheel: Wheel) -> Iterator[Problem]:
    yield from _of_encodings(wheel)
    yield from _of_identity(wheel)
    yield from _of_requires_python(wheel)
    yield from _of_record(wheel)
    if "wheel-version" not in parse_headers(wheel.read_dist_info("WHEEL")):
        yield Problem(Kind.UNINSTALLABLE, "wheel-version", "WHEEL has no Wheel-Version, so installers stop", _REBUILD)
    has_scripts = False
    if f"{wheel.dist_info}/entry_points.txt" in wheel.members:
        text = wheel.read_dist_info("entry_points.txt").decode(errors="replace")
        has_scripts = "_scripts]" in text and "=" in text
        yield from _of_entry_points(text)
    has_files = any(not name.startswith(f"{wheel.dist_info}/") for name in wheel.members)
    if not (has_files or has_scripts):
        yield from _of_wheel_without_files(wheel)


def _of_wheel_without_files(wheel: Wheel) -> Iterator[Problem]:
    """A metapackage has requirements, and no code to test."""
    hint = "tell the build backend where the packages are, and check that no ignore file hides them"
    metadata = wheel.metadata
    always = {requirement.name.lower() for requirement in metadata.requirements_for(frozenset())}
    if not metadata.requires_dist:
        yield Problem(Kind.EMPTY, "empty-wheel", "the wheel installs nothing, and requires nothing", hint)
    elif "pytest" in metadata.required_names - always:
        yield Problem(Kind.EMPTY, "empty-wheel", "the wheel installs nothing, although it has an extra for tests", hint)


def _of_encodings(wheel: Wheel) -> Iterator[Problem]:
    for name in ("METADATA", "WHEEL", "RECORD"):
        try:
            text = wheel.read_dist_info(name).decode()
        except UnicodeDecodeError:
            yield Problem(Kind.UNINSTALLABLE, "encoding", f"{name} is not in UTF-8, so pip stops", _REBUILD)
            continue
        if text.startswith("\ufeff") and name != "RECORD":
            message = f"{name} starts with a byte order mark, so installers find none of its fields"
            yield Problem(Kind.UNINSTALLABLE, "encoding", message, _REBUILD)


def _of_identity(wheel: Wheel) -> Iterator[Problem]:
    metadata = wheel.metadata
    if canonicalize_name(metadata.name) != wheel.name:
        message = f"METADATA gives the name {metadata.name!r} and the file name {wheel.name!r}, so installers refuse it"
        yield Problem(Kind.UNINSTALLABLE, "name", message, _REBUILD)
    try:
        agrees = Version(metadata.version) == wheel.version
    except InvalidVersion:
        agrees = False
    if not agrees:
        versions = f"the version {metadata.version!r} and the file name {str(wheel.version)!r}"
        yield Problem(Kind.UNINSTALLABLE, "version", f"METADATA gives {versions}, so pip refuses it", _REBUILD)


def _of_requires_python(wheel: Wheel) -> Iterator[Problem]:
    """Find a Requires-Python that cannot be read, or that rules out every Python which the tags name."""
    text = wheel.metadata.requires_python
    if not text:
        return
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    hint = "correct requires-python in pyproject.toml"
    try:
        allowed = SpecifierSet(text)
    except InvalidSpecifier:
        # pip ignores the field then. uv forgives the usual slips, such as ">=3.6.*", but not a missing operator.
        if text.lstrip("'\"").startswith(tuple("<>=!~")):
            yield Problem(Kind.UPLOAD_REFUSED, "requires-python", f"PyPI refuses the Requires-Python {text!r}", hint)
        else:
            message = f"uv and PyPI refuse the Requires-Python {text!r}"
            yield Problem(Kind.UNINSTALLABLE, "requires-python", message, hint)
        return
    for tag in wheel.tags:
        match = re.fullmatch(r"[cp]p(\d)(\d+)", tag.interpreter)
        if not match or tag.abi.startswith("abi3"):
            return
        for patch in range(_LAST_PATCH_RELEASE + 1):
            if allowed.contains(f"{match[1]}.{match[2]}.{patch}"):
                return
    interpreters = ", ".join(sorted({tag.interpreter for tag in wheel.tags}))
    message = f"the wheel is for {interpreters}, which its own Requires-Python ({text}) rules out"
    yield Problem(Kind.UNINSTALLABLE, "requires-python", message, f"{hint}, or stop building this wheel")


def _of_record(wheel: Wheel) -> Iterator[Problem]:
    text = wheel.read_dist_info("RECORD").decode(errors="replace")
    try:
        rows = list(csv.reader(io.StringIO(text, newline="")))
    except csv.Error as error:
        yield Problem(Kind.UNINSTALLABLE, "record", f"RECORD cannot be read: {error}", _REBUILD)
        return
    for row in rows:
        if not row:
            yield packing_problem(Kind.MAYBE_UNINSTALLABLE, "record", "pip can crash on the blank line in RECORD")
        elif len(row) != 3 or (row[2] and not row[2].strip().isdecimal()):
            message = f"uv refuses a row of RECORD that is not a path, a hash and a size: {','.join(row)}"
            yield packing_problem(Kind.UNINSTALLABLE, "record", message)


def _of_entry_points(text: str) -> Iterator[Problem]:
    """Read the file by lines, as installers do. An INI parser would join indented entries into one."""
    hint = "correct [project.scripts] in pyproject.toml: each entry is NAME = MODULE:FUNCTION"
    section = None
    seen = set()
    for line in map(str.strip, text.splitlines()):
        if not line or line.startswith(("#", ";")):
            continue
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1].strip()
            continue
        name, equals, target = map(str.strip, line.partition("="))
        if section is None or not equals or (section, name) in seen:
            message = f"uv and PyPI refuse this stray or repeated line of entry_points.txt: {line}"
            yield Problem(Kind.UNINSTALLABLE, "entry-point", message, hint)
        elif section in ("console_scripts", "gui_scripts"):
            if not _SCRIPT_TARGET.fullmatch(target):
                message = f"pip or uv refuses a script that is not NAME = MODULE:FUNCTION: {line}"
                yield Problem(Kind.UNINSTALLABLE, "entry-point", message, hint)
            elif RESERVED_SCRIPT.fullmatch(name) or name.startswith(("../", "/")):
                message = f"uv refuses a script that is named {name}"
                yield Problem(Kind.UNINSTALLABLE, "entry-point", message, "rename the script")
            elif not re.fullmatch(r"[\w.-]+", name):
                message = f"PyPI refuses a script that is named {name!r}"
                yield Problem(Kind.UPLOAD_REFUSED, "entry-point", message, "use letters, digits, dots and dashes only")
        seen.add((section, name))
