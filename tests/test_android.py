"""Audits and repairs of wheels for Android. No real loader judges these: they follow bionic's source."""

import io

import pytest
from elftools.elf.elffile import ELFFile

from tests.support.native import elf
from tests.support.wheels import IMPORTS_EXT, members

TAG = "cp313-cp313-android_24_arm64_v8a"
PYTHON = {"libpython3.13.so": []}
CORE = {"libcore.so": ["core"]}
WRITABLE_CODE = r'__asm__(".section .patched,\"awx\"\n.long 0\n.text");'
NOTE_OF_LEVEL_28 = """
__attribute__((section(".note.android.ident"), aligned(4), used))
static const struct { int sizes[3]; char owner[8]; int level; } note = {{8, 4, 1}, "Android", 28};
"""


def ext(needs=None, python=PYTHON, platform="aarch64", **options):
    return elf("_ext.abi3.so", (), {**python, **(needs or {})}, platform=platform, **options)


def core(needs=None, platform="aarch64", **options):
    return elf("libcore.so", ("core",), needs, platform=platform, **options)


def codec():
    return elf("libcodec.so", ("codec",), platform="aarch64")


def app(extension, **libraries):
    files = {f"app/{name}.so": data for name, data in libraries.items()}
    return {"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": extension, **files}


