"""This module works out the machines that a wheel is for, from its tags and never from the host.

A wheel tagged `cp39-abi3-macosx_11_0_universal2` has two targets, x86_64 and arm64. Each promises every CPython from
3.9 on, and is modelled with the one that is nearest to the running Python.
"""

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
"""Indexes refuse the tags of these families. Each maps to the family that a repair gives such a wheel."""
_FAMILIES = {family: platform for platform in PLATFORMS for family in platform.families}
_IMPLEMENTATIONS = {"py": "cpython", "cp": "cpython", "pp": "pypy", "graalpy": "graalpy"}
"""The keys are how interpreter tags start."""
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
    """Parse a tag such as "manylinux_2_28_x86_64". Return None for a platform that is not modelled."""
    if parsed := mobile.parse_mobile_tag(tag):
        return PlatformTag(parsed.family, parsed.floor, (parsed.arch,))
    floor: tuple[int, int] | None = None
    family, _, machine = tag.partition("_")
    if tag.startswith("win"):
        # "win32" has no separate part for the machine, so Windows' tags are looked up whole.
        family = "win"
        machine = tag
    elif family in LEGACY_MANYLINUX:
        floor = LEGACY_MANYLINUX[family]
        family = "manylinux"
    elif versioned := re.fullmatch(r"(\d{1,3})_(\d{1,3})_(.+)", machine):
        floor = (int(versioned[1]), int(versioned[2]))
        machine = versioned[3]
    architectures = architectures_of(machine)
    if _FAMILIES.get(family) not in DESKTOPS or not architectures:
        return None
    return PlatformTag(family, floor, architectures)


class PythonBuild(NamedTuple):
    """A build is a minor version of Python 3, with or without the GIL."""

    minor: int
    free_threaded: bool = False

    def __str__(self) -> str:
        if self.free_threaded:
            return f"3.{self.minor}t"
        return f"3.{self.minor}"


