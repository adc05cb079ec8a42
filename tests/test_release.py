"""Many wheels as one release: causes, the grid, what they require, promises, and diff."""

import json
import re
import struct
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import wheelcheck
from tests.support.native import elf, fat, macho, pe
from tests.support.wheels import LINUX, MAC, app, core, core_with_codec, ext, make_wheel
from wheelcheck.binary.base import BytesImage, Reader
from wheelcheck.binary.cuda import GpuCode, gpu_code


def windows(project, minor, files, **options):
    return project.wheel(files, tag=f"cp3{minor}-cp3{minor}-win_amd64", **options)


def linux_app(needs=None):
    return {"app/_ext.abi3.so": elf("_ext.abi3.so", (), needs)}


def fat_binary(*names):
    entries = b""
    for code in map(GpuCode.parse, names):
        flags = 0x11 | {"": 0, "a": 1 << 20, "f": 1 << 21}[code.suffix]
        header = struct.pack("<2HIQ12xI8xQ16x", 1 if code.ptx else 2, 0x101, 64, 24, code.capability, flags)
        entries += header + b"not a real kernel".ljust(24)
    return struct.pack("<I2HQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def with_kernels(dll, *names):
    """A PE file with one more section."""
    header = int.from_bytes(dll[0x3C:0x40], "little")
    count, optional = struct.unpack_from("<H12xH", dll, header + 6)
    data, kernels = bytearray(dll), fat_binary(*names)
    struct.pack_into("<H", data, header + 6, count + 1)
    row = b".nv_fatb", len(kernels), 0x100000, len(kernels), len(dll), 0x40000040
    struct.pack_into("<8s4I12xI", data, header + 24 + optional + 40 * count, *row)
    return bytes(data) + kernels


@pytest.fixture
def release(project):
    """The wheels for 3.11 and 3.12 lack a DLL, and that for 3.13 is broken by its dependency."""
    project.dependency({"base/__init__.py": "from . import _ext", "base/_ext.pyd": ext({"gone.dll": ["f"]})})
    windows(project, 11, app())
    windows(project, 12, app())
    windows(project, 13, app("import base", core_dll=core()), requires=["base"])
    windows(project, 14, app(core_dll=core()))
    project.wheel(linux_app({"libc.so.6": ["puts@GLIBC_2.26"]}), tag=LINUX)
    return "dist", "-f", "deps"


GRID = [
    ["app 1.0", "3.9+", "3.11", "3.12", "3.13", "3.14", "requires"],
    ["manylinux x86_64", "ok", "-", "-", "-", "-", "glibc 2.26"],
    ["win_amd64", "-", "FAIL", "FAIL", "FAIL", "ok", "Windows 10"],
]


def test_each_cause_once_and_the_wheels_own_first(release, cli):
    done = cli("audit", *release)
    own, foreign = done.out.split("Inside dependencies")
    assert own.count("error[") == 1 and "core.dll" in own and "breaks       win_amd64 (3.11, 3.12)\n" in own
    assert foreign.count("error[") == 1 and "gone.dll" in foreign and "breaks       win_amd64 (3.13)\n" in foreign
    *_, head, linux, win, _, last = done.out.splitlines()
    assert [re.split(r"  +", line) for line in (head, linux, win)] == GRID
    assert (done.status, last) == (1, "2 causes (1 inside a dependency) break 3 of 5 wheels")
    assert cli("audit", "-v", *release).out.count("error[") == 3


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_every_format_has_the_same_grid(release, cli, format):
    page = cli("audit", "--format", format, *release).out
    page = MarkdownIt().enable("table").render(page) if format == "markdown" else page
    rows = re.findall(r"<tr>(.*?)</tr>", page, re.DOTALL)
    assert [[text.strip() for text in re.split(r"<.*?>", row) if text.strip()] for row in rows] == GRID
    assert page.count("needs core.dll") == page.count("needs gone.dll") == 1


def test_warnings_break_only_when_strict(project, cli):
    for minor in (12, 13):
        windows(project, minor, app(core_dll=core({"nvcuda.dll": ["cuInit"]})))
    lenient, strict = cli("audit", "dist").out, cli("audit", "--strict", "dist").out
    assert "warn   warn   Windows 10, nvcuda.dll" in lenient and lenient.endswith(
        "no error and 1 warning in 2 wheels\n"
    )
    assert "breaks       all 2 wheels" in strict and strict.endswith("1 cause breaks 2 of 2 wheels\n")
    assert cli("audit", "-q", "dist").out == "no error and 1 warning in 2 wheels\n"


def test_requires_in_json(project, cli):
    library = with_kernels(core({"NVCUDA.dll": ["cuInit"], "msvcp140.dll": ["f"]}), "compute_90", "sm_100", "sm_80")
    done = cli("audit", "--format", "json", "--assume", "vcredist", project.wheel(app(core_dll=library)))
    assert done.json()["targets"][0]["requires"] == {
        "system": "Windows 10",
        "python": "3.12",
        "cpu": None,
        "gpu": ["sm_80", "sm_100", "compute_90"],
        "drivers": ["nvcuda.dll"],
        "assumed": ["msvcp140.dll"],
        "incomplete": False,
    }


@pytest.mark.parametrize(
    ("needs", "system"),
    [
        ({"libc.so.6": ["puts@GLIBC_2.34"]}, "glibc 2.34"),
        ({"libc.so.6": ["puts@GLIBC_2.2.5"], "libstdc++.so.6": ["_Znwm@GLIBCXX_3.4.21"]}, "glibc 2.24"),
    ],
)
def test_the_oldest_glibc_is_read_from_the_binaries(project, needs, system):
    assert project.audit(project.wheel(linux_app(needs), tag=LINUX)).requires.system == system


def test_the_oldest_macos_is_read_from_the_binaries(project):
    def oldest(binary, tag):
        return project.audit(project.wheel({"app/_ext.abi3.so": binary}, tag=tag)).requires.system

    new, intel = (macho("_ext.abi3.so", platform=platform) for platform in ("mac14_arm64", "mac_x86_64"))
    assert oldest(new, MAC) == "macOS 14"
    assert oldest(fat(intel, new), "cp39-abi3-macosx_14_0_universal2") == "macOS 14"
    assert oldest(fat(intel, macho("_ext.abi3.so")), "cp39-abi3-macosx_14_0_universal2") == "macOS 11"


def test_the_oldest_python_is_read_from_the_binaries(project):
    needs = (None, {None: ["PyType_GetName"]})
    assert [project.audit(project.wheel(linux_app(one), tag=LINUX)).requires.python for one in needs] == ["3.9", "3.11"]
    assert project.audit(project.wheel({"app/core.dll": core()}, tag="py3-none-win_amd64")).requires.python is None


def test_a_driver_counts_unless_the_code_can_do_without_it(project):
    load = "ctypes.CDLL('nvcuda.dll')"
    for code, drivers in ((load, ("nvcuda.dll",)), (f"try: {load}\nexcept OSError: pass", ())):
        wheel = project.wheel(app(f"import ctypes\n{code}", core_dll=core()))
        assert project.audit(wheel).requires.drivers == drivers


@pytest.mark.parametrize(
    ("code", "runs", "fails"),
    [
        ("sm_86", [86, 89], [80, 90]),
        ("compute_86", [86, 89, 120], [80]),
        ("sm_90a", [90], [89, 100]),
        ("compute_100a", [100], [103, 120]),
        ("compute_100f", [100, 103], [90, 110, 120]),
    ],
)
def test_which_gpus_code_runs_on(project, cli, code, runs, fails):
    wheel = project.wheel(app(core_dll=with_kernels(core(), code)))
    done = cli("audit", "--format", "json", *(f"--gpu=sm_{number}" for number in runs + fails), wheel)
    found = {(f["severity"], f["code"], f["library"]) for f in done.json()["targets"][0]["findings"]}
    assert found == {("error", "missing-gpu-code", f"sm_{number}") for number in fails}


def test_gpu_code_in_some_binaries_in_none_and_on_macos(project, cli):
    files = app(core_dll=with_kernels(core(), "sm_120"), old_dll=with_kernels(pe("old.dll", ("f",)), "sm_80"))
    done = cli("audit", "--gpu", "12.0", project.wheel(files))
    assert done.status == 0 and "warning[missing-gpu-code]" in done.out and "sm_80 (app/old.dll)" in done.out
    assert "holds no CUDA code" in cli("audit", "--gpu", "sm_120", project.wheel(app(core_dll=core()))).out
    assert (
        cli("audit", "--gpu", "sm_120", project.wheel({"app/_ext.abi3.so": macho("_ext.abi3.so")}, tag=MAC)).status == 0
    )


def test_fat_binaries_with_padding_and_damage():
    def read(data):
        return gpu_code(Reader(BytesImage(data)), 0, len(data))

    section = fat_binary("sm_80") + bytes(4099) + fat_binary("compute_90a", "sm_75")
    assert read(section) == ("sm_75", "sm_80", "compute_90a")
    for at in range(120):
        assert set(read(section[:at])) <= {"sm_80"}
        assert all(map(GpuCode.parse, read(section[:at] + b"\xff" + section[at + 1 :])))


@pytest.mark.parametrize(
    ("tag", "served", "unserved"),
    [
        ("cp312-cp312-win32", "cp312-win32", "cp313-win32 cp312-win_amd64 pp312-win32"),
        ("cp313-cp313t-win_arm64", "cp313t-win_arm64", "cp313-win_arm64"),
        ("cp310-abi3-manylinux2014_i686", "cp314-manylinux_i686", "cp39-manylinux_i686 cp314t-manylinux_i686"),
        ("cp315-abi3.abi3t-win32", "cp315-win32 cp316t-win32", "cp314t-win32"),
        ("cp312-cp312-macosx_10_13_universal2", "cp312-macosx_arm64 cp312-macosx_universal2", "cp313-macosx_arm64"),
        ("cp312-cp312-macosx_11_0_arm64", "cp312-macosx_arm64", "cp312-macosx_universal2"),
        ("cp312-cp312-linux_x86_64", "cp312-linux_x86_64", "cp312-manylinux_x86_64"),
        ("py3-none-musllinux_1_2_x86_64", "pp311-musllinux_x86_64", "cp38-musllinux_x86_64 cp312-manylinux_x86_64"),
        ("graalpy312-graalpy250_312_native-win_amd64", "gp312_250-win_amd64", "gp312_251-win_amd64"),
        ("cp313-cp313-android_21_arm64_v8a", "cp313-android_arm64_v8a", "cp313-android_x86_64"),
        ("cp313-cp313-pyodide_2025_0_wasm32", "cp313-pyodide_wasm32", "cp314-pyodide_wasm32"),
    ],
)
def test_expect(project, cli, tag, served, unserved):
    project.wheel({}, tag=tag, headers="Requires-Python: >=3.9\n")
    project.wheel({}, tag="py3-none-any")
    done = cli("audit", "--format", "json", "--expect", f"{served}\n{unserved}\n", "dist")
    assert {f["library"] for f in done.json()["findings"]} == set(unserved.split())
    assert (done.status, done.json()["ok"], cli("audit", "--expect", served, "dist").status) == (1, False, 0)


def test_a_missing_wheel_is_in_every_format_and_obeys_the_policy(project, cli):
    for minor in (12, 13):
        windows(project, minor, app(core_dll=core()))
    audit = "audit", "dist", "--expect", "cp313-win32 cp314-win32"
    for format in ("text", "markdown", "html", "sarif", "github"):
        done = cli(*audit, "--format", format)
        assert done.status == 1 and "cp313-win32" in done.out and "cp314-win32" in done.out
    assert re.search(r"win32 +- +MISSING +MISSING", cli(*audit).out)
    done = cli(*audit, "--ignore", "missing-wheel:*-win32")
    assert done.status == 0 and "2 ignored" in done.out
    cli(*audit, "--format", "json", "-o", "old.json")
    assert [cli(*audit, "--baseline", "old.json", *more).status for more in ((), ("--expect=cp315-win32",))] == [0, 1]
    Path("pyproject.toml").write_text('[tool.wheelcheck]\nseverity = {missing-wheel = "warning"}')
    assert (cli(*audit).status, cli(*audit, "--strict").status) == (0, 1)


def test_max_size(project, cli):
    wheel = project.wheel(app(core_dll=core()))
    size = wheel.stat().st_size
    limits = size, size - 1, "1 MiB", "0.5kB"
    assert [cli("audit", "--max-size", limit, wheel).status for limit in limits] == [0, 1, 0, 1]
    Path("pyproject.toml").write_text("[tool.wheelcheck]\nmax-size = 100")
    for tag in ("py3-none-any", "cp313-cp313-pyodide_2025_0_wasm32"):
        assert "error[too-large]" in cli("audit", project.wheel({}, tag=tag)).out


@pytest.mark.parametrize("flag", ["--gpu=ampere", "--gpu=12", "--expect=", "--expect=win_amd64", "--max-size=big"])
def test_a_promise_that_makes_no_sense(cli, flag):
    done = cli("audit", flag, "absent.whl")
    assert done.status == 2 and flag.partition("=")[0] in done.err


def test_a_note_for_a_tag_that_pypi_refuses(project):
    notes = [project.audit(project.wheel(linux_app(), tag=tag)).notes for tag in ("cp39-abi3-linux_x86_64", LINUX)]
    assert ["PyPI refuses" in "".join(found) for found in notes] == [True, False]


def changes(cli, *arguments):
    targets = cli("diff", "--format", "json", *arguments).json()["targets"]
    return [f"{c['change']} {c['kind']} {c['subject']} {c['detail']}".strip() for t in targets for c in t["changes"]]


def test_diff_sees_a_floor_that_rose_and_a_gpu_that_was_lost(cli):
    for version, glibc, code in (("1.0", 17, ["sm_70", "sm_86", "compute_86"]), ("2.0", 27, ["sm_80"])):
        make_wheel(version, linux_app({"libc.so.6": [f"puts@GLIBC_2.{glibc}"]}), version=version, tag=LINUX)
        make_wheel(version, app(core_dll=with_kernels(core(), *code)), version=version)
    assert changes(cli, "1.0", "2.0") == [
        "removed gpu sm_70",
        "added gpu sm_80",
        "removed gpu compute_86 the PTX that later GPUs run",
        "changed floor glibc 2.17 -> 2.27",
    ]
    assert "changed floor glibc: 2.17 -> 2.27  [manylinux x86_64]" in cli("diff", "1.0", "2.0").out


def test_diff_against_a_published_release_sees_what_vanished(cli):
    for tag in ("cp310-cp310-win_amd64", "cp312-cp312-win_amd64", "cp312-cp312-macosx_11_0_universal2", LINUX):
        make_wheel("published", {}, tag=tag)
    for tag in ("cp311-abi3-win_amd64", "cp312-cp312-macosx_11_0_arm64"):
        new = make_wheel("dist", {}, version="2.0", tag=tag)
    arguments = "-f", "published", "app>=0"
    assert [line for line in changes(cli, *arguments, "dist") if " platform " in line] == [
        "removed platform cp310-cp310-win_amd64 no new wheel of app is for it",
        "removed platform cp312-cp312-macosx_11_0_universal2 no new wheel of app is for macOS x86_64",
        f"removed platform {LINUX} no new wheel of app is for it",
    ]
    done = cli("diff", *arguments, "dist")
    assert done.status == 0 and done.out.endswith("no new error in 2 wheels; 3 gone\n")
    assert "removed platform manylinux x86_64; macOS x86_64; win_amd64 (3.10)\n" in done.out
    assert cli("diff", "--strict", *arguments, "dist").status == 1
    assert cli("diff", "--strict", *arguments, new).status == 0


def test_diff_knows_an_old_fault_on_a_new_python(cli):
    make_wheel("old", app())
    for minor in (12, 13):
        make_wheel("new", app(), version="2.0", tag=f"cp3{minor}-cp3{minor}-win_amd64")
    assert (cli("diff", "old", "new").status, changes(cli, "old", "new")) == (
        0,
        ["added platform cp313-cp313-win_amd64"],
    )


def test_diff_matches_libraries_whichever_tool_vendored_them(cli):
    def vendored(version, path, *exports):
        library = elf(path.rpartition("/")[2], exports)
        return make_wheel(version, linux_app() | {path: library}, version=version, tag=LINUX)

    old = vendored("1.0", "app.libs/libcodec-0123abcd.so.1.2.3", "decode", "encode")
    assert changes(cli, old, vendored("2.0", "app/.libs/libcodec-89abcdef0123.so.1", "decode")) == [
        "removed export app/.libs/libcodec-89abcdef0123.so.1 1 symbol"
    ]
    assert changes(cli, old, vendored("3.0", "app.libs/libcodec.so.2.0", "decode", "encode")) == [
        "changed library libcodec.so shipped 1.2.3 -> shipped 2.0"
    ]


def sarif(cli, *arguments):
    return cli("audit", "--format", "sarif", *arguments).json()["runs"][0]["results"]


def test_annotations_point_into_the_checkout_and_never_at_a_dependency(release, cli):
    for name, text in {
        "pyproject.toml": "",
        "build/app/__init__.py": "",
        "base/__init__.py": "from . import _ext",
        "src/app/__init__.py": '"""Not in the wheel."""\n\nfrom ._ext import answer\n',
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    places = [("src/app/__init__.py", 3), ("pyproject.toml", 1)]
    located = (result["locations"][0]["physicalLocation"] for result in sarif(cli, *release))
    assert [(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in located] == places
    annotated = re.findall(r"^::error .*?file=(.*?),line=(\d+)::", cli("audit", "--format=github", *release).out, re.M)
    assert [(file, int(line)) for file, line in annotated] == places


def test_fingerprints_outlast_a_version(cli):
    def fingerprints(version, python, *needs):
        files = {f"app/_ext.{python}-win_amd64.pyd": ext({name: [name[:3]] for name in needs})}
        wheel = make_wheel(version, files, version=version, tag=f"{python}-{python}-win_amd64")
        return {json.dumps(result["partialFingerprints"]) for result in sarif(cli, wheel)}

    old, new = (
        fingerprints("1.0", "cp311", "core-0123abcd.dll"),
        fingerprints("2.0", "cp313", "core-4567cdef.dll", "new.dll"),
    )
    assert old < new and len(new) == 2


def test_settings_for_each_system(project, cli):
    project.wheel(app(core_dll=core_with_codec()))
    project.wheel(linux_app({"libmpi.so.40": ["f"]}), tag=LINUX)

    def verdicts(text):
        Path("pyproject.toml").write_text(text)
        return [target["ok"] for target in cli("audit", "--format", "json", "dist").json()["targets"]]

    assert verdicts('[tool.wheelcheck.windows]\nassume = ["*"]') == [True, False]
    assert verdicts('[tool.wheelcheck.linux]\nignore = ["missing-library"]') == [False, True]
    assert verdicts('[tool.wheelcheck.linux.repair]\nexclude = ["*"]') == [False, True]
    assert verdicts('[tool.wheelcheck]\nassume = "*"\nmax-size = "1GB"\nlinux.max-size = 9') == [True, False]
    assert verdicts('[tool.wheelcheck]\nrepair.exclude = ["libmpi.so.*"]\nwindows.assume = "codec.dll"') == [True, True]
    with pytest.raises(wheelcheck.UsageError, match="darwin"):
        wheelcheck.Policy(per_system={"darwin": wheelcheck.Policy()})


def test_an_ignore_for_another_system_is_not_unused(project, cli):
    Path("pyproject.toml").write_text(
        '[tool.wheelcheck]\nignore = ["missing-library:*.dll", "old-runtime", "missing-library:libx.so.1"]\n'
        'macos.ignore = ["unproven"]\nlinux.ignore = ["wrong-tag"]'
    )
    notes = cli("audit", "--format", "json", project.wheel(linux_app(), tag=LINUX)).json()["notes"]
    assert [note.split()[2] for note in notes[:-1]] == ["missing-library:libx.so.1", "wrong-tag"]


def test_a_repair_takes_its_systems_table(project, cli):
    project.built({"core.dll": core()})
    wheel = project.wheel(app())
    Path("pyproject.toml").write_text('[tool.wheelcheck.windows.repair]\nadd-path = "build"\nwheel-dir = "out"')
    assert cli("repair", "--dry-run", wheel).status == 0 and not Path("out").exists()
    assert cli("repair", wheel).status == 0 and Path("out", wheel.name).exists()
