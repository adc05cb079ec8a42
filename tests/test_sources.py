"""Indexes, proxies, certificates and constraints mean what they mean in pip and uv."""

import base64
import hashlib
import json
import os
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import wheelcheck
from tests.conftest import tool
from tests.support.index import Index
from tests.support.wheels import app, core, make_wheel

PURE = "py3-none-any"


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


@pytest.fixture
def index(project, monkeypatch):
    """It has base 1.0, and the folder `new` has 2.0."""
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", project.build.as_uri())
    monkeypatch.setenv("NETRC", str(project.root / "netrc"))
    project.dependency({}, tag=PURE)
    make_wheel("new", {}, "base", "2.0", PURE)
    with Index(project.deps) as server:
        yield server


@pytest.fixture
def audit(project):
    wheel = project.wheel(app(core_dll=core()), requires=["base"])
    return lambda **options: wheelcheck.audit(wheel, wheelcheck.Environment(**options))


def taken(report):
    (target,) = report.targets
    return target.error or " ".join(package.version for package in target.environment)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("base @ {files}/base-1.0-py3-none-any.whl", "1.0"),
        ("# C:\\pins\\\n-f ../deps\nbase<2", "1.0"),
        ("--find-links=deps\nbase==${{PINNED}}", "1.0"),
        ("--extra-index-url {index}\nbase<2 \\\n  ; os_name != 'java'", "1.0"),
        ("-i {index}\n-c inner.txt", "1.0"),
        ("-i {index}\n-c {root}/remote.txt", "1.0"),
        ("-i {index}\nbase<2; sys_platform == 'linux'", "2.0"),
        ("--no-index\n-i {index}\nbase<2", ""),
        ("--pre", "3.0b1"),
        ("--from-the-future\n-f my old wheels\nbase<2", "1.0"),
    ],
)
def test_constraints(index, audit, monkeypatch, text, expected):
    make_wheel("new", {}, "base", "3.0b1", PURE)
    make_wheel("pins/my old wheels", {}, "base", "1.0", PURE)
    Path("pins/inner.txt").write_text("base<2")
    Path("pins/outer.txt").write_text(text.format(files=f"{index.root}/files", index=index.url, root=index.root))
    index.faults = [
        ("/remote.txt", lambda request: request.answer(200, b"-c next.txt")),
        ("/next.txt", lambda request: request.answer(200, b"base<2")),
    ]
    monkeypatch.setenv("PINNED", "1.0")
    monkeypatch.setenv("PIP_CONSTRAINT", "pins/outer.txt")
    assert taken(audit(find_links=["new"])) == expected


