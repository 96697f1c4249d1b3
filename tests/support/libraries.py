"""A pytest plugin for --require-libraries, which fails what would skip for lack of a library."""

import importlib.util

import pytest

_MISSING = "could not import"  # How `pytest.importorskip` begins its reason.


def needs(module):
    """Like `pytest.importorskip`, as a mark, for a library that must stay out of this process."""
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"{_MISSING} {module!r}")


def pytest_addoption(parser):
    parser.addoption(
        "--require-libraries",
        action="store_true",
        help="fail tests, not skip them, if a library that they use is missing",
    )


def _checked(report, config):
    if config.getoption("--require-libraries") and isinstance(report.longrepr, tuple):
        _, _, reason = report.longrepr
        if _MISSING in reason:
            report.outcome = "failed"
            report.longrepr = f"--require-libraries: {reason.removeprefix('Skipped: ')}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _checked((yield), collector.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _checked((yield), item.config)
