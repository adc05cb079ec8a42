"""What the C libraries, dyld and the hardware ask of a binary, and what runtimes do to their neighbours."""

import struct
import sys

import pytest

from tests.support.native import elf, fat, macho, pe, with_toolset
from tests.support.wheels import IMPORTS_EXT, LINUX, MAC
from wheelcheck.binary.symbols import demangle

MUSL = "cp39-abi3-musllinux_1_2_x86_64"
NEW_CXX, OLD_CXX = "_ZSt28__throw_bad_array_new_lengthv", "_ZSt17__throw_bad_allocv"


def package(data, **more):
    return {"app/__init__.py": IMPORTS_EXT, "app/_ext.abi3.so": data} | {
        f"app/{name}.so": b for name, b in more.items()
    }


def judged(project, files, tag=LINUX, **options):
    return project.audit(project.wheel(files, tag=tag), **options).findings


def codes(project, files, tag=LINUX, **options):
    return [f"{finding.severity} {finding.code}" for finding in judged(project, files, tag, **options)]


def tls(size, name="get"):
    block = f'static __thread char block[{size}] __attribute__((tls_model("initial-exec")));'
    return f"{block} char *{name}(void) {{ return block; }}"


def misaligned(data):
    """The last segment starts 8 bytes later in the file, and at the same address."""
    rows = (64 + 56 * number for number in range(struct.unpack_from("<H", data, 56)[0]))
    at = [row for row in rows if data[row : row + 4] == b"\1\0\0\0"][-1] + 8
    return data[:at] + struct.pack("<Q", struct.unpack_from("<Q", data, at)[0] + 8) + data[at + 8 :]


def needing_core(**options):
    extension = elf("_ext.abi3.so", (), {"libcore.so": ["core"]}, rpath="$ORIGIN")
    return package(extension, libcore=elf("libcore.so", ("core",), **options))


POINTER = "static int cell; int *pointer = &cell;"
GLIBC_CASES = {
    "nodlopen": (lambda: needing_core(link=("-z", "nodlopen")), "loader-rejects", "cannot be dlopen"),
    "much TLS": (lambda: needing_core(extra=tls(4000)), "loader-rejects", "static TLS"),
    "little TLS": (lambda: needing_core(extra=tls(1000)), None, ""),
    "TLS adds up": (
        lambda: (
            needing_core(extra=tls(1000))
            | package(elf("_ext.abi3.so", (), {"libcore.so": ["core"]}, rpath="$ORIGIN", extra=tls(1000, "other")))
        ),
        "loader-rejects",
        "static TLS",
    ),
    "filter": (lambda: needing_core(link=("--filter=libreal.so",)), "missing-library", "libreal.so"),
    "misaligned": (lambda: package(misaligned(elf("_ext.abi3.so"))), "loader-rejects", "aligned"),
    "unused symbol": (lambda: package(elf("_ext.abi3.so", link=("--undefined=absent",))), None, ""),
    "reserved name": (lambda: package(elf("_ext.abi3.so", (), {None: ["__kmpc_fork"]})), "missing-symbol", "__kmpc"),
}


@pytest.mark.parametrize("name", GLIBC_CASES)
def test_the_audit_agrees_with_glibc(project, linux, name):
    build, code, words = GLIBC_CASES[name]
    assert codes(project, build()) == ([f"error {code}"] if code else [])
    loaded, output = linux.run([project.wheel(build(), tag=LINUX)], "import app")
    assert loaded == (code is None) and words in output


def test_packed_relocations(project):
    packed = {"link": ("--pack-dyn-relocs=relr",), "extra": POINTER}
    undeclared = package(elf("_ext.abi3.so", (), {"libc.so.6": ["getpid@GLIBC_2.2.5"]}, **packed))
    assert codes(project, undeclared, "cp39-abi3-manylinux_2_36_x86_64") == ["error loader-rejects"]
    assert codes(project, needing_core(**packed), "cp39-abi3-manylinux_2_36_x86_64") == []
    assert "manylinux_2_36_x86_64" in judged(project, needing_core(**packed))[0].hint


