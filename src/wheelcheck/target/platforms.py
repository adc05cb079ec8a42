"""This module holds, as data, what differs between operating systems outside their loaders."""

from __future__ import annotations

import ntpath
import posixpath
import re
from collections.abc import Mapping
from typing import Any, NamedTuple


class Platform(NamedTuple):
    """A platform is an operating system, with the paths and values that Python has on it."""

    name: str
    title: str
    families: tuple[str, ...]
    """What its platform tags begin with."""
    commonest_tag: str
    sys_platform: str
    os_name: str
    system: str
    release: str
    paths: Any
    """`ntpath` or `posixpath`."""
    ignores_case: bool
    machines: Mapping[str, str]
    """What `platform.machine()` says, where that is not wheelcheck's name for the architecture."""
    binary_format: str
    binary_names: re.Pattern[str]
    library_suffix: str
    extension_tags: Mapping[str, str]
    """The tag in an extension module's name, by implementation. From here on, texts are `Target.expand` templates."""
    extension_suffix: str
    sysconfig_platform: str
    prefix: str
    base_prefix: str
    user_base: str
    executable: str
    folders: Mapping[str, tuple[str, str, str]]
    """Each layout's folders for site-packages, scripts and headers, below the folder that data files land in."""
    environment: Mapping[str, str]
    python_like: str | None = None
    """The system whose tables of Python's symbols and modules this one starts from, if it has none of its own."""

    def __hash__(self) -> int:
        return hash(self.name)


_POSIX_FOLDERS = ("lib/{python}{x}.{y}{t}/site-packages", "bin", "include/{python}{x}.{y}{t}")
_TARGET_FOLDERS = ("", "bin", "include")

WINDOWS = Platform(
    name="windows",
    title="Windows",
    families=("win",),
    commonest_tag="win_amd64",
    sys_platform="win32",
    os_name="nt",
    system="Windows",
    release="10",
    paths=ntpath,
    ignores_case=True,
    machines={"x86_64": "AMD64", "arm64": "ARM64"},
    binary_format="PE",
    binary_names=re.compile(r"\.(dll|pyd|exe|ocx)$", re.IGNORECASE),
    library_suffix=".dll",
    extension_tags={"cpython": "cp{x}{y}{t}-{tag}", "pypy": "{soabi}-{tag}", "graalpy": "{soabi}-{cpu}-win32"},
    extension_suffix=".pyd",
    sysconfig_platform="{dashed_tag}",
    prefix="C:\\venv",
    base_prefix="C:\\Python{x}{y}",
    user_base="C:\\Users\\user\\AppData\\Roaming\\Python",
    executable="Scripts\\python.exe",
    folders={
        "venv": ("Lib/site-packages", "Scripts", "include/site/python{x}.{y}"),
        "user-site": ("Python{x}{y}{t}/site-packages", "Python{x}{y}{t}/Scripts", "Python{x}{y}{t}/Include"),
        "target": _TARGET_FOLDERS,
    },
    environment={
        "APPDATA": "C:\\Users\\user\\AppData\\Roaming",
        "COMSPEC": "C:\\Windows\\System32\\cmd.exe",
        "LOCALAPPDATA": "C:\\Users\\user\\AppData\\Local",
        "OS": "Windows_NT",
        "PATH": "C:\\Windows\\System32;C:\\Windows",
        "PROCESSOR_ARCHITECTURE": "{machine}",
        "PROGRAMDATA": "C:\\ProgramData",
        "PROGRAMFILES": "C:\\Program Files",
        "PROGRAMFILES(X86)": "C:\\Program Files (x86)",
        "SYSTEMDRIVE": "C:",
        "SYSTEMROOT": "C:\\Windows",
        "TEMP": "C:\\Users\\user\\AppData\\Local\\Temp",
        "USERNAME": "user",
        "USERPROFILE": "C:\\Users\\user",
        "WINDIR": "C:\\Windows",
    },
)

