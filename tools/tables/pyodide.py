"""This module derives what each ABI of Pyodide supplies, by starting it under Node.js."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path

from packaging.utils import canonicalize_name

from tools.tables.common import binary, write_groups

_ASK = """
import { pathToFileURL } from "node:url";
const { loadPyodide } = await import(pathToFileURL(process.argv[1]));
const pyodide = await loadPyodide();
const loader = pyodide._module;
const names = Object.keys(loader.LDSO.loadedLibsByName.__main__.exports);
const symbols = names.filter((name) => loader.resolveGlobalSymbol(name).sym !== undefined);
const compiled = symbols.filter((name) => {
  const value = loader.resolveGlobalSymbol(name).sym;
  return typeof value === "function" && String(value).includes("[native code]");
});
console.log(JSON.stringify({ symbols, compiled, modules: pyodide.runPython(process.argv[2]).toJs() }));
"""
_MODULES = """
import pkgutil, sys
found = [module.name for module in pkgutil.iter_modules(sys.path[1:])]
[*found, *sys.builtin_module_names, *(name for name in sys.modules if "." not in name), "js", "pyodide_js"]
"""


def derive(runtimes: Path) -> None:
    """`runtimes` holds a folder for each ABI, in which npm has installed a release of the package `pyodide`."""
    entries = defaultdict(list)
    packages = []
    for package in sorted(runtimes.glob("*/node_modules/pyodide")):
        lock = json.loads((package / "pyodide-lock.json").read_bytes())
        command = ["node", "--input-type=module", "-e", _ASK, (package / "pyodide.mjs").resolve(), _MODULES]
        answer = json.loads(subprocess.check_output(command))
        signatures = binary(package / "pyodide.asm.wasm").signatures
        compiled = signatures.keys() & answer["compiled"]

        found = set()
        for name in answer["symbols"]:
            # Data has no signature, and the loader checks none for a function that is written in JavaScript.
            found.add(("symbols", f"{name}:{signatures[name]}" if name in compiled else name))
        for name in answer["modules"]:
            if name.isidentifier() and not name.startswith("_sysconfigdata"):
                found.add(("modules", name))
        for hosted in lock["packages"].values():
            if hosted["package_type"] == "cpython_module":
                # These parts of the standard library are loaded on demand.
                found.update(("modules", name) for name in hosted["imports"])
        # A pre-release hosts little more than its own tests, so it is given the packages of the ABI before it.
        if "-" not in json.loads((package / "package.json").read_bytes())["version"]:
            packages = _hosted_packages(lock)
        found.update(("packages", word) for word in packages)
        for entry in found:
            entries[entry].append(lock["info"]["abi_version"])

    groups = defaultdict(set)
    for (kind, word), abis in entries.items():
        groups[f"{kind} {' '.join(abis)}"].add(word)
    write_groups("pyodide.txt", groups)


def _hosted_packages(lock: dict) -> list[str]:
    """Return a word NAME==VERSION:MODULE,MODULE for each package."""
    words = []
    for hosted in lock["packages"].values():
        if hosted["package_type"] != "cpython_module" and not hosted["name"].endswith("-tests"):
            words.append(f"{canonicalize_name(hosted['name'])}=={hosted['version']}:{','.join(hosted['imports'])}")
    return words
