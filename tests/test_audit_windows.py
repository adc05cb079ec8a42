import pytest

import wheelcheck
from tests.support.native import elf, pe, with_toolset
from tests.support.wheels import ADDS_LIB, DLLS_ONLY, IMPORTS_EXT, PRELOADS_CORE, app, codec, core, core_with_codec, ext

ABI3 = "cp39-abi3-win_amd64"


def needing(*names, **options):
    return {
        "app/__init__.py": "",
        "app/_ext.pyd": ext({name: ["f" * number] for number, name in enumerate(names, 1)}, **options),
    }


@pytest.mark.parametrize(
    ("library", "expected"),
    [
        ("KERNEL32.dll", None),
        ("d3d11.dll", None),
        ("WINSPOOL.DRV", None),
        ("vcruntime140_1.dll", None),
        ("api-ms-win-crt-heap-l1-1-0.dll", None),
        ("api-ms-win-core-synch-l1-2-99.dll", None),
        ("api-ms-win-core-synch-l1-9-0.dll", "error missing-library"),
        ("zlib1.dll", "error missing-library"),
        ("sqlite3.dll", "error missing-library"),
        ("MSVCP140.dll", "error needs-redistributable"),
        ("vcomp140.dll", "error needs-redistributable"),
        ("ucrtbased.dll", "error debug-runtime"),
        ("libomp140.x86_64.dll", "error debug-runtime"),
        ("python311.dll", "error wrong-python"),
        ("nvcuda.dll", "warning needs-driver"),
        ("MFPlat.DLL", "warning optional-windows-feature"),
    ],
)
def test_what_a_clean_machine_has(project, library, expected):
    assert project.verdict(project.wheel(needing(library))) == ([f"{expected} {library}"] if expected else [])


def test_assumptions(project):
    wheel = project.wheel(needing("msvcp140.dll", "nvcuda.dll", "oracle.dll"))
    assert project.verdict(wheel, assume=["vcredist", "gpu-driver", "ORA*.dll"]) == []


def test_the_culprit_is_the_absent_file_and_not_the_one_asked_for(project):
    (finding,) = project.audit(project.wheel(app(core_dll=core_with_codec()))).findings
    assert (finding.code, finding.binary, finding.library) == ("missing-library", "app/core.dll", "codec.dll")
    assert finding.chain == ("app/_ext.pyd", "app/core.dll")
    assert (finding.source.file, finding.source.line) == ("app/__init__.py", 1)


def test_one_cause_is_reported_once_with_what_it_breaks(project):
    files = app(core_dll=core_with_codec()) | {
        f"app/sub/m{n}.pyd": pe(f"m{n}.pyd", (), {"codec.dll": ["codec"]}) for n in range(2)
    }
    (finding,) = project.audit(project.wheel(files)).findings
    assert finding.affects == ("app/_ext.pyd", "app/core.dll", "app/sub/m0.pyd", "app/sub/m1.pyd")


def test_one_scenario_does_not_hide_the_fault_of_another(project):
    files = {"app/__init__.py": "", "app/a/_ext.pyd": ext(), "app/a/core.dll": core(), "app/b/_ext.pyd": ext()}
    (finding,) = project.audit(project.wheel(files)).findings
    assert (finding.code, finding.binary) == ("unreachable-library", "app/b/_ext.pyd")


def test_a_changed_signature_is_shown_beside_the_nearest_export(project):
    project.dependency(
        {"base/__init__.py": ADDS_LIB, "base/lib/core.dll": pe("core.dll", ("?f@N@@QEBAHXZ", "?g@N@@QEAAHXZ"))}
    )
    files = {"app/__init__.py": "import base", "app/_ext.pyd": ext({"core.dll": ["?f@N@@QEAAHXZ"]})}
    (finding,) = project.audit(project.wheel(files, requires=["base"])).findings
    assert (finding.symbols, finding.provider) == (("?f@N@@QEAAHXZ",), "base 1.0")
    assert finding.details[1:] == (("wants", "N::f(void)"), ("has", "N::f(void) const"))


def test_no_limit_on_the_number_or_length_of_names(project):
    names = (*(f"f{n}" for n in range(9000)), "z" * 3000)
    files = {"app/core.dll": pe("core.dll", names, link=("-opt:icf",))}
    assert project.verdict(project.wheel(files | {"app/_ext.pyd": ext({"core.dll": ["f8999", "z" * 3000]})})) == []
    assert project.verdict(project.wheel(files | {"app/_ext.pyd": ext({"core.dll": ["z" * 2999]})})) == [
        "error missing-symbol core.dll"
    ]


@pytest.mark.parametrize(("ordinal", "expected"), [("#1", []), ("#9", ["error missing-symbol core.dll"])])
def test_ordinals(project, ordinal, expected):
    assert (
        project.verdict(project.wheel({"app/_ext.pyd": ext({"core.dll": [ordinal]}), "app/core.dll": core()}))
        == expected
    )


