"""This module models what a program can ask about its Python: `sys`, `sysconfig`, `site`, `platform` and `struct`."""

from __future__ import annotations

from wheelcheck.interpreter.language.classes import method, model_class
from wheelcheck.interpreter.language.containers import get_item
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.protocols import path
from wheelcheck.interpreter.language.runtime import Runtime
from wheelcheck.interpreter.language.values import (
    Class,
    Dict,
    Instance,
    List,
    Origin,
    Takes,
    Unknown,
    Value,
    unknown,
    value_of,
)
from wheelcheck.interpreter.stdlib.exports import Exports, machine_detail, record
from wheelcheck.interpreter.stdlib.introspection import frame_at
from wheelcheck.machine.files import Files
from wheelcheck.systems.stdlib import standard_modules
from wheelcheck.target.platforms import ANDROID, LINUX, MACOS, PYODIDE

# Programs test for the following attributes of `sys` to learn where they run.
_SET_BY_FREEZERS = frozenset({"frozen", "_MEIPASS", "_MEIPASS2", "importers", "frozendllhandle", "oxidized"})
_SET_BY_A_SHELL = frozenset({"ps1", "ps2", "last_value", "last_traceback", "tracebacklimit"})
_OF_OTHER_PYTHONS = frozenset({"real_prefix", "maxint", "gettotalrefcount"})
_NEVER_SET = _SET_BY_FREEZERS | _SET_BY_A_SHELL | _OF_OTHER_PYTHONS
_WINDOWS_ONLY = frozenset({"getwindowsversion", "winver", "dllhandle"})
_POSIX_ONLY = frozenset({"getdlopenflags", "setdlopenflags", "abiflags"})
_ON_ONE_SYSTEM = {"getandroidapilevel": ANDROID, "_emscripten_info": PYODIDE}

_FLAGS = ("debug", "inspect", "interactive", "optimize", "no_user_site", "no_site", "isolated", "verbose", "dev_mode")
_FINAL_RELEASE = 0xF0
"""This is the last byte of `sys.hexversion` in a version that is no pre-release."""
_POINTER_SIZED_FORMATS = ("P", "@P", "n", "N")
_ALWAYS_BUILT_IN = frozenset({"sys", "builtins", "posix", "nt", "__pypy__", "__graalpython__"})
"""Every Python that has one of these modules has it built in. For most others, that depends on who built the Python."""
_BUILTIN_MODULE_NAMES = model_class("tuple")


def _sys_lacks(rt: Runtime, name: str) -> bool:
    if name == "pypy_version_info":
        return rt.target.implementation != "pypy"
    if name == "_is_gil_enabled":
        return rt.target.python < (3, 13)
    if name in _ON_ONE_SYSTEM:
        return rt.target.platform is not _ON_ONE_SYSTEM[name]
    if name in _POSIX_ONLY:
        return rt.on_windows
    if name in _WINDOWS_ONLY:
        return not rt.on_windows
    return name in _NEVER_SET


sys = Exports(_sys_lacks)
sysconfig = Exports()
distutils_sysconfig = Exports()
site = Exports()
platform = Exports()
struct = Exports()
MODULES = {
    "sys": sys,
    "sysconfig": sysconfig,
    "distutils.sysconfig": distutils_sysconfig,
    "site": site,
    "platform": platform,
    "struct": struct,
}


def _empty_layout(rt: Runtime, layout: str) -> Files:
    """Return the folders of another installation layout, without any files in them."""
    return Files(rt.target._replace(layout=layout), ())


def _interpreter_folders(rt: Runtime) -> dict[str, str]:
    """Return the running interpreter's own scheme, which is not where `--user` and `--target` install."""
    venv = _empty_layout(rt, "venv")
    return {scheme: rt.files.prefix + place.removeprefix(venv.prefix) for scheme, place in venv.folders.items()}


# sys.


def _executable(rt: Runtime) -> str:
    relative = rt.target.platform.executable
    if rt.on_windows and rt.target.layout != "venv":
        # Only a venv keeps python.exe in `Scripts`.
        relative = rt.files.paths.basename(relative)
    return str(rt.files.paths.join(rt.files.prefix, relative))


def _version_info(rt: Runtime) -> Value:
    major, minor, micro = rt.target.version_info
    return record(major=major, minor=minor, micro=micro, releaselevel="final", serial=0)


