"""Fixes that work when they are followed, and reports that say each thing once."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import wheelcheck
from tests.support.native import elf, fat, macho, pe
from tests.support.wheels import ADDS_LIB, DLLS_ONLY, LINUX, app, core, core_with_codec, ext, install, make_wheel

SOUND = app(core_dll=core())


def environment(*wheels):
    root = Path("env").absolute()
    install(wheels, root / "Lib/site-packages", root, root / "Scripts")
    return root


def doctors_findings(root):
    return [finding for target in wheelcheck.doctor(root).targets for finding in target.findings]


def test_doctor_examines_the_active_environment(monkeypatch, cli):
    monkeypatch.setenv("VIRTUAL_ENV", str(environment(make_wheel(".", app()))))
    for flags in ((), ("--import", "app")):
        done = cli("doctor", *flags)
        assert done.status == 1 and "core.dll" in done.out


def test_doctors_reinstall_brings_back_the_same_release_in_the_examined_environment(project):
    project.dependency(SOUND, "app", version="2.0", tag="py3-none-any")
    wheel = project.dependency(SOUND, "app", tag="py3-none-any")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "--python", "env", "install", "-f", "deps", "app==1.0"], check=True)
    (library,) = Path("env").glob("[lL]ib/**/app/core.dll")
    library.write_bytes(core()[:700])
    (finding,) = doctors_findings("env")
    program, *words = shlex.split(re.search("`(.*)`", finding.hint)[1].replace("\\", "/"))
    assert program == "pip"
    subprocess.run([*pip, *words, "-f", "deps"], check=True)
    assert doctors_findings("env") == [] and list(Path("env").glob("[lL]ib/**/app-1.0.dist-info"))
    # What came from a file is not looked for on an index, where its name may be someone else's.
    origin = library.parents[1] / "app-1.0.dist-info/direct_url.json"
    origin.write_text(json.dumps({"url": wheel.as_uri()}))
    library.write_bytes(core()[:700])
    assert f"--no-index --find-links {wheel.as_uri()} app==1.0" in doctors_findings("env")[0].hint


def test_doctor_names_the_requirement_that_is_not_met():
    wheel = make_wheel(".", app("import base\nfrom ._ext import answer"), requires=["base>=2"])
    base = make_wheel(".", {"base/__init__.py": ADDS_LIB, "base/lib/core.dll": pe("core.dll", ("old",))}, "base")
    (finding,) = doctors_findings(environment(wheel, base))
    assert finding.code == "missing-symbol" and 'pip install "base>=2"' in finding.hint


def test_doctors_way_to_an_unreachable_library_works(linux):
    files = {
        "app/__init__.py": "from . import _ext",
        "app/_ext.abi3.so": elf("_ext.abi3.so", (), {"libcore.so.1": ["core"]}),
        "app/lib/libcore.so.1": elf("libcore.so.1", ("core",)),
    }
    root = Path("env").absolute()
    site = root / "lib/python3.12/site-packages"
    install([make_wheel(".", files, tag=LINUX)], site, root, root / "bin")
    (finding,) = doctors_findings(root)
    assert ("installed at", str(site / "app/lib/libcore.so.1")) in finding.details
    folder, variable = re.match(r"add (.*) to (\w+)", finding.hint).groups()
    assert subprocess.run([sys.executable, "-c", "import app"], cwd=site, env={variable: folder}).returncode == 0


def test_doctor_asks_no_user_to_rebuild():
    files = {"app/__init__.py": "from . import _ext", "app/_ext.pyd": ext({"ucrtbased.dll": ["f"]})}
    (finding,) = doctors_findings(environment(make_wheel(".", files)))
    assert finding.code == "debug-runtime" and "pip install --upgrade app" in finding.hint


def two_builds_of_one_package():
    builds = {"full": core(), "headless": pe("core.dll", ("core", "more"))}
    return [make_wheel(".", app(core_dll=dll) | {"app/LICENSE.txt": name}, name) for name, dll in builds.items()]


def test_an_overwritten_binary_is_a_conflict_and_no_damage():
    root = environment(*two_builds_of_one_package())
    (finding,) = doctors_findings(root)
    assert (finding.code, finding.library) == ("file-conflict", "core.dll")
    assert "pip uninstall headless full" in finding.hint
    (root / "Lib/site-packages/app/core.dll").write_bytes(core()[:700])
    assert "corrupt-file" in {finding.code for finding in doctors_findings(root)}


def test_a_conflict_names_the_package_and_its_binary(project):
    full, headless = two_builds_of_one_package()
    (finding,) = project.audit(full, with_=[str(headless)]).findings
    assert "the package app" in finding.message and finding.library == "core.dll"


def test_a_fault_inside_a_dependency_is_not_left_to_repair(project):
    project.dependency({"base/__init__.py": ADDS_LIB, "base/lib/core.dll": core_with_codec()})
    wheel = project.wheel(app("import base\nfrom ._ext import answer"), requires=["base"])
    (finding,) = project.audit(wheel).findings
    assert "repair" not in finding.hint and finding.hint.endswith("--assume codec.dll")
    assert project.audit(wheel, assume=["codec.dll"]).ok


@pytest.mark.parametrize(
    ("place", "ending"), [("lib", "or pass --extra fast"), ("other", "then run `wheelcheck repair`"), ("a.libs", None)]
)
def test_an_extra_is_advised_only_as_far_as_it_helps(project, place, ending):
    project.dependency({"base/__init__.py": ADDS_LIB, "base/lib/keep.txt": "", f"base/{place}/core.dll": core()})
    files = app("try:\n    import base\nexcept ImportError:\n    pass\nfrom ._ext import answer")
    wheel = project.wheel(files, requires=["base; extra == 'fast'"], headers="Provides-Extra: fast\n")
    (finding,) = project.audit(wheel).findings
    assert finding.hint.endswith(ending) if ending else "extra" not in finding.hint


@pytest.mark.parametrize(
    ("versions", "advised"), [(("26.0.0", "27.0.0", "27.0.1"), ">=27.0.0,<28"), (("2.6.1", "2.7.0"), ">=2.7.0,<2.8")]
)
def test_a_library_with_its_version_in_its_name_gets_an_upper_bound(project, versions, advised):
    for version in versions:
        name = f"core{''.join(version.split('.')[:2])}.dll"
        project.dependency({"base/__init__.py": ADDS_LIB, f"base/lib/{name}": pe(name, ("core",))}, version=version)
    files = app("import base\nfrom ._ext import answer") | {"app/_ext.pyd": ext({name: ["core"]})}
    (finding,) = project.audit(project.wheel(files, requires=["base"]), resolution="all").findings
    assert finding.hint == f"require base{advised}"


def test_a_floor_says_when_a_library_is_missing(project, cli):
    for needs, incomplete in (({}, False), ({"libcore.so.1": ["core"]}, True)):
        files = {"app/__init__.py": "from . import _ext", "app/_ext.abi3.so": elf("_ext.abi3.so", (), needs)}
        wheel = project.wheel(files, tag="cp39-abi3-linux_x86_64")
        assert project.audit(wheel).requires.incomplete == incomplete
        assert ("without its missing libraries" in cli("audit", wheel).out) == incomplete


def plugins(count):
    return {f"app/plugins/p{n}.dll": pe(f"p{n}.dll", ("run",), {f"db{chr(97 + n)}.dll": ["f"]}) for n in range(count)}


def test_repeats_are_one_finding_and_the_policy_still_sees_each(project, cli):
    wheel = project.wheel(SOUND | plugins(3))
    (finding,) = project.audit(wheel).findings
    assert [finding.library, *(other.library for other in finding.also)] == ["dba.dll", "dbb.dll", "dbc.dll"]
    (left,) = cli("audit", wheel, "--format", "json", "--ignore", "missing-library:dba.dll").json()["targets"]
    assert [(f["library"], len(f["also"])) for f in left["findings"]] == [("dbb.dll", 1)]
    cli("audit", wheel, "--format", "json", "-o", "baseline.json")
    assert cli("audit", wheel, "--strict", "--baseline", "baseline.json").status == 0
    done = cli("audit", project.wheel(SOUND | plugins(4)), "--strict", "--baseline", "baseline.json")
    assert done.status == 1 and "dbd.dll" in done.out and "dba.dll" not in done.out


def test_binaries_for_another_processor_are_one_warning_unless_this_one_has_its_own(project):
    foreign = {f"app/bin/{name}_x86.dll": pe(f"{name}.dll", ("f",), platform="win32") for name in ("hook", "probe")}
    assert project.verdict(project.wheel(SOUND | foreign)) == ["warning wrong-architecture hook_x86.dll"]
    fitting = {f"app/bin/{name}_amd64.dll": pe(f"{name}.dll", ("f",)) for name in ("hook", "probe")}
    assert project.verdict(project.wheel(SOUND | foreign | fitting)) == []


def test_one_windows_feature_is_one_warning_and_none_in_a_plugin(project):
    media = {"mf.dll": ["f"], "mfplat.dll": ["f"]}
    wheel = project.wheel(SOUND | {"app/_ext.pyd": ext(media)})
    assert project.verdict(wheel) == ["warning optional-windows-feature mf.dll"]
    assert project.verdict(project.wheel(SOUND | {"app/camera.dll": pe("camera.dll", ("run",), media)})) == []


def test_the_running_pythons_dll_is_meant_to_win_over_a_shipped_one(project):
    assert project.verdict(project.wheel(SOUND | {"app/python3.dll": pe("python3.dll", ("unused",))})) == []


def test_thirteen_binaries_that_lack_a_slice_are_one_warning(project):
    thin = macho("libtool.dylib", ("f",))
    files = {"app/__init__.py": "from . import _ext", **{f"app/tools/lib{n}.dylib": thin for n in range(13)}}
    files["app/_ext.abi3.so"] = fat(*(macho("_ext.abi3.so", platform=name) for name in ("mac_x86_64", "mac_arm64")))
    (finding,) = project.audit(project.wheel(files, tag="cp39-abi3-macosx_11_0_universal2")).findings
    assert (finding.code, finding.severity, len(finding.also)) == ("wrong-architecture", "warning", 12)


def test_a_wheel_that_is_ok_prints_one_line_with_its_supplier_first(project, cli):
    for name in ("alpha", "beta", "gamma"):
        project.dependency({f"{name}/__init__.py": ""}, name)
    project.dependency({"omega/__init__.py": ADDS_LIB, "omega/lib/core.dll": core()}, "omega")
    wheel = project.wheel(app("import omega\nfrom ._ext import answer"), requires=["alpha", "beta", "gamma", "omega"])
    assert cli("audit", wheel, "-f", "deps").out == f"{wheel.name}  with omega 1.0, alpha 1.0 and 2 more  ok\n"


def test_a_note_that_several_wheels_share_is_given_once(cli):
    for name in ("one", "two"):
        make_wheel("dist", {f"{name}.py": ""}, name, tag="py3-none-any")
    assert cli("audit", "dist").out.count("a pure wheel") == 1


def test_diff_speaks_in_words_and_fits_the_terminal(cli, monkeypatch):
    old = make_wheel("old", app() | {"helper.py": ""})
    new = make_wheel("new", app(core_dll=core_with_codec()), version="2.0")
    whole = cli("diff", old, new).out
    for words in ("fixed missing-library", "new missing-library", "removed module helper", "1 new error"):
        assert words in whole
    monkeypatch.setenv("COLUMNS", "60")
    wrapped = cli("diff", old, new).out
    assert max(map(len, wrapped.splitlines())) <= 60 and "".join(wrapped.split()) == "".join(whole.split())


def test_diff_names_a_file_only_as_its_wheels_do(cli):
    for version, exports in (("1.0", ("core", "old")), ("2.0", ("core",))):
        for python, digest in (("cp312", "0" * 8), ("cp313", "1" * 8)):
            files = {f"app/core-{digest}.dll": pe("core.dll", exports)}
            make_wheel(version, files, version=version, tag=f"{python}-{python}-win_amd64")
    assert "removed export app/core-*.dll" in cli("diff", "1.0", "2.0").out


def test_the_package_folders_policy_counts_and_is_named(project, cli):
    wheel = project.wheel(SOUND, tag=DLLS_ONLY)
    Path("pkg").mkdir()
    Path("pyproject.toml").write_text('[tool.wheelcheck]\nmax-size = "100"')
    Path("pkg/pyproject.toml").write_text('[project]\nname = "app"')
    done = cli("audit", "--project", "pkg", wheel)
    assert done.status == 1 and "read from pyproject.toml" in done.out
    Path("pkg/pyproject.toml").write_text('[tool.wheelcheck]\nmax-size = "100MB"')
    done = cli("audit", "--project", "pkg", wheel)
    assert done.status == 0 and str(Path("pkg/pyproject.toml")) in done.out
    assert cli("audit", "--project", "absent", wheel).status == 2
