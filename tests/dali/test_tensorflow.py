"""The TensorFlow adapter. All checks share one process of their own, as it is slow to start."""

import functools
import json
import re

import pytest
from support.libraries import needs
from support.oracles.loading import ROOT, environment_for, output_of

SCRIPT = ROOT / "tests" / "support" / "tensorflow_checks.py"
pytestmark = [pytest.mark.large, needs("tensorflow")]


@functools.cache
def outcomes(folder, where):
    hidden = environment_for(where)
    output = output_of("-m", "torchdali", "run", SCRIPT, folder, where, **hidden)
    return json.loads(output.splitlines()[-1])


@pytest.mark.parametrize("check", re.findall(r"^def (check_\w+)", SCRIPT.read_text(), re.MULTILINE))
@pytest.mark.slow
def test_tensorflow(check, folder, where):
    outcome = outcomes(folder, where)[check]
    assert outcome == "passed", outcome