@pytest.mark.parametrize(
    ("library", "symbol", "glibc", "true_tag"),
    [
        ("libstdc++.so.6", NEW_CXX, 28, "manylinux_2_34"),
        ("libstdc++.so.6", NEW_CXX, 34, None),
        ("libstdc++.so.6", OLD_CXX, 17, None),
        ("libc.so.6", "memfd_create", 17, "manylinux_2_27"),
        ("libz.so.1", "uncompress2", 28, "manylinux_2_34"),
    ],
)
def test_a_symbol_without_a_version_counts_from_its_first_release(project, library, symbol, glibc, true_tag):
    findings = judged(
        project, package(elf("_ext.abi3.so", (), {library: [symbol]})), f"cp39-abi3-manylinux_2_{glibc}_x86_64"
    )
    assert [(f.code, f.symbols, true_tag in f.hint) for f in findings] == [
        ("platform-too-new", (symbol,), True)
    ] * bool(true_tag)


def test_a_dependency_may_define_what_the_oldest_libstdcxx_lacks(project):
    project.dependency({"app/libshim.so": elf("libshim.so", (NEW_CXX,))}, tag=LINUX)
    needs = {"libshim.so": [NEW_CXX], "libstdc++.so.6": [OLD_CXX]}
    wheel = project.wheel(package(elf("_ext.abi3.so", (), needs, rpath="$ORIGIN")), tag=LINUX, requires=["base"])
    assert project.verdict(wheel) == [] and project.audit(wheel).requires.floors[0].version < (2, 28)
    assert project.verdict(wheel, no_deps=True) == ["error missing-library libshim.so"]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("__ZN2at3addEi", "at::add(...)"),
        ("_ZN2at4sizeE", "at::size"),
        ("?add@at@@YAHH@Z", "at::add(...)"),
        ("_ZN2atC1Ev", None),
    ],
)
def test_names_without_a_demangler(monkeypatch, symbol, name):
    monkeypatch.setitem(sys.modules, "pycxxfilt", None)
    monkeypatch.setitem(sys.modules, "pydemumble", None)
    assert demangle(symbol) == (name or symbol)


def test_musl_has_its_own_symbols_and_rules(project):
    def needing(symbol):
        return package(elf("_ext.abi3.so", (), {"libc.musl-x86_64.so.1": [symbol]}))

    assert codes(project, needing("strlcpy"), MUSL) == codes(project, needing("open64"), MUSL) == []
    assert "musl lacks" in judged(project, needing("__memcpy_chk"), MUSL)[0].message
    assert codes(project, needing_core(extra=tls(1000)), MUSL) == ["error loader-rejects"]
    both = "cp39-abi3-manylinux_2_17_x86_64.musllinux_1_2_x86_64"
    assert [(f.code, "for glibc" in f.hint) for f in judged(project, needing("open64"), both)] == [
        ("missing-library", True)
    ]
    assert codes(project, package(elf("_ext.abi3.so", (), {None: ["backtrace"]})), both) == ["error missing-symbol"]


@pytest.mark.parametrize(("page", "says"), [(4096, "4K"), (16384, "16K"), (65536, None)])
def test_page_size(project, page, says):
    files = package(elf("_ext.abi3.so", platform="aarch64", link=("-z", f"max-page-size={page}")))
    findings = judged(project, files, "cp39-abi3-manylinux_2_28_aarch64")
    assert [(f.code, f.message.split()[-1]) for f in findings] == [("page-size", says)] * bool(says)


def noted(kind, level):
    """Linkers drop the properties that they do not know, so the note has another name until it is linked."""
    words = f"4, 16, 5, 0x554e47, {kind}, 4, {1 << level - 1}, 0"
    return f'__asm__(".pushsection .note.level, \\"a\\", @note; .balign 8; .long {words}; .popsection");'


