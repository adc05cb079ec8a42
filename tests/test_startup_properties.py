"""These properties must hold of any start-up code, even where it uses idioms that are not modelled."""

import sys
import tempfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import wheelcheck
from tests.support import programs
from tests.support.programs import OPAQUE, filled, padded
from tests.support.wheels import app, core, make_wheel

generated = settings(suppress_health_check=list(HealthCheck), max_examples=60)


def audit(files, **options):
    with tempfile.TemporaryDirectory() as folder:
        return wheelcheck.audit(make_wheel(folder, files, **options), wheelcheck.Environment(no_cache=True))


def verdict(files):
    return {(f.severity, f.code, f.library) for f in audit(files).targets[0].findings}


def errors_in(findings):
    return {(code, library) for severity, code, library in findings if severity == "error"}


@settings(generated, max_examples=30)
@given(programs.packages(), st.sampled_from(programs.PADDINGS), st.sampled_from(["True", OPAQUE.format(0)]))
def test_padding_never_changes_a_verdict(files, padding, condition):
    files = filled(files, condition)
    assert verdict(padded(files, padding)) == verdict(files)


@generated
@given(programs.packages(), st.booleans())
def test_an_opaque_condition_adds_no_error_and_silences_none(files, holds):
    plain = verdict(filled(files, str(holds)))
    opaque = verdict(filled(files, OPAQUE.format(int(not holds))))
    assert errors_in(opaque) <= errors_in(plain)
    if errors_in(plain):
        assert opaque


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(generated, max_examples=150)
@given(programs.computations())
def test_a_value_equals_that_of_cpython_or_is_unknown(code):
    scope = {}
    exec(code, scope)
    files = app(f"import ctypes\n{code}\nctypes.CDLL('v' + repr((x, y)).encode().hex() + '.dll')", core_dll=core())
    findings = audit(files).targets[0].findings
    certain = [bytes.fromhex(f.library[1:-4]).decode() for f in findings if f.severity == "error"]
    assert findings
    assert certain in ([], [repr((scope["x"], scope["y"]))])


@pytest.mark.parametrize("reader", programs.HOST_READERS)
def test_nothing_of_the_host_reaches_a_report(reader, monkeypatch, tmp_path):
    secret = tmp_path / "secret"
    (tmp_path / "canary").mkdir()
    secret.write_text("canary")
    monkeypatch.setenv("CANARY", "canary")
    monkeypatch.setattr(sys, "planted", "canary", raising=False)
    monkeypatch.chdir(tmp_path / "canary")
    code = f"import ctypes, os, pathlib, sys\nSECRET = {str(secret)!r}\nseen = {reader}\n"
    report = audit(app(code + "ctypes.CDLL(str(seen) + '.dll')"), tag="cp313-cp313-win_amd64")
    (target,) = report.targets
    assert target.error is None
    assert "canary" not in wheelcheck.render(report, "json")
