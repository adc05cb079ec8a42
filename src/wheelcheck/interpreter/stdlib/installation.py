"""What a program can ask about its Python: `sys`, `sysconfig`, `site`, `platform` and the size of a pointer."""

from __future__ import annotations

from wheelcheck.interpreter.language.classes import attribute, model_class
from wheelcheck.interpreter.language.containers import get_item
from wheelcheck.interpreter.language.errors import fail
from wheelcheck.interpreter.language.protocols import path
from wheelcheck.interpreter.language.runtime import Frame, Runtime
from wheelcheck.interpreter.language.values import (
    Dict,
    Instance,
    Keywords,
    List,
    Origin,
    Takes,
    Unknown,
    Value,
    unknown,
    value_of,
)
from wheelcheck.interpreter.stdlib.exports import Exports, record
from wheelcheck.machine.files import Files
from wheelcheck.target.platforms import ANDROID, LINUX, MACOS, PYODIDE

_SET_BY_FREEZERS = frozenset({"frozen", "_MEIPASS", "_MEIPASS2", "importers", "frozendllhandle", "oxidized"})
_SET_BY_A_SHELL = frozenset({"ps1", "ps2", "last_value", "last_traceback", "tracebacklimit"})
_OF_OTHER_PYTHONS = frozenset({"real_prefix", "maxint", "gettotalrefcount"})
_NEVER_SET = _SET_BY_FREEZERS | _SET_BY_A_SHELL | _OF_OTHER_PYTHONS
_FLAGS = ("debug", "inspect", "interactive", "optimize", "no_user_site", "no_site", "isolated", "verbose", "dev_mode")
_WINDOWS_ONLY = frozenset({"getwindowsversion", "winver", "dllhandle"})
_POSIX_ONLY = frozenset({"getdlopenflags", "setdlopenflags", "abiflags"})
_ON_ONE_SYSTEM = {"getandroidapilevel": ANDROID, "_emscripten_info": PYODIDE}
FRAME = model_class("frame")


def _sys_lacks(rt: Runtime, name: str) -> bool:
    if name in ("pypy_version_info", "_is_gil_enabled"):
        return rt.target.implementation != "pypy" if name.startswith("pypy") else rt.target.python < (3, 13)
    if name in _ON_ONE_SYSTEM:
        return rt.target.platform is not _ON_ONE_SYSTEM[name]
    return name in _NEVER_SET or name in (_POSIX_ONLY if rt.on_windows else _WINDOWS_ONLY)


sys, sysconfig, site, platform, struct = Exports(_sys_lacks), Exports(), Exports(), Exports(), Exports()
MODULES = {"sys": sys, "sysconfig": sysconfig, "site": site, "platform": platform, "struct": struct}
MODULES["distutils.sysconfig"] = distutils = Exports()


def _detail() -> Unknown:
    return Unknown("a detail of the user's machine")


def _files_for(rt: Runtime, layout: str) -> Files:
    return Files(rt.target._replace(layout=layout), ())


def _system_folders(rt: Runtime) -> dict[str, str]:
    """The running interpreter's own scheme, which is not where `--user` and `--target` install."""
    venv = _files_for(rt, "venv")
    return {scheme: rt.files.prefix + place.removeprefix(venv.prefix) for scheme, place in venv.folders.items()}


def _executable(rt: Runtime) -> str:
    files, executable = rt.files, rt.target.platform.executable
    in_base = rt.target.layout != "venv" and rt.on_windows
    return str(files.paths.join(files.prefix, files.paths.basename(executable) if in_base else executable))


def _version_info(rt: Runtime) -> Value:
    major, minor, micro = rt.target.version_info
    return record(major=major, minor=minor, micro=micro, releaselevel="final", serial=0)


