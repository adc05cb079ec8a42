"""Wheels that pip, uv or PyPI refuse. The verdicts on installers are those of pip 26.3 and uv 0.13."""

import io
import random
import sys
import threading
import zipfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.tags import parse_tag

import wheelcheck
from tests.conftest import tool
from tests.support.native import elf, macho
from tests.support.wheels import app, core, make_wheel, members, record_hash
from wheelcheck.checks.acceptance import contents, tags
from wheelcheck.wheelfile.archive import Archive

PURE = "py3-none-any"
INFO = "app-1.0.dist-info"
FILES = {"app/__init__.py": "a = 1\n", "app/weights.txt": "WEIGHTS"}


def repack(path, method=zipfile.ZIP_DEFLATED, *, stream=False, rename=("", ""), member_comment=b"", comment=b""):
    buffer = io.BytesIO()
    # zipfile writes data descriptors where it cannot seek.
    sink = SimpleNamespace(write=buffer.write, flush=buffer.flush) if stream else buffer
    with zipfile.ZipFile(sink, "w") as archive:
        archive.comment = comment
        for name, data in members(path).items():
            entry = zipfile.ZipInfo(name.replace(*rename))
            entry.comment = member_comment
            archive.writestr(entry, data.replace(*map(str.encode, rename)), method)
    path.write_bytes(buffer.getvalue())


