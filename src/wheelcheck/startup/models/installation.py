"""What a program can ask about its Python: `sys`, `sysconfig`, `site`, `platform` and the size of a pointer."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from wheelcheck.machine.files import Files
from wheelcheck.startup.values import MISSING, Model, Unknown, tolerant

if TYPE_CHECKING:
    from wheelcheck.startup.interpreter import Interpreter

_ON_SOME_PYTHONS = frozenset({"winver", "dllhandle", "monitoring", "_is_gil_enabled", "_jit", "abiflags"})


class Record(Model):
    """A named tuple, or any object that only has fields."""

    def __init__(self, rt: Interpreter, /, **fields: Any) -> None:
        super().__init__(rt)
        self._attrs = fields

    def _plain_(self) -> tuple[Any, ...]:
        return tuple(self._attrs.values())

    _iter_ = _plain_

    def _getitem_(self, index: Any) -> Any:
        return self._plain_()[index]


def _files_for(rt: Interpreter, layout: str) -> Files:
    return Files(rt.target._replace(layout=layout), ())


def _system_folders(rt: Interpreter) -> dict[str, str]:
    """The running interpreter's own scheme, which is not where `--user` and `--target` install."""
    venv = _files_for(rt, "venv")
    return {scheme: rt.files.prefix + path.removeprefix(venv.prefix) for scheme, path in venv.folders.items()}


class Sys(Model):
    byteorder = "little"

    def __init__(self, rt: Interpreter) -> None:
        super().__init__(rt)
        target, files = rt.target, rt.files
        major, minor, micro = target.version_info
        self.platform = target.platform.sys_platform
        self.version_info = Record(rt, major=major, minor=minor, micro=micro, releaselevel="final", serial=0)
        self.hexversion = major << 24 | minor << 16 | micro << 8 | 0xF0
        self.version = f"{target.full_version} (main) [{target.bits} bit ({target.machine})]"
        self.maxsize = 2 ** (target.bits - 1) - 1
        self.implementation = Record(rt, name="cpython", cache_tag=f"cpython-{major}{minor}")
        self.prefix = self.exec_prefix = files.prefix
        self.base_prefix = self.base_exec_prefix = files.base_prefix
        executable = target.platform.executable
        in_base = target.layout != "venv" and rt.process.adds_folders
        self.executable = files.paths.join(files.prefix, files.paths.basename(executable) if in_base else executable)
        self.modules = rt.importer.modules
        self.argv = ["-c"]
        self.path = [files.working_folder, files.base_prefix, files.site]
        self.absent = frozenset(
            {"getdlopenflags", "setdlopenflags"} if rt.process.adds_folders else {"getwindowsversion"}
        )

    def _frame(self, depth: int = 0) -> Record:
        scope = self._rt.frames[-1 - depth].globals
        return Record(self._rt, f_code=Record(self._rt, co_filename=scope.get("__file__")), f_globals=scope)

    @tolerant
    def exit(self, status: Any = None) -> Any:
        return self._rt.fail(SystemExit, empty_handed=True)

    def _unmodelled(self, name: str) -> Any:
        if name == "_getframe":
            return self._frame
        # `frozen`, `_MEIPASS` and the like are set by other tools, and not here.
        return super()._unmodelled(name) if hasattr(sys, name) or name in _ON_SOME_PYTHONS else MISSING

    def getwindowsversion(self) -> Record:
        return Record(self._rt, major=10, minor=0, build=19045, platform=2, service_pack="")

    def getdlopenflags(self) -> int:
        return self._rt.process.import_flags

    def setdlopenflags(self, flags: int) -> None:
        self._rt.process.import_flags = int(flags)

    def getfilesystemencoding(self) -> str:
        return "utf-8"


class Sysconfig(Model):
    def get_platform(self) -> str:
        return self._rt.target.expand(self._rt.target.platform.sysconfig_platform)

    def get_python_version(self) -> str:
        return self._rt.target.expand("{x}.{y}")

    def get_default_scheme(self) -> str:
        return "venv"

    def get_preferred_scheme(self, key: str) -> str:
        return key

    def get_paths(self, scheme: str = "", **options: Any) -> dict[str, Any]:
        rt = self._rt
        folders = _files_for(rt, "user-site").folders if scheme.endswith("user") else _system_folders(rt)
        standard = Unknown("where the standard library is")
        places = {"purelib": folders["site"], "platlib": folders["site"], "include": folders["headers"]}
        return {
            **places,
            "scripts": folders["scripts"],
            "data": folders["data"],
            "stdlib": standard,
            "platstdlib": standard,
        }

    def get_path(self, name: str, scheme: str = "", **options: Any) -> Any:
        return self.get_paths(scheme)[name]

    def get_config_var(self, name: str) -> Any:
        target, files = self._rt.target, self._rt.files
        known = {
            **dict.fromkeys(("base", "platbase"), files.prefix),
            **dict.fromkeys(("installed_base", "installed_platbase"), files.base_prefix),
            "userbase": files.user_base,
            "EXT_SUFFIX": target.extension_suffixes[0],
            "py_version_nodot": target.expand("{x}{y}"),
            "py_version_short": self.get_python_version(),
            "Py_GIL_DISABLED": int(target.free_threaded),
        }
        return known.get(name, Unknown(f"the build setting {name}"))


class Site(Model):
    def __init__(self, rt: Interpreter) -> None:
        super().__init__(rt)
        self.USER_BASE = rt.files.user_base
        self.USER_SITE = _files_for(rt, "user-site").site
        self.ENABLE_USER_SITE = rt.target.layout != "venv"
        self.PREFIXES = [rt.files.prefix]

    def getuserbase(self) -> str:
        return self.USER_BASE

    def getusersitepackages(self) -> str:
        return self.USER_SITE

    def getsitepackages(self) -> list[str]:
        rt, files = self._rt, self._rt.files
        # Before 3.14, `site` runs a venv's .pth files while it still holds the base interpreter's prefix.
        early = rt.frames[0].module.name == "site" and rt.target.python < (3, 14)
        prefix = files.base_prefix if early else files.prefix
        site = prefix + _system_folders(rt)["site"].removeprefix(files.prefix)
        # Windows lists the prefix itself first.
        return [prefix, site] if rt.process.adds_folders else [site]

    def addsitedir(self, sitedir: Any) -> None:
        self._rt.call(self._rt.attribute(self._rt.importer.path, "append"), [self._rt.path(sitedir)])


class Platform(Model):
    def system(self) -> str:
        return self._rt.target.platform.system

    def machine(self) -> str:
        return self._rt.target.machine

    def release(self) -> str:
        return self._rt.target.platform.release

    def platform(self, *args: Any, **options: Any) -> str:
        return f"{self.system()}-{self.release()}-{self.machine()}".replace("Darwin", "macOS")

    def uname(self) -> Record:
        vague = Unknown("a detail of the user's machine")
        fields = {"system": self.system(), "node": vague, "release": self.release(), "version": vague}
        return Record(self._rt, **fields, machine=self.machine(), processor=vague)

    @tolerant
    def architecture(self, *args: Any, **options: Any) -> tuple[str, Any]:
        return f"{self._rt.target.bits}bit", Unknown("the executable's format")

    def python_implementation(self) -> str:
        return "CPython"

    def python_version(self) -> str:
        return self._rt.target.full_version

    def python_version_tuple(self) -> tuple[str, ...]:
        return tuple(self.python_version().split("."))


class Struct(Model):
    def calcsize(self, layout: str) -> Any:
        return self._rt.target.bits // 8 if layout == "P" else Unknown("the size of a C type")
