"""The resolver chooses the dependencies that pip or uv would install on the target."""

import hashlib
import random
import re
import sys

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

import wheelcheck
from tests.conftest import tool
from tests.support.native import pe
from tests.support.wheels import ADDS_LIB, DLLS_ONLY, app, core, install, make_wheel
from wheelcheck.resolve import resolver
from wheelcheck.resolve.greedy import first_choices
from wheelcheck.resolve.version_index import VersionIndex

SOUND = app(core_dll=core())


def chosen(project, *requires, **options):
    return {p.name: p.version for p in project.audit(project.wheel(SOUND, requires=requires), **options).environment}


@pytest.fixture
def packages(project):
    for version in ("1.0", "2.0", "3.0rc1"):
        project.dependency(
            {},
            "a",
            version=version,
            requires=[f"b=={version[0]}.0", "c; extra == 'more'"],
            headers="Provides-Extra: more\n",
        )
    for version in ("1.0", "2.0", "3.0"):
        project.dependency({}, "b", version=version)
    project.dependency({}, "c", tag="py3-none-any")
    project.dependency({}, "c", version="2.0", tag="py3-none-any", headers="Requires-Python: >=3.13\n")
    project.dependency({}, "c", version="3.0", tag="cp312-cp312-manylinux_2_17_x86_64")


CASES = [
    (["a"], {"a": "2.0", "b": "2.0"}),
    (["a", "b<2"], {"a": "1.0", "b": "1.0"}),
    (["A[more]<2"], {"a": "1.0", "b": "1.0", "c": "1.0"}),
    (
        ["b; sys_platform == 'win32' and python_version == '3.12'", "x; platform_system == 'Linux'", "x; extra == 'e'"],
        {"b": "3.0"},
    ),
    (["a>=3.0rc1"], {"a": "3.0rc1", "b": "3.0"}),
]


@pytest.mark.parametrize(("requires", "expected"), CASES)
def test_the_choice_is_uvs(project, packages, requires, expected):
    assert chosen(project, *requires) == expected
    target = "--python-platform", "windows", "--python-version", "3.12", "--python", sys.executable
    theirs = tool(
        "uv", "pip", "compile", "-", "--offline", "--no-index", "-f", "deps", *target, input="\n".join(requires)
    )
    assert dict(re.findall(r"^(\w+)==(\S+)", theirs.stdout, re.MULTILINE)) == expected, theirs.stderr