NEEDED, USED = 0xC0008002, 0xC0010002
CPUID = 'void probe(void) { __asm__ volatile("mov $7, %%eax; cpuid" ::: "eax", "ebx", "ecx", "edx"); }'


@pytest.mark.parametrize(
    ("source", "level"),
    [
        (noted(NEEDED, 2), "v2"),
        (noted(NEEDED, 3) + CPUID, "v3"),
        (noted(USED, 4), "v4"),
        (noted(USED, 4) + CPUID, None),
        (noted(USED, 4) + "void CpuInfo(void); void ask(void) { CpuInfo(); }", None),
        (noted(USED, 2), None),
    ],
    ids=range(6),
)
def test_x86_64_level(project, source, level):
    findings = [f for f in judged(project, package(elf("_ext.abi3.so", extra=source))) if f.code == "needs-cpu-feature"]
    assert [f"x86-64-{level}" in f.message for f in findings] == [True] * bool(level)


def mac(needs=None, **options):
    return macho("_ext.abi3.so", (), needs, **({"platform": "mac_x86_64"} | options))


INTEL = "cp39-abi3-macosx_11_0_x86_64"
CURL, UNKNOWN = "/usr/lib/libcurl.4.dylib", "/System/Library/Frameworks/Metal.framework/Versions/A/Metal"


@pytest.mark.parametrize(
    ("linked", "symbol", "expected"),
    [
        (CURL, "curl_easy_init", None),
        (CURL, "kqueue", None),
        (CURL, "solver_table", "error missing-symbol"),
        (CURL, "epoll_wait", "error missing-symbol"),
        (CURL, "inflate", "warning unproven"),
        (UNKNOWN, "solver_table", "error missing-symbol"),
        (UNKNOWN, "GetMacOSStatusErrorString", "warning unproven"),
        (CURL, "GetMacOSStatusErrorString", "error missing-symbol"),
        (CURL, "CGPDFDictionaryApplyFunction", "warning unproven"),
        (UNKNOWN, "_ZN6solver5tableEv", "error missing-symbol"),
    ],
)
def test_flat_symbols_beside_system_libraries(project, linked, symbol, expected):
    assert codes(project, package(mac({linked: ["any"], None: [symbol]})), INTEL) == [expected] * bool(expected)


def built_for(data, system=1, oldest=(11, 0), sdk=(14, 0)):
    at = data.index(struct.pack("<I", 0x32) + struct.pack("<I", 32)) + 8
    return (
        data[:at]
        + struct.pack("<3I", system, *(major << 16 | minor << 8 for major, minor in (oldest, sdk)))
        + data[at + 12 :]
    )


def without(data, command, size):
    """The command becomes one that dyld passes over."""
    return data.replace(struct.pack("<2I", command, size), struct.pack("<2I", 0x31, size), 1)


def test_libcxx_symbols_by_first_release(project):
    files = package(mac({"/usr/lib/libc++.1.dylib": ["_ZNSt3__122__libcpp_verbose_abortEPKcz"]}))
    (finding,) = judged(project, files, INTEL)
    assert (finding.severity, finding.code) == ("error", "platform-too-new")
    assert "macOS 13.3" in finding.message and "macosx_14_0_x86_64" in finding.hint
    assert codes(project, files, "cp39-abi3-macosx_14_0_x86_64") == []


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("12_0", ["warning platform-too-new"]),
        ("12_1", ["error platform-too-new", "error uninstallable"]),
        ("12_3", ["error uninstallable"]),
    ],
)
def test_minor_versions_of_macos(project, tag, expected):
    files = package(built_for(mac(), oldest=(12, 3)))
    assert codes(project, files, f"cp39-abi3-macosx_{tag}_x86_64") == expected


TWO = {"/usr/lib/libz.1.dylib": ["a"], "/usr/lib/libZ.1.dylib": ["b"]}


