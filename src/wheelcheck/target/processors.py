"""This module holds, as data, the processors that are modelled."""

from typing import NamedTuple


class Processor(NamedTuple):
    spellings: tuple[str, ...]
    """What the platform tags of Linux, Windows and macOS for it end in."""
    gnu_name: str
    """Its name in an extension module's suffix."""
    pypy_name: str | None = None
    """Its name in the suffix of PyPy's extension modules, where that differs."""
    bits: int = 64
    byte_order: str = "little"
    largest_page: int = 4 << 10
    """The largest page size of the Linux kernels that distributions build for it."""


PROCESSORS = {
    "x86_64": Processor(("x86_64", "win_amd64", "intel", "universal", "fat64", "universal2"), "x86_64"),
    "x86": Processor(("i686", "win32"), "i386", "x86", bits=32),
    "arm64": Processor(("arm64", "aarch64", "win_arm64", "universal2"), "aarch64", largest_page=64 << 10),
    "armv7l": Processor(("armv7l", "armv6l"), "arm", bits=32),
    "ppc64": Processor(("ppc64",), "powerpc64", "ppc_64", byte_order="big", largest_page=64 << 10),
    "ppc64le": Processor(("ppc64le",), "powerpc64le", "ppc_64", largest_page=64 << 10),
    "s390x": Processor(("s390x",), "s390x", byte_order="big"),
    "riscv64": Processor(("riscv64",), "riscv64"),
    "loongarch64": Processor(("loongarch64",), "loongarch64", largest_page=16 << 10),
    "wasm32": Processor((), "wasm32", bits=32),
}
"""The keys are the names that the readers in `binary` give as `arch`."""


def architectures_of(spelling: str) -> tuple[str, ...]:
    """Return the architectures that the end of a platform tag names. universal2 has two, and an unknown one none."""
    return tuple(arch for arch, processor in PROCESSORS.items() if spelling in processor.spellings)