class Target(NamedTuple):
    """A target is one machine on which a wheel is judged: a system, an architecture and a Python."""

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
    """This is "cpython", "pypy" or "graalpy"."""
    abi_tag: str = ""
    """The wheel's own ABI tag, such as "abi3" or "pypy311_pp73"."""
    promised: tuple[PythonBuild, ...] = ()
    """Every Python that installs the wheel, oldest first. It is empty where this Python alone is judged."""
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
        """Return the system's own name for the architecture, such as "aarch64" on Linux."""
        # ARMv6 and ARMv7 share one architecture, since their files do not differ for a loader.
        if self.tag.endswith("armv6l"):
            return "armv6l"
        return self.platform.machines.get(self.arch, self.arch)

    @property
    def reported_machine(self) -> str:
        """Return what `platform.machine()` says."""
        if self.tag == "win32":
            # A 32-bit Python mostly runs on a 64-bit Windows, and reports that.
            return "AMD64"
        return self.machine

    @property
    def binary_arch(self) -> str:
        """Return the `arch` of the binaries that load here. For iOS it names the system, unlike the processor."""
        if self.platform is not IOS:
            return self.arch
        if mobile.is_ios_simulator(self.tag):
            return f"{self.arch} iOS simulator"
        return f"{self.arch} iOS"

    @property
    def release(self) -> str:
        """Return what `platform.release()` says."""
        if self.platform is PYODIDE:
            return mobile.pyodide_abi(self.tag).emscripten
        return self.platform.release

    @property
    def build(self) -> PythonBuild:
        return PythonBuild(self.python[1], self.free_threaded)

    def on(self, build: PythonBuild) -> Target:
        """Return the same target with another build of Python."""
        return self._replace(python=(3, build.minor), free_threaded=build.free_threaded)

    @property
    def stable_abi(self) -> bool:
        return self.abi_tag.startswith("abi3")

    @property
    def python_title(self) -> str:
        """Return the Python's name for people, such as "Python 3.13t" or "PyPy 3.11"."""
        name = {"cpython": "Python", "pypy": "PyPy", "graalpy": "GraalPy"}[self.implementation]
        return f"{name} {self.build}"

    @property
    def implementation_title(self) -> str:
        """Return what `platform.python_implementation()` says."""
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
        """Return the interpreter's own ABI tag, such as "cp313t" or "pypy311_pp73"."""
        major, minor = self.python
        if self.implementation == "cpython":
            abi = f"cp{major}{minor}"
            if self.free_threaded:
                abi += "t"
            if self.python < (3, 8):
                abi += "m"
            return abi
        if self.abi_tag.startswith(self.implementation):
            return self.abi_tag
        if self.implementation == "pypy":
            return f"pypy{major}{minor}_pp73"
        return "none"

    @property
    def extension_suffixes(self) -> tuple[str, ...]:
        """Return the suffixes of extension modules, in the order that `import` tries them."""
        return _extension_suffixes(self)

    @property
    def _triplet(self) -> str:
        """Return the platform part of an extension module's suffix, such as "x86_64-linux-gnu"."""
        if self.platform is IOS:
            return mobile.ios_sdk(self.tag)
        if self.platform is PYODIDE:
            return "wasm32-emscripten"
        if self.platform is ANDROID:
            if self.arch == "armv7l":
                return "arm-linux-androideabi"
            return f"{self.machine}-linux-android"
        cpu = self.processor.gnu_name
        if self.implementation == "pypy" and self.processor.pypy_name:
            cpu = self.processor.pypy_name
        libc = "gnu"
        # CPython learnt to tell musl from glibc in 3.11.
        if self.family == "musllinux" and self.implementation == "cpython" and self.python >= (3, 11):
            libc = "musl"
        if cpu == "arm":
            libc += "eabihf"
        return f"{cpu}-linux-{libc}"

    @property
    def _soabi(self) -> str:
        """Return the Python part of an extension module's suffix, such as "cpython-313t"."""
        if self.implementation == "cpython":
            return f"cpython-{self.abi.removeprefix('cp')}"
        return self.abi.replace("_", "-")

    def expand(self, template: str) -> str:
        """Fill in one of the templates of `Platform`."""
        return template.format(
            x=self.python[0],
            y=self.python[1],
            t="t" if self.free_threaded else "",
            python="pypy" if self.implementation == "pypy" else "python",
            tag=self.tag,
            dashed_tag=self.tag.replace("_", "-"),
            machine=self.machine,
            cpu=self.processor.gnu_name,
            soabi=self._soabi,
            triplet=self._triplet,
            release=self.release,
            floor=self.floor[0] if self.floor else "",
            android_abi=mobile.ANDROID_ABIS.get(self.arch),
        )

    @property
    def _implementation_version(self) -> str:
        """Return the implementation's own version, as far as the ABI tag tells: pp73 is 7.3, graalpy250 is 25.0."""
        if release := re.search(r"(?:_pp|^graalpy)(\d+)(\d)", self.abi):
            return f"{release[1]}.{release[2]}.{LATEST_PATCH}"
        return self.full_version

    def markers(self) -> dict[str, str]:
        """Return the environment for markers. It must be complete, since `packaging` fills any gap from the host."""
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
    tags = [target.expand(platform.extension_tags[target.implementation])]
    if target.implementation == "cpython" and platform is not WINDOWS:
        tags += _stable_abi_tags(target)
    suffixes = [f".{tag}{platform.extension_suffix}" for tag in tags]
    # PyPy imports no .so that is not named for it.
    if target.implementation != "pypy" or platform is WINDOWS:
        suffixes.append(platform.extension_suffix)
    return tuple(suffixes)


def _stable_abi_tags(target: Target) -> list[str]:
    """Return the tags that CPython accepts in the name of a stable-ABI module, outside Windows."""
    if target.python < (3, 15):
        # A free-threaded build looks for .abi3.so too, though no installer gives it an abi3 wheel.
        return ["abi3"]
    place = "darwin" if target.platform is MACOS else target.expand("{triplet}")
    tags = []
    if not target.free_threaded:
        tags += [f"abi3-{place}", "abi3"]
    tags += [f"abi3t-{place}", "abi3t"]
    return tags


