"""Real Pythons with real loaders, to judge what the audit says and what a repair makes.

`python -m tests.support.loaders` sets up the Windows one under Wine. It needs Wine and micromamba.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

from tests.support.wheels import install

HOME = Path(os.environ.get("WHEELCHECK_TEST_WINDOWS") or Path.home() / ".cache" / "wheelcheck-tests")
WINE = shutil.which("wine64") or shutil.which("/usr/lib/wine/wine64") or shutil.which("wine")
_BESIDE_PYTHON = {"python3.dll", "python312.dll", "vcruntime140.dll", "vcruntime140_1.dll", "zlib.dll"}
_FOR_THE_STANDARD_LIBRARY = ("ffi-8", "libbz2", "libcrypto-3-x64", "libssl-3-x64", "libexpat", "liblzma", "sqlite3")
# Wine imitates these, and a fresh Windows lacks them.
_REDISTRIBUTABLE = (
    "msvcp140",
    "msvcp140_1",
    "msvcp140_2",
    "msvcp140_atomic_wait",
    "vcomp140",
    "concrt140",
    "vcruntime140",
    "vcruntime140_1",
)
WINE_ENVIRONMENT = {
    "WINEPREFIX": str(HOME / "prefix"),
    "WINEDLLOVERRIDES": (
        f"mscoree,mshtml,winedbg.exe=;{','.join('*' + name for name in _REDISTRIBUTABLE)}=n;ucrtbase=n,b"
    ),
}


def _wine_process_environment():
    return {
        "HOME": str(HOME),
        "PATH": "/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "KMP_AFFINITY": "disabled",
    } | WINE_ENVIRONMENT


@cache
def _keep_wine_running():
    """Starts a Windows program that lasts as long as this process does, because it waits for its input to end.

    Wine stops a second or two after its last program. The next program starts it again, and Wine's services inherit
    that program's output pipe. Reading the pipe to its end would then last until every other test had done with Wine.
    """
    code = "import sys; print('running', flush=True); sys.stdin.read()"
    keeper = subprocess.Popen(
        [WINE, Windows.python, "-S", "-c", code],
        env=_wine_process_environment() | {"WINEDEBUG": "-all"},
        cwd=HOME,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    assert keeper.stdout.readline().strip() == b"running", "the Windows Python does not start under Wine"
    # The cache holds on to the process, and so keeps its input open.
    return keeper


def _run(command, env):
    done = subprocess.run(command, env=env, input=b"", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=300)
    return done.returncode, done.stdout.decode("utf-8", "replace").replace("\r\n", "\n")


class Windows:
    native = sys.platform == "win32"
    python = Path(sys._base_executable) if native else HOME / "Python312" / "python.exe"

    @classmethod
    def unavailable(cls):
        if cls.native:
            return None if sysconfig.get_platform() == "win-amd64" else "this Windows Python is not for x64"
        return (
            None if WINE and (HOME / "ready").exists() else "no Windows Python: run `python -m tests.support.loaders`"
        )

    def path(self, path):
        return str(path) if self.native else "Z:" + str(path).replace("/", "\\")

    def start(self, program, *args):
        if self.native:
            env = {name: os.environ[name] for name in ("SYSTEMROOT", "TEMP") if name in os.environ}
            return _run([program, *args], env | {"PATH": env["SYSTEMROOT"] + "\\System32"})
        _keep_wine_running()
        env = _wine_process_environment() | {"WINEDEBUG": "-all,warn+module"}
        status, output = _run([WINE, self.path(program), *args], env)
        # Wine binds a missing symbol to a stub where Windows fails.
        unbound = re.findall(r"No implementation for (?!api-ms|(?i:kernel|ntdll|ucrt|advapi|user32))\S+", output)
        said = "".join(line for line in output.splitlines(True) if not re.match(r"[0-9a-f]{4}:\w+:module:", line))
        return status or len(unbound), said + "\n".join(unbound)

    @cache  # noqa: B019
    def _blank(self):
        holder = tempfile.TemporaryDirectory(prefix="blank-venv-")
        status, output = self.start(self.python, "-m", "venv", "--without-pip", self.path(holder.name))
        assert status == 0, output
        return holder

    def run(self, wheels, code, layout="venv"):
        """Whether `code` ran with these wheels, and what it printed. In a user site, the first stays in the venv."""
        with tempfile.TemporaryDirectory() as folder:
            root, elsewhere = Path(folder, "venv"), Path(folder, "elsewhere")
            shutil.copytree(self._blank().name, root)
            here = wheels if layout == "venv" else wheels[:1] * (layout == "user-site")
            install(here, root / "Lib/site-packages", root, root / "Scripts")
            site = elsewhere / "Python312/site-packages" if layout == "user-site" else elsewhere
            install(wheels[len(here) :], site, elsewhere, elsewhere / "bin")
            prelude = "" if layout == "venv" else f"import sys; sys.path.append({self.path(site)!r})\n"
            status, output = self.start(root / "Scripts/python.exe", "-B", "-c", prelude + code)
            return status == 0, output.strip()


class _ThisPython:
    """The Python that runs the tests, without its own site-packages."""

    def run(self, wheels, code):
        with tempfile.TemporaryDirectory() as folder:
            site = Path(folder, "lib", "python{}.{}".format(*sys.version_info), "site-packages")
            install(wheels, site, Path(folder), Path(folder, "bin"))
            prelude = f"import site, sys; sys.prefix = {folder!r}; site.addsitedir({str(site)!r})\n"
            status, output = _run([sys._base_executable, "-I", "-S", "-B", "-c", prelude + code], {})
            return status == 0, output.strip()


class Linux(_ThisPython):
    @staticmethod
    def unavailable():
        return None if sysconfig.get_platform() == "linux-x86_64" else "this is not Linux on x86_64"


class Mac(_ThisPython):
    @staticmethod
    def unavailable():
        return None if (sys.platform, platform.machine()) == ("darwin", "arm64") else "this is not a Mac with arm64"

    @property
    def release(self):
        return tuple(map(int, platform.mac_ver()[0].split(".")))


def set_up_windows():
    """conda-forge's CPython for Windows, less all that python.org's lacks."""
    if (HOME / "ready").exists():
        return
    base, system = Windows.python.parent, HOME / "prefix/drive_c/windows/system32"
    for folder in (base, HOME / "prefix"):
        shutil.rmtree(folder, ignore_errors=True)
    HOME.mkdir(parents=True, exist_ok=True)
    create = ["micromamba", "create", "-y", "-q", "--always-copy", "--platform", "win-64", "-c", "conda-forge"]
    subprocess.run([*create, "-p", base, "python=3.12"], check=True)
    no_streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run([WINE, "wineboot", "-i"], env=_wine_process_environment(), timeout=300, **no_streams)
    (HOME / "prefix/.update-timestamp").write_text("disable\n")
    for name in _FOR_THE_STANDARD_LIBRARY:
        shutil.copy(base / "Library/bin" / f"{name}.dll", base / "DLLs")
    for name in (*_REDISTRIBUTABLE, "ucrtbase"):
        (system / f"{name}.dll").unlink(missing_ok=True)
    shutil.move(base / "ucrtbase.dll", system)  # Wine's own lacks functions that NumPy calls
    for folder in ("Library", "lib", "bin", "conda-meta", "Scripts"):
        shutil.rmtree(base / folder, ignore_errors=True)
    # _wmi aborts under Wine, and `platform` does without it.
    for path in (base / "DLLs/_wmi.pyd", *(dll for dll in base.glob("*.dll") if dll.name not in _BESIDE_PYTHON)):
        path.unlink()
    loaded, output = Windows().run([], "import ctypes")
    if not loaded:
        sys.exit(f"the Windows Python does not start: {output}")
    (HOME / "ready").touch()


if __name__ == "__main__":
    set_up_windows()