SOUND = {
    "C library": lambda: app(ext({"libc.so": ["getifaddrs@LIBC_N"]})),
    "libm through Python": lambda: app(ext({None: ["cbrt"]})),
    "public libraries": lambda: app(ext({"liblog.so": ["__android_log_print"], "libvulkan.so": ["vkCreateInstance"]})),
    "Python's OpenSSL": lambda: app(ext({"libssl_python.so": ["SSL_new", "EVP_sha256"]})),
    "run path": lambda: app(ext(CORE, runpath="${ORIGIN}"), libcore=core()),
}
BROKEN = {
    "RPATH": (lambda: app(ext(CORE, rpath="$ORIGIN"), libcore=core()), "unreachable-library", "ignores DT_RPATH"),
    "not inherited": (
        lambda: app(ext(CORE, runpath="$ORIGIN"), libcore=core({"libcodec.so": ["codec"]}), libcodec=codec()),
        "unreachable-library",
        "only the direct needs",
    ),
    "private library": (lambda: app(ext({"libssl.so": ["SSL_new"]})), "missing-library", "private"),
    "libc++": (lambda: app(ext({"libc++_shared.so": ["_Znwm"]})), "missing-library", "compiler"),
    "glibc": (lambda: app(ext({"libc.so.6": ["puts"]})), "missing-library", "NDK"),
    "later function": (lambda: app(ext({"libc.so": ["getrandom"]})), "platform-too-new", "API level 28 for getrandom"),
    "later function with an old version": (
        lambda: app(ext({"libc.so": ["getrandom@LIBC"]})),
        "platform-too-new",
        "android_28_arm64_v8a",
    ),
    "later library": (lambda: app(ext({"libaaudio.so": ["AAudio_any"]})), "platform-too-new", "26 for libaaudio.so"),
    "thread-local storage": (
        lambda: app(ext(extra="_Thread_local int count; int *where(void) { return &count; }")),
        "platform-too-new",
        "API level 29",
    ),
    "RELR": (lambda: app(ext(link=("--pack-dyn-relocs=relr",))), "platform-too-new", "API level 30"),
    "function of glibc": (lambda: app(ext({None: ["__errno_location"]})), "missing-symbol", "__errno_location"),
    "data behind compressed relocations": (
        lambda: app(ext(extra="extern int gone; int *where = &gone;", link=("--pack-dyn-relocs=android",))),
        "missing-symbol",
        "gone",
    ),
    "Python is not linked": (lambda: app(ext(python={})), "missing-symbol", "libpython3.X.so"),
    "another Python": (lambda: app(ext(python={"libpython3.14.so": []})), "wrong-python", "libpython3.13.so"),
    "writable code": (lambda: app(ext(extra=WRITABLE_CODE)), "loader-rejects", "writable and executable"),
    "text relocations": (
        lambda: app(ext(extra='__asm__(".text\\n.quad PyLong_FromLong");', link=("-z", "notext"))),
        "loader-rejects",
        "text relocations",
    ),
    "no section headers": (lambda: app(ext()[:60] + bytes(4) + ext()[64:]), "loader-rejects", "section headers"),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound(project, name):
    assert project.verdict(project.wheel(SOUND[name](), tag=TAG)) == []


@pytest.mark.parametrize("name", BROKEN)
def test_broken(project, name):
    files, code, words = BROKEN[name]
    (finding,) = [f for f in project.audit(project.wheel(files(), tag=TAG)).findings if f.severity == "error"]
    assert finding.code == code
    assert words in f"{finding.message} {finding.hint} {finding.details}"


def test_a_run_path_needs_level_24(project):
    wheel = project.wheel(SOUND["run path"](), tag="cp313-cp313-android_21_arm64_v8a")
    (finding,) = project.audit(wheel).findings
    assert finding.code == "platform-too-new" and "24 for DT_RUNPATH" in finding.message


def test_a_later_tag_promises_more(project):
    files = app(ext({"libc.so": ["getrandom"], "libaaudio.so": ["AAudio_any"]}))
    report = project.audit(project.wheel(files, tag="cp313-cp313-android_29_arm64_v8a"))
    assert (report.findings, report.requires.system) == ((), "Android API 28")


def test_a_build_for_a_later_level_matters_only_where_symbols_are_not_checked(project):
    assert project.verdict(project.wheel(app(ext(extra=NOTE_OF_LEVEL_28)), tag=TAG)) == []
    files = app(ext({"libandroid.so": ["ATrace_any"]}, extra=NOTE_OF_LEVEL_28))
    assert project.verdict(project.wheel(files, tag=TAG)) == ["warning platform-too-new libandroid.so"]


def test_the_stable_abi_has_a_library_of_its_own(project):
    tag = "cp310-abi3-android_24_arm64_v8a"
    assert project.verdict(project.wheel(app(ext(python={"libpython3.so": []})), tag=tag)) == []
    for version in ("3.13", "3.14"):
        wheel = project.wheel(app(ext()), tag=tag)
        assert project.verdict(wheel, python_version=version) == ["error wrong-python libpython3.13.so"]


@pytest.mark.parametrize(("link", "codes"), [((), ["missing-symbol"]), (("-z", "global"), [])])
def test_only_the_linker_flag_makes_a_library_global(project, link, codes):
    preload = "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/libcore.so', ctypes.RTLD_GLOBAL)\n"
    files = app(ext({None: ["core"]}), libcore=core(link=link)) | {"app/__init__.py": preload + IMPORTS_EXT}
    assert [finding.code for finding in project.audit(project.wheel(files, tag=TAG)).findings] == codes


def test_page_size(project):
    for size, verdict in ((4096, ["warning page-size None"]), (16384, [])):
        assert project.verdict(project.wheel(app(ext(link=("-z", f"max-page-size={size}"))), tag=TAG)) == verdict


def test_python_code_sees_android(project):
    code = """
import platform, sys
if (sys.platform, platform.system()) == ("android", "Android") and hasattr(sys, "getandroidapilevel"):
    from . import _ext
"""
    files = app(ext(CORE)) | {"app/__init__.py": code}
    assert project.verdict(project.wheel(files, tag=TAG)) == ["error missing-library libcore.so"]


@pytest.mark.parametrize("run_path", [{}, {"rpath": "/build/lib"}])
def test_a_repair_keeps_to_bionics_rules(project, run_path):
    options = {"platform": "x86_64", "link": ("-z", "max-page-size=16384")}
    project.built({"libcore.so": core(**options)})
    wheel = project.wheel(app(ext(CORE, **run_path, **options)), tag="cp313-cp313-android_24_x86_64")
    repaired = project.repaired(wheel, add_path=[], ldpaths=str(project.build))
    assert repaired.name == wheel.name and project.verdict(repaired) == []

    file = ELFFile(io.BytesIO(members(repaired)["app/_ext.abi3.so"]))
    section, (segment,) = file.get_section_by_name(".dynamic"), file.iter_segments("PT_DYNAMIC")
    assert [tag.runpath for tag in section.iter_tags("DT_RUNPATH")] == ["$ORIGIN/../app.libs"]
    assert not list(section.iter_tags("DT_RPATH"))
    assert "libpython3.13.so" in [tag.needed for tag in section.iter_tags("DT_NEEDED")]
    assert all(load["p_align"] >= 16384 for load in file.iter_segments("PT_LOAD"))
    # bionic reads the section too, and refuses a file in which the two differ.
    assert (section["sh_offset"], section["sh_size"]) == (segment["p_offset"], segment["p_filesz"])


def test_vendoring_needs_level_24(project, cli):
    project.built({"libcore.so": core()})
    wheel = project.wheel(app(ext(CORE)), tag="cp313-cp313-android_21_arm64_v8a")
    done = cli("repair", wheel, "--add-path", project.build)
    assert done.status == 1 and "android_24_arm64_v8a" in done.out
    assert project.repaired(wheel, plat="android_24_arm64_v8a").name == f"app-1.0-{TAG}.whl"
    assert cli("repair", wheel, "--plat", "android_24_x86_64").status == 2


def test_a_library_for_linux_is_not_vendored(project, cli):
    project.built({"libcore.so": core({"libc.so.6": ["puts"]})})
    done = cli("repair", project.wheel(app(ext(CORE)), tag=TAG), "--add-path", project.build)
    assert done.status == 1 and "built for Linux" in " ".join(done.out.split())
