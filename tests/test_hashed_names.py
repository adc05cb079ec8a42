"""The hashes in the names of vendored libraries."""

import re

import pytest

from wheelcheck.repairs.hashed_names import deep_digests, hashed_name


@pytest.mark.parametrize(
    ("name", "label", "expected"),
    [
        ("core.dll", "", "core-HASH.dll"),
        ("Qt6.Core.DLL", "", "Qt6.Core-HASH.DLL"),
        ("libcore.so.1.2", "", "libcore-HASH.so.1.2"),
        ("libcore.1.dylib", "app", "libcore-app-HASH.1.dylib"),
        ("Core", "", "Core-HASH"),
    ],
)
def test_the_hash_goes_before_the_suffix(name, label, expected):
    assert re.sub("[0-9a-f]{16}", "HASH", hashed_name(name, label, ["digest"])) == expected


@pytest.mark.parametrize(
    ("links", "changed"),
    [
        ({"a": "b", "b": "c", "c": "", "d": ""}, "abc"),
        ({"a": "", "b": "", "c": "ab", "d": "c"}, "cd"),
        ({"a": "b", "b": "ac", "c": "", "d": ""}, "abc"),
        ({"a": "c", "b": "", "c": "ab", "d": "d"}, "ac"),
    ],
)
def test_a_change_reaches_exactly_the_libraries_that_link_to_it(links, changed):
    digests = {"a": "1", "b": "2", "c": "3", "d": "4"}
    before = deep_digests(digests, links)
    after = deep_digests(digests | {"c": "new"}, links)
    assert [library for library in digests if before[library] != after[library]] == list(changed)
