"""Build the sample wheels from src/, on any system. It needs the `ziglang` and `wheel` packages."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# MSVC's names for `int framework::Node::hooks()`, before and after it became const.
HOOKS, HOOKS_CONST = "?hooks@Node@framework@@QEAAHXZ", "?hooks@Node@framework@@QEBAHXZ"
USES_NATIVE = "from ._native import answer\n"
ADDS_LIB = 'import os\n\nos.add_dll_directory(os.path.join(os.path.dirname(__file__), "lib"))\n'
ADDS_LIBRARY_BIN = """\
import os
import sys

for folder in (os.path.join(sys.exec_prefix, "Library", "bin"), os.path.join(os.path.dirname(__file__), "lib")):
    if os.path.isdir(folder):
        os.add_dll_directory(folder)

"""
SOLVER_FOR_UNIX = 'int atoi(const char *), solve(void) __asm__("solve");\nint solve(void) { return atoi("42"); }\n'
PRELOADS = 'import ctypes\nimport os\n\nctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "codec.dll"))\n'


def link(
    source: str, name: str, export: str | None = None, needs: tuple[str, str] | None = None, arm: bool = False
) -> bytes:
    imports = {needs[0]: [needs[1]]} if needs else {}
    imports |= {} if export else {"python3.dll": ["PyModule_Create2", "PyLong_FromLong"]}
    with tempfile.TemporaryDirectory() as folder:

        def zig(*args: str) -> None:
            subprocess.run([sys.executable, "-m", "ziglang", *args], cwd=folder, check=True)

        macros = [
            f'-D{macro}="{text}"' for macro, text in (("EXPORTED", export), ("IMPORTED", needs and needs[1])) if text
        ]
        zig(
            "cc",
            "-target",
            "aarch64-windows-gnu" if arm else "x86_64-windows-gnu",
            "-O2",
            "-g0",
            *macros,
            "-c",
            str(HERE / "src" / source),
            "-o",
            "code.o",
        )
        for dll, symbols in imports.items():
            Path(folder, "imports.def").write_text("\n".join([f"LIBRARY {dll}", "EXPORTS", *symbols]))
            zig("dlltool", "-m", "arm64" if arm else "i386:x86-64", "-d", "imports.def", "-l", f"{dll}.lib")
        exports = [f"-export:{export}"] if export else []
        zig(
            "lld-link",
            "-dll",
            "-noentry",
            "-timestamp:0",
            *exports,
            "code.o",
            *(f"{dll}.lib" for dll in imports),
            f"-out:{name}",
        )
        return Path(folder, name).read_bytes()


def link_for_unix(triple: str) -> bytes:
    """The extension, with the library inside it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "solver.c").write_text(SOLVER_FOR_UNIX)
        flags = ["-shared", "-s", "-O2", "-fno-builtin", '-DIMPORTED="solve"', "-D__declspec(x)="]
        flags += ["-undefined", "dynamic_lookup", "-install_name", "_native.so"] if "macos" in triple else []
        command = ["cc", "-target", triple, *flags, str(HERE / "src/extension.c"), "solver.c", "-o", "_native.so"]
        subprocess.run([sys.executable, "-m", "ziglang", *command], cwd=folder, check=True)
        return Path(folder, "_native.so").read_bytes()


def pack(
    where: str, name: str, files: dict[str, bytes | str], version: str = "1.0", requires: str = "", tag: str = ""
) -> None:
    tag = tag or ("cp39-abi3-win_amd64" if where == "dist" else "py3-none-win_amd64")
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + (
        requires and f"Requires-Dist: {requires}\n"
    )
    files = files | {
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    (HERE / where).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for member, content in files.items():
            Path(folder, member).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, member).write_bytes(content.encode() if isinstance(content, str) else content)
        env = os.environ | {"SOURCE_DATE_EPOCH": "1700000000"}
        subprocess.run([sys.executable, "-m", "wheel", "pack", folder, "-d", HERE / where], env=env, check=True)


def package(name: str, init: str, needs: tuple[str, str]) -> dict[str, bytes | str]:
    return {
        f"{name}/__init__.py": init + USES_NATIVE,
        f"{name}/_native.pyd": link("extension.c", "_native.pyd", needs=needs),
    }


def release(solver: bytes) -> None:
    """One project for four platforms and three Pythons. The build for Windows on ARM left its DLL behind."""
    needs = "solver.dll", "solve"
    platforms = {
        "manylinux_2_17_aarch64": {"_native.so": link_for_unix("aarch64-linux-gnu.2.17")},
        "macosx_11_0_arm64": {"_native.so": link_for_unix("aarch64-macos.11.0")},
        "win_amd64": {"_native.pyd": link("extension.c", "_native.pyd", needs=needs), "solver.dll": solver},
        "win_arm64": {"_native.pyd": link("extension.c", "_native.pyd", needs=needs, arm=True)},
    }
    for platform, binaries in platforms.items():
        files = {f"mesh/{name}": content for name, content in {"__init__.py": USES_NATIVE, **binaries}.items()}
        for python in ("cp311", "cp312", "cp313"):
            pack("release", "mesh", files, tag=f"{python}-{python}-{platform}")


def main() -> None:
    solver = link("library.c", "solver.dll", "solve")
    release(solver)
    pack("dist", "sound", package("sound", "", ("solver.dll", "solve")) | {"sound/solver.dll": solver})

    pack("dist", "forgotten", package("forgotten", "", ("solver.dll", "solve")))
    (HERE / "build_machine").mkdir(exist_ok=True)
    (HERE / "build_machine" / "solver.dll").write_bytes(solver)

    plugin = package("plugin", "import sample_framework\n\n", ("framework.dll", HOOKS))
    pack("dist", "plugin", plugin, requires="sample-framework>=1.0")
    for version, symbol in (("1.0", HOOKS), ("2.0", HOOKS_CONST)):
        library = link("library.c", "framework.dll", symbol)
        pack(
            "deps",
            "sample_framework",
            {"sample_framework/__init__.py": ADDS_LIB, "sample_framework/lib/framework.dll": library},
            version,
        )

    engine = {"accelerator/lib/engine.dll": link("library.c", "engine.dll", "run", ("tracer.dll", "trace"))}
    pack(
        "dist",
        "accelerator",
        package("accelerator", ADDS_LIBRARY_BIN, ("engine.dll", "run")) | engine,
        requires="sample-tracer",
    )
    pack(
        "deps",
        "sample_tracer",
        {"sample_tracer-1.0.data/data/bin/tracer.dll": link("library.c", "tracer.dll", "trace")},
    )

    codec, player = (
        link("library.c", "codec.dll", "decode"),
        link("library.c", "player.dll", "play", ("codec.dll", "decode")),
    )
    intact = package("intact", "import sample_cut_codec\n\n", ("player.dll", "play")) | {"intact/player.dll": player}
    pack("dist", "intact", intact, requires="sample-cut-codec")
    pack(
        "deps",
        "sample_cut_codec",
        {"sample_cut_codec/__init__.py": ADDS_LIB, "sample_cut_codec/lib/codec.dll": codec[:1200]},
    )

    late = package("late", "", ("player.dll", "play")) | {"late/player.dll": player}
    pack("dist", "late", late | {"late/__init__.py": USES_NATIVE + "\nimport sample_codec\n"}, requires="sample-codec")
    pack("deps", "sample_codec", {"sample_codec/__init__.py": PRELOADS, "sample_codec/lib/codec.dll": codec})


if __name__ == "__main__":
    main()
