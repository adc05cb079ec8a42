"""The machine that a wheel is for, read from its tags and never from the host."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from packaging.tags import Tag

from wheelcheck.target import mobile
from wheelcheck.target.platforms import ANDROID, DESKTOPS, IOS, MACOS, PLATFORMS, PYODIDE, WINDOWS, Platform
from wheelcheck.target.processors import PROCESSORS, Processor, architectures_of

LEGACY_MANYLINUX = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
PUBLISHED_AS = {"linux": "manylinux"}
"""Families of tags that indexes refuse, and what such a wheel becomes."""
_FAMILIES = {family: platform for platform in PLATFORMS for family in platform.families}
_IMPLEMENTATIONS = {"py": "cpython", "cp": "cpython", "pp": "pypy", "graalpy": "graalpy"}
"""By the start of an interpreter tag."""
_TITLES = {"cpython": "CPython", "pypy": "PyPy", "graalpy": "GraalVM"}
_ONE_OF_A_SERIES = re.compile(r"py3\d+")
"""Later Pythons install such a wheel too, but projects that tag so publish one for each, which installers prefer."""
_NEWEST_MINOR = 30
_FIRST_MOBILE_MINOR = 13
"""CPython supports Android and iOS from this version on."""
LATEST_PATCH = 99
"""Tags name no patch release. This one stands for an up-to-date Python, since it is later than any real one."""


class PlatformTag(NamedTuple):
    family: str
    floor: tuple[int, int] | None
    """The oldest glibc, musl, macOS, iOS or Android API level that the tag promises, or Pyodide's ABI."""
    architectures: tuple[str, ...]


def parse_platform_tag(tag: str) -> PlatformTag | None:
    """None for a platform that is not modelled."""
    if parsed := mobile.parse_mobile_tag(tag):
        return PlatformTag(parsed.family, parsed.floor, (parsed.arch,))
    floor: tuple[int, int] | None = None
    head, _, machine = tag.partition("_")
    if tag.startswith("win"):
        head, machine = "win", tag
    elif head in LEGACY_MANYLINUX:
        head, floor = "manylinux", LEGACY_MANYLINUX[head]
    elif versioned := re.fullmatch(r"(\d{1,3})_(\d{1,3})_(.+)", machine):
        floor, machine = (int(versioned[1]), int(versioned[2])), versioned[3]
    architectures = architectures_of(machine)
    if _FAMILIES.get(head) not in DESKTOPS or not architectures:
        return None
    return PlatformTag(head, floor, architectures)


class PythonBuild(NamedTuple):
    minor: int
    free_threaded: bool = False

    def __str__(self) -> str:
        return f"3.{self.minor}{'t' * self.free_threaded}"


