"""The package databases of Linux distributions: dpkg, rpm and apk."""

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
    """`paths` hold no links."""
    packaged = [path for path in paths if str(path).startswith(_PACKAGED)]
    try:
        release = platform.freedesktop_os_release() if packaged else {}
    except OSError:
        release = {}
    vendor = release.get("ID", "")
    distro = f"{vendor}-{release['VERSION_ID']}" if "VERSION_ID" in release else ""
    for lookup in (dpkg_packages, rpm_packages, apk_packages):
        found = dict(lookup(packaged)) if packaged else {}
        packaged = [path for path in packaged if path not in found]
        for path, package in found.items():
            yield path, package._replace(vendor=vendor, qualifiers={**package.qualifiers, "distro": distro})


def _output(*command: str) -> str:
    """What it prints, whatever its status: a query fails if any one of its files has no owner."""
    try:
        env = os.environ | {"LC_ALL": "C"}
        return subprocess.run(command, input="", capture_output=True, errors="replace", env=env, timeout=120).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _spellings(paths: Sequence[Path]) -> dict[str, Path]:
    """Where /lib is a link to /usr/lib, a package may list either."""
    return {name: path for path in paths for name in (str(path), str(path).removeprefix("/usr"))}


def dpkg_packages(paths: Sequence[Path]) -> Iterator[tuple[Path, HostPackage]]:
    spellings = _spellings(paths)
    listing = _output("dpkg-query", "--search", *map(glob.escape, spellings))
    lines = re.findall(r"(?m)^([^\s,]+)(?:, \S+)*: (/.*)$", listing)
    owners = {spellings[name]: owner for owner, name in lines if name in spellings}
    if not owners:
        return
    fields = r"${binary:Package}\t${Package}\t${Version}\t${Architecture}\n"
    rows = re.findall(r"(.*)\t(.*)\t(.*)\t(.*)", _output("dpkg-query", "--show", "-f", fields, *set(owners.values())))
    packages = {}
    for owner, name, version, arch in rows:
        notice = Path("/usr/share/doc", name, "copyright")
        # It names the common licences, whose texts it leaves out.
        texts = (notice, *map(Path, sorted(set(_COMMON_LICENCE.findall(text_of(notice))))))
        present = tuple(filter(os.path.isfile, texts))
        packages[owner] = HostPackage("deb", name, version, qualifiers={"arch": arch}, texts=present)
    yield from ((path, packages[owner]) for path, owner in owners.items() if owner in packages)


def rpm_packages(paths: Sequence[Path]) -> Iterator[tuple[Path, HostPackage]]:
    for spelled, path in _spellings(paths).items():
        head, _, rest = _output("rpm", "--query", "--queryformat", _RPM_FIELDS, "--file", spelled).partition("\n")
        if head.count("\t") == 4:
            name, version, epoch, arch, licence = head.split("\t")
            files = [(flags, Path(file)) for flags, file in re.findall(r"(?m)^(\w*)\t(/.*)$", rest)]
            # Older packages have their licence among the documents.
            texts = (f for flags, f in files if "l" in flags or ("d" in flags and LICENCE_NAME.match(f.name)))
            qualifiers = {"arch": arch, "epoch": epoch if epoch.isdecimal() else ""}
            yield path, HostPackage("rpm", name, version, "", qualifiers, licence, tuple(filter(os.path.isfile, texts)))


def apk_packages(paths: Sequence[Path], root: Path = Path("/")) -> Iterator[tuple[Path, HostPackage]]:
    spellings = _spellings(paths)
    for record in text_of(root / "lib/apk/db/installed").split("\n\n"):
        fields, owned = dict[str, str](), []
        for key, value in re.findall(r"(?m)^(\w):(.*)$", record):
            fields[key] = value
            # Each file (R) follows its folder (F).
            if key == "R" and (path := spellings.get(f"/{fields.get('F')}/{value}")):
                owned.append(path)
        if owned and "P" in fields and "V" in fields:
            names = filter(None, dict.fromkeys((fields["P"], fields.get("o"))))
            texts = tuple(file for name in names for file in files_below(root / "usr/share/licenses" / name))
            qualifiers = {"arch": fields.get("A", "")}
            package = HostPackage("apk", fields["P"], fields["V"], "", qualifiers, fields.get("L", ""), texts)
            yield from ((path, package) for path in owned)
