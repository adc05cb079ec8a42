"""This module does what Python's `site` does as it starts: it runs the `.pth` and `.start` files."""

from __future__ import annotations

import re
from contextlib import suppress

from wheelcheck.interpreter.interpreter import Interpreter
from wheelcheck.interpreter.language.flow import PathEndedError
from wheelcheck.interpreter.language.values import Module
from wheelcheck.machine.distribution import File
from wheelcheck.pysource.parsing import MAX_SOURCE_SIZE, parse_text

_IMPORTED_AT_START = ("builtins", "sys", "os", "os.path", "site")


def run_site_files(rt: Interpreter) -> None:
    """Adds the folders that the files name to `sys.path`, and runs the code that they hold."""
    files = rt.files
    for name in _IMPORTED_AT_START:
        rt.import_module(name)
    if rt.target.layout == "target":
        # The folder of `pip install --target` is no site folder, so its `.pth` files never run.
        return
    hooks = {}
    for file in files.entries(files.site).values():
        if file and file.name.endswith((".pth", ".start")):
            hooks[file.relative] = file
    has_start_files = rt.target.python >= (3, 15)
    for name, file in sorted(hooks.items()):
        if name.startswith(".") or file.size > MAX_SOURCE_SIZE:
            continue
        # A `.start` file replaces the code in the `.pth` file of the same name.
        is_replaced = has_start_files and name.removesuffix(".pth") + ".start" in hooks
        for number, line in enumerate(file.read().decode("utf-8-sig", "replace").splitlines()):
            if name.endswith(".start"):
                entry = re.fullmatch(r"([\w.]+):([\w.]+)", line.strip())
                if has_start_files and entry:
                    _run_line(rt, f"import {entry[1]}; {entry[1]}.{entry[2]}()", file, number)
            elif line.startswith(("import ", "import\t")):
                if not is_replaced:
                    _run_line(rt, line, file, number)
            elif line.strip() and not line.startswith("#"):
                folder = files.absolute(files.paths.join(files.site, line.rstrip()))
                if files.is_folder(folder):
                    rt.python.path.items.append(folder)


def _run_line(rt: Interpreter, line: str, file: File, preceding: int) -> None:
    """Runs one line of code. If it fails, `site` only prints the error, and goes on."""
    parsed = parse_text("\n" * preceding + line)
    if parsed is None:
        return
    module = Module("site", file)
    searches = len(rt.searches)
    module.attrs.entries |= {"sitedir": rt.files.site, "os": rt.import_module("os"), "sys": rt.import_module("sys")}
    scope = rt.flow.enter()
    with suppress(PathEndedError):
        rt.importer.run_parsed(module, parsed, module.attrs)
    rt.flow.abandon(scope, [])
    del rt.searches[searches:]