def _builtin_module_names(rt: Runtime) -> Value:
    """Return an object that can answer `name in sys.builtin_module_names`. Its unknown base leaves all else unknown."""
    cls = Class("tuple", (_BUILTIN_MODULE_NAMES,))
    cls.unknown_base = Unknown("which modules are built into Python")
    return Instance(cls)


@method(_BUILTIN_MODULE_NAMES, "__contains__")
def _is_built_in(rt: Runtime, self: Value, name: Value) -> Value:
    if not isinstance(name, str):
        return unknown(name)
    is_standard = name in standard_modules(rt.target)
    if name in _ALWAYS_BUILT_IN:
        return is_standard
    # The tables list CPython's modules, and other Pythons have private ones of their own.
    if is_standard or name.startswith("_"):
        return Unknown(f"whether {name} is built into Python")
    return False


sys.computed(
    platform=lambda rt: rt.target.platform.sys_platform,
    byteorder=lambda rt: rt.target.processor.byte_order,
    version_info=_version_info,
    hexversion=lambda rt: int.from_bytes([*rt.target.version_info, _FINAL_RELEASE]),
    version=lambda rt: f"{rt.target.full_version} (main) [{rt.target.bits} bit ({rt.target.machine})]",
    maxsize=lambda rt: 2 ** (rt.target.bits - 1) - 1,
    implementation=lambda rt: record(name=rt.target.implementation, cache_tag=rt.target.expand("cpython-{x}{y}")),
    prefix=lambda rt: rt.files.prefix,
    exec_prefix=lambda rt: rt.files.prefix,
    base_prefix=lambda rt: rt.files.base_prefix,
    base_exec_prefix=lambda rt: rt.files.base_prefix,
    executable=_executable,
    abiflags=lambda rt: rt.target.expand("{t}"),
    builtin_module_names=_builtin_module_names,
    modules=lambda rt: rt.python.modules,
    path=lambda rt: rt.python.path,
    meta_path=lambda rt: rt.python.meta_path,
    argv=lambda rt: List(["-c"]),
    orig_argv=lambda rt: List([_executable(rt), "-c", "pass"]),
    flags=lambda rt: Instance(model_class("flags"), **dict.fromkeys(_FLAGS, 0)),
    stdout=lambda rt: Unknown("a stream", origin=Origin.HARMLESS),
    stderr=lambda rt: Unknown("a stream", origin=Origin.HARMLESS),
)
sys.constants(platlibdir="lib")
sys.function("exit", takes=Takes.ANYTHING)(lambda rt, status=None: fail(rt, SystemExit))
sys.function("getwindowsversion")(lambda rt: record(major=10, minor=0, build=19045, platform=2, service_pack=""))
sys.function("getdlopenflags")(lambda rt: rt.process.import_flags)
sys.function("getfilesystemencoding", "getdefaultencoding")(lambda rt: "utf-8")
sys.function("intern", takes=Takes.UNKNOWN)(lambda rt, text: text)
sys.function("_getframe")(frame_at)


@sys.function("setdlopenflags", loads=True)
def _set_dlopen_flags(rt: Runtime, flags: Value) -> Value:
    if isinstance(flags, int):
        rt.process.import_flags = flags
    return None


@sys.function("exc_info")
def _exc_info(rt: Runtime) -> Value:
    for frame in reversed(rt.frames):
        if frame.handling is not None:
            error = value_of(frame.handling)
            kind = error.cls if type(error) is Instance else unknown()
            return kind, error, unknown()
    return None, None, None


# sysconfig.

distutils_sysconfig.function("get_python_lib")(lambda rt, plat_specific=False: rt.files.site)
sysconfig.function("get_platform")(lambda rt: rt.target.expand(rt.target.platform.sysconfig_platform))
sysconfig.function("get_python_version")(lambda rt: rt.target.expand("{x}.{y}"))
sysconfig.function("get_default_scheme")(lambda rt: "venv")
sysconfig.function("get_preferred_scheme")(lambda rt, key: key)


