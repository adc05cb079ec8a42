"""What native code opens by itself: names that must stay, companions, and what a repair leaves behind."""

import re
import shlex
import shutil
from fnmatch import filter as named

import pytest

from tests.support.native import elf, macho, pe
from tests.support.wheels import IMPORTS_EXT, LINUX, MAC, app, ext, members
from wheelcheck.binary import read_binary
from wheelcheck.binary.base import BytesImage

ANSWER = "import app; print(app.answer())"
DECLARATIONS = "void *dlopen(const char *, int), *dlsym(void *, const char *); char *getenv(const char *);\n"
CALLS = 'void *library = dlopen(path, 2); return library ? ((int (*)(void))dlsym(library, "part"))() : -1;'


def opener(name, opened, more="", **options):
    """A library whose `work` returns `part()` of the library that it opens, or -1."""
    code = f'{DECLARATIONS}{more} int work(void) {{ const char *path = "{opened}"; {CALLS} }}'
    return elf(name, extra=code, **options)


def part(name, needs=None, value=7):
    return elf(name, ("part",), needs, value=value)


def package(needs, **options):
    return {"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": elf("_ext.abi3.so", (), needs, value=0, **options)}


def libraries(wheel):
    return sorted(re.sub(r"-[0-9a-f]{16}", "-HASH", name) for name in named(members(wheel), "app.libs/*"))


def advice(finding):
    return shlex.split(re.search("add `(.*?)`", finding.hint)[1])


def follow(cli, project, wheel, finding):
    """Repair again with the flags of a finding, and remove what only the build machine has."""
    done = cli("repair", "--strict", "--add-path", "build", "-w", "again", wheel, *advice(finding))
    assert done.status == 0, done.out
    shutil.rmtree(project.build)
    return next(project.root.glob("again/*.whl"))


def test_only_whole_strings_are_names():
    code = DECLARATIONS + 'const char *texts[] = {"liba.so.1", "cannot open libb.so", "%s/libc-%d.so"};'
    assert read_binary(BytesImage(elf("x.so", extra=code)))[0].opened_names == ()
    code += "void *use(int n) { return dlopen(texts[n], 2); }"
    assert read_binary(BytesImage(elf("x.so", extra=code)))[0].opened_names == ("%s/libc-%d.so", "liba.so.1")
    code = code.replace(".so.1", ".1.dylib")
    assert "liba.1.dylib" in read_binary(BytesImage(macho("x.dylib", extra=code)))[0].opened_names


def test_a_library_that_is_linked_and_opened_keeps_its_name(project, linux):
    project.built({"libshape.so.1": part("libshape.so.1"), "libtext.so.1": opener("libtext.so.1", "libshape.so.1")})
    wheel = project.wheel(package({"libshape.so.1": ["part"], "libtext.so.1": ["work"]}), tag=LINUX)
    target = project.repair(wheel)
    assert target.findings == ()
    assert libraries(target.repair.output) == ["app.libs/libshape.so.1", "app.libs/libtext-HASH.so.1"]
    assert linux.run([target.repair.output], ANSWER) == (True, "14")


def test_a_library_that_is_left_behind_can_be_included(project, linux, cli):
    kernels = part("libkernels.so.1", {"libdeep.so": ["deep"]})
    codec = opener("libcodec.so.1", "libkernels.so.1", runpath="$ORIGIN")
    project.built({"libcodec.so.1": codec, "libkernels.so.1": kernels, "libdeep.so": elf("libdeep.so", ("deep",))})
    wheel = project.wheel(package({"libcodec.so.1": ["work"]}), tag=LINUX)
    target = project.repair(wheel)
    (finding,) = target.findings
    assert (finding.severity, finding.code, finding.library) == ("warning", "left-behind", "libkernels.so.1")
    assert linux.run([target.repair.output], ANSWER) == (True, "-1")
    assert linux.run([follow(cli, project, wheel, finding)], ANSWER) == (True, "8")


def test_a_name_that_leads_nowhere_is_no_warning(project):
    project.built({"libcodec.so.1": opener("libcodec.so.1", "libelsewhere.so.1", 'char *p = "/usr/share/locale";')})
    assert project.repair(project.wheel(package({"libcodec.so.1": ["work"]}), tag=LINUX)).findings == ()


def test_a_plugin_folder_is_shipped_and_its_variable_set(project, linux, cli):
    code = DECLARATIONS + "int sprintf(char *, const char *, ...); int base(void) { return 30; }"
    code += 'int work(void) { char path[999], *chosen = getenv("CLIENT_PLUGIN_DIR");'
    code += f'sprintf(path, "%s/%s.so", chosen ? chosen : "{project.build}/plugin", "password"); {CALLS} }}'
    plugin = part("password.so", {"libclient.so.3": ["base"]})
    project.built({"libclient.so.3": elf("libclient.so.3", extra=code), "plugin/password.so": plugin})
    wheel = project.wheel(package({"libclient.so.3": ["work"]}), tag=LINUX)
    (finding,) = project.repair(wheel).findings
    assert finding.library == str(project.build / "plugin")
    result = follow(cli, project, wheel, finding)
    assert linux.run([result], ANSWER) == (True, "37")
    assert linux.run([result], "import os; os.environ['CLIENT_PLUGIN_DIR'] = '/mine'\n" + ANSWER) == (True, "-1")