LINUX = Platform(
    name="linux",
    title="Linux",
    families=("manylinux", "musllinux", "linux"),
    commonest_tag="linux_x86_64",
    sys_platform="linux",
    os_name="posix",
    system="Linux",
    release="6.1.0",
    paths=posixpath,
    ignores_case=False,
    machines={"x86": "i686", "arm64": "aarch64"},
    binary_format="ELF",
    binary_names=re.compile(r"\.so(\.\d[\w.]*)?$"),
    library_suffix=".so",
    extension_tags={"cpython": "{soabi}-{triplet}", "pypy": "{soabi}-{triplet}", "graalpy": "{soabi}-{cpu}-linux"},
    extension_suffix=".so",
    sysconfig_platform="linux-{machine}",
    prefix="/venv",
    base_prefix="/opt/python",
    user_base="/home/user/.local",
    executable="bin/python",
    folders={"venv": _POSIX_FOLDERS, "user-site": _POSIX_FOLDERS, "target": _TARGET_FOLDERS},
    environment={"HOME": "/home/user", "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "user"},
)

MACOS = LINUX._replace(
    name="macos",
    title="macOS",
    families=("macosx",),
    commonest_tag="macosx_11_0_arm64",
    sys_platform="darwin",
    system="Darwin",
    release="25.0.0",
    machines={},
    binary_format="Mach-O",
    binary_names=re.compile(r"\.(so|dylib|bundle)$"),
    library_suffix=".dylib",
    extension_tags={"cpython": "{soabi}-darwin", "pypy": "{soabi}-darwin", "graalpy": "{soabi}-{cpu}-darwin"},
    sysconfig_platform="macosx-11.0-{machine}",
    user_base="/Users/user/Library/Python/{x}.{y}",
    folders={**LINUX.folders, "user-site": ("lib/python/site-packages", "bin", "include/python{x}.{y}")},
    environment={**LINUX.environment, "HOME": "/Users/user"},
)

# On these three, Python is embedded in an app or a page. The paths of the first two stand for any app's.
ANDROID = LINUX._replace(
    name="android",
    title="Android",
    families=("android",),
    commonest_tag="android_24_arm64_v8a",
    sys_platform="android",
    system="Android",
    release="16",
    extension_tags={"cpython": "{soabi}-{triplet}"},
    sysconfig_platform="android-{floor}-{android_abi}",
    prefix="/data/data/app/files/python",
    base_prefix="/data/data/app/files/python",
    user_base="/data/data/app/files/.local",
    environment={"PATH": "/system/bin", "ANDROID_ROOT": "/system", "ANDROID_DATA": "/data"},
    python_like="linux",
)

IOS = MACOS._replace(
    name="ios",
    title="iOS",
    families=("ios",),
    commonest_tag="ios_13_0_arm64_iphoneos",
    sys_platform="ios",
    system="iOS",
    release="26.0",
    extension_tags={"cpython": "{soabi}-{triplet}"},
    sysconfig_platform="ios-13.0-{machine}-{triplet}",
    prefix="/App.app/python",
    base_prefix="/App.app/python",
    user_base="/var/mobile/.local",
    folders=LINUX.folders,
    environment={"HOME": "/var/mobile", "PATH": "/usr/bin:/bin", "USER": "mobile"},
    python_like="macos",
)

PYODIDE = LINUX._replace(
    name="pyodide",
    title="Pyodide",
    families=("pyodide",),
    commonest_tag="pyemscripten_2025_0_wasm32",
    sys_platform="emscripten",
    system="Emscripten",
    machines={},
    binary_format="WebAssembly",
    extension_tags={"cpython": "{soabi}-{triplet}"},
    sysconfig_platform="emscripten-{release}-wasm32",
    prefix="/",
    base_prefix="/",
    user_base="/home/pyodide/.local",
    environment={
        "HOME": "/home/pyodide",
        "LD_LIBRARY_PATH": "/usr/lib:/lib/python{x}.{y}/site-packages",
        "PATH": "/",
        "USER": "web_user",
    },
    python_like="linux",
)

DESKTOPS = (LINUX, WINDOWS, MACOS)
"""A wheel that is tagged `any` is judged on these, unless --platform names another system."""
PLATFORMS = (*DESKTOPS, ANDROID, IOS, PYODIDE)
LAYOUTS = ("venv", "user-site", "target")
FIRST_MACOS_ON_ARM = (11, 0)