@sysconfig.function("get_paths")
def _get_paths(rt: Runtime, scheme: Value = "", **options: Value) -> Value:
    if isinstance(scheme, str) and scheme.endswith("user"):
        folders = _empty_layout(rt, "user-site").folders
    else:
        folders = _interpreter_folders(rt)
    standard_library = Unknown("where the standard library is")
    return Dict(
        {
            "purelib": folders["site"],
            "platlib": folders["site"],
            "include": folders["headers"],
            "scripts": folders["scripts"],
            "data": folders["data"],
            "stdlib": standard_library,
            "platstdlib": standard_library,
            "platinclude": standard_library,
        }
    )


sysconfig.function("get_path")(lambda rt, name, scheme="", **options: get_item(rt, _get_paths(rt, scheme), name))


@sysconfig.function("get_config_var")
def _get_config_var(rt: Runtime, name: Value) -> Value:
    if not isinstance(name, str):
        return unknown()
    known: dict[str, Value] = {
        "base": rt.files.prefix,
        "platbase": rt.files.prefix,
        "installed_base": rt.files.base_prefix,
        "installed_platbase": rt.files.base_prefix,
        "userbase": rt.files.user_base,
        "EXT_SUFFIX": rt.target.extension_suffixes[0],
        "SHLIB_SUFFIX": None if rt.on_windows else ".so",
        "py_version_nodot": rt.target.expand("{x}{y}"),
        "py_version_short": rt.target.expand("{x}.{y}"),
        "Py_GIL_DISABLED": int(rt.target.free_threaded),
    }
    return known.get(name, Unknown(f"the build setting {name}"))


# site.

site.computed(
    USER_BASE=lambda rt: rt.files.user_base,
    USER_SITE=lambda rt: _empty_layout(rt, "user-site").site,
    ENABLE_USER_SITE=lambda rt: rt.target.layout != "venv",
    PREFIXES=lambda rt: List([rt.files.prefix]),
)
site.function("getuserbase")(lambda rt: rt.files.user_base)
site.function("getusersitepackages")(lambda rt: _empty_layout(rt, "user-site").site)
site.function("addsitedir")(lambda rt, folder: rt.call(rt.attribute(rt.python.path, "append"), [path(rt, folder)]))


@site.function("getsitepackages")
def _get_site_packages(rt: Runtime) -> Value:
    outermost = rt.frames[0].module if rt.frames else None
    in_pth_file = outermost is not None and outermost.name == "site"
    prefix = rt.files.prefix
    if in_pth_file and rt.target.python < (3, 14):
        # Before 3.14, `site` runs a venv's .pth files while it still holds the base interpreter's prefix.
        prefix = rt.files.base_prefix
    folder = prefix + _interpreter_folders(rt)["site"].removeprefix(rt.files.prefix)
    if rt.on_windows:
        return List([prefix, folder])
    return List([folder])


# platform.

platform.function("system")(lambda rt: rt.target.platform.system)
platform.function("machine")(lambda rt: rt.target.reported_machine)
platform.function("release")(lambda rt: rt.target.release)
platform.function("python_implementation")(lambda rt: rt.target.implementation_title)
platform.function("python_version")(lambda rt: rt.target.full_version)
platform.function("python_version_tuple")(lambda rt: tuple(rt.target.full_version.split(".")))


@platform.function("architecture", takes=Takes.ANYTHING)
def _architecture(rt: Runtime, *args: Value, **options: Value) -> Value:
    return f"{rt.target.bits}bit", machine_detail()


@platform.function("libc_ver")
def _libc_ver(rt: Runtime) -> Value:
    system = rt.target.platform
    if system is LINUX and rt.target.family != "musllinux":
        return "glibc", machine_detail()
    if system in (LINUX, ANDROID, PYODIDE):
        return machine_detail(), machine_detail()
    return "", ""


@platform.function("platform")
def _platform(rt: Runtime, *args: Value, **options: Value) -> Value:
    system = "macOS" if rt.target.platform is MACOS else rt.target.platform.system
    return f"{system}-{rt.target.release}-{rt.target.reported_machine}"


@platform.function("uname")
def _uname(rt: Runtime) -> Value:
    return record(
        system=rt.target.platform.system,
        node=machine_detail(),
        release=rt.target.release,
        version=machine_detail(),
        machine=rt.target.reported_machine,
        processor=machine_detail(),
    )


# struct.


@struct.function("calcsize")
def _calcsize(rt: Runtime, layout: Value) -> Value:
    if layout not in _POINTER_SIZED_FORMATS:
        return Unknown("the size of a C type")
    return rt.target.bits // 8
