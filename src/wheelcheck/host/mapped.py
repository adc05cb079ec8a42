"""This module watches which libraries real processes map.

glibc's loader logs every load of every process, with the file that asked for it. Other loaders have no such log that
can be relied on, so there each Python process of the venv lists its libraries as it exits.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

WATCHER_MODULE = "_wheelcheck_watcher"
# This runs in the Python under test, which may be far older than ours. It imports ctypes only at the end, so that
# nothing is loaded earlier than it would be without it.
WATCHER = """\
import atexit, os, sys
opened = []
def _audit(event, arguments):
    if event == "ctypes.dlopen" and arguments[0]:
        opened.append(str(arguments[0]))
def _on_windows():
    import ctypes
    from ctypes import wintypes
    kernel32 = ctypes.WinDLL("kernel32")
    modules, size = (wintypes.HMODULE * 8192)(), wintypes.DWORD()
    kernel32.K32EnumProcessModules(wintypes.HANDLE(-1), modules, ctypes.sizeof(modules), ctypes.byref(size))
    name = ctypes.create_unicode_buffer(32768)
    for module in modules[: size.value // ctypes.sizeof(wintypes.HMODULE)]:
        if kernel32.GetModuleFileNameW(wintypes.HMODULE(module), name, len(name)):
            yield name.value
def _on_macos():
    import ctypes
    dyld = ctypes.CDLL(None)
    dyld._dyld_get_image_name.restype = ctypes.c_char_p
    for index in range(dyld._dyld_image_count()):
        yield os.fsdecode(dyld._dyld_get_image_name(index) or b"")
def _on_linux():
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            fields = os.fsdecode(line).rstrip("\\n").split(None, 5)
            if len(fields) == 6 and "x" in fields[1] and os.path.isfile(fields[5]):
                yield fields[5]
def record():
    import json
    paths = list({"win32": _on_windows, "darwin": _on_macos}.get(sys.platform, _on_linux)())
    with open(os.path.join(folder, "listed.%d" % os.getpid()), "w") as file:
        json.dump({"paths": paths, "opened": opened}, file)
folder = os.environ.get("WHEELCHECK_MAPPED")
if folder:
    atexit.register(record)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_audit)
"""

_REQUEST = re.compile(r"file=(.*) \[\d+\];  (?:needed|dynamically loaded) by (.*) \[\d+\]")
_ATTEMPT = re.compile(r"\s*trying file=(.*)")
_SUCCESS = re.compile(r"file=.* \[\d+\];  generating link map")


class Mapped(NamedTuple):
    """This record describes a library that a process mapped."""

    path: Path
    asked_by: Path | None = None
    """The binary that needed or opened it. None if the loader does not say."""
    opened_by_python: bool = False
    """Whether Python code is known to have opened it."""


def watching_variables(folder: str, *, has_loader_log: bool) -> dict[str, str]:
    """Return the environment variables that make processes leave their records in `folder`."""
    if has_loader_log:
        return {"LD_DEBUG": "files,libs", "LD_DEBUG_OUTPUT": f"{folder}/logged"}
    return {"WHEELCHECK_MAPPED": folder}


def read_records(folder: Path, host_path: Callable[[str], Path]) -> list[list[Mapped]]:
    """Return what each process mapped. `host_path` turns a path of the processes into one of this machine."""
    processes = [_read_log(file, host_path) for file in sorted(folder.glob("logged.*"))]
    return processes + [_read_list(file, host_path) for file in sorted(folder.glob("listed.*"))]


def _read_log(file: Path, host_path: Callable[[str], Path]) -> list[Mapped]:
    """Read the log of glibc's loader. A load is a request, the files that were tried for it, and its success."""
    mapped = []
    # Forked processes share their parent's log, and each line starts with its process's number.
    pending: dict[str, Mapped] = {}
    with file.open(encoding="utf-8", errors="surrogateescape") as lines:
        for line in lines:
            process, _, text = line.rstrip("\n").partition(":\t")
            if request := _REQUEST.fullmatch(text):
                asker = host_path(request[2])
                name = request[1].replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", str(asker.parent))
                pending[process] = Mapped(host_path(name), asker)
            elif process not in pending:
                continue
            elif attempt := _ATTEMPT.fullmatch(text):
                pending[process] = pending[process]._replace(path=host_path(attempt[1]))
            elif _SUCCESS.fullmatch(text):
                mapped.append(pending.pop(process))
    return mapped


def _read_list(file: Path, host_path: Callable[[str], Path]) -> list[Mapped]:
    """Read the list that `WATCHER` wrote when its process ended."""
    try:
        record = json.loads(file.read_text(encoding="utf-8"))
    except ValueError:
        # The process was ended while it wrote.
        return []
    opened = {host_path(name).name.lower().removesuffix(".dll") for name in record["opened"]}
    mapped = []
    for path in map(host_path, dict.fromkeys(record["paths"])):
        mapped.append(Mapped(path, opened_by_python=path.name.lower().removesuffix(".dll") in opened))
    return mapped