sys.computed(
    platform=lambda rt: rt.target.platform.sys_platform,
    byteorder=lambda rt: rt.target.processor.byte_order,
    version_info=_version_info,
    hexversion=lambda rt: int.from_bytes(bytes((*rt.target.version_info, 0xF0))),
    version=lambda rt: f"{rt.target.full_version} (main) [{rt.target.bits} bit ({rt.target.machine})]",
    maxsize=lambda rt: 2 ** (rt.target.bits - 1) - 1,
    implementation=lambda rt: record(name=rt.target.implementation, cache_tag=rt.target.expand("cpython-{x}{y}")),
    prefix=lambda rt: rt.files.prefix,
    exec_prefix=lambda rt: rt.files.prefix,
    base_prefix=lambda rt: rt.files.base_prefix,
    base_exec_prefix=lambda rt: rt.files.base_prefix,
    executable=_executable,
    abiflags=lambda rt: rt.target.expand("{t}"),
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


@sys.function("setdlopenflags", loads=True)
def _set_import_flags(rt: Runtime, flags: Value) -> Value:
    if isinstance(flags, int):
        rt.process.import_flags = flags
    return None


@sys.function("exc_info")
def _exc_info(rt: Runtime) -> Value:
    error = value_of(next((frame.handling for frame in reversed(rt.frames) if frame.handling is not None), None))
    return (
        (None, None, None) if error is None else (error.cls if type(error) is Instance else unknown(), error, unknown())
    )


# Frames.


def frame_object(rt: Runtime, stack: list[Frame]) -> Value:
    """The innermost of these. Between a module and its importer lie frames of the import system, which are unknown."""
    if not stack:
        return Unknown("the frames of the program that imports it")
    frame = stack[-1]
    file = value_of(rt.store.get(frame.code.globals, "__file__"))
    name = value_of(rt.store.get(frame.function.attrs, "__name__")) if frame.function else "<module>"
    code = Instance(model_class("code"), co_filename=file, co_name=name)
    return Instance(FRAME, stack, f_code=code, f_globals=frame.code.globals, f_locals=frame.locals, f_lineno=frame.line)


def _outer(stack: list[Frame]) -> list[Frame]:
    return stack[:-1] if stack and not stack[-1].module else []


@attribute(FRAME, "f_back")
def _back(rt: Runtime, self: Value) -> Value:
    return frame_object(rt, _outer(self.payload) if type(self) is Instance and isinstance(self.payload, list) else [])


@sys.function("_getframe")
def frame_at(rt: Runtime, depth: Value = 0) -> Value:
    stack = rt.frames.copy()
    for _ in range(min(depth, len(stack)) if isinstance(depth, int) else len(stack)):
        stack = _outer(stack)
    return frame_object(rt, stack)


# sysconfig and site.

distutils.function("get_python_lib")(lambda rt, plat_specific=False: rt.files.site)
sysconfig.function("get_platform")(lambda rt: rt.target.expand(rt.target.platform.sysconfig_platform))
sysconfig.function("get_python_version")(lambda rt: rt.target.expand("{x}.{y}"))
sysconfig.function("get_default_scheme")(lambda rt: "venv")
sysconfig.function("get_preferred_scheme")(lambda rt, key: key)


@sysconfig.function("get_paths")
def _paths(rt: Runtime, scheme: Value = "", **options: Value) -> Value:
    for_user = isinstance(scheme, str) and scheme.endswith("user")
    folders = _files_for(rt, "user-site").folders if for_user else _system_folders(rt)
    places = {"purelib": "site", "platlib": "site", "include": "headers", "scripts": "scripts", "data": "data"}
    table = Dict({key: folders[scheme_name] for key, scheme_name in places.items()})
    table.entries.update(
        dict.fromkeys(("stdlib", "platstdlib", "platinclude"), Unknown("where the standard library is"))
    )
    return table


sysconfig.function("get_path")(lambda rt, name, scheme="", **options: get_item(rt, _paths(rt, scheme), name))


@sysconfig.function("get_config_var")
def _config_var(rt: Runtime, name: Value) -> Value:
    target, files = rt.target, rt.files
    known: dict[Value, Value] = {
        **dict.fromkeys(("base", "platbase"), files.prefix),
        **dict.fromkeys(("installed_base", "installed_platbase"), files.base_prefix),
        "userbase": files.user_base,
        "EXT_SUFFIX": target.extension_suffixes[0],
        "SHLIB_SUFFIX": None if rt.on_windows else ".so",
        "py_version_nodot": target.expand("{x}{y}"),
        "py_version_short": target.expand("{x}.{y}"),
        "Py_GIL_DISABLED": int(target.free_threaded),
    }
    return known.get(name, Unknown(f"the build setting {name}")) if isinstance(name, str) else unknown()


site.computed(
    USER_BASE=lambda rt: rt.files.user_base,
    USER_SITE=lambda rt: _files_for(rt, "user-site").site,
    ENABLE_USER_SITE=lambda rt: rt.target.layout != "venv",
    PREFIXES=lambda rt: List([rt.files.prefix]),
)
site.function("getuserbase")(lambda rt: rt.files.user_base)
site.function("getusersitepackages")(lambda rt: _files_for(rt, "user-site").site)
site.function("addsitedir")(lambda rt, folder: rt.call(rt.attribute(rt.python.path, "append"), [path(rt, folder)]))


@site.function("getsitepackages")
def _site_packages(rt: Runtime) -> Value:
    files, first = rt.files, rt.frames[0].module if rt.frames else None
    # Before 3.14, `site` runs a venv's .pth files while it still holds the base interpreter's prefix.
    prefix = files.base_prefix if first and first.name == "site" and rt.target.python < (3, 14) else files.prefix
    folder = prefix + _system_folders(rt)["site"].removeprefix(files.prefix)
    # Windows lists the prefix itself first.
    return List([prefix, folder] if rt.on_windows else [folder])


# platform and struct.

platform.function("system")(lambda rt: rt.target.platform.system)
platform.function("machine")(lambda rt: rt.target.reported_machine)
platform.function("release")(lambda rt: rt.target.release)
platform.function("python_implementation")(lambda rt: rt.target.implementation_title)
platform.function("python_version")(lambda rt: rt.target.full_version)
platform.function("python_version_tuple")(lambda rt: tuple(rt.target.full_version.split(".")))
platform.function("architecture", takes=Takes.ANYTHING)(
    lambda rt, *args, **options: (f"{rt.target.bits}bit", _detail())
)


@platform.function("libc_ver")
def _libc(rt: Runtime) -> Value:
    if rt.target.platform in (ANDROID, PYODIDE):
        return _detail(), _detail()
    glibc = rt.target.platform is LINUX and rt.target.family != "musllinux"
    return ("glibc", _detail()) if glibc else (_detail(), _detail()) if rt.target.platform is LINUX else ("", "")


@platform.function("platform")
def _described(rt: Runtime, *args: Value, **options: Value) -> Value:
    system = "macOS" if rt.target.platform is MACOS else rt.target.platform.system
    return f"{system}-{rt.target.release}-{rt.target.reported_machine}"


@platform.function("uname")
def _uname(rt: Runtime) -> Value:
    system, machine = rt.target.platform, rt.target.reported_machine
    names: Keywords = {"system": system.system, "node": _detail(), "release": rt.target.release, "version": _detail()}
    return record(**names, machine=machine, processor=_detail())


@struct.function("calcsize")
def _size(rt: Runtime, layout: Value) -> Value:
    return rt.target.bits // 8 if layout in ("P", "@P", "n", "N") else Unknown("the size of a C type")