def test_what_is_not_honoured_gets_a_note(index, audit, monkeypatch):
    Path("pins.txt").write_text("--no-binary base\n--only-binary other\n-e .\nbase<2")
    monkeypatch.setenv("PIP_NO_DEPS", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", "gone")
    monkeypatch.setenv("UV_OVERRIDE", "overrides.txt")
    report = audit(find_links=["new", "deps"], constraint=["pins.txt"], with_=["base==2.0", "absent"])
    words = ["PIP_NO_DEPS", "UV_OVERRIDE", "--no-binary", "--editable", "base<2", "gone"]
    assert taken(report) == "2.0"
    assert [word for note in report.notes for word in words if word in note] == words


def test_a_line_is_never_dropped_in_silence(audit):
    Path("pins.txt").write_text("- base==1.0")
    with pytest.raises(wheelcheck.InputError, match="line 1"):
        audit(constraint=["pins.txt"])


def test_only_binary_and_prefer_binary(index, audit, monkeypatch):
    Path("new/base-3.0.tar.gz").touch()
    assert "3.0" in audit(find_links=["new"]).targets[0].notes[0]
    monkeypatch.setenv("PIP_PREFER_BINARY", "1")
    assert audit(find_links=["new"]).targets[0].notes == ()
    assert audit(find_links=["new"], with_=["base==3.0"]).exit_code == 0
    monkeypatch.setenv("PIP_ONLY_BINARY", "other,Base")
    assert audit(find_links=["new"], with_=["base==3.0"]).exit_code == 1


@pytest.mark.parametrize(
    ("page", "status"),
    [
        ("<html></html>", 1),
        ("<title>base: links</title><form action='+refresh'></form>", 1),
        ("<div id='root'></div><script src='/portal.js'></script>", 2),
        ("<title>Log in</title>to see /simple/base/", 2),
    ],
)
def test_an_empty_page_is_told_from_one_that_asks_to_sign_in(index, audit, page, status):
    index.faults = [("/simple/", lambda request: request.answer(200, page.encode()))]
    assert audit(index_url=index.url).exit_code == status


def test_a_wheels_url_is_a_target(project, index):
    wheel = project.dependency(app(), "app")
    report = wheelcheck.audit([f"{index.root}/files/{wheel.name}?token=s3cret", "http://me:s3cret@127.0.0.1:x"])
    assert [(target.ok, bool(target.error)) for target in report.targets] == [(False, False), (False, True)]
    assert "s3cret" not in wheelcheck.render(report, "json")


def test_uvs_indexes_come_first_and_have_named_credentials(index, audit, monkeypatch):
    index.authorization = basic("me:p/w")
    monkeypatch.setenv("UV_INDEX", f"in-house={index.url}")
    monkeypatch.setenv("UV_INDEX_IN_HOUSE_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_IN_HOUSE_PASSWORD", "p/w")
    with Index(Path("new")) as public:
        assert taken(audit(index_url=public.url)) == "1.0"
        assert public.requests == []
        monkeypatch.setenv("UV_INDEX_STRATEGY", "unsafe-best-match")
        assert taken(audit(index_url=public.url)) == "2.0"


def test_no_index_contacts_no_index(index, audit, monkeypatch):
    monkeypatch.setenv("UV_INDEX", index.url)
    assert taken(audit(no_index=True, index_for={"base": index.url}, find_links=["new"])) == "2.0"
    assert index.requests == []


def test_at_signs_tokens_and_urls_of_wheels(project, index, audit):
    wheel = make_wheel("job@2", {}, "base", "4.0", PURE)
    assert taken(audit(with_=[str(wheel)])) == "4.0"
    assert taken(audit(index_url=f"{index.root}/feed@Release/simple")) == "1.0"
    url = f"{index.root}/files/base-1.0-{PURE}.whl"
    assert taken(audit(find_links=[url])) == taken(audit(with_=[url])) == "1.0"
    index.authorization = basic("t0ken:")
    assert taken(audit(index_url=index.url.replace("//", "//t0ken@"), no_cache=True)) == "1.0"


def test_the_client_names_itself_and_an_installer_as_devpi_needs(index, audit):
    audit(index_url=index.url)
    own, *others = index.requests[0][1]["User-Agent"].split()
    assert own.startswith("wheelcheck/") and any(word.startswith("pip/") for word in others)


def test_netrc(index, audit):
    index.authorization = basic("me:secret")
    Path("netrc").write_text("machine 127.0.0.1 login me password secret")
    assert taken(audit(index_url=index.url)) == "1.0"


def test_keyring_is_asked_after_a_refusal(index, audit, monkeypatch):
    index.authorization = basic("me:secret")
    Path("keyring.py").write_text(
        "def get_credential(service, user): return None\ndef get_password(service, user): return 'secret'"
    )
    monkeypatch.syspath_prepend(os.getcwd())
    monkeypatch.delitem(sys.modules, "keyring", raising=False)
    try:
        assert taken(audit(index_url=index.url.replace("//", "//me@"))) == "1.0"
    finally:
        sys.modules.pop("keyring", None)


@pytest.mark.parametrize("variable", ["PIP_PROXY", "http_proxy"])
def test_a_proxy_serves_trusted_hosts_too(index, audit, monkeypatch, variable):
    with socket.socket() as unreachable:
        unreachable.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unreachable.getsockname()[1]}"
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(variable, index.root)
        monkeypatch.setenv("PIP_TRUSTED_HOST", host)
        assert taken(audit(index_url=f"http://{host}/simple")) == "1.0"


def test_certificates(project, index, audit, monkeypatch):
    trustme = pytest.importorskip("trustme")

    def server(folder, bundle):
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(bundle)
        return Index(folder, context)

    Path("certs").mkdir()
    monkeypatch.setenv("PIP_RETRIES", "0")
    monkeypatch.setenv("SSL_CERT_FILE", "system.pem")
    with server(project.deps, "system.pem") as public, server(Path("new"), "certs/own.pem") as private:
        both = {"index_url": public.url, "extra_index_url": [private.url]}
        assert "certificate verify failed" in taken(audit(**both))
        for cert in ("certs/own.pem", "certs"):
            monkeypatch.setenv("PIP_CERT", cert)
            assert taken(audit(**both)) == "2.0"
        monkeypatch.delenv("PIP_CERT")
        monkeypatch.setenv("PIP_TRUSTED_HOST", private.root.removeprefix("https://"))
        assert taken(audit(**both)) == "2.0"
        # Trust does not follow a redirect.
        monkeypatch.setenv("SSL_CERT_FILE", "certs/own.pem")
        private.faults = [("/simple/", lambda request: request.answer(302, Location=public.root + request.path))]
        assert "certificate verify failed" in taken(audit(index_url=private.url))


def test_upload_times_in_html(project, index, audit):
    index.json = False
    index.listed = {project.dependency({}, version="2.0").name: {"upload-time": "2024-06-01T10:00:00.123456Z"}}
    assert taken(audit(index_url=index.url, exclude_newer="2024-05-31")) == "1.0"
    index.listed = {f"base-1.0-{PURE}.whl": {"upload-time": ""}}
    assert "when they were uploaded" in audit(index_url=index.url, exclude_newer="2024-05-31").notes[0]