def edit(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


PACKING = {
    "warning upload-refused data-descriptor": lambda path: repack(path, stream=True),
    "error uninstallable data-descriptor": lambda path: repack(path, zipfile.ZIP_STORED, stream=True),
    "error uninstallable compression-method": lambda path: repack(path, zipfile.ZIP_LZMA),
    "error uninstallable zip-comment": lambda path: repack(path, comment=b"PK\1\2"),
    "warning upload-refused member-comment": lambda path: repack(path, member_comment=b"note"),
    "warning upload-refused dist-info": lambda path: repack(path, rename=("app-1.0", "APP-1.0")),
    "error uninstallable trailing-bytes": edit(lambda data: data + b"rest"),
    "warning upload-refused trailing-bytes": edit(lambda data: data + bytes(4)),
    "error uninstallable leading-bytes": edit(lambda data: b"#!/bin/sh\n" + data),
}
DAMAGE = [
    ("damaged-member", edit(lambda data: data.replace(b"WEIGHTS", b"WEIGHTZ"))),
    ("damaged-member", edit(lambda data: data.replace(b"a = 1", b"a = 2"))),
    ("member-header", edit(lambda data: data.replace(b"weights.txt", b"heights.txt", 1))),
    ("member-header", edit(lambda data: data[:14] + bytes(4) + data[18:])),
    ("member-count", edit(lambda data: data[:-14] + b"\x09\0\x09\0" + data[-10:])),
]


@pytest.mark.parametrize(("expected", "change"), PACKING.items())
def test_bad_packing_is_reported_and_cured_by_a_rewrite(project, expected, change):
    wheel = project.wheel(FILES, tag=PURE)
    change(wheel)
    assert project.verdict(wheel) == [expected]
    assert project.repair(wheel, dry_run=True).ok == expected.startswith("warning")
    repaired = project.repaired(wheel, zip_compression_level=6)
    assert project.verdict(repaired) == []
    assert members(repaired)[f"{INFO}/METADATA"] and members(repaired)["app/weights.txt"] == b"WEIGHTS"


@pytest.mark.parametrize(("rule", "damage"), DAMAGE)
def test_damage_is_an_error_and_is_never_written(project, rule, damage):
    wheel = project.wheel(FILES, tag=PURE, method=zipfile.ZIP_STORED)
    damage(wheel)
    assert project.verdict(wheel) == [f"error uninstallable {rule}"]
    assert not wheelcheck.verify(wheel).targets[0].ok
    assert not project.repair(wheel, zip_compression_level=6).ok
    assert not list(project.root.glob("out/*"))


@pytest.mark.parametrize("needs_repair", [False, True])
def test_a_repair_does_not_vouch_for_a_file_that_differs_from_record(project, needs_repair):
    project.built({"core.dll": core()})
    files = app() if needs_repair else app(core_dll=core())
    target = project.repair(project.wheel(files | {"app/a.txt": "old"}, after={"app/a.txt": "new"}))
    assert [(f.severity, f.code, f.binary) for f in target.findings] == [("error", "corrupt-file", "app/a.txt")]
    assert not list(project.root.glob("out/*"))


def test_a_rewritten_wheel_has_the_names_that_pypi_wants_and_installs(project):
    project.built({"core.dll": core()})
    wheel = project.wheel(app() | {"My.App-1.0.data/data/a.txt": "a"}, name="My.App")
    assert "warning upload-refused file-name" in project.verdict(wheel)
    repaired = project.repaired(wheel)
    assert repaired.name == "my_app-1.0-cp312-cp312-win_amd64.whl" and project.verdict(repaired) == []
    assert (
        f"my_app-1.0.data/data/a.txt,{record_hash(b'a')},1" in members(repaired)["my_app-1.0.dist-info/RECORD"].decode()
    )
    target = "--python-platform", "windows", "--python-version", "3.12", "--target", "site"
    done = tool("uv", "pip", "install", "--no-index", "--no-cache", "--python", sys.executable, *target, repaired)
    assert done.returncode == 0, done.stderr
    assert Path("site/a.txt").read_text() == "a"


def test_members_are_read_once_in_the_background_and_binaries_are_left_out(project, monkeypatch):
    read, threads, chunks = Counter(), set(), Archive.chunks
    background_began = threading.Event()

    def counting(archive, member, *more):
        read[member.name] += 1
        if member.name.endswith(".npy"):
            threads.add(threading.current_thread())
            background_began.set()
        return chunks(archive, member, *more)

    def result_once_begun(scan, result=contents.ContentScan.result):
        assert background_began.wait(60)
        return result(scan)

    monkeypatch.setattr(Archive, "chunks", counting)
    monkeypatch.setattr(contents.ContentScan, "result", result_once_begun)
    arrays = {f"app/{n}.npy": bytes(3 << 20) for n in range(4)} | {"app/noise.png": random.Random(0).randbytes(9999)}
    assert project.verdict(project.wheel(app(core_dll=core()) | arrays)) == []
    assert [read[name] for name in ("app/0.npy", "app/3.npy", "app/core.dll", "app/_ext.pyd")] == [1, 1, 1, 1]
    assert threads - {threading.main_thread()}


def metadata(text, version="2.4"):
    return {f"{INFO}/METADATA": f"Metadata-Version: {version}\nName: app\nVersion: 1.0\n{text}\n"}


def scripts(text):
    return {f"{INFO}/entry_points.txt": f"[console_scripts]\n{text}\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({f"{INFO}/METADATA": "Metadata-Version: 2.1\nName: other\nVersion: 1.0\n"}, "uninstallable name"),
        ({f"{INFO}/METADATA": "Metadata-Version: 2.1\nName: app\nVersion: 0.9\n"}, "uninstallable version"),
        ({f"{INFO}/METADATA": "Metadata-Version: 2.1\nName: App\nVersion: 1.0.0\n"}, None),
        (
            {f"{INFO}/METADATA": b"Metadata-Version: 2.1\nName: app\nVersion: 1.0\nAuthor: \xe9\n"},
            "uninstallable encoding",
        ),
        ({f"{INFO}/WHEEL": "Tag: py3-none-any\n"}, "uninstallable wheel-version"),
        (metadata("Requires-Python: 3.8"), "uninstallable requires-python"),
        (metadata("Requires-Python: >=3.6.*"), "upload-refused requires-python"),
        (metadata("", "2.0"), "upload-refused metadata-version"),
        (metadata("License-Expression: MIT", "2.1"), "upload-refused metadata-version"),
        (metadata("License-Expression: BSD-like"), "upload-refused license"),
        (metadata("License-Expression: MIT\nLicense: MIT"), "upload-refused license"),
        (metadata("License-File: COPYING"), "upload-refused license-file"),
        (metadata("License-File: COPYING") | {f"{INFO}/COPYING": ""}, "upload-refused license-file"),
        (metadata("License-File: COPYING", "2.1") | {f"{INFO}/COPYING": ""}, None),
        (metadata("License-File: a/COPYING") | {f"{INFO}/licenses/a/COPYING": ""}, None),
        (metadata("Classifier: Topic :: Wheels"), "upload-refused classifier"),
        (metadata("Classifier: Natural Language :: Ukranian"), "upload-refused classifier"),
        (metadata("Classifier: Private :: Do Not Upload\nLicense-File: COPYING"), None),
        (metadata("Requires-Dist: base @ https://example.org/base.zip"), "upload-refused direct-url"),
        (metadata("Project-URL: Source, example.org"), "upload-refused url"),
        (metadata("Home-page: UNKNOWN\nAuthor-email: A <a@example.org>, B <b@example.org>"), None),
        (metadata("Author-email: nobody"), "upload-refused email"),
        (metadata(f"Summary: {'x' * 513}"), "upload-refused summary"),
        (metadata("Description-Content-Type: markdown"), "upload-refused content-type"),
        (metadata("Provides-Extra: a b"), "upload-refused extra"),
        (metadata("Dynamic: Version"), "upload-refused dynamic"),
        (scripts("run = app"), "uninstallable entry-point"),
        (scripts("run = app:a\nrun = app:b"), "uninstallable entry-point"),
        (scripts("python = app:a"), "uninstallable entry-point"),
        (scripts("my run = app:a"), "upload-refused entry-point"),
        (scripts("  run = app:a [fast]\n  # note\n  go = app.b:c.d"), None),
        ({"app-1.0.data/scripts/tools/run": ""}, "uninstallable script"),
        ({"app/weights.txt/more": ""}, "uninstallable file-and-folder"),
        ({"app/a\tb": ""}, "uninstallable member-name"),
        ({"app/" + "x" * 157: ""}, "long-path long-path"),
        ({"app/" + "x" * 156: ""}, None),
    ],
)
def test_contents(project, files, expected):
    findings = project.audit(project.wheel(FILES, tag=PURE, after=files)).findings
    # These edits come after RECORD, which has a finding of its own.
    found = [f"{finding.code} {finding.library}" for finding in findings if finding.code != "corrupt-file"]
    assert found == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("cp312-cp312-macosx_15_5_arm64", "uninstallable"),
        ("cp312-cp312-macosx_10_9_arm64", "uninstallable"),
        ("cp312-cp312m-win_amd64", "uninstallable"),
        ("cp312-cp311-win_amd64", "uninstallable"),
        ("cp314t-cp314t-win_amd64", "uninstallable"),
        ("py3-abi3-win_amd64", "uninstallable"),
        ("cp39-abi3-any", "uninstallable"),
        ("py3-none-win64", "uninstallable"),
        ("py3-none-manylinux_2_28_arm64", "uninstallable"),
        ("py3-none-manylinux2010_aarch64", "uninstallable"),
        ("py3-none-macosx_15_0_arm64.macosx_15_5_arm64", "upload-refused"),
        ("py3-none-macosx_16_0_arm64", "upload-refused"),
        ("py3-none-manylinux_2_36_loongarch64", "upload-refused"),
        ("cp37-cp37m-manylinux1_x86_64", None),
        ("cp315-abi3.abi3t-macosx_26_0_universal2", None),
        ("cp314-cp314t-musllinux_1_2_riscv64", None),
        ("pp311-pypy311_pp73-linux_x86_64", None),
        ("cp313-cp313-android_24_arm64_v8a", None),
        ("cp313-cp313-ios_13_0_arm64_iphonesimulator", None),
        ("cp313-cp313-pyemscripten_2025_0_wasm32", None),
        ("cp313-cp313-pyodide_2025_0_wasm32", None),
    ],
)
def test_tags(tag, expected):
    assert [problem.kind.code for problem in tags.problems(parse_tag(tag))] == ([expected] if expected else [])


