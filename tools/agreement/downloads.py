"""This module chooses and downloads published wheels. wheelcheck's own resolver is under test, so it has no part."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from tools.agreement.entries import AgreementError, System

# Linux entries are recorded on Debian 12, which has glibc 2.36.
_NEWEST_GLIBC_MINOR = 36
_UV_PLATFORMS = {
    System.LINUX: f"x86_64-manylinux_2_{_NEWEST_GLIBC_MINOR}",
    System.WINDOWS: "x86_64-pc-windows-msvc",
}


def platform_tags(system: System) -> list[str]:
    """Returns the platform tags that the system accepts, the most preferred first."""
    if system is System.WINDOWS:
        return ["win_amd64"]
    tags = [f"manylinux_2_{minor}_x86_64" for minor in range(_NEWEST_GLIBC_MINOR, 4, -1)]
    # pip adds manylinux2010 and manylinux1 by itself.
    return [*tags, "manylinux2014_x86_64"]


def project_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def resolve(system: System, python: str, requirements: list[str], only_from: Path | None = None) -> list[str]:
    """Returns the pins of all that the requirements install. uv is used because pip evaluates the host's markers."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate"]
    command += ["--native-tls", "--only-binary=:all:"]
    command += [f"--python-platform={_UV_PLATFORMS[system]}", f"--python-version={python}"]
    if only_from is not None:
        # uv's cache, or a folder in its configuration, could answer with another wheel of the same name.
        command += ["--no-index", "--no-cache", "--no-config", f"--find-links={only_from}"]
    result = subprocess.run(command, input="\n".join(requirements), capture_output=True, text=True)
    if result.returncode != 0:
        raise AgreementError(f"cannot resolve {' '.join(requirements)}: {result.stderr.strip()}")
    return result.stdout.split()


def download(system: System, python: str, pins: list[str]) -> dict[str, Path]:
    """Returns the wheel of each pin from the cache, after downloading those that are not there yet."""
    cache = os.environ.get("WHEELCHECK_AGREEMENT_CACHE") or platformdirs.user_cache_dir("wheelcheck-agreement")
    folder = Path(cache, f"{system}-{python}").resolve()
    folder.mkdir(parents=True, exist_ok=True)

    missing = [pin for pin in pins if _find_wheel(folder, pin) is None]
    if missing:
        # A wheel gets its place in the cache only when it is whole.
        with tempfile.TemporaryDirectory(dir=folder) as incomplete:
            command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
            command += [f"--platform={tag}" for tag in platform_tags(system)]
            command += [f"--python-version={python}", f"--dest={incomplete}", *missing]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode != 0:
                raise AgreementError(f"cannot download {' '.join(missing)} for {system}: {result.stderr.strip()}")
            for wheel in Path(incomplete).glob("*.whl"):
                wheel.replace(folder / wheel.name)
    return {pin: _find_wheel(folder, pin) for pin in pins}


def _find_wheel(folder: Path, pin: str) -> Path | None:
    project = project_of(pin)
    specifier = Requirement(pin).specifier
    for wheel in sorted(folder.glob("*.whl")):
        name, version, _, _ = parse_wheel_filename(wheel.name)
        if name == project and version in specifier:
            return wheel
    return None


def gather(wheels: list[Path], folder: Path) -> None:
    """Copies the wheels into one folder, which can then stand in for an index."""
    for wheel in wheels:
        shutil.copyfile(wheel, folder / wheel.name)