def _interpreter(tag: Tag) -> tuple[str, range] | None:
    """Return the implementation and the minor versions of Python 3 that install this tag, if it is modelled."""
    match = re.fullmatch(r"([a-z]+)3(\d{0,2})", tag.interpreter)
    if match is None:
        return None
    prefix, digits = match.groups()
    if prefix not in _IMPLEMENTATIONS:
        return None
    oldest = newest = int(digits or 0)
    if prefix == "py" or tag.abi.startswith("abi3") or not digits:
        newest = _NEWEST_MINOR
    return _IMPLEMENTATIONS[prefix], range(oldest, newest + 1)


def _by_implementation(wheel_tags: Iterable[Tag]) -> dict[str, dict[Tag, range]]:
    """Group the modelled tags by implementation, each with the minor versions that install it."""
    grouped: dict[str, dict[Tag, range]] = {}
    for tag in sorted(wheel_tags, key=str):
        interpreter = _interpreter(tag)
        if interpreter is not None:
            implementation, minors = interpreter
            grouped.setdefault(implementation, {})[tag] = minors
    return grouped


def _builds(minors_by_tag: Mapping[Tag, range], allows: Callable[[str], bool]) -> list[PythonBuild]:
    """Return the Pythons that the tags promise, oldest first. Requires-Python narrows them, but never to none."""
    builds = set()
    for tag, tag_minors in minors_by_tag.items():
        for minor in tag_minors:
            builds.add(PythonBuild(minor, free_threaded=tag.abi.endswith("t")))
    minors = {build.minor for build in builds}
    if len(minors) > 1:
        allowed = {minor for minor in minors if allows(f"3.{minor}.{LATEST_PATCH}")}
        if allowed:
            builds = {build for build in builds if build.minor in allowed}
    return sorted(builds)


def _platforms_oldest_first(wheel_tags: Iterable[Tag]) -> list[tuple[Tag, PlatformTag]]:
    """Parse the modelled platforms of the tags. The oldest floor comes first, since that promise has to hold."""
    parsed = []
    for tag in wheel_tags:
        platform = parse_platform_tag(tag.platform)
        if platform is not None:
            parsed.append((tag, platform))
    return sorted(parsed, key=lambda pair: pair[1].floor or (99, 0))


def _machine_key(target: Target) -> tuple[str, object, str]:
    """Return what tells a wheel's targets apart: the system, its C library or ABI, and the architecture."""
    if target.platform is PYODIDE:
        return target.platform.name, target.floor, target.binary_arch
    return target.platform.name, target.family == "musllinux", target.binary_arch


def _existing(builds: list[PythonBuild], tag: str, platform: Platform) -> list[PythonBuild]:
    """Narrow the Pythons that a wheel's tags promise to those that exist on its platform, if any does."""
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
    """Return one target for each modelled system, C library and architecture that the tags promise.

    `allows` is the wheel's Requires-Python. The Python is `python` or the host's, or else the nearest that fits.
    """
    # Find the Pythons. A wheel for several implementations is judged on one, and CPython sorts first.
    by_implementation = _by_implementation(wheel_tags)
    if not by_implementation:
        return ()
    implementation = min(by_implementation)
    minors_by_tag = by_implementation[implementation]
    tagged_builds = _builds(minors_by_tag, allows)
    if not tagged_builds:
        return ()
    wanted_minor = (python or sys.version_info)[1]

    def distance(build: PythonBuild) -> tuple[int, int, bool]:
        return abs(build.minor - wanted_minor), -build.minor, build.free_threaded

    # Make a target for each machine, from the first tag that names it.
    found: dict[tuple[str, object, str], Target] = {}
    for tag, platform in _platforms_oldest_first(minors_by_tag):
        system = _FAMILIES[platform.family]
        if implementation not in system.extension_tags:
            continue
        builds = _existing(tagged_builds, tag.platform, system)
        chosen = min(builds, key=distance)
        promised: tuple[PythonBuild, ...] = ()
        if len(builds) > 1 and not _ONE_OF_A_SERIES.fullmatch(tag.interpreter):
            promised = tuple(builds)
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
                promised=promised,
            )
            found.setdefault(_machine_key(target), target)
    return tuple(found.values())
