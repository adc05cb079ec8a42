"""Wheels that are tagged `any`, for other Pythons, or for what is not modelled; and the command's output."""

import zipfile
from fnmatch import filter as named
from pathlib import Path

import pytest

from tests.support.native import elf, fat, macho, pe
from tests.support.wheels import app, codec, core, core_with_codec, ext, members
from wheelcheck.context.resources import Resources

ANY = "py3-none-any"
LOADS = """import ctypes, os, sys
name = 'core.dll' if sys.platform == 'win32' else 'libcore.so'
answer = ctypes.CDLL(os.path.join(os.path.dirname(__file__), name)).core
"""
ANSWER = "import app; print(app.answer())"


def linux_core():
    return elf("libcore.so", ("core",), {"libcodec.so": ["codec"]})


def test_a_pure_wheel_is_copied(project):
    wheel = project.wheel({"app/__init__.py": ""}, tag=ANY, requires=["nowhere"])
    result = project.repaired(wheel, environment={"platform": ["win_amd64"]}, allow_pure_python_wheel=True)
    assert result.read_bytes() == wheel.read_bytes()


@pytest.mark.parametrize(
    ("files", "platforms"),
    [
        (lambda: {"app/core.dll": core_with_codec()}, "win_amd64"),
        (lambda: {"app/libcore.so": linux_core()}, "manylinux1_x86_64.manylinux_2_5_x86_64"),
        (lambda: {"app/libcore.dylib": macho("@rpath/libcore.dylib", platform="mac14_arm64")}, "macosx_14_0_arm64"),
        (
            lambda: {"app/x.dylib": fat(*(macho("x.dylib", platform=p) for p in ("mac_x86_64", "mac_arm64")))},
            "macosx_11_0_universal2",
        ),
    ],
)
def test_binaries_for_one_platform_give_its_tag(project, files, platforms):
    project.built({"codec.dll": codec(), "libcodec.so": elf("libcodec.so", ("codec",))})
    result = project.repaired(project.wheel({"app/__init__.py": "", **files()}, tag=ANY))
    assert result.name == f"app-1.0-py3-none-{platforms}.whl"
    assert b"-any" not in members(result)["app-1.0.dist-info/WHEEL"]
    assert project.verdict(result) == []


def test_binaries_for_two_systems_are_each_repaired(project, linux, windows):
    project.built({"codec.dll": codec(), "libcodec.so": elf("libcodec.so", ("codec",))})
    files = {"app/__init__.py": LOADS, "app/core.dll": core_with_codec(), "app/libcore.so": linux_core()}
    result = project.repaired(project.wheel(files, tag=ANY))
    assert result.name.endswith(f"{ANY}.whl")
    assert linux.run([result], ANSWER) == windows.run([result], ANSWER) == (True, "2")


def test_what_is_not_modelled_is_not_written(project, cli):
    wheel = project.wheel({"app/libcore.so": linux_core()}, tag="cp312-cp312-freebsd_14_0_amd64")
    done = cli("repair", wheel)
    assert done.status == 1 and "not-checked" in done.out and not Path("wheelhouse").exists()
    assert cli("repair", "--ignore", "not-checked", wheel).status == 0


def test_pypy(project):
    project.built({"core.dll": core()})
    files = {
        "app/__init__.py": "from . import _ext",
        "app/_ext.pypy311-pp73-win_amd64.pyd": ext(python="libpypy3.11-c.dll"),
    }
    result = project.repaired(project.wheel(files, tag="pp311-pypy311_pp73-win_amd64"))
    assert len(named(members(result), "*.dll")) == len(named(members(result), "app.libs/core-*.dll")) == 1


def test_a_long_chain_takes_no_more_audits_than_a_short_one(project, monkeypatch):
    link, last = pe("link000.dll", ("f",), {"next000.dll": ["#1"]}), pe("link000.dll", ("f",))
    project.built({f"link{n:03}.dll": link.replace(b"next000", b"link%03d" % (n + 1)) for n in range(250)})
    project.built({"link250.dll": last})
    audits, examine = [], Resources.examine
    monkeypatch.setattr(Resources, "examine", lambda self, setup: audits.append(setup) or examine(self, setup))
    result = project.repaired(project.wheel(app() | {"app/_ext.pyd": ext({"link000.dll": ["f"]})}))
    assert len(named(members(result), "app.libs/link*-*.dll")) == 251
    assert [setup.target.layout for setup in audits] == ["venv", "venv"]


def test_libraries_that_need_each_other(project):
    project.built({"core.dll": core_with_codec(), "codec.dll": pe("codec.dll", ("codec",), {"core.dll": ["core"]})})
    assert len(named(members(project.repaired(project.wheel(app()))), "app.libs/co*-*.dll")) == 2


def test_the_output_is_short_unless_asked(project, cli):
    project.built({"core.dll": core_with_codec(), "codec.dll": codec()})
    wheel = project.wheel(app())
    short = cli("repair", "--add-path", "build", "--add-path", "nowhere", wheel).out
    assert "  vendored core.dll, codec.dll from build\n" in short and "needed by" not in short
    assert "--add-path nowhere is not a folder" in short
    assert "needed by core.dll" in cli("repair", "-v", "--add-path", "build", wheel).out


def test_show_writes_nothing_whatever_is_configured(project, cli):
    Path("pyproject.toml").write_text('[tool.wheelcheck.windows.repair]\nadd-path = ["build"]\n')
    project.built({"core.dll": core()})
    assert cli("show", project.wheel(app())).status == 0
    assert not Path("wheelhouse").exists()


def test_a_compression_level_applies_to_every_copied_member(project, cli, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "-5")
    wheel = project.wheel(app(core_dll=core(), data_py="x = 1\n" * 1000))
    assert cli("repair", "-z", "0", wheel).status == 0
    with zipfile.ZipFile(f"wheelhouse/{wheel.name}") as archive:
        assert archive.testzip() is None
        copied = [entry for entry in archive.infolist() if not entry.filename.endswith("/RECORD")]
        assert [entry.filename for entry in copied if entry.compress_size < entry.file_size] == []
        assert {entry.date_time for entry in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}
    assert cli("repair", "-z", "10", wheel).status == 2


@pytest.mark.parametrize(
    ("build", "old", "spelled"),
    [
        (core_with_codec, "CODEC.DLL", "codec.dll"),
        (linux_core, "libcodec.so", "libcodec.so"),
        (lambda: macho("x.dylib", (), {"/opt/libcodec.dylib": ["f"]}), "/opt/libcodec.dylib", "/opt/libcodec.dylib"),
    ],
)
def test_replace_needed(cli, build, old, spelled):
    Path("file").write_bytes(build())
    assert cli("replace-needed", "-change", "absent", "new", "file").status == 2
    assert Path("file").read_bytes() == build()
    assert cli("replace-needed", "-change", old, "a-much-longer-name", "file").status == 0
    names = cli("needed", "file").out.split()
    assert "a-much-longer-name" in names and spelled not in names
