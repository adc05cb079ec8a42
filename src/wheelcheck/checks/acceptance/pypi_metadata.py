"""This module checks what PyPI demands of the fields of METADATA (warehouse/forklift/metadata.py).

PyPI uses `packaging.metadata` for some of these rules. Importing that would slow the audit of a small wheel by a fifth.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from email.utils import parseaddr

from wheelcheck.checks.acceptance.problems import Kind, Problem
from wheelcheck.wheelfile.metadata import parse_headers
from wheelcheck.wheelfile.wheel import Wheel

_Fields = Mapping[str, Sequence[str]]

_INTRODUCED_IN = {
    (1, 1): ("supported-platform", "download-url", "classifier", "requires", "provides", "obsoletes"),
    (1, 2): ("maintainer", "maintainer-email", "requires-dist", "requires-python", "project-url", "requires-external"),
    (2, 1): ("description-content-type", "provides-extra"),
    (2, 2): ("dynamic",),
    # License-File is as new, but twine leaves it out of an upload with older metadata.
    (2, 4): ("license-expression",),
    (2, 5): ("import-name", "import-namespace"),
}
_LONGEST_SUMMARY = 512
_LONGEST_URL_LABEL = 32
_EMAIL_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s.]+")


def is_private(wheel: Wheel) -> bool:
    """Tell whether the author has asked, by a classifier, that PyPI refuse the wheel."""
    return any(classifier.startswith("Private ::") for classifier in _fields_of(wheel).get("classifier", ()))


def problems(wheel: Wheel) -> Iterator[Problem]:
    fields = _fields_of(wheel)
    yield from _of_metadata_version(fields)
    yield from _of_licences(wheel, fields)
    yield from _of_classifiers(fields)
    yield from _of_addresses(fields)
    yield from _of_texts(fields)
    for line in fields.get("requires-dist", ()):
        if re.match(r"[\w.-]+\s*(\[[^\]]*\])?\s*@", line):
            hint = "require the package by name and version"
            yield _refusal("direct-url", f"a requirement with a direct URL, on {line.partition('@')[0].strip()}", hint)


def _fields_of(wheel: Wheel) -> _Fields:
    """Return the fields as PyPI sees them: it drops empty values, and the UNKNOWN that old build tools write."""
    fields = {}
    for name, values in parse_headers(wheel.read_dist_info("METADATA")).items():
        kept = [value for value in values if value not in ("", "UNKNOWN")]
        if kept:
            fields[name] = kept
    return fields


def _refusal(rule: str, what: str, hint: str) -> Problem:
    return Problem(Kind.UPLOAD_REFUSED, rule, f"PyPI refuses {what}", hint)


def _metadata_version(fields: _Fields) -> tuple[int, ...] | None:
    """Return None for a version that no standard defines. 2.0 was never adopted."""
    text = fields.get("metadata-version", [""])[0]
    if not re.fullmatch(r"1\.[0-2]|2\.[1-9]", text):
        return None
    return tuple(map(int, text.split(".")))


def _of_metadata_version(fields: _Fields) -> Iterator[Problem]:
    hint = "upgrade the build backend"
    version = _metadata_version(fields)
    text = fields.get("metadata-version", [""])[0]
    if version is None:
        yield _refusal("metadata-version", f"the Metadata-Version {text!r}", hint)
        return
    for introduced, names in _INTRODUCED_IN.items():
        for name in names:
            if name in fields and version < introduced:
                yield _refusal("metadata-version", f"the field {name.title()} under Metadata-Version {text}", hint)


def _of_licences(wheel: Wheel, fields: _Fields) -> Iterator[Problem]:
    has_licenses_folder = (_metadata_version(fields) or ()) >= (2, 4)
    for name in fields.get("license-file", ()):
        expected = f"{wheel.dist_info}/licenses/{name}"
        if expected in wheel.members:
            continue
        # Before that version, setuptools put the files straight into .dist-info.
        base_name = re.split(r"[/\\]", name)[-1]
        places = (name, base_name, f"license_files/{name}")
        if not has_licenses_folder and any(f"{wheel.dist_info}/{place}" in wheel.members for place in places):
            continue
        hint = "correct license-files in pyproject.toml, or upgrade the build backend"
        yield _refusal("license-file", f"a License-File that is absent: there is no {expected}", hint)

    for expression in fields.get("license-expression", ()):
        from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

        if "license" in fields:
            yield _refusal("license", "License beside License-Expression", "keep only the SPDX expression")
        try:
            canonicalize_license_expression(expression)
        except InvalidLicenseExpression:
            hint = "give an SPDX expression, such as MIT or Apache-2.0"
            yield _refusal("license", f"the License-Expression {expression!r}", hint)


def _of_classifiers(fields: _Fields) -> Iterator[Problem]:
    for classifier in fields.get("classifier", ()):
        from trove_classifiers import classifiers, deprecated_classifiers

        if classifier in deprecated_classifiers:
            hint = "remove it"
            if deprecated_classifiers[classifier]:
                hint = f"replace it with {deprecated_classifiers[classifier][0]!r}"
            yield _refusal("classifier", f"the deprecated classifier {classifier!r}", hint)
        elif classifier not in classifiers:
            hint = "correct or remove it; if it is new, upgrade trove-classifiers, which is PyPI's list"
            yield _refusal("classifier", f"the unknown classifier {classifier!r}", hint)


def _of_addresses(fields: _Fields) -> Iterator[Problem]:
    urls = [*fields.get("home-page", ()), *fields.get("download-url", ())]
    for entry in fields.get("project-url", ()):
        label, _, url = map(str.strip, entry.partition(","))
        urls.append(url)
        if not 0 < len(label) <= _LONGEST_URL_LABEL:
            hint = f"give it 1 to {_LONGEST_URL_LABEL} characters"
            yield _refusal("url", f"the label {label!r} of a Project-URL", hint)
    for url in urls:
        if not url.lower().startswith(("http:", "https:")):
            yield _refusal("url", f"the URL {url!r}", "give a whole address, which starts with https://")
    for entry in (*fields.get("author-email", ()), *fields.get("maintainer-email", ())):
        address = parseaddr(entry)[1]
        # How a list of several is parsed depends on the release of Python, and PyPI's passes over it.
        if address and "," not in entry and not _EMAIL_ADDRESS.fullmatch(address):
            yield _refusal("email", f"the e-mail address {entry!r}", "correct the address, or leave it out")


def _of_texts(fields: _Fields) -> Iterator[Problem]:
    for summary in fields.get("summary", ()):
        if len(summary) > _LONGEST_SUMMARY:
            hint = f"shorten the project's description to {_LONGEST_SUMMARY} characters"
            yield _refusal("summary", f"a Summary of {len(summary):,} characters", hint)
    for value in fields.get("description-content-type", ()):
        if value.partition(";")[0].strip().lower() not in ("text/plain", "text/x-rst", "text/markdown"):
            hint = "give text/markdown, text/x-rst or text/plain"
            yield _refusal("content-type", f"the Description-Content-Type {value!r}", hint)
    for extra in fields.get("provides-extra", ()):
        if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", extra, re.ASCII):
            yield _refusal("extra", f"the name of the extra {extra!r}", "use letters, digits and dashes only")
    for field in fields.get("dynamic", ()):
        if field.lower() in ("name", "version", "metadata-version"):
            yield _refusal("dynamic", f"Dynamic: {field}", "upgrade the build backend")