def test_local_folders_need_no_network_code(project):
    project.dependency({})
    wheel = project.wheel(app(core_dll=core()), requires=["base"])
    code = (
        f"import sys, wheelcheck as w; ok = w.audit({str(wheel)!r}, w.Environment(find_links=['deps'])).ok;"
        "print(ok, {'httpx2', 'resolvelib', 'ssl'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "True set()\n"


def test_pypiserver_gives_what_pip_takes_from_it(project, index):
    pytest.importorskip("pypiserver")
    for version, requires in {"1.5": ["Other.Part<2"], "2.0": ["other-part (>=5.1.*)"], "3.0a1": []}.items():
        project.dependency({}, tag=PURE, version=version, requires=requires)
    for version in ("1.0", "2.0"):
        project.dependency({}, "other_part", version=version)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}/simple"
    command = ["run", "-i", "127.0.0.1", "-p", str(port), "-a", ".", "-P", ".", "--disable-fallback", "deps"]
    with subprocess.Popen([sys.executable, "-m", "pypiserver", *command], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            wheel = project.wheel(app(core_dll=core()), requires=["base"])
            (target,) = wheelcheck.audit(wheel, wheelcheck.Environment(index_url=url)).targets
            machine = "--platform", "win_amd64", "--python-version", "3.12", "--only-binary", ":all:", "--target", "t"
            pip = tool("pip", "install", "-q", "--dry-run", "--report", "-", "-i", url, *machine, "base!=2.0")
        finally:
            server.terminate()
    theirs = {item["download_info"]["url"].rpartition("/")[2] for item in json.loads(pip.stdout)["install"]}
    assert {package.file for package in target.environment} == theirs
    assert len(theirs) == 2


@pytest.mark.skipif(os.name == "nt", reason="the programs are shell scripts")
@pytest.mark.parametrize("variable", ["PIP_KEYRING_PROVIDER", "UV_KEYRING_PROVIDER"])
def test_the_subprocess_provider_passes_over_the_keyring_that_came_with_twine(index, audit, monkeypatch, variable):
    index.authorization = basic("me:secret")
    for folder, password in (("own", "wrong"), ("pipx", "secret")):
        Path(folder).mkdir()
        Path(folder, "keyring").write_text(f"#!/bin/sh\necho {password}\n")
        Path(folder, "keyring").chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join(map(os.path.abspath, ("own", "pipx"))))
    monkeypatch.setattr("sysconfig.get_path", lambda name: os.path.abspath("own"))
    monkeypatch.setitem(sys.modules, "keyring", object())
    url = index.url.replace("//", "//me@")
    assert "401" in taken(audit(index_url=url))
    monkeypatch.setenv(variable, "subprocess")
    assert taken(audit(index_url=url)) == "1.0"


def test_a_ca_need_not_follow_rfc_5280_to_the_letter(monkeypatch):
    from wheelcheck.resolve.settings import load_settings
    from wheelcheck.resolve.tls import context_for

    # This is the default from Python 3.13 on.
    strict = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr("httpx2.create_ssl_context", lambda verify: strict)
    context = context_for(load_settings(wheelcheck.Environment()), verify=True)
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert context.verify_mode is ssl.CERT_REQUIRED and context.check_hostname


def test_python_is_up_to_date_unless_a_patch_release_is_given(project, audit):
    project.dependency({}, tag=PURE)
    project.dependency({}, tag=PURE, version="2.0", headers="Requires-Python: >=3.12.11\n")
    assert taken(audit(find_links=["deps"])) == "2.0"
    assert taken(audit(find_links=["deps"], python_version="3.12.4")) == "1.0"


@pytest.mark.parametrize("allowed", [">=3.12.16", "==3.12.5", "==3.12.*"])
def test_a_lock_may_name_a_patch_release(project, audit, allowed):
    wheel = project.dependency({}, tag=PURE)
    entry = (
        f'{{ path = "deps/{wheel.name}", hashes = {{ sha256 = "{hashlib.sha256(wheel.read_bytes()).hexdigest()}" }} }}'
    )
    head = f'lock-version = "1.0"\ncreated-by = "uv"\nrequires-python = "{allowed}"\n'
    Path("pylock.toml").write_text(f'{head}[[packages]]\nname = "base"\nversion = "1.0"\nwheels = [{entry}]\n')
    assert taken(audit(lock="pylock.toml")) == "1.0"


def test_a_linux_wheel_comes_before_a_manylinux_one(project):
    for platform in ("linux_x86_64", "manylinux_2_17_x86_64"):
        project.dependency({}, tag=f"py3-none-{platform}")
    wheel = project.wheel({"app/__init__.py": ""}, tag="py3-none-manylinux_2_17_x86_64", requires=["base"])
    assert project.audit(wheel).environment[0].file == "base-1.0-py3-none-linux_x86_64.whl"
