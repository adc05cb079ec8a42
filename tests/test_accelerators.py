"""Which compiled packages an install asks for. Each row follows the wheels that those packages publish."""

import tomllib

import pytest
from packaging.requirements import Requirement

from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("python", "system", "machine", "native", "expected"),
    [
        ("3.11", "linux", "x86_64", False, "deflate pycxxfilt zlib-ng"),
        ("3.13", "linux", "aarch64", False, "deflate pycxxfilt zlib-ng"),
        ("3.14", "darwin", "arm64", False, "deflate pycxxfilt zlib-ng"),
        ("3.15", "linux", "x86_64", False, "pycxxfilt zlib-ng"),
        ("3.14", "linux", "riscv64", True, ""),
        ("3.13", "win32", "AMD64", False, "deflate pydemumble"),
        ("3.14", "win32", "AMD64", False, "deflate"),
        ("3.14", "win32", "AMD64", True, "deflate pycxxfilt zlib-ng"),
        ("3.14", "win32", "ARM64", True, "deflate zlib-ng"),
    ],
)
def test_accelerators_are_required_where_they_have_wheels(python, system, machine, native, expected):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"]
    if native:
        lines += project["optional-dependencies"]["native"]
    environment = {
        "implementation_name": "cpython",
        "python_version": python,
        "sys_platform": system,
        "platform_machine": machine,
    }
    required = [line.name for line in map(Requirement, lines) if line.marker and line.marker.evaluate(environment)]
    assert sorted(required) == expected.split()
