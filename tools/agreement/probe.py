"""This script runs in the Python under test. It runs an entry's code, and notes what native code that used.

Its arguments are the code, and the JSON file to write. It can import only the standard library.
"""

import json
import sys


def mapped_files_on_linux() -> list[str]:
    paths = []
    with open("/proc/self/maps") as mappings:
        for mapping in mappings:
            if "/" in mapping:
                paths.append(mapping[mapping.index("/") :].rstrip("\n"))
    return paths


def mapped_files_on_windows() -> list[str]:
    import ctypes
    from ctypes import wintypes

    kernel32 = ctypes.WinDLL("kernel32")
    kernel32.GetCurrentProcess.restype = wintypes.HANDLE
    process = wintypes.HANDLE(kernel32.GetCurrentProcess())
    modules = (wintypes.HMODULE * 4096)()
    bytes_used = wintypes.DWORD()
    if not kernel32.K32EnumProcessModules(process, modules, ctypes.sizeof(modules), ctypes.byref(bytes_used)):
        raise ctypes.WinError()

    paths = []
    path = ctypes.create_unicode_buffer(32768)
    for module in modules[: bytes_used.value // ctypes.sizeof(wintypes.HMODULE)]:
        kernel32.GetModuleFileNameW(wintypes.HMODULE(module), path, len(path))
        paths.append(path.value)
    return paths


def main(code: str, output: str) -> None:
    looked_up = []

    def note_lookup(event: str, arguments: tuple[object, ...]) -> None:
        if event == "ctypes.dlsym":
            looked_up.append(str(arguments[1]))

    sys.addaudithook(note_lookup)
    exec(code, {"__name__": "__main__"})

    if sys.platform == "win32":
        mapped = mapped_files_on_windows()
    else:
        mapped = mapped_files_on_linux()
    with open(output, "w") as file:
        json.dump({"mapped": mapped, "looked_up": looked_up}, file)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
