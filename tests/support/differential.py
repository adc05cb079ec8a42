"""Random packages, each audited and then loaded for real. One that fails is repaired, and loaded again.

python -m tests.support.differential windows|linux COUNT [FIRST_SEED]
"""

import posixpath
import random
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import wheelcheck
from tests.support import loaders
from tests.support.native import elf, pe
from tests.support.wheels import DLLS_ONLY, LINUX, WINDOWS, make_wheel

NAMES = ("alpha", "beta", "gamma", "delta")
PRELUDE = """\
import contextlib, ctypes, glob, importlib.resources, importlib.util, json, os, platform, site, sys, sysconfig
from pathlib import Path
"""
SITE = [
    "os.path.dirname(os.path.dirname(__file__))",
    "os.path.abspath(os.path.join(__file__, os.pardir, os.pardir))",
    "str(Path(__file__).resolve().parents[1])",
    "os.fspath(importlib.resources.files(__package__).parent)",
    "os.path.split(os.path.dirname(importlib.util.find_spec('app').origin))[0]",
    "os.path.dirname(sys.modules[__package__].__path__[0])",
    "[p for p in sys.path if p.endswith('site-packages')][0]",
]
WINDOWS_SITE = [
    "sysconfig.get_paths()['platlib']",
    "site.getsitepackages()[-1]",
    "sys.prefix + r'\\Lib\\site-packages'",
]
ADD = [
    "os.add_dll_directory(FOLDER)",
    "if os.path.isdir(folder := FOLDER):\n    os.add_dll_directory(folder)",
    "with contextlib.suppress(OSError):\n    os.add_dll_directory(FOLDER)",
    "handles = [os.add_dll_directory(p) for p in (FOLDER, FOLDER + 'x') if os.path.exists(p)]",
    "ctypes.windll.kernel32.AddDllDirectory(os.path.normpath(FOLDER))",
    "ctypes.windll.kernel32.SetDllDirectoryW(FOLDER)",
    "os.add_dll_directory(FOLDER).close()",
    "with os.add_dll_directory(FOLDER):\n    pass",
    "os.environ['PATH'] = FOLDER + os.pathsep + os.environ['PATH']",
    "stack = contextlib.ExitStack()\nstack.enter_context(os.add_dll_directory(FOLDER))",
    "for root, _, names in os.walk(FOLDER):\n    if any(n.endswith('.dll') for n in names):\n"
    "        os.add_dll_directory(root)",
    "with os.add_dll_directory(FOLDER):\n    from . import _ext",
    "@contextlib.contextmanager\ndef searching(p):\n    h = os.add_dll_directory(p)\n    try:\n"
    "        yield\n    finally:\n"
    "        h.close()\nwith searching(FOLDER):\n    ctypes.CDLL('FILE')",
]
LOAD = {
    "windows": [
        "ctypes.CDLL(os.path.join(FOLDER, 'FILE'))",
        "ctypes.WinDLL(str(Path(FOLDER) / 'FILE'))",
        "ctypes.cdll.LoadLibrary('FILE')",
        "ctypes.CDLL('FILE'[:-4], winmode=0)",
        "ctypes.CDLL(os.path.join(FOLDER, 'FILE'), winmode=0)",
        "ctypes.CDLL(os.path.normpath(os.path.join(FOLDER, 'FILE')), winmode=8)",
        "for path in sorted(glob.glob(os.path.join(FOLDER, '*.dll'))):\n    ctypes.CDLL(path)",
        "for path in sorted(Path(FOLDER).glob('*.dll'), reverse=True):\n    ctypes.CDLL(str(path))",
        "k = ctypes.WinDLL('kernel32', use_last_error=True)\nk.LoadLibraryExW.restype = ctypes.c_void_p\n"
        "if k.LoadLibraryExW(os.path.normpath(os.path.join(FOLDER, 'FILE')), None, 0x1100) is None:\n"
        "    raise ctypes.WinError(ctypes.get_last_error())",
        "try:\n    ctypes.CDLL('FILE')\nexcept OSError:\n    ctypes.CDLL(os.path.join(FOLDER, 'FILE'))",
        "try:\n    ctypes.CDLL('turbo.dll')\nexcept OSError:\n    pass",
    ],
    "linux": [
        "ctypes.CDLL(os.path.join(FOLDER, 'FILE'))",
        "ctypes.CDLL(os.path.join(FOLDER, 'FILE'), mode=ctypes.RTLD_GLOBAL)",
        "ctypes.CDLL(str(Path(FOLDER) / 'FILE'), os.RTLD_GLOBAL | os.RTLD_NOW)",
        "ctypes.cdll.LoadLibrary('FILE')",
        "for path in sorted(glob.glob(os.path.join(FOLDER, 'lib*.so*'))):\n    ctypes.CDLL(path)",
        "os.environ['LD_LIBRARY_PATH'] = FOLDER",
        "try:\n    ctypes.CDLL('FILE')\nexcept OSError:\n    ctypes.CDLL(os.path.join(FOLDER, 'FILE'))",
        "try:\n    ctypes.CDLL('libturbo.so')\nexcept OSError:\n    pass",
    ],
}
WRAP = [
    "{0}",
    "{0}",
    "if sys.platform in ('win32', 'linux'):\n{1}",
    "if platform.system() == 'Darwin':\n{1}",
    "if os.environ.get('APP_DEBUG'):\n{1}",
    "if not hasattr(sys, 'frozen') and sys.version_info >= (3, 8):\n{1}",
    "def setup():\n{1}\nsetup()\ndel setup",
    "def unused(argument):\n{1}",
    "class Loader:\n  def __init__(self):\n    self.go()\n  def go(self):\n{1}\nLoader()",
    "for attempt in range(2):\n    if attempt == 0:\n        continue\n{1}",
    "if json.loads((Path(__file__).parent / 'config.json').read_text())['load']:\n{1}",
    "match os.name:\n  case 'nt' | 'posix':\n{1}",
]
FAULTS = (*[None] * 10, "absent", "absent", "symbol", "cut", "architecture")