def test_a_forwarder_matters_only_if_it_is_imported(project):
    assert project.verdict(project.wheel(app(core_dll=core(forwards={"other": "codec.codec"})))) == []
    forwarding = pe("core.dll", forwards={"core": "codec.codec"})
    assert project.verdict(project.wheel(app(core_dll=forwarding))) == ["error missing-library codec.dll"]
    assert project.verdict(project.wheel(app(core_dll=forwarding, codec_dll=pe("codec.dll", ("x",))))) == [
        "error missing-symbol codec.dll"
    ]


def test_a_delay_load_does_not_see_the_importers_folder(project):
    files = app(core_dll=core()) | {"app/_ext.pyd": ext(delay=("core.dll",))}
    assert project.verdict(project.wheel(files)) == ["warning unreachable-library core.dll"]


def test_dependent_load_flags_replace_the_search(project):
    (finding,) = project.audit(
        project.wheel(app(core_dll=core_with_codec(load_flags=0x800), codec_dll=codec()))
    ).findings
    assert (finding.code, finding.library) == ("unreachable-library", "codec.dll")
    assert "DependentLoadFlags" in finding.message


def test_a_search_passes_over_another_architecture(project):
    assert project.verdict(project.wheel(app(core_dll=core(platform="win32")))) == ["error wrong-architecture core.dll"]
    assert project.verdict(
        project.wheel(app(ADDS_LIB + IMPORTS_EXT, core_dll=core(platform="win32"), lib__core_dll=core()))
    ) == ["warning wrong-architecture core.dll"]


@pytest.mark.parametrize("platform", ["win32", "win_arm64"])
def test_other_windows_architectures(project, platform):
    files = {
        "app/_ext.pyd": ext({"core.dll": ["core"], "vcruntime140_1.dll": ["f"]}, platform=platform),
        "app/core.dll": core(platform=platform),
    }
    assert project.verdict(project.wheel(files, tag=f"cp312-cp312-{platform}")) == [
        "error needs-redistributable vcruntime140_1.dll"
    ]


@pytest.mark.parametrize(
    ("tag", "dll", "sound"),
    [
        (ABI3, "python3.dll", True),
        ("cp312-abi3-win_amd64", "python312.dll", False),
        ("cp313-cp313t-win_amd64", "python313t.dll", True),
        ("cp313-cp313t-win_amd64", "python3.dll", False),
        ("cp313-cp313-win_amd64", "python313t.dll", False),
    ],
)
def test_the_python_that_the_tags_promise(project, tag, dll, sound):
    assert project.verdict(project.wheel(needing(python=dll), tag=tag)) == (
        [] if sound else [f"error wrong-python {dll}"]
    )


def test_an_extension_named_for_another_python(project):
    foreign = {"app/_ext.cp311-win_amd64.pyd": ext({}, python="python311.dll")}
    assert project.verdict(project.wheel(foreign)) == ["error wrong-python python311.dll"]
    assert project.verdict(project.wheel(foreign | {"app/_ext.cp312-win_amd64.pyd": ext({})})) == []


def test_a_program_gets_no_help_from_python(project):
    files = {"app-1.0.data/scripts/tool.exe": pe("tool.exe", (), {"core.dll": ["core"], "vcruntime140.dll": ["f"]})}
    assert project.verdict(project.wheel(app(core_dll=core()) | files)) == [
        "error needs-redistributable vcruntime140.dll",
        "error unreachable-library core.dll",
    ]


def test_a_dormant_dll_is_a_warning_unless_it_is_the_product(project):
    plugin = {"app/plugins/core.dll": core_with_codec()}
    assert project.verdict(project.wheel(needing() | plugin)) == ["warning missing-library codec.dll"]
    assert project.verdict(project.wheel(plugin, tag=DLLS_ONLY)) == ["error missing-library codec.dll"]
    assert project.verdict(project.wheel(plugin | {"app/bin/codec.dll": codec()}, tag=DLLS_ONLY)) == []


def test_a_dependencys_fault_counts_only_where_start_up_meets_it(project):
    project.dependency({"base/__init__.py": PRELOADS_CORE, "base/lib/core.dll": core_with_codec()})
    assert project.verdict(project.wheel(needing(), requires=["base"])) == []
    (finding,) = project.audit(
        project.wheel(needing() | {"app/__init__.py": "import base"}, requires=["base"])
    ).findings
    assert (finding.severity, finding.owner, finding.source.file) == ("error", "base 1.0", "base/__init__.py")


@pytest.mark.parametrize("damage", [None, b"MZ", codec()[:-1] + b"!"], ids=["absent", "cut", "changed"])
def test_a_damaged_neighbour(project, damage):
    files = {"base/__init__.py": ADDS_LIB, "base/lib/core.dll": core_with_codec(), "base/lib/codec.dll": codec()}
    project.dependency(files, after={"base/lib/codec.dll": damage})
    assert project.verdict(project.wheel(app("import base"), requires=["base"])) == ["error corrupt-file codec.dll"]


