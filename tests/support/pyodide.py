"""Small WebAssembly side modules, and a real Pyodide under Node.js to load them.

`python -m tests.support.pyodide` installs a release for each ABI. It needs npm.
"""

import json
import shutil
import subprocess
import sys

from tests.support.loaders import HOME
from tests.support.native import _MODULE, _kept, zig

RELEASES = {"2024_0": "0.27.8", "2025_0": "0.29.5", "2026_0": "314.0.8", "2026_5": "315.0.0-alpha.2"}
RUNTIMES = HOME / "pyodide"

_RUN = """
import { pathToFileURL } from "node:url";
const [runtime, wheels, code] = JSON.parse(process.argv[1]);
const { loadPyodide } = await import(pathToFileURL(runtime));
const pyodide = await loadPyodide();
try {
  for (const wheel of wheels) {
    await pyodide.loadPackage(wheel, { messageCallback() {}, errorCallback: console.error });
  }
  pyodide.runPython(code);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
"""


def _runtime(abi):
    return RUNTIMES / abi / "node_modules" / "pyodide" / "pyodide.mjs"


def unavailable(abi):
    if shutil.which("node") and _runtime(abi).exists():
        return None
    return "no Pyodide: run `python -m tests.support.pyodide`"


def run(abi, wheels, code):
    """Installs the wheels as micropip does. Returns what `code` printed, or None if it failed, and the errors."""
    job = json.dumps([str(_runtime(abi)), list(map(str, wheels)), code])
    command = ["node", "--input-type=module", "-e", _RUN, job]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=300)
    if done.returncode:
        return None, done.stderr
    return done.stdout.strip(), done.stderr


@_kept
def _link(folder, source, libraries, flags):
    (folder / "code.c").write_text(source)
    options = "-O1", "-g0", "-fPIC", "-fvisibility=default", "-fno-builtin", "-fno-sanitize=all", "-nostdlib"
    threads = ["-matomics", "-mbulk-memory"] if "--shared-memory" in flags else []
    zig(folder, "clang", "--target=wasm32-unknown-emscripten", *options, *threads, "-c", "code.c", "-o", "code.o")
    for name in libraries:
        (folder / name).write_bytes(_link("", (), ()))
    shared = "--experimental-pic", "-shared", "--unresolved-symbols=import-dynamic", "-Bdynamic"
    zig(folder, "wasm-ld", *shared, *flags, "code.o", *libraries, "-o", "out")
    return folder / "out"


def library(source, needs=(), run_path=None, link=()):
    """Compiles C into a side module that names the libraries in `needs`."""
    flags = (*link, f"--rpath={run_path}") if run_path else tuple(link)
    return _link(source, tuple(needs), flags)


def extension(declarations="", answer="1", **options):
    """Builds the module `_ext`, whose `answer()` returns a C expression."""
    module = _MODULE.replace("NAME", "_ext")
    return library(f"{declarations}\nstatic int total(void) {{ return {answer}; }}\n{module}", **options)


def set_up():
    npm = shutil.which("npm")
    if npm is None:
        sys.exit("npm is not installed")
    for abi, release in RELEASES.items():
        if not _runtime(abi).exists():
            (RUNTIMES / abi).mkdir(parents=True, exist_ok=True)
            options = "--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", RUNTIMES / abi
            subprocess.run([npm, "install", *options, f"pyodide@{release}"], check=True)


if __name__ == "__main__":
    set_up()