class Package:
    def __init__(self, system, seed):
        self.system, self.random = system, random.Random(f"{system} {seed}")
        choose = self.random.choice
        self.names = NAMES[: self.random.randint(1, 4)]
        data = "../../Library/bin" if system == "windows" else "../../../share/lib"
        places = self.random.sample(["app", "app", "app/lib", "app/bin", "app.libs", "base/lib", data], 3)
        self.folder = {name: choose(places[: choose((1, 2, 3))]) for name in self.names}
        self.needs = {name: [] for name in ("_ext", *self.names)}
        for position, name in enumerate(self.names):
            for importer in {choose(["_ext", *self.names[:position]]) for _ in range(2)}:
                self.needs[importer].append(name)
        self.fault, self.victim = choose(FAULTS), choose(self.names)
        self.app, self.base, self.build = {"app/config.json": '{"load": true}'}, {"base/__init__.py": ""}, {}
        for name in self.needs:
            self._place(name)
        self._write_code()

    def filename(self, name):
        return f"{name}.dll" if self.system == "windows" else f"lib{name}.so.1"

    def _binary(self, name, exports, *, foreign=False):
        needs = {self.filename(other): [other] for other in self.needs[name]}
        if self.system == "windows":
            return pe(
                "_ext.pyd" if name == "_ext" else self.filename(name),
                exports,
                needs,
                platform="win32" if foreign else "win_amd64",
            )
        here = "/venv/lib/python/site/" + self.folder.get(name, "app")
        led_to = [other for other in self.names if self.random.random() < 0.7]
        folders = sorted({posixpath.relpath("/venv/lib/python/site/" + self.folder[other], here) for other in led_to})
        paths = {self.random.choice(["rpath", "runpath"]): ":".join(f"$ORIGIN/{folder}" for folder in folders) or None}
        if needs and self.random.random() < 0.15:
            needs[None] = needs.pop(self.random.choice(sorted(needs)))
        return elf(
            "_ext.abi3.so" if name == "_ext" else self.filename(name),
            exports,
            needs,
            platform="aarch64" if foreign else "x86_64",
            **paths,
        )

    def _place(self, name):
        if name == "_ext":
            self.app["app/_ext.pyd" if self.system == "windows" else "app/_ext.abi3.so"] = self._binary(name, ())
            return
        fault = self.fault if name == self.victim else None
        data = self._binary(name, ("other",) if fault == "symbol" else (name,), foreign=fault == "architecture")
        path = f"{self.folder[name]}/{self.filename(name)}"
        if fault == "absent":
            self.build[self.filename(name)] = data
        else:
            owner = self.app if path.startswith("app") else self.base
            member = "base-1.0.data/data/" + path.replace("../", "") if path.startswith("..") else path
            owner[member] = data[:300] if fault == "cut" else data

    def _step(self):
        choose, windows = self.random.choice, self.system == "windows"
        name = choose(self.names)
        # A folder that only the absent library would have made does not exist, and adding it is an error of Python's.
        exists = self.folder[name] == "app" or any(
            f"{self.folder[name].replace('../', '')}/" in path for path in (*self.app, *self.base)
        )
        code = choose(ADD if windows and exists and self.random.random() < 0.6 else LOAD[self.system])
        folder = f"os.path.abspath(os.path.join({choose(SITE + WINDOWS_SITE * windows)}, {self.folder[name]!r}))"
        code = code.replace("FOLDER", folder).replace("FILE", self.filename(name))
        return choose(WRAP).format(code, "\n".join(f"    {line}" for line in code.splitlines())) + "\n"

    def _write_code(self):
        steps = []
        for number in range(self.random.randint(0, 5)):
            step, home = self._step(), self.random.choice(["inline", "inline", "module", "dependency", "pth"])
            if home == "inline" or (home != "module" and ("_ext" in step or "config.json" in step)):
                steps.append(step)
            elif home == "module":
                self.app[f"app/_step{number}.py"] = PRELUDE + step
                steps.append(f"from . import _step{number}\n")
            # An error in a .pth file is printed and survived, so only what cannot fail goes there.
            elif home == "pth" and "DLL" not in step and "LoadLibrary" not in step:
                self.base |= {
                    f"base/hook{number}.py": PRELUDE + step,
                    f"base{number}.pth": f"import base.hook{number}\n",
                }
            else:
                self.base[f"base/step{number}.py"] = PRELUDE + step
                steps.append(f"import base.step{number}\n")
        late = self.random.random() < 0.1
        steps.insert(self.random.randint(0, len(steps)) if late else len(steps), "from ._ext import answer\n")
        self.app["app/__init__.py"] = PRELUDE + "".join(steps)