def test_options(project, packages):
    assert chosen(project, "a", resolution="lowest") == {"a": "1.0", "b": "1.0"}
    assert chosen(project, "a", pre=True) == {"a": "3.0rc1", "b": "3.0"}
    assert chosen(project, "a", no_deps=True) == {}
    assert chosen(project, "a==1.0", with_=["b==3.0", "c"]) == {"a": "1.0", "b": "3.0", "c": "1.0"}
    assert chosen(project, "b>2", with_=[project.deps / f"b-1.0-{DLLS_ONLY}.whl"]) == {"b": "1.0"}
    assert chosen(project, "b; extra == 'gpu'", extra=["GPU"]) == {"b": "3.0"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_constraints_as_people_save_them(project, packages, encoding):
    (project.root / "c.txt").write_bytes(
        "# pins\r\n\r\n  a \t== 1.0  \\\r\n ,<2 # old\r\n--index-url x\r\nunused<1".encode(encoding)
    )
    assert chosen(project, "a", constraint=["c.txt"]) == {"a": "1.0", "b": "1.0"}


def test_a_bad_constraint_names_its_line(project):
    (project.root / "c.txt").write_text("a\nb => 1\n")
    with pytest.raises(wheelcheck.InputError, match=r"c\.txt: line 2 .* b => 1"):
        chosen(project, constraint=["c.txt"])


@pytest.mark.parametrize(
    ("requires", "words"),
    [(["x"], "no source offers x"), (["c==3.0"], "satisfies"), (["a==1.0", "b==2.0"], "a 1.0 requires b==1.0")],
)
def test_what_cannot_be_resolved(project, packages, requires, words):
    (finding,) = project.audit(project.wheel(SOUND, requires=requires)).findings
    assert (finding.code, finding.severity) == ("unresolvable-dependency", "error")
    assert words in finding.message


def test_a_source_archive_is_a_warning_and_may_supply_anything(project):
    (project.deps / "base-1.0.tar.gz").touch()
    assert project.verdict(project.wheel(app(), requires=["base"])) == [
        "warning unproven core.dll",
        "warning unresolvable-dependency base",
    ]


def test_local_versions(project):
    for version in ("2.7.0+cpu", "2.7.0+cu128"):
        project.dependency({}, "b", version=version)
    assert chosen(project, "b==2.7.0+cpu") == {"b": "2.7.0+cpu"}
    assert chosen(project, "b==2.7.0") == {"b": "2.7.0+cu128"}
    assert chosen(project, "b==2.7.0+rocm") == {}


def test_siblings_come_before_the_index(project, packages):
    project.wheel({}, name="b", version="0.5")
    project.wheel({}, name="b", version="0.6", tag="cp311-cp311-win_amd64")
    project.wheel(SOUND, requires=["b"])
    assert [p.version for p in wheelcheck.audit("dist/*", project.environment()).targets[0].environment] == ["0.5"]


def test_an_installed_environment_comes_first(project):
    env = project.root / "env"
    built_with = make_wheel(
        "elsewhere", {"base/__init__.py": ADDS_LIB, "base/lib/core.dll": core()}, "base", "1.0+cu128"
    )
    install([built_with], env / "Lib/site-packages", env, env / "Scripts")
    project.dependency({}, version="2.0")
    target = project.audit(project.wheel(app("import base"), requires=["base"]), env=env)
    assert target.ok and target.environment[0].version == "1.0+cu128"


def test_a_lock_file(project, packages):
    def lock(digest):
        entry = (
            '[[packages]]\nname = "b"\nversion = "2.0"\n'
            f'wheels = [{{path = "deps/{wheel.name}", hashes = {{sha256 = "{digest}"}}}}]'
        )
        (project.root / "pylock.toml").write_text(f'lock-version = "1.0"\ncreated-by = "tests"\n{entry}')

    wheel = project.deps / f"b-2.0-{DLLS_ONLY}.whl"
    lock(hashlib.sha256(wheel.read_bytes()).hexdigest())
    assert chosen(project, "b", lock="pylock.toml") == {"b": "2.0"}
    lock("0" * 64)
    assert "sha256" in wheelcheck.audit("dist", project.environment(lock="pylock.toml")).targets[0].error


@pytest.mark.parametrize(
    ("start_up", "advice"), [(ADDS_LIB, "or pass --extra gpu"), ("", "and then run `wheelcheck repair`")]
)
def test_the_hint_names_the_extra_and_whether_it_is_enough(project, start_up, advice):
    project.dependency({"base/__init__.py": start_up, "base/lib/core.dll": core()})
    code = "try:\n    import base\nexcept ImportError:\n    pass\nfrom . import _ext"
    wheel = project.wheel(app(code), requires=["base; extra == 'gpu'"], headers="Provides-Extra: gpu\n")
    (finding,) = project.audit(wheel).findings
    assert finding.hint == f"base ships it, and comes only with the extra [gpu]: require it always, {advice}"


def test_all_versions_give_the_specifier_to_publish(project):
    for version, symbol in {"1.0": "old", "1.1": "core", "1.2": "odd", "1.3": "core", "2.0": "new"}.items():
        project.dependency(
            {"base/__init__.py": ADDS_LIB, "base/lib/core.dll": pe("core.dll", (symbol,))}, version=version
        )
    wheel = project.wheel(app("import base"), requires=["base>=1.0"])
    (finding,) = project.audit(wheel, resolution="all").findings
    assert finding.hint == "require base>=1.1,<2.0,!=1.2"
    assert "newest 2 of 5" in project.audit(wheel, resolution="all", max_versions=2).notes[0]


def test_pips_configuration_is_honoured(project, packages, monkeypatch):
    (project.root / "pip.conf").write_text(
        f"[global]\nfind-links =\n  {project.root / 'absent'}\n[install]\nfind_links = deps\n"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    assert chosen(project, "b", find_links=[]) == {"b": "3.0"}


def test_several_with_for_one_name_all_count_and_so_do_constraints(project, packages):
    assert chosen(project, "b", with_=["b!=3.0", "b!=2.0"]) == {"b": "1.0"}
    (project.root / "c.txt").write_text("b<3")
    assert chosen(project, "b<2", with_=["b>=1"], constraint=["c.txt"]) == {"b": "2.0"}


def test_a_direct_reference_wins_wherever_it_is_stated(project, packages):
    elsewhere = make_wheel("elsewhere", {}, "b", "0.5", DLLS_ONLY).absolute().as_uri()
    project.dependency({}, "z", requires=[f"b @ {elsewhere}"])
    assert chosen(project, "b", "z") == {"b": "0.5", "z": "1.0"}


def test_markers_keep_their_precedence(project, packages):
    applies = 'b; sys_platform == "win32" or (os_name == "posix") and extra == "x"'
    assert chosen(project, applies, 'x; (os_name == "nt" or os_name == "posix") and extra == "x"') == {"b": "3.0"}


def test_a_version_that_pip_refuses_is_passed_over(project, packages):
    project.dependency({}, "b", version="4.0", requires=["c (>=5.1.*); extra == 'never'"])
    project.dependency({}, "b", version="5.1").rename(project.deps / f"b-5.0-{DLLS_ONLY}.whl")
    target = project.audit(project.wheel(SOUND, requires=["b"]))
    assert [package.version for package in target.environment] == ["3.0"]
    assert [note.partition(" was passed over")[0] for note in target.notes] == ["b 5.0", "b 4.0"]


def test_a_dependency_that_requires_another_version_of_the_wheel_is_passed_over(project):
    project.dependency({}, "a", version="1.0", requires=["App>=1", "app>5; os_name == 'posix'"])
    project.dependency({}, "a", version="2.0", requires=["app>5"])
    assert chosen(project, "a") == {"a": "1.0"}
    target = project.audit(project.wheel(SOUND, requires=["a>1"]))
    assert [finding.code for finding in target.findings] == ["unresolvable-dependency"]
    assert target.notes == ("a 2.0 was passed over, as pip does: its METADATA requires app>5",)


def test_a_newer_release_that_pip_would_build_is_mentioned(project, packages):
    for version in ("3.0", "3.5", "4.0", "5.0rc1"):
        (project.deps / f"b-{version}.tar.gz").touch()
    for requirement, newer in (("b", ["4.0"]), ("b<4", ["3.5"]), ("b<3.5", [])):
        notes = project.audit(project.wheel(SOUND, requires=[requirement])).notes
        assert re.findall(r"would build (\S+)", " ".join(notes)) == newer


@pytest.mark.parametrize(
    ("head", "source", "outcome"),
    [
        ('requires-python = ">=3.14"', 'directory = {path = "b"}', 2),
        ("environments = [\"sys_platform == 'linux'\"]", 'directory = {path = "b"}', 2),
        ("environments = [\"sys_platform == 'win32'\"]", 'directory = {path = "b"}', 0),
        ("", 'vcs = {type = "git", path = "b", commit-id = "abc"}', 0),
        ("", 'wheels = [{path = "b-1-py3-none-win32.whl", hashes = {sha256 = "00"}}]', 1),
    ],
)
def test_what_a_lock_excludes_or_builds(project, head, source, outcome):
    text = f'lock-version = "1.0"\ncreated-by = "tests"\n{head}\n[[packages]]\nname = "b"\n{source}'
    (project.root / "pylock.toml").write_text(text)
    report = wheelcheck.audit(project.wheel(SOUND, requires=["b>=1"]), project.environment(lock="pylock.toml"))
    assert report.exit_code == outcome
    assert [f.code for f in report.targets[0].findings] == ["unresolvable-dependency"] * (outcome < 2)


def test_first_choices_are_those_of_the_full_search(project, monkeypatch):
    rng, names, shortcuts = random.Random(0), "pqrstu", []

    def requirement(name):
        return name + rng.choice(["", "", "[x]"]) + rng.choice(["", "", "", ">=2", "<3", "!=3", "==2"])

    for name in names:
        for version in "123":
            requires = [
                requirement(other) + rng.choice(["", "; extra == 'x'"])
                for other in rng.sample(names, rng.randrange(3))
                if other != name
            ]
            project.dependency({}, name, version=version, requires=requires)
    roots = [[requirement(name) for name in rng.sample(names, 2)] for _ in range(20)]
    monkeypatch.setattr(resolver, "first_choices", lambda *a: shortcuts.append(first_choices(*a)) or shortcuts[-1])
    quick = [chosen(project, *requires) for requires in roots]
    monkeypatch.setattr(resolver, "first_choices", lambda *a: None)
    assert quick == [chosen(project, *requires) for requires in roots]
    assert sum(map(bool, shortcuts)) >= 5


def test_common_conflicts_need_no_search(project, packages, monkeypatch):
    monkeypatch.setattr("wheelcheck.resolve.backtrack.search", None)
    project.dependency({}, "z", requires=["b<3", "gone", "lost"])
    target = project.audit(project.wheel(SOUND, requires=["b", "z", "absent"]))
    assert [(package.name, package.version) for package in target.environment] == [("b", "2.0"), ("z", "1.0")]
    assert sorted(finding.library for finding in target.findings) == ["absent", "gone", "lost"]


VERSIONS = ["0.9", "1", "1.0.post1", "1.0+cpu", "1.1.dev1", "1.1rc1", "1.1", "1.1.5", "1.2", "2.0a1", "2.0", "1!0.1"]


def test_a_version_index_allows_what_the_specifier_allows():
    versions = sorted(map(Version, VERSIONS))
    clauses = [
        op + v for op in ("==", "===", "!=", "<", "<=", ">", ">=") for v in VERSIONS if "+" not in v or op[0] == "="
    ]
    for clause in [*clauses, "~=1.0", "~=1.1.0", "~=1.1rc1", "==1.*", "==1.1.*", "!=1.*", "==1!0.*", "===odd", ">1,<2"]:
        specifier = SpecifierSet(clause)
        assert list(VersionIndex(versions).allowed(specifier, prereleases=False, lowest=True)) == list(
            specifier.filter(versions)
        )
