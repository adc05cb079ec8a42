"""Android, iOS and Pyodide in the grid, the configuration and `explain`; and the file names of wheel variants."""

import re

import pytest

from tests.support.native import elf
from tests.support.wheels import IMPORTS_EXT

BUILDS = {
    "cp313-android_arm64_v8a": "cp313-cp313-android_24_arm64_v8a",
    "cp313-ios_arm64_iphoneos": "cp313-cp313-ios_13_0_arm64_iphoneos",
    "cp313-pyodide_wasm32": "cp313-cp313-pyemscripten_2025_0_wasm32",
}


def test_grid_and_expect(project, cli):
    for tag in BUILDS.values():
        project.wheel({"app.py": ""}, tag=tag)
    (project.root / "pyproject.toml").write_text('[tool.wheelcheck]\nignore = ["unproven"]\n')
    assert cli("audit", "dist", "--expect", " ".join(BUILDS)).status == 0
    done = cli("audit", "dist", "--expect", "cp313-ios_arm64_iphonesimulator")
    assert done.status == 1
    for row in ("android arm64_v8a +ok", "ios arm64_iphoneos +ok", "iphonesimulator +MISSING", "pyodide wasm32 +ok"):
        assert re.search(row, done.out, re.IGNORECASE), done.out


@pytest.mark.parametrize(("table", "status"), [("android", 0), ("linux", 1), ("ios", 1), ("pyodide", 1)])
def test_each_system_has_a_table(project, cli, table, status):
    extension = elf("_ext.abi3.so", (), {"libpython3.13.so": [], "libcore.so": ["core"]}, platform="aarch64")
    project.wheel(
        {"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": extension}, tag=BUILDS["cp313-android_arm64_v8a"]
    )
    (project.root / "pyproject.toml").write_text(f'[tool.wheelcheck.{table}]\nassume = ["libcore.so"]\n')
    assert cli("audit", "dist").status == status


@pytest.mark.parametrize(
    ("message", "code", "tag"),
    [
        ('dlopen failed: library "libc++_shared.so" not found', "missing-library", "android"),
        ('dlopen failed: cannot locate symbol "getrandom"', "platform-too-new", "android"),
        ("program alignment (4096) cannot be smaller than system page size (16384)", "page-size", "android"),
        ("mach-o file, but incompatible platform (have 'iOS-simulator', need 'iOS')", "wrong-architecture", "ios"),
        ("Failed to find dynamic library libcore.so", "unreachable-library", "pyemscripten"),
        ("Dynamic linking error: cannot resolve symbol core", "missing-symbol", "pyemscripten"),
    ],
)
def test_explain(cli, message, code, tag):
    done = cli("explain", message)
    assert done.status == 0 and code in done.out
    assert f"--platform {tag}" in done.out and "doctor" not in done.out


def test_verify_skips_them(project, cli):
    wheel = project.wheel({"app.py": ""}, tag=BUILDS["cp313-pyodide_wasm32"])
    done = cli("verify", "--format", "json", wheel)
    (target,) = done.json()["targets"]
    assert (done.status, target["skipped"], [f["code"] for f in target["findings"]]) == (0, True, ["not-checked"])


@pytest.mark.parametrize("build", ["", "-1"])
def test_a_variant_is_named_as_one(project, cli, build):
    wheel = project.wheel({}, tag="cp313-cp313-manylinux_2_28_x86_64")
    variant = wheel.rename(wheel.with_name(f"app-1.0{build}-cp313-cp313-manylinux_2_28_x86_64-x86_64_v3.whl"))
    done = cli("audit", variant)
    assert done.status == 2 and "wheel variant 'x86_64_v3'" in " ".join((done.out + done.err).split())
