"""What a manylinux tag promises, and the oldest tag that serves some files."""

import pytest

import wheelcheck
from tests.support.native import elf
from wheelcheck.binary.base import Import
from wheelcheck.binary.elf import Elf, Reference
from wheelcheck.systems.linux import oldest_glibc
from wheelcheck.systems.manylinux import Manylinux, policy_floors


@pytest.mark.parametrize(
    ("minor", "version", "exceeds"),
    [
        (17, "GLIBC_2.2.5", False),
        (17, "GLIBC_2.17", False),
        (17, "GLIBC_2.18", True),
        (17, "GLIBCXX_3.4.19", False),
        (17, "GLIBCXX_3.4.20", True),
        (17, "GLIBC_PRIVATE", True),
        (17, "OPENSSL_3.0.0", False),
        # A tag between two policies has the later one's libstdc++, and its own glibc.
        (18, "GLIBCXX_3.4.20", False),
        (18, "GLIBC_2.19", True),
        # Of a tag beyond the last policy, only the glibc is known.
        (90, "GLIBCXX_3.4.99", False),
        (90, "GLIBC_2.91", True),
        (90, "GLIBC_PRIVATE", True),
        # A plain `linux` tag promises nothing.
        (None, "GLIBC_2.91", False),
        (None, "GLIBC_PRIVATE", False),
    ],
)
def test_a_version_exceeds_a_tag_by_its_own_series(minor, version, exceeds):
    assert Manylinux("x86_64", minor).exceeds(version) is exceeds


def test_only_the_highest_excess_of_each_series_is_named():
    versions = ["GLIBC_2.34", "GLIBC_2.4", "GLIBC_2.28", "GLIBCXX_3.4.21", "CXXABI_1.3"]
    assert Manylinux("x86_64", 17).beyond(versions) == ["GLIBC_2.34", "GLIBCXX_3.4.21"]


def test_armv6_has_the_policies_of_armv7():
    assert policy_floors("armv6l") == policy_floors("armv7l")
    assert policy_floors("armv6l")[0] == 17


def library(*needed, **facts):
    return Elf(arch="x86_64", imports=tuple(map(Import, ("libc.so.6", *needed))), **facts)


GETRANDOM = (Reference("getrandom", version="", library="", lazy=True),)


@pytest.mark.parametrize(
    ("binaries", "minor"),
    [
        pytest.param([library()], 5, id="nothing"),
        pytest.param([library(version_needs={"libc.so.6": ("GLIBC_2.14",)})], 17, id="a version"),
        pytest.param([library(version_needs={"libc.so.6": ("GLIBC_PRIVATE",)})], None, id="a private version"),
        pytest.param([library("libx.so", version_needs={"libx.so": ("GLIBC_2.34",)})], 5, id="another's version"),
        pytest.param([library(packed_relocations=True)], 36, id="packed relocations"),
        pytest.param([library(undefined=GETRANDOM)], 26, id="a symbol without a version"),
        pytest.param([library(undefined=GETRANDOM), library(export_names="getrandom")], 5, id="one that is shipped"),
        pytest.param([library("libx.so", undefined=GETRANDOM)], 5, id="one that a dependency may define"),
    ],
)
def test_the_oldest_tag_follows_from_what_the_files_need(binaries, minor):
    assert oldest_glibc("x86_64", binaries) == minor


def test_a_wheel_that_uses_private_symbols_gets_no_tag(project):
    files = {"app/_ext.abi3.so": elf("_ext.abi3.so", (), {"libc.so.6": ["f@GLIBC_PRIVATE"]})}
    target = project.repair(project.wheel(files, tag="cp39-abi3-linux_x86_64"))
    assert not target.ok and not list(project.root.glob("out/*.whl"))
    assert "private symbols" in target.notes[0]
    assert wheelcheck.render(wheelcheck.Report((target,))).rstrip().endswith("; 1 not repaired")
    (finding,) = project.audit(project.wheel(files, tag="cp39-abi3-manylinux_2_28_x86_64")).findings
    assert finding.code == "platform-too-new" and "private symbols" in finding.hint