def test_a_wheel_that_its_own_requires_python_rules_out(project):
    files = app(core_dll=core())
    assert project.verdict(project.wheel(files, headers="Requires-Python: >=3.12.4\n")) == []
    ruled_out = project.wheel(files, headers="Requires-Python: >=3.13\n")
    assert project.verdict(ruled_out) == ["error uninstallable requires-python"]


def test_a_repair_gives_a_macos_tag_that_installers_pick(project):
    wheel = project.wheel({"app/libapp.dylib": macho("@rpath/libapp.dylib")}, tag="py3-none-macosx_15_5_arm64")
    assert project.repaired(wheel).name == "app-1.0-py3-none-macosx_15_0_arm64.whl"


def test_an_empty_wheel_is_reported_unless_it_requires_something(project):
    assert project.verdict(project.wheel({}, tag=PURE)) == ["warning empty-wheel empty-wheel"]
    assert project.verdict(project.wheel({}, tag=PURE, requires=["base"])) == []
    tested = project.wheel({}, tag=PURE, requires=["base", "pytest; extra == 'dev'"], headers="Provides-Extra: dev\n")
    assert project.verdict(tested) == ["warning empty-wheel empty-wheel"]
    assert project.verdict(project.wheel({}, tag=PURE, requires=["base", "pytest"])) == []


def test_a_local_version_gets_only_a_note(project):
    target = project.audit(project.wheel(FILES, tag=PURE, version="1.0+cpu"))
    assert not target.findings and "PyPI refuses a local version (+cpu)" in target.notes


def test_one_rule_can_be_ignored(project):
    wheel = make_wheel("dist", FILES, tag=PURE, headers="Classifier: New\nLicense-File: COPYING\n")
    (target,) = wheelcheck.audit(wheel, policy=wheelcheck.Policy(ignore=["upload-refused:classifier"])).targets
    assert [finding.library for finding in target.findings] == ["license-file"]


def test_a_wheel_for_any_platform_with_native_code_for_one(project):
    one = FILES | {"app/libcore.so": elf("libcore.so")}
    assert project.verdict(project.wheel(one, tag=PURE)) == ["warning wrong-tag None"]
    assert project.verdict(project.wheel(one | {"app/core.dll": core()}, tag=PURE)) == []
