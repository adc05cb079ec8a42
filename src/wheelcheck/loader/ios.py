"""This module models dyld inside an iOS app.

An app may hold binaries only as frameworks. So when it is built, `pkg/_ext.cpython-313-iphoneos.so` becomes
`Frameworks/pkg._ext.framework/pkg._ext` and is signed, and a text file with the suffix `.fwork` takes its place. Only
`.so` files are converted. Take that extension, and a library that the wheel ships beside it:

- `@loader_path/libcore.so` is not found, since both files have moved, each into a framework of its own.
- `@rpath/pkg.libcore.framework/pkg.libcore` is found, since every app has `Frameworks` on its run path.
- `libcore.dylib` is refused by whatever path it is named, since it is not converted.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from wheelcheck.binary.base import Import
from wheelcheck.binary.macho import MachO
from wheelcheck.loader import macos_header
from wheelcheck.loader.extensions import check_python_symbols
from wheelcheck.loader.faults import FaultKind, MinimumOs, Provider, Rejection, Unseen
from wheelcheck.loader.macos import MacProcess, MacWalk
from wheelcheck.loader.process import Process
from wheelcheck.loader.trace import LoadKind, Request
from wheelcheck.machine.distribution import File
from wheelcheck.machine.machine import Machine
from wheelcheck.systems import ios
from wheelcheck.systems.base import Supplied
from wheelcheck.systems.ios import PYTHON_FRAMEWORK, IosSystem
from wheelcheck.systems.names import leaf
from wheelcheck.target.mobile import FIRST_IOS_SIMULATOR_ON_ARM, is_ios_simulator

_APP = "/App.app"
_FRAMEWORKS = f"{_APP}/Frameworks"
_MARKER = ".fwork"


def _is_converted(file: File) -> bool:
    return file.scheme == "site" and file.name.endswith(".so")


def _framework_path(file: File) -> str:
    """Returns where a converted file lies in the app. Its name there is the module's full, dotted name."""
    name = file.relative.partition(".")[0].replace("/", ".")
    return f"{_FRAMEWORKS}/{name}.framework/{name}"


class IosWalk(MacWalk):
    def find_root(self) -> Provider | None:
        file = self.files.get(self.request.name)
        if self.dormant and file and not _is_converted(file):
            # The rule about what a wheel may hold reports this file, and what it needs makes no difference.
            return file
        return super().find_root()

    def loader_folder(self, file: File) -> str:
        if _is_converted(file):
            return posixpath.dirname(_framework_path(file))
        return super().loader_folder(file)

    def executable_folder(self) -> str:
        return _APP

    def open(self, path: str) -> File | None:
        path = self.files.absolute(path)
        if path.startswith(f"{_FRAMEWORKS}/"):
            for distribution in self.machine.distributions:
                for installed in distribution.files:
                    if _is_converted(installed) and _framework_path(installed) == path:
                        return installed
            return None
        file = self.files.get(path)
        # An import follows the marker that a converted file leaves behind. Any other load finds the file gone.
        follows_marker = self.request.how in (LoadKind.IMPORT, LoadKind.DORMANT) and file is self.files.get(
            self.request.name
        )
        if file and _is_converted(file) and not follows_marker:
            return None
        return file

    def search(self, name: str, importer: File | None) -> tuple[Provider | None, list[str]]:
        # Every app has its Frameworks folder on its own run path, which all loads inherit.
        if name.startswith("@rpath/"):
            in_app = self.fitting(self.open(name.replace("@rpath", _FRAMEWORKS, 1))) or self.system.system_library(name)
            if in_app:
                return in_app, [_FRAMEWORKS]
        found, searched = super().search(name, importer)
        if found is None and importer is not None:
            # No path would make a shipped dylib work, so the cause to report is that it is shipped at all.
            for copy in self.machine.installed_as(leaf(name), importer):
                if not _is_converted(copy):
                    return copy, searched
        return found, searched

    def settle(
        self, name: str, importer: File | None, found: Provider | None, searched: Iterable[str] = (), **details: Any
    ) -> Provider | None:
        if found is None and self.misfit is None and any(map(_is_converted, self.files.named(leaf(name)))):
            details["detail"] = Unseen.MOVED_TO_FRAMEWORK
        return super().settle(name, importer, found, searched, **details)

    def fall_back(self, entry: Import, importer: File, searched: list[str]) -> Supplied | None:
        """Returns None: whether a device has a library of the same file name is not known, and it would be another."""
        return None

    def rejection(self, file: File, binary: MachO) -> Rejection | None:
        if not binary.loadable:
            return None
        if not _is_converted(file):
            if self.dormant:
                # Here it would be only a warning, so it is left to the rule about what a wheel may hold.
                return None
            return Rejection.NO_FRAMEWORK
        if not binary.is_dylib:
            return Rejection.BUNDLE_ON_IOS
        return macos_header.rejection_of(replace(binary, sdk=ios.macos_beside(binary.sdk)))

    def check_release(self, file: File, binary: MachO) -> None:
        target = self.machine.target
        floor = target.floor
        if floor is None:
            return
        # The linker raises such a file's minimum to that of the first simulator, so it excludes nobody.
        if target.arch == "arm64" and is_ios_simulator(target.tag):
            floor = max(floor, FIRST_IOS_SIMULATOR_ON_ARM)
        needed = ios.oldest_ios(binary)
        if needed > floor:
            symbols = tuple(symbol for symbol, release in ios.newer_symbols(binary).items() if release > floor)
            detail = MinimumOs(needed)
            self.fault(FaultKind.TOO_NEW, file.basename, self.brought[file], file=file, symbols=symbols, detail=detail)

    def link(self, file: File, binary: MachO) -> None:
        super().link(file, binary)
        for entry in binary.imports:
            if entry.library == PYTHON_FRAMEWORK:
                names = [symbol.removeprefix("_") for symbol in entry.symbols]
                check_python_symbols(self, file, [name for name in names if name.startswith(("Py", "_Py"))])


class IosProcess(MacProcess):
    walk_type = IosWalk

    def _marked_by(self, path: str) -> File | None:
        """Returns the converted file that a `.fwork` file at this path stands for."""
        if not path.endswith(_MARKER):
            return None
        return self.files.get(path.removesuffix(_MARKER) + ".so")

    def ctypes_request(self, name: str, mode: int | None, winmode: int | None) -> Request:
        """Follows a marker to its framework, as `ctypes.CDLL` does on iOS."""
        file = self._marked_by(self.absolute(name))
        if file:
            name = _framework_path(file)
        return super().ctypes_request(name, mode, winmode)

    def system_has(self, path: str) -> bool | None:
        if self._marked_by(path):
            return True
        return super().system_has(path)


def start(machine: Machine) -> Process:
    return IosProcess(machine, IosSystem(machine))