class Target(NamedTuple):
    family: str
    arch: str
    tag: str
    floor: tuple[int, int] | None
    python: tuple[int, int]
    free_threaded: bool = False
    pinned: bool = True
    """Whether the wheel installs on this Python version alone."""
    layout: str = "venv"
    portable: bool = False
    """Whether the wheel is tagged `any`, so that this is only one of the places where it is judged."""
    implementation: str = "cpython"
    """Or "pypy", or "graalpy"."""
    abi_tag: str = ""
    """The wheel's own, such as "abi3" or "pypy311_pp73"."""
    promised: tuple[PythonBuild, ...] = ()
    """Every Python that installs the wheel, oldest first. Empty where it is judged by this one alone."""
    patch: int = LATEST_PATCH
    """The last number of Python's version."""

    @property
    def platform(self) -> Platform:
        return _FAMILIES[self.family]

    @property
    def processor(self) -> Processor:
        return PROCESSORS[self.arch]

    @property
    def machine(self) -> str:
        """As tags spell it. ARMv6 and ARMv7 share one architecture, since their files do not differ for a loader."""
        return "armv6l" if self.tag.endswith("armv6l") else self.platform.machines.get(self.arch, self.arch)

    @property
    def reported_machine(self) -> str:
        """What `platform.machine()` says. A 32-bit Python mostly runs on a 64-bit Windows, and reports that."""
        return "AMD64" if self.tag == "win32" else self.machine

    @property
    def binary_arch(self) -> str:
        """The `arch` of the binaries that load here. Apple's name their system, since the processor does not tell."""
        if self.platform is not IOS:
            return self.arch
        if mobile.is_ios_simulator(self.tag):
            return f"{self.arch} iOS simulator"
        return f"{self.arch} iOS"

    @property
    def release(self) -> str:
        """What `platform.release()` says."""
        if self.platform is PYODIDE:
            return mobile.pyodide_abi(self.tag).emscripten
        return self.platform.release

    @property
    def build(self) -> PythonBuild:
        return PythonBuild(self.python[1], self.free_threaded)

    def on(self, build: PythonBuild) -> Target:
        return self._replace(python=(3, build.minor), free_threaded=build.free_threaded)

    @property
    def stable_abi(self) -> bool:
        return self.abi_tag.startswith("abi3")

    @property
    def python_title(self) -> str:
        """Such as "Python 3.13t" or "PyPy 3.11"."""
        name = {"cpython": "Python", "pypy": "PyPy", "graalpy": "GraalPy"}[self.implementation]
        return f"{name} {self.build}"

    @property
    def implementation_title(self) -> str:
        """What `platform.python_implementation()` says."""
        return _TITLES[self.implementation]

    @property
    def bits(self) -> int:
        return self.processor.bits

    @property
    def version_info(self) -> tuple[int, int, int]:
        return (*self.python, self.patch)

    @property
    def full_version(self) -> str:
        return ".".join(map(str, self.version_info))

    @property
    def abi(self) -> str:
        x, y = self.python
        if self.implementation == "cpython":
            return f"cp{x}{y}{'t' * self.free_threaded}{'m' * (self.python < (3, 8))}"
        if self.abi_tag.startswith(self.implementation):
            return self.abi_tag
        return f"pypy{x}{y}_pp73" if self.implementation == "pypy" else "none"

    @property
    def extension_suffixes(self) -> tuple[str, ...]:
        """In the order that `import` tries them."""
        return _extension_suffixes(self)

    @property
    def _triplet(self) -> str:
        if self.platform is IOS:
            return mobile.ios_sdk(self.tag)
        if self.platform is PYODIDE:
            return "wasm32-emscripten"
        if self.platform is ANDROID:
            return "arm-linux-androideabi" if self.arch == "armv7l" else f"{self.machine}-linux-android"
        cpu = (self.implementation == "pypy" and self.processor.pypy_name) or self.processor.gnu_name
        # CPython learnt to tell musl from glibc in 3.11.
        musl = self.family == "musllinux" and self.implementation == "cpython" and self.python >= (3, 11)
        return f"{cpu}-linux-{'musl' if musl else 'gnu'}{'eabihf' * (cpu == 'arm')}"

    def expand(self, template: str) -> str:
        """Fill in one of the templates of `Platform`."""
        cpython = self.implementation == "cpython"
        return template.format(
            x=self.python[0],
            y=self.python[1],
            t="t" * self.free_threaded,
            python="pypy" if self.implementation == "pypy" else "python",
            tag=self.tag,
            dashed_tag=self.tag.replace("_", "-"),
            machine=self.machine,
            cpu=self.processor.gnu_name,
            soabi=f"cpython-{self.abi[2:]}" if cpython else self.abi.replace("_", "-"),
            triplet=self._triplet,
            release=self.release,
            floor=self.floor[0] if self.floor else "",
            android_abi=mobile.ANDROID_ABIS.get(self.arch),
        )

    @property
    def _implementation_version(self) -> str:
        """PyPy's and GraalPy's own, as far as the ABI tag tells: pp73 is 7.3, and graalpy250 is 25.0."""
        if release := re.search(r"(?:_pp|^graalpy)(\d+)(\d)", self.abi):
            return f"{release[1]}.{release[2]}.{LATEST_PATCH}"
        return self.full_version

    def markers(self) -> dict[str, str]:
        """The whole marker environment: `packaging` fills any gap from the host."""
        return {
            "implementation_name": self.implementation,
            "implementation_version": self._implementation_version,
            "os_name": self.platform.os_name,
            "platform_machine": self.reported_machine,
            "platform_python_implementation": self.implementation_title,
            "platform_release": self.release,
            "platform_system": self.platform.system,
            "platform_version": "",
            "python_full_version": self.full_version,
            "python_version": self.expand("{x}.{y}"),
            "sys_platform": self.platform.sys_platform,
        }


