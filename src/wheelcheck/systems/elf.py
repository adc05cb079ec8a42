"""This module holds what the systems that load ELF files have in common."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import ClassVar, NamedTuple

from wheelcheck.binary.base import Binary
from wheelcheck.binary.elf import Elf
from wheelcheck.systems.base import Supplied, System


class Home(NamedTuple):
    """A symbol's home is the system library that defines it, with the symbol version that it first had there."""

    library: str
    version: str = ""


class ElfSystem(System):
    classes: ClassVar = {
        "driver": r"lib(cuda|nvcuvid|nvidia-[\w-]+|nvoptix|opencl|vulkan|ze_loader|amdhip64|hsa-runtime64)\.so[\d.]*",
        "runtime": r"lib(stdc\+\+|gcc_s|c\+\+(abi)?|gfortran|quadmath)\.so[\d.]*",
        "python": r"libpython[23][\d.]*[dmt]*\.so[\d.]*|libpypy[\d.]*-c\.so",
    }
    compares_versions: ClassVar[bool] = True
    """Whether the loader looks at symbol versions when it binds."""

    @property
    def promised_libraries(self) -> Collection[str]:
        """Return the names of the libraries that the wheel's tag promises."""
        raise NotImplementedError

    def home_of(self, symbol: str, libraries: Collection[str]) -> Home | None:
        """Return where a reference without a version binds, given the system libraries that are loaded."""
        raise NotImplementedError

    def is_promised(self, home: Home) -> bool:
        """Tell whether every system that the tag names is new enough to have a symbol of this home."""
        return True

    def in_default_folders(self, name: str) -> Supplied | None:
        """Return the library of this name that the loader finds without any run path."""
        if self.host and self.host.system_libraries is not None and name in self.host.system_libraries:
            return self.system_library(name) or Supplied(name, "assumed")
        return self.system_library(name) or self.assumed(name)

    def imported_names(self, binary: Binary) -> Iterable[str]:
        assert isinstance(binary, Elf)
        return [reference.name for reference in binary.undefined]
