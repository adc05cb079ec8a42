"""Small PE, ELF and Mach-O binaries, built with zig and no C library. Each is built once, and kept by its recipe."""

import hashlib
import os
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

STORE = Path(os.environ.get("WHEELCHECK_TEST_BINARIES") or Path(tempfile.gettempdir(), "wheelcheck-test-binaries"))
TRIPLES = {
    "win_amd64": "x86_64-windows-gnu",
    "win32": "x86-windows-gnu",
    "win_arm64": "aarch64-windows-gnu",
    "x86_64": "x86_64-linux-gnu",
    "aarch64": "aarch64-linux-gnu",
    "i686": "x86-linux-gnu",
    "s390x": "s390x-linux-gnu",
    "mac_arm64": "aarch64-macos.11.0",
    "mac_x86_64": "x86_64-macos.11.0",
    "mac14_arm64": "aarch64-macos.14.0",
}
_MACHINES = {"win_amd64": "i386:x86-64", "win32": "i386", "win_arm64": "arm64"}
_PYTHON = ("PyModule_Create2", "PyLong_FromLong")

_MODULE = """
void *PyModule_Create2(void *, int), *PyLong_FromLong(long);
static void *answer(void *self, void *args) { return PyLong_FromLong(total()); }
static struct { const char *name; void *function; int flags; const char *doc; } methods[2] = {{"answer", answer, 4}};
static struct { __INTPTR_TYPE__ base[5]; const char *name, *doc; __INTPTR_TYPE__ size; void *methods, *rest[4]; }
    definition = {{1}, "NAME", 0, -1, methods};
void *PyInit_NAME(void) { return PyModule_Create2(&definition, 3); }
"""
_DELAY_HELPER = """
void *LoadLibraryA(const char *), *GetProcAddress(void *, const char *);
extern char __ImageBase;
void *__delayLoadHelper2(const unsigned *entry, void **slot) {
    char *base = &__ImageBase;
    long long *names = (long long *)(base + entry[4]);
    return *slot = GetProcAddress(LoadLibraryA(base + entry[1]), base + names[slot - (void **)(base + entry[3])] + 2);
}
"""
_LOAD_CONFIG = (
    "const struct { _Alignas(8) unsigned size; char gap[74]; short flags; char rest[32]; }"
    " _load_config_used = {112, {0}, %d};"
)


def zig(folder, *args):
    program = Path(find_spec("ziglang").origin).with_name("zig")
    env = os.environ | dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(STORE / "zig"))
    done = subprocess.run([program, *args], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def _kept(build):
    def cached(*args, **options):
        recipe = repr((build.__name__, args, sorted(options.items()))).encode()
        path = STORE / hashlib.sha256(Path(__file__).read_bytes().replace(b"\r", b"") + recipe).hexdigest()[:32]
        if not path.exists():
            STORE.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=STORE) as folder:
                os.replace(build(Path(folder), *args, **options), path)
        return path.read_bytes()

    return cached


def _compile(folder, platform, exports, imports, *, value=1, module=None, extra="", prefix=""):
    """Each export returns `value` plus the results of all imports, so a load that works gives a known number."""
    lines = [f'int need{n}(void) __asm__("{prefix}{name}");' for n, name in enumerate(imports)]
    lines.append(
        f"static int total(void) {{ return {' + '.join([str(value), *(f'need{n}()' for n in range(len(imports)))])}; }}"
    )
    for n, name in enumerate(exports):
        lines.append(f'int give{n}(void) __asm__("{prefix}{name}"); int give{n}(void) {{ return total(); }}')
    (folder / "code.c").write_text("\n".join((*lines, _MODULE.replace("NAME", module) if module else "", extra)))
    flags = "-O1", "-g0", "-fPIC", "-fno-stack-protector", "-fno-sanitize=all", "-fno-unwind-tables"
    zig(folder, "cc", "-target", TRIPLES[platform], *flags, "-c", "code.c", "-o", "code.o")


@_kept
def pe(
    folder, name, exports=(), needs=None, *, platform="win_amd64", python="python3.dll", delay=(), forwards=None, **more
):
    """`needs` maps each DLL to its symbols; "#7" is an ordinal. A .pyd is a module with `answer()`, an .exe a program.

    More options: value, load_flags, link (linker flags), extra (C source).
    """
    needs, module, program = dict(needs or {}), name.partition(".")[0] * name.endswith(".pyd"), name.endswith(".exe")
    imports = [symbol.replace("#", "ordinal") for symbols in needs.values() for symbol in symbols]
    extra = _DELAY_HELPER * bool(delay) + (_LOAD_CONFIG % more["load_flags"] if "load_flags" in more else "")
    extra += more.get("extra", "")
    system = ["LoadLibraryA", "GetProcAddress"] * bool(delay) + ["ExitProcess"] * program
    extra += "void ExitProcess(int); void start(void) { ExitProcess(total()); }" * program
    needs |= ({python: _PYTHON} if module else {}) | ({"kernel32.dll": system} if system else {})
    _compile(
        folder,
        platform,
        exports,
        imports,
        value=more.get("value", 1),
        module=module,
        extra=extra,
        prefix="_" * (platform == "win32"),
    )
    for number, (library, symbols) in enumerate(needs.items()):
        entries = (f"ordinal{s[1:]} @{s[1:]} NONAME" if s.startswith("#") else s for s in symbols)
        (folder / "need.def").write_text(f'LIBRARY "{library}"\nEXPORTS\n' + "\n".join(entries))
        zig(folder, "dlltool", "-m", _MACHINES[platform], "-d", "need.def", "-l", f"need{number}.lib")
    listed = [
        *exports,
        *[f"PyInit_{module}"] * bool(module),
        *(f"{old}={new}" for old, new in (forwards or {}).items()),
    ]
    (folder / "own.def").write_text("EXPORTS\n" + "\n".join(listed))
    kind = ["-entry:start", "-subsystem:console"] if program else ["-dll", "-noentry", "-def:own.def"]
    libraries = [
        *(f"need{number}.lib" for number in range(len(needs))),
        *(f"-delayload:{library}" for library in delay),
    ]
    zig(
        folder,
        "lld-link",
        *kind,
        "-safeseh:no",
        "-timestamp:0",
        *more.get("link", ()),
        "code.o",
        *libraries,
        f"-out:{name}",
    )
    return folder / name