@cache
def _extension_suffixes(target: Target) -> tuple[str, ...]:
    platform = target.platform
    names = [target.expand(platform.extension_tags[target.implementation])]
    if target.implementation == "cpython" and platform is not WINDOWS:
        # Until 3.14 a free-threaded build looks for .abi3.so too, though no installer gives it an abi3 wheel.
        stable = ["abi3"] if target.python < (3, 15) else ["abi3", "abi3t"][target.free_threaded :]
        place = "darwin" if platform is MACOS else target.expand("{triplet}")
        for abi in stable:
            names += [f"{abi}-{place}", abi] if target.python >= (3, 15) else [abi]
    tagged = tuple(f".{name}{platform.extension_suffix}" for name in names)
    # PyPy imports no .so that is not named for it.
    only_tagged = target.implementation == "pypy" and platform is not WINDOWS
    return tagged if only_tagged else (*tagged, platform.extension_suffix)


def _interpreter(tag: Tag) -> tuple[str, range] | None:
    """The implementation, and the minor versions of Python 3, that install a wheel with this tag."""
    match = re.fullmatch(r"([a-z]+)3(\d{0,2})", tag.interpreter)
    if not match or match[1] not in _IMPLEMENTATIONS:
        return None
    minor = int(match[2] or 0)
    open_ended = match[1] == "py" or tag.abi.startswith("abi3") or not match[2]
    return _IMPLEMENTATIONS[match[1]], range(minor, (_NEWEST_MINOR if open_ended else minor) + 1)


def _builds(interpreters: Mapping[Tag, range], allows: Callable[[str], bool]) -> list[PythonBuild]:
    builds = {PythonBuild(minor, tag.abi.endswith("t")) for tag, minors in interpreters.items() for minor in minors}
    if len(minors := {build.minor for build in builds}) > 1:
        allowed = {minor for minor in minors if allows(f"3.{minor}.{LATEST_PATCH}")} or minors
        builds = {build for build in builds if build.minor in allowed}
    return sorted(builds)


def _existing(builds: list[PythonBuild], tag: str, platform: Platform) -> list[PythonBuild]:
    """Narrows the Pythons that a wheel's tags promise to those that exist on its platform, if any does."""
    if platform is PYODIDE:
        existing = [build for build in builds if build.minor == mobile.pyodide_abi(tag).python[1]]
    elif platform in (ANDROID, IOS):
        existing = [build for build in builds if build.minor >= _FIRST_MOBILE_MINOR]
    else:
        existing = builds
    return existing or builds


def targets_for(
    wheel_tags: Iterable[Tag],
    python: tuple[int, int] | None = None,
    layout: str = "venv",
    allows: Callable[[str], bool] = lambda version: True,
) -> tuple[Target, ...]:
    """One target for each system, C library and architecture that the tags promise; none if they are not modelled.

    `allows` is the wheel's Requires-Python. The Python is `python` or the host's, or else the nearest that fits.
    """
    known = {tag: read for tag in sorted(wheel_tags, key=str) if (read := _interpreter(tag))}
    if not known:
        return ()
    implementation = min(name for name, _ in known.values())
    interpreters = {tag: minors for tag, (name, minors) in known.items() if name == implementation}
    tagged, wanted = _builds(interpreters, allows), (python or sys.version_info)[1]
    if not tagged:
        return ()
    found: dict[tuple[str, object, str], Target] = {}
    parsed = [(tag, platform) for tag in interpreters if (platform := parse_platform_tag(tag.platform))]
    # The oldest floor is the promise that has to hold.
    for tag, platform in sorted(parsed, key=lambda pair: pair[1].floor or (99, 0)):
        system = _FAMILIES[platform.family]
        if implementation not in system.extension_tags:
            continue
        builds = _existing(tagged, tag.platform, system)
        chosen = min(builds, key=lambda build: (abs(build.minor - wanted), -build.minor, build.free_threaded))
        for arch in platform.architectures:
            target = Target(
                family=platform.family,
                arch=arch,
                tag=tag.platform,
                floor=platform.floor,
                python=(3, chosen.minor),
                free_threaded=chosen.free_threaded,
                pinned=builds[0].minor == builds[-1].minor,
                layout=layout,
                implementation=implementation,
                abi_tag=tag.abi,
                promised=tuple(builds) if builds[1:] and not _ONE_OF_A_SERIES.fullmatch(tag.interpreter) else (),
            )
            # Each ABI of Pyodide is a machine of its own, as each C library is.
            abi = platform.floor if system is PYODIDE else platform.family == "musllinux"
            found.setdefault((system.name, abi, target.binary_arch), target)
    return tuple(found.values())
