"""The cases of tests/parity, against the results that DALI 2.4.0 gave."""

import sys
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parents[1] / "parity"
sys.path.insert(0, str(FOLDER))

import parity  # noqa: E402
from casekit import Api  # noqa: E402

CASES = parity.load_cases(FOLDER / "cases.py")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, where):
    with np.load(FOLDER / "cases.npz") as archive:
        own = [key for key in archive.files if key.startswith(f"{case.name}:")]
        recorded = {key.partition(":")[2]: archive[key] for key in own}
    assert recorded
    results = parity.execute(case, Api("torchdali", where))
    assert parity.mismatch(results, recorded, case.tolerance) is None
