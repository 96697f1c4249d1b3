"""With --require-libraries, as in CI, no test skips for lack of a library."""

import pytest
from support.oracles.loading import ROOT, run_python

TESTS = """
import pytest
from support.libraries import needs

@pytest.fixture
def library():
    return pytest.importorskip("absent_library")

def test_in_the_body():
    pytest.importorskip("absent_library")

def test_in_a_fixture(library):
    pass

@needs("absent_library")
def test_by_a_mark():
    pass

@needs("json")
def test_with_its_library():
    pass

def test_for_another_reason():
    pytest.skip("needs a GPU")
"""


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ([], "1 passed, 5 skipped"),
        (["--require-libraries"], "1 failed, 1 passed, 1 skipped, 3 errors"),
    ],
)
def test_a_missing_library(options, outcome, tmp_path):
    (tmp_path / "test_each.py").write_text(TESTS)
    (tmp_path / "test_all.py").write_text("import pytest\npytest.importorskip('absent_library')")
    result = run_python(
        *["-m", "pytest", "-p", "support.libraries", "--continue-on-collection-errors", *options],
        tmp_path,
        PYTHONPATH=str(ROOT / "tests"),
        PYTEST_ADDOPTS="",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    assert f" {outcome} in " in result.stdout, result.stdout + result.stderr
    assert result.returncode == bool(options)