def test_other_files_are_checked_for_presence_and_size(project):
    wheel = project.wheel(
        needing() | {"app/a.txt": "a", "app/b.txt": "b"}, after={"app/a.txt": None, "app/b.txt": "longer"}
    )
    (finding,) = project.audit(wheel).findings
    assert finding.code == "corrupt-file"
    assert "a.txt" in finding.message and "1 other file" in finding.message


@pytest.mark.parametrize(
    ("theirs", "ours", "expected"),
    [
        ("core.dll", "core.dll", "warning name-collision core.dll"),
        ("core.dll", "core-0123abcd.dll", "warning duplicate-library core-0123abcd.dll"),
        ("libomp.dll", "libiomp5md.dll", "warning duplicate-runtime libiomp5md.dll"),
        ("msvcp140.dll", "msvcp140-0123abcd.dll", None),
    ],
)
def test_clashes_with_a_dependency(project, theirs, ours, expected):
    project.dependency(
        {
            "base/__init__.py": PRELOADS_CORE.replace("core.dll", theirs),
            f"base/lib/{theirs}": pe(theirs, ("f",), value=2),
        }
    )
    files = needing(ours) | {"app/__init__.py": "import base", f"app/{ours}": pe(ours, ("f",))}
    assert project.verdict(project.wheel(files, requires=["base"])) == list(filter(None, [expected]))


def test_a_known_dll_wins_over_the_shipped_one(project):
    wheel = project.wheel(needing("gdiplus.dll") | {"app/gdiplus.dll": pe("gdiplus.dll", ("f",))})
    assert project.verdict(wheel) == ["warning shadowed-library gdiplus.dll"]


@pytest.mark.parametrize(("runtime", "expected"), [(29, ["warning old-runtime msvcp140.dll"]), (44, [])])
def test_the_runtime_must_be_as_new_as_the_toolset(project, runtime, expected):
    files = {
        "app/_ext.pyd": with_toolset(ext({"msvcp140.dll": ["f"]}), 44),
        "app/msvcp140.dll": with_toolset(pe("msvcp140.dll", ("f",)), runtime),
    }
    assert project.verdict(project.wheel(files)) == expected


def test_file_conflicts(project):
    project.dependency({"shared/same.txt": "a", "shared/other.txt": "a"})
    wheel = project.wheel(needing() | {"shared/same.txt": "a", "shared/OTHER.txt": "b"}, requires=["base"])
    assert project.verdict(wheel) == ["warning file-conflict OTHER.txt"]


def test_a_library_from_an_undeclared_distribution(project):
    project.dependency({"base/__init__.py": ADDS_LIB, "base/lib/core.dll": core()})
    assert project.verdict(project.wheel(app("import base")), with_=["base"]) == [
        "warning undeclared-dependency core.dll"
    ]


def test_wheels_together_clash_in_either_order(project):
    for name, exports in (("one", ("core",)), ("two", ("core", "more"))):
        project.wheel(
            {f"{name}/_ext.pyd": ext({"core.dll": list(exports)}), f"{name}/core.dll": pe("core.dll", exports)},
            name=name,
        )
    project.wheel(app(), name="broken")
    _, one, two = wheelcheck.audit("dist", project.environment()).targets
    assert [finding.code for finding in one.findings] == ["name-collision"]
    assert [finding.code for finding in two.findings] == ["missing-symbol", "name-collision"]


@pytest.mark.parametrize(("layout", "sound"), [("venv", True), ("user-site", False), ("target", False)])
def test_data_files_are_under_the_prefix_only_in_a_venv(project, layout, sound):
    project.dependency({"base-1.0.data/data/Library/bin/core.dll": core()})
    init = (
        "import os, sys\nif os.path.isdir(p := os.path.join(sys.prefix, 'Library', 'bin')): os.add_dll_directory(p)\n"
    )
    assert project.audit(project.wheel(app(init), requires=["base"]), layout=layout).ok is sound


@pytest.mark.parametrize(("layout", "sound"), [("venv", True), ("user-site", True), ("target", False)])
def test_a_target_folder_runs_no_pth_file(project, layout, sound):
    project.dependency(
        {"base/__init__.py": ADDS_LIB, "base/lib/core.dll": core(), "base.pth": "# comment\nimport base\n"}
    )
    assert project.audit(project.wheel(app(), requires=["base"]), layout=layout).ok is sound


def test_a_wheel_may_hold_a_build_for_each_python(project):
    builds = {f"app/_ext.cp3{minor}-win_amd64.pyd": ext({}, python=f"python3{minor}.dll") for minor in (11, 12)}
    assert project.verdict(project.wheel(builds, tag=DLLS_ONLY), python_version="3.12") == []


def test_an_extension_for_another_system(project):
    wheel = project.wheel({"app/_ext.abi3.so": elf("_ext.abi3.so")})
    assert project.verdict(wheel) == ["error wrong-architecture _ext.abi3.so"]
