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
    files = rt.files
    for name in _IMPORTED_AT_START:
        rt.import_module(name)
    if rt.target.layout == "target":
        return
    found = (file for file in files.entries(files.site).values() if file)
    hooks = {file.relative: file for file in found if file.name.endswith((".pth", ".start"))}
    modern = rt.target.python >= (3, 15)
    for name, file in sorted(hooks.items()):
        if name.startswith(".") or file.size > MAX_SOURCE_SIZE:
            continue
        replaced = modern and name.removesuffix(".pth") + ".start" in hooks
        for number, line in enumerate(file.read().decode("utf-8-sig", "replace").splitlines()):
            if name.endswith(".start"):
                if modern and (entry := re.fullmatch(r"([\w.]+):([\w.]+)", line.strip())):
                    _run_line(rt, f"import {entry[1]}; {entry[1]}.{entry[2]}()", file, number)
            elif line.startswith(("import ", "import\t")):
                if not replaced:
                    _run_line(rt, line, file, number)
            elif line.strip() and not line.startswith("#"):
                folder = files.absolute(files.paths.join(files.site, line.rstrip()))
                if files.is_folder(folder):
                    rt.python.path.items.append(folder)


def _run_line(rt: Interpreter, line: str, file: File, preceding: int) -> None:
    """`site` only prints an error in it, and goes on."""
    if not (parsed := parse_text("\n" * preceding + line)):
        return
    module, searches = Module("site", file), len(rt.searches)
    module.attrs.entries |= {"sitedir": rt.files.site, "os": rt.import_module("os"), "sys": rt.import_module("sys")}
    scope = rt.flow.enter()
    with suppress(PathEndedError):
        rt.importer.run_parsed(module, parsed, module.attrs)
    rt.flow.abandon(scope, [])
    del rt.searches[searches:]
