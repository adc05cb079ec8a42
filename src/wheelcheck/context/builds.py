"""Which Pythons and platforms a wheel is for, in the terms of cibuildwheel's build identifiers."""

from __future__ import annotations

import re
from collections.abc import Iterator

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
    tags = wheel.wheel.tags
    pythons = {python for tag in tags for python in _interpreters(tag)}
    return Build(wheel.name, wheel.version, tuple(sorted(pythons)), tuple(sorted({_port(t.platform) for t in tags})))


def _interpreters(tag: Tag) -> Iterator[PythonTag]:
    # Each ABI of Pyodide has one Python, however many the rest of the tag allows.
    pyodides = [target for target in targets_for([tag]) if target.platform is PYODIDE]
    if pyodides:
        yield PythonTag("cp", pyodides[0].python[1])
    elif match := _INTERPRETER.fullmatch(tag.interpreter):
        kind, minor = _SPELLINGS.get(match[1], match[1]), int(match[2] or 0)
        graal = re.match(r"graalpy(\d+)_", tag.abi)
        variant = f"_{graal[1]}" if graal else "t" * (kind == "cp" and tag.abi.endswith("t"))
        yield PythonTag(kind, minor, variant, onwards=kind == "py" or tag.abi.startswith("abi3") or not match[2])


def _port(platform: str) -> Port:
    if platform.startswith("win"):
        return Port("win", platform)
    family, _, machine = platform.partition("_")
    family = family.rstrip("0123456789")
    return Port(_SPELLINGS.get(family, family), re.sub(r"^(\d+_)+", "", machine))


def parse_identifier(identifier: str) -> tuple[PythonTag, Port]:
    if not (match := _IDENTIFIER.fullmatch(identifier)):
        raise UsageError(f"--expect {identifier} is not a build such as cp312-win_amd64 or cp313t-manylinux_aarch64")
    return PythonTag(match[1], int(match[2]), match[3]), _port(match[4])


def thin_ports(port: Port) -> tuple[Port, ...]:
    """One for each architecture."""
    machines = architectures_of(port.machine) if port.family == "macosx" else ()
    return tuple(Port(port.family, machine) for machine in machines) or (port,)


def runs(offered: PythonTag, wanted: PythonTag) -> bool:
    """Whether a wheel for `offered` installs on `wanted`."""
    same_kind = offered.kind == "py" or (offered.kind, offered.variant) == (wanted.kind, wanted.variant)
    return same_kind and (offered.minor <= wanted.minor if offered.onwards else offered.minor == wanted.minor)


def serves(wheel: WheelDistribution, python: PythonTag, port: Port) -> bool:
    build = build_of(wheel)
    return (
        (wheel.wheel.pure or any(port in (own, *thin_ports(own)) for own in build.ports))
        and any(runs(own, python) for own in build.pythons)
        and wheel.metadata.allows_python(f"3.{python.minor}.99")
    )