@_kept
def elf(folder, name, exports=(), needs=None, *, platform="x86_64", rpath=None, runpath=None, version=None, **more):
    """`needs` maps each library to its symbols, which may be "name@VERSION"; None is the library of unlinked symbols.

    NAME.abi3.so is a module. More options: value, link (linker flags), extra (C source), version_script, and linked_to
    (libraries, as bytes).
    """
    needs, module = needs or {}, name.partition(".")[0] * name.endswith(".abi3.so")
    imports = [symbol.partition("@")[0] for symbols in needs.values() for symbol in symbols]
    _compile(folder, platform, exports, imports, value=more.get("value", 1), module=module, extra=more.get("extra", ""))
    flags = [*more.get("link", ()), *([] if module else ["-soname", name])]
    for number, (library, symbols) in enumerate((library, symbols) for library, symbols in needs.items() if library):
        needed_version = symbols[0].partition("@")[2] if symbols else None
        plain = tuple(symbol.partition("@")[0] for symbol in symbols)
        (folder / f"need{number}.so").write_bytes(
            elf(library, plain, platform=platform, version=needed_version or None)
        )
        flags.append(f"need{number}.so")
    for number, library in enumerate(more.get("linked_to", ())):
        (folder / f"linked{number}.so").write_bytes(library)
        flags.append(f"linked{number}.so")
    if version or "version_script" in more:
        (folder / "versions").write_text(more.get("version_script") or f"{version} {{ global: *; }};")
        flags.append("--version-script=versions")
    if rpath or runpath:
        flags += ["-rpath", rpath or runpath, "--disable-new-dtags" if rpath else "--enable-new-dtags"]
    zig(folder, "ld.lld", "-shared", "code.o", *flags, "-o", "out")
    return folder / "out"


@_kept
def macho(folder, name, exports=(), needs=None, *, platform="mac_arm64", rpaths=(), weak=(), value=1, extra=""):
    """`name` is the install name, or NAME.abi3.so for a module. `needs` maps install names to symbols.

    None is the library of flat symbols. `extra` is C source.
    """
    needs, module = needs or {}, name.partition(".")[0] * name.endswith(".abi3.so")
    _compile(
        folder,
        platform,
        exports,
        [s for symbols in needs.values() for s in symbols],
        extra=extra,
        value=value,
        module=module,
        prefix="_",
    )
    flags = ["-undefined", "dynamic_lookup", *(f"-Wl,-rpath,{path}" for path in rpaths), "-install_name", name, "-L."]
    for number, (library, symbols) in enumerate((library, symbols) for library, symbols in needs.items() if library):
        (folder / f"libneed{number}.dylib").write_bytes(macho(library, tuple(symbols), platform=platform))
        flags.append(f"-weak-lneed{number}" if library in weak else f"-lneed{number}")
    zig(folder, "cc", "-target", TRIPLES[platform], "-shared", "-s", "code.o", *flags, "-o", "out.dylib")
    return folder / "out.dylib"


def fat(*slices):
    header, body, page = bytes.fromhex("cafebabe") + len(slices).to_bytes(4), b"", 0x4000
    for data in slices:
        fields = (
            int.from_bytes(data[4:8], "little"),
            int.from_bytes(data[8:12], "little"),
            page + len(body),
            len(data),
            14,
        )
        header += b"".join(field.to_bytes(4) for field in fields)
        body += data + bytes(-len(data) % page)
    return header.ljust(page, b"\0") + body


def _optional_header(data):
    return int.from_bytes(data[0x3C:0x40], "little") + 24


def with_toolset(data, minor):
    at = _optional_header(data) + 2
    return data[:at] + bytes([14, minor]) + data[at + 2 :]


def with_signature(data):
    """A 64-bit PE file with a certificate table. Nothing checks what is in it."""
    data += bytes(-len(data) % 8)
    at, table = _optional_header(data) + 112 + 4 * 8, (64).to_bytes(4, "little") + b"\0\2\2\0" + b"S" * 56
    return data[:at] + len(data).to_bytes(4, "little") + len(table).to_bytes(4, "little") + data[at + 8 :] + table