LOADERS = {"windows": loaders.Windows(), "linux": loaders.Linux()}


def compare(system, seed, keep=None):
    """One word for how it went, and what to show if that word begins with DISAGREES."""
    package, loader, windows = Package(system, seed), LOADERS[system], system == "windows"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(keep or scratch)
        tag = WINDOWS.replace("cp312-cp312", "cp39-abi3") if windows else LINUX
        wheel = make_wheel(folder / "dist", package.app, tag=tag, requires=["base"])
        base = make_wheel(folder / "deps", package.base, "base", tag=DLLS_ONLY if windows else LINUX)
        for name, data in package.build.items():
            (folder / name).write_bytes(data)
        environment = wheelcheck.Environment(
            no_index=True, find_links=[base.parent], no_cache=True, python_version="3.12" if windows else None
        )
        report = wheelcheck.audit(wheel, environment)
        loaded, output = loader.run([wheel, base], "import app; print(app.answer())")
        shown = f"{wheelcheck.render(report)}\nthe loader said: {output[-600:]}"
        if report.ok != loaded or any(finding.code == "unproven" for finding in report.targets[0].findings):
            return f"DISAGREES: it {'loads' if loaded else 'fails'}", shown
        if loaded:
            return "loads", ""
        repaired = wheelcheck.repair(
            wheel, wheelcheck.RepairOptions(wheel_dir=folder / "out", add_path=[folder]), environment
        )
        target = repaired.targets[0]
        if not target.ok or any(finding.owner for finding in target.findings):
            return "fails; not repairable", ""
        loaded, output = loader.run([target.repair.output, base], "import app; print(app.answer())")
        return (
            ("fails; loads once repaired", "")
            if loaded
            else ("DISAGREES: the repair fails", f"{wheelcheck.render(repaired)}\n{output}")
        )


if __name__ == "__main__":
    name, count, first = sys.argv[1], int(sys.argv[2]), int((sys.argv[3:] or [0])[0])
    seeds, outcomes = range(first, first + count), Counter()
    with ProcessPoolExecutor() as pool:
        for number, (outcome, details) in zip(seeds, pool.map(compare, [name] * count, seeds), strict=True):
            outcomes[outcome] += 1
            if details:
                print(f"seed {number} {outcome}\n{details}\n", flush=True)
    print(dict(outcomes))
    sys.exit(any(outcome.startswith("DISAGREES") for outcome in outcomes))
