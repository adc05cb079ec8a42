import pytest

from tests.support.differential import compare


@pytest.mark.parametrize("seed", range(12))
def test_windows(windows, seed):
    outcome, details = compare("windows", seed)
    assert not outcome.startswith("DISAGREES"), details


@pytest.mark.parametrize("seed", range(30))
def test_linux(linux, seed):
    outcome, details = compare("linux", seed)
    assert not outcome.startswith("DISAGREES"), details
