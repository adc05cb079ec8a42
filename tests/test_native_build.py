"""A wheel that this machine's own compiler builds is repaired, and then imported by this machine's own loader."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.wheels import IMPORTS_EXT

SOURCES = {
    "codec.c": "EXPORT int codec(void) { return 40; }",
    "core.c": "int codec(void); EXPORT int core(void) { return codec() + 2; }",
    "_ext.c": """
        #include <Python.h>
        int core(void);
        static PyObject *answer(PyObject *self, PyObject *args) { return PyLong_FromLong(core()); }
        static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, NULL}, {NULL}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ext", NULL, -1, methods};
        PyMODINIT_FUNC PyInit__ext(void) { return PyModule_Create(&module); }
    """,
}
HEADERS = sysconfig.get_paths()["include"]


def build_with_msvc(folder):
    finder = Path(os.environ["PROGRAMFILES(X86)"], "Microsoft Visual Studio/Installer/vswhere.exe")
    studio = subprocess.check_output([finder, "-latest", "-products", "*", "-property", "installationPath"], text=True)
    compile_dll = 'cl /nologo /LD /MD "/DEXPORT=__declspec(dllexport)"'
    steps = [
        f'call "{studio.strip()}\\VC\\Auxiliary\\Build\\vcvars64.bat"',
        f"{compile_dll} codec.c",
        f"{compile_dll} core.c codec.lib",
        f'{compile_dll} "/I{HEADERS}" _ext.c core.lib /Fe_ext.pyd /link "/LIBPATH:{sys.base_prefix}\\libs"',
    ]
    (folder / "build.bat").write_text("".join(f"{step} || exit /b 1\n" for step in steps))
    subprocess.run([folder / "build.bat"], cwd=folder, check=True)
    return folder / "_ext.pyd"


def build_with_cc(folder):
    def compile_shared(*arguments):
        subprocess.run(["cc", "-fPIC", "-DEXPORT=", f"-L{folder}", *arguments], cwd=folder, check=True)

    if sys.platform == "darwin":
        # As in Homebrew, each library's install name is its full path.
        room = "-Wl,-headerpad_max_install_names"
        compile_shared("-dynamiclib", room, "codec.c", "-o", folder / "libcodec.dylib")
        compile_shared("-dynamiclib", room, "core.c", "-lcodec", "-o", folder / "libcore.dylib")
        module = ["-bundle", "-undefined", "dynamic_lookup", room]
    else:
        compile_shared("-shared", "codec.c", "-o", "libcodec.so")
        compile_shared("-shared", "core.c", "-lcodec", "-o", "libcore.so")
        module = ["-shared"]
    compile_shared(*module, f"-I{HEADERS}", "_ext.c", "-lcore", "-o", "_ext.so")
    return folder / "_ext.so"


def test_build_repair_and_import(project, request):
    loader_name, platform_tag, build = {
        "win32": ("windows", "win_amd64", build_with_msvc),
        "darwin": ("mac", "macosx_11_0_arm64", build_with_cc),
    }.get(sys.platform, ("linux", "linux_x86_64", build_with_cc))
    loader = request.getfixturevalue(loader_name)
    if sys.platform == "linux" and not (shutil.which("cc") and Path(HEADERS, "Python.h").exists()):
        pytest.skip("there is no C compiler, or no Python.h")

    for name, source in SOURCES.items():
        (project.build / name).write_text(source)
    extension = build(project.build)
    python = f"cp3{sys.version_info.minor}"
    files = {"app/__init__.py": IMPORTS_EXT, f"app/{extension.name}": extension.read_bytes()}
    wheel = project.wheel(files, tag=f"{python}-{python}-{platform_tag}")
    result = project.repaired(wheel)

    shutil.rmtree(project.build)
    code = "import app; print(app.answer())"
    assert not loader.run([wheel], code)[0]
    assert loader.run([result], code) == (True, "42")
