"""This module queries the package databases of Linux distributions: dpkg, rpm and apk."""

from __future__ import annotations

import glob
import os
import platform
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelcheck.host.packages_base import COMMON_LICENCES, LICENCE_NAME, HostPackage, files_below, text_of

_PACKAGED = ("/usr/", "/lib", "/opt/")
_COMMON_LICENCE = re.compile(rf"{COMMON_LICENCES.as_posix()}/[\w.+-]*\w")
_RPM_FIELDS = r"%{NAME}\t%{VERSION}-%{RELEASE}\t%{EPOCH}\t%{ARCH}\t%{LICENSE}\n[%{FILEFLAGS:fflags}\t%{FILENAMES}\n]"


def system_packages(paths: Sequence[Path]) -> Iterator[tuple[Path, HostPackage]]:
    """Yield each file that a package of the Linux distribution owns, with that package. The paths hold no links."""
    remaining = [path for path in paths if str(path).startswith(_PACKAGED)]
    if not remaining:
        return
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {}
    vendor = release.get("ID", "")
    distro = ""
    if "VERSION_ID" in release:
        distro = f"{vendor}-{release['VERSION_ID']}"
    for lookup in (dpkg_packages, rpm_packages, apk_packages):
        found = dict(lookup(remaining))
        for path, package in found.items():
            yield path, package._replace(vendor=vendor, qualifiers={**package.qualifiers, "distro": distro})
        remaining = [path for path in remaining if path not in found]
        if not remaining:
            return


def _output(*command: str) -> str:
    """Return what a command prints, whatever its status, since a query fails if any of its files has no owner."""
    try:
        env = os.environ | {"LC_ALL": "C"}
        return subprocess.run(command, input="", capture_output=True, errors="replace", env=env, timeout=120).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _spellings(paths: Sequence[Path]) -> dict[str, Path]:
    """Return the files by each name that a package may list. Where /lib is a link to /usr/lib, either may appear."""
    spellings = {}
    for path in paths:
        spellings[str(path)] = path
        spellings[str(path).removeprefix("/usr")] = path
    return spellings


def dpkg_packages(paths: Sequence[Path]) -> Iterator[tuple[Path, HostPackage]]:
    # Ask which package owns each file. An answer reads "libfoo1:amd64: /usr/lib/libfoo.so.1".
    spellings = _spellings(paths)
    listing = _output("dpkg-query", "--search", *map(glob.escape, spellings))
    lines = re.findall(r"(?m)^([^\s,]+)(?:, \S+)*: (/.*)$", listing)
    owners = {spellings[name]: owner for owner, name in lines if name in spellings}
    if not owners:
        return

    # Ask for the version of each of those packages.
    fields = r"${binary:Package}\t${Package}\t${Version}\t${Architecture}\n"
    table = _output("dpkg-query", "--show", "-f", fields, *set(owners.values()))
    packages = {}
    for owner, name, version, arch in re.findall(r"(.*)\t(.*)\t(.*)\t(.*)", table):
        packages[owner] = HostPackage("deb", name, version, qualifiers={"arch": arch}, texts=_debian_licences(name))
    for path, owner in owners.items():
        if owner in packages:
            yield path, packages[owner]


def _debian_licences(package: str) -> tuple[Path, ...]:
    """Return a package's copyright file, and the common licences that this file names but leaves out."""
    notice = Path("/usr/share/doc", package, "copyright")
    common = set(_COMMON_LICENCE.findall(text_of(notice)))
    texts = [notice, *map(Path, sorted(common))]
    return tuple(filter(os.path.isfile, texts))


def rpm_packages(paths: Sequence[Path]) -> Iterator[tuple[Path, HostPackage]]:
    for spelled, path in _spellings(paths).items():
        answer = _output("rpm", "--query", "--queryformat", _RPM_FIELDS, "--file", spelled)
        first_line, _, file_list = answer.partition("\n")
        if first_line.count("\t") != 4:
            continue
        name, version, epoch, arch, licence = first_line.split("\t")
        if not epoch.isdecimal():
            epoch = ""
        qualifiers = {"arch": arch, "epoch": epoch}
        texts = _rpm_licences(file_list)
        yield path, HostPackage("rpm", name, version, qualifiers=qualifiers, licence=licence, texts=texts)


def _rpm_licences(file_list: str) -> tuple[Path, ...]:
    """Return the licence files in rpm's list of a package's files, where "l" flags a licence and "d" a document."""
    texts = []
    for flags, name in re.findall(r"(?m)^(\w*)\t(/.*)$", file_list):
        path = Path(name)
        # Older packages have their licence among the documents.
        is_licence = "l" in flags or ("d" in flags and LICENCE_NAME.match(path.name))
        if is_licence and os.path.isfile(path):
            texts.append(path)
    return tuple(texts)


def apk_packages(paths: Sequence[Path], root: Path = Path("/")) -> Iterator[tuple[Path, HostPackage]]:
    spellings = _spellings(paths)
    for record in text_of(root / "lib/apk/db/installed").split("\n\n"):
        fields: dict[str, str] = {}
        owned = []
        for key, value in re.findall(r"(?m)^(\w):(.*)$", record):
            fields[key] = value
            # Each file (R) follows its folder (F).
            if key == "R":
                spelled = f"/{fields.get('F')}/{value}"
                if spelled in spellings:
                    owned.append(spellings[spelled])
        if owned and "P" in fields and "V" in fields:
            package = _apk_package(fields, root)
            for path in owned:
                yield path, package


def _apk_package(fields: dict[str, str], root: Path) -> HostPackage:
    """Describe a package by its name (P), version (V), architecture (A), licence (L) and source package (o)."""
    name = fields["P"]
    texts = []
    for folder in dict.fromkeys([name, fields.get("o")]):
        if folder:
            texts += files_below(root / "usr/share/licenses" / folder)
    qualifiers = {"arch": fields.get("A", "")}
    return HostPackage("apk", name, fields["V"], qualifiers=qualifiers, licence=fields.get("L", ""), texts=tuple(texts))
