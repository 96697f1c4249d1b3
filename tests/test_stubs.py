"""The stubs against the declarations. mypy checks them with support/typed_program.py."""

import ast
import runpy

from support.oracles.loading import ROOT

from torchdali import fn, ops, types


def stubs_in(package):
    """As trees, which no formatter's version changes."""
    paths = package.rglob("*.pyi")
    return {str(path.relative_to(package)): ast.dump(ast.parse(path.read_text())) for path in paths}


def test_the_stubs_are_current(tmp_path):
    runpy.run_path(ROOT / "tools" / "write_stubs.py")["write"](tmp_path)
    differing = stubs_in(tmp_path).items() ^ stubs_in(ROOT / "torchdali").items()
    assert {name for name, _ in differing} == set(), "run tools/write_stubs.py"


def test_the_stubs_hide_no_module():
    for module in (fn, ops, types):
        assert module.__file__.endswith(module.__name__.replace(".", "/") + ".py")
