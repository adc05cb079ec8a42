"""This module says which Pythons and platforms a wheel is for, in the terms of cibuildwheel's build identifiers.

The tag cp39-abi3-manylinux_2_28_x86_64 gives the Python "3.9+" and the port "manylinux x86_64", so such a wheel serves
the identifier cp312-manylinux_x86_64.
"""

from __future__ import annotations

import re

from packaging.tags import Tag

from wheelcheck.errors import UsageError
from wheelcheck.machine.distribution import WheelDistribution
from wheelcheck.model import Build, Port, PythonTag
from wheelcheck.target.platforms import PYODIDE
from wheelcheck.target.processors import architectures_of
from wheelcheck.target.target import targets_for

_IDENTIFIER = re.compile(r"(cp|pp|gp)3(\d{1,2})(t?|_\d+)-([a-z]\w+)")
_INTERPRETER = re.compile(r"([a-z]+?)3(\d{0,2})")
_SPELLINGS = {"graalpy": "gp", "pyemscripten": "pyodide", "emscripten": "pyodide"}


def build_of(wheel: WheelDistribution) -> Build:
    pythons = set()
    ports = set()
    for tag in wheel.wheel.tags:
        python = _python_of(tag)
        if python:
            pythons.add(python)
        ports.add(_port(tag.platform))
    return Build(wheel.name, wheel.version, tuple(sorted(pythons)), tuple(sorted(ports)))


def _python_of(tag: Tag) -> PythonTag | None:
    """Return the Python that a tag names, or None if that is no Python 3."""
    # Each ABI of Pyodide has one Python, however many the rest of the tag allows.
    for target in targets_for([tag]):
        if target.platform is PYODIDE:
            return PythonTag("cp", target.python[1])
    match = _INTERPRETER.fullmatch(tag.interpreter)
    if not match:
        return None
    name, minor = match.groups()
    kind = _SPELLINGS.get(name, name)
    variant = ""
    graalpy = re.match(r"graalpy(\d+)_", tag.abi)
    if graalpy:
        variant = f"_{graalpy[1]}"
    elif kind == "cp" and tag.abi.endswith("t"):
        variant = "t"
    onwards = kind == "py" or tag.abi.startswith("abi3") or not minor
    return PythonTag(kind, int(minor or 0), variant, onwards)


def _port(platform: str) -> Port:
    """Return a platform tag without its version, such as "manylinux x86_64" for manylinux_2_28_x86_64."""
    if platform.startswith("win"):
        return Port("win", platform)
    family, _, machine = platform.partition("_")
    family = family.rstrip("0123456789")
    return Port(_SPELLINGS.get(family, family), re.sub(r"^(\d+_)+", "", machine))


def parse_identifier(identifier: str) -> tuple[PythonTag, Port]:
    """Parse one of cibuildwheel's build identifiers, as --expect takes them."""
    match = _IDENTIFIER.fullmatch(identifier)
    if not match:
        raise UsageError(f"--expect {identifier} is not a build such as cp312-win_amd64 or cp313t-manylinux_aarch64")
    kind, minor, variant, platform = match.groups()
    return PythonTag(kind, int(minor), variant), _port(platform)


def thin_ports(port: Port) -> list[Port]:
    """Return one port for each architecture of a port such as macOS universal2, and any other port as it is."""
    if port.family != "macosx":
        return [port]
    return [Port(port.family, machine) for machine in architectures_of(port.machine)] or [port]


def installs_on(offered: PythonTag, wanted: PythonTag) -> bool:
    """Tell whether a wheel for `offered` installs on `wanted`."""
    if offered.kind != "py" and (offered.kind, offered.variant) != (wanted.kind, wanted.variant):
        return False
    if offered.onwards:
        return offered.minor <= wanted.minor
    return offered.minor == wanted.minor


def serves(wheel: WheelDistribution, python: PythonTag, port: Port) -> bool:
    """Tell whether the wheel installs on this Python and platform."""
    build = build_of(wheel)
    has_port = wheel.wheel.pure or any(port == own or port in thin_ports(own) for own in build.ports)
    has_python = any(installs_on(own, python) for own in build.pythons)
    # Requires-Python may rule out the early patch releases, so a late one is asked about.
    return has_port and has_python and wheel.metadata.allows_python(f"3.{python.minor}.99")