def test_data_is_left_behind_unless_it_is_a_strangers(project):
    for name in ("geodesy", "locale"):
        (project.build / "share" / name).mkdir(parents=True)
        (project.build / "share" / name / "table").write_text("1")
    code = f'const char *folders[] = {{"{project.build}/share/geodesy", "{project.build}/share/locale"}};'
    project.built({"libgeodesy.so.2": elf("libgeodesy.so.2", ("work",), extra=code)})
    (finding,) = project.repair(project.wheel(package({"libgeodesy.so.2": ["work"]}), tag=LINUX)).findings
    assert advice(finding) == ["--include-data", f"{project.build}/share/geodesy=app.libs/geodesy/geodesy"]


@pytest.mark.parametrize(("requires", "expected"), [([], ["left-behind"]), (["certifi"], [])])
def test_libcurl_needs_certificates(project, requires, expected):
    code = f'const char *bundle = "{project.build}/ca-bundle.crt";'
    project.built({"libcurl.so.4": elf("libcurl.so.4", ("work",), extra=code), "ca-bundle.crt": b"x"})
    project.dependency({"certifi.py": ""}, "certifi", tag="py3-none-any")
    wheel = project.wheel(package({"libcurl.so.4": ["work"]}), tag=LINUX, requires=requires)
    assert [finding.code for finding in project.repair(wheel).findings] == expected


def test_a_required_companion_is_vendored_or_the_repair_refused(project, linux):
    builtins = "libnvrtc-builtins.so.12.4"
    project.built({"libnvrtc.so.12": opener("libnvrtc.so.12", builtins)})
    wheel = project.wheel(package({"libnvrtc.so.12": ["work"]}), tag=LINUX)
    refused = project.repair(wheel)
    assert not refused.ok and f"no usable {builtins}" in refused.findings[0].hint
    assert project.repair(wheel, exclude=[builtins]).ok
    project.built({builtins: part(builtins)})
    assert linux.run([project.repaired(wheel)], ANSWER) == (True, "7")


@pytest.mark.parametrize(
    ("shipped", "assume", "expected"),
    [
        ([], [], ["error missing-library libmkl_def.so.2"]),
        (["libmkl_avx2.so.2"], [], ["warning missing-library libmkl_def.so.2"]),
        (["libmkl_def.so.2"], [], []),
        ([], ["libmkl_*"], []),
        (["libmkl_def-0a1b2c3d.so.2"], [], ["warning missing-library libmkl_def.so.2"]),
    ],
)
def test_the_audit_knows_companions_and_renamed_files(project, shipped, assume, expected):
    core = "libmkl_core-0a1b2c3d.so.2"
    files = package({core: ["work"]}, runpath="$ORIGIN") | {f"app/{name}": part(name) for name in shipped}
    files[f"app/{core}"] = opener(core, "libmkl_def.so.2", 'char *a = "libmkl_avx2.so.2", *b = "libmkl_core.so.2";')
    assert project.verdict(project.wheel(files, tag=LINUX), assume=assume) == expected


def test_on_windows_an_opened_plugin_meets_the_vendored_copy(project, windows):
    code = "void *LoadLibraryW(const void *), *GetProcAddress(void *, const char *);"
    code += 'int work(void) { return ((int (*)(void))GetProcAddress(LoadLibraryW(L"kernel.dll"), "part"))(); }'
    needs = {"kernel32.dll": ["LoadLibraryW", "GetProcAddress"]}
    core = pe(
        "core.dll", (), needs, extra=code + "int base(void) { return 40; }", link=("-export:work", "-export:base")
    )
    project.built({"core.dll": core, "kernel.dll": pe("kernel.dll", ("part",), {"core.dll": ["base"]})})
    wheel = project.wheel(app() | {"app/_ext.pyd": ext({"core.dll": ["work"]})})
    assert [finding.library for finding in project.repair(wheel).findings] == ["kernel.dll"]
    result = project.repaired(wheel, include=["kern*.dll"])
    assert libraries(result) == ["app.libs/core-HASH.dll", "app.libs/kernel.dll"]
    assert windows.run([result], ANSWER) == (True, "42")


def test_on_macos_the_opener_gets_an_rpath(project):
    code = DECLARATIONS + 'void *use(void) { return dlopen("libpart.dylib", 2); }'
    core = macho("@rpath/libcore.dylib", ("core",), extra=code)
    project.built({"libcore.dylib": core, "libpart.dylib": macho("@rpath/libpart.dylib", ("part",))})
    extension = macho("_ext.abi3.so", (), {"@rpath/libcore.dylib": ["core"]})
    wheel = project.wheel({"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": extension}, tag=MAC)
    shipped = members(project.repaired(wheel, include=["libpart.dylib"]))
    (vendored,) = named(shipped, "app.libs/libcore-*")
    assert "app.libs/libpart.dylib" in shipped
    assert read_binary(BytesImage(shipped[vendored]))[0].run_paths == ("@loader_path",)


def test_a_companion_that_is_also_linked_keeps_its_name(project, linux):
    # cuDNN holds the names of its parts without their version.
    code = DECLARATIONS + 'int sprintf(char *, const char *, ...); char *volatile name = "libcudnn_ops.so";'
    code += f'int work(void) {{ char path[99]; sprintf(path, "%s.9", name); {CALLS} }}'
    project.built({"libcudnn.so.9": elf("libcudnn.so.9", extra=code), "libcudnn_ops.so.9": part("libcudnn_ops.so.9")})
    wheel = project.wheel(package({"libcudnn.so.9": ["work"], "libcudnn_ops.so.9": ["part"]}), tag=LINUX)
    assert linux.run([project.repaired(wheel)], ANSWER) == (True, "14")