@pytest.mark.parametrize(
    ("spoil", "lenient", "strict"),
    [
        (lambda: without(mac(), 0x1B, 24), (11, 3), (12, 0)),
        (lambda: without(mac(), 0xC, 56), (15, 2), (15, 4)),
        (lambda: mac(TWO).replace(b"libZ", b"libz"), (14, 5), (15, 0)),
    ],
)
def test_dyld_refuses_by_the_sdk(project, spoil, lenient, strict):
    assert codes(project, package(built_for(spoil(), sdk=lenient)), INTEL) == []
    assert codes(project, package(built_for(spoil(), sdk=strict)), INTEL) == ["error loader-rejects"]


def test_a_misaligned_string_table(project):
    data = built_for(mac(platform="mac_arm64"), sdk=(27, 0))
    at = data.index(struct.pack("<2I", 2, 24)) + 16
    moved = data[:at] + struct.pack("<I", struct.unpack_from("<I", data, at)[0] // 8 * 8 - 4) + data[at + 4 :]
    assert "8-byte aligned" in judged(project, package(moved), MAC)[0].message


def test_another_apple_system(project):
    (finding,) = judged(project, package(built_for(mac(), system=2)), INTEL)
    assert finding.code == "wrong-architecture" and "iOS" in finding.message


def test_only_older_binaries_fall_back_on_usr_lib(project):
    data = mac({"@rpath/libz.1.dylib": ["inflate"]})
    assert codes(project, package(built_for(data, sdk=(13, 1))), INTEL) == ["warning missing-library"]
    assert codes(project, package(built_for(data, sdk=(14, 0))), INTEL) == ["error missing-library"]


def test_a_bare_name_matches_a_loaded_image(project):
    load = "import ctypes, os\n{}ctypes.CDLL('libcore.dylib')\n"
    first = "ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libcore.dylib'))\n"
    files = {"app/libcore.dylib": macho("@rpath/libcore.dylib", ("core",))}
    assert codes(project, files | {"app/__init__.py": load.format(first)}, MAC) == []
    assert codes(project, files | {"app/__init__.py": load.format("")}, MAC) == ["error unreachable-library"]


@pytest.mark.parametrize(("intel_too", "slices"), [(False, "arm64"), (True, "x86_64 and arm64")])
def test_a_finding_says_which_slice(project, intel_too, slices):
    needs = {None: ["solver_table"]}
    files = package(fat(mac(needs if intel_too else None), mac(needs, platform="mac_arm64")))
    (finding,) = judged(project, files, "cp39-abi3-macosx_11_0_universal2")
    assert dict(finding.details)["slice"] == slices


@pytest.mark.parametrize(
    ("name", "minor", "warns"),
    [("msvcp140.dll", 28, True), ("msvcp140.dll", 40, False), ("msvcp140-0123abcd.dll", 28, False)],
)
def test_an_old_cxx_runtime_under_its_plain_name(project, name, minor, warns):
    files = {"_ext.pyd": pe("_ext.pyd", (), {name: ["f"]}), name: with_toolset(pe(name, ("f",)), minor)}
    assert codes(project, files, "cp39-abi3-win_amd64") == ["warning old-runtime"] * warns


def test_openmp_runtimes_of_dependencies_and_companions(project):
    def with_runtime(name, runtime):
        extension = elf("_ext.abi3.so", (), {runtime: ["omp"]}, rpath="$ORIGIN")
        return {
            f"{name}/__init__.py": IMPORTS_EXT,
            f"{name}/_ext.abi3.so": extension,
            f"{name}/{runtime}": elf(runtime, ("omp",)),
        }

    for name, runtime in (("first", "libomp.so"), ("second", "libiomp5.so"), ("third", "libomp.so")):
        project.dependency(with_runtime(name, runtime), name, LINUX)

    def importing(*names, **options):
        files = package(elf("_ext.abi3.so")) | {"app/__init__.py": f"import {', '.join(names)}\n"}
        return [f.code for f in project.audit(project.wheel(files, tag=LINUX, requires=names), **options).findings]

    assert importing("first", "second") == importing("first", with_=["second"]) == ["duplicate-runtime"]
    assert importing("first") == importing("first", "third") == importing("first", with_=["third"]) == []
