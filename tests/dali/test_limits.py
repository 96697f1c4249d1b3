"""The limits of docs/limits.md, and stored data that would otherwise do harm later."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.cases.parsers import PARSERS, built
from support.writers.oversized import CASES, branches, chain, stored_operator, stored_pipeline

from torchdali import Pipeline, fn

TESTS = Path(__file__).parents[1]


@pytest.mark.slow
def test_oversized_files_are_refused_under_a_memory_cap(tmp_path):
    command = [sys.executable, "-m", "support.writers.oversized", tmp_path]
    paths = os.pathsep.join([str(TESTS), str(TESTS.parent)])
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": paths}, timeout=200)
    outcomes = json.loads(printed)
    wrong = {
        name: outcomes[name]
        for name, (_, _, message) in CASES.items()
        if not re.search(message, outcomes[name][0])
    }
    assert wrong == {}


@pytest.mark.parametrize("stored", [lambda: chain(3000), lambda: branches(256, nested=True)])
def test_deep_graphs_within_the_limits_run(stored):
    assert Pipeline.deserialize(stored()).run()[0].as_array().tolist() == [1]


BRANCH = {"parent": None, "if": [0, 0], "is": True}


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (stored_operator("copy"), "has 0 inputs"),
        (stored_operator("copy", [[-1, 0]]), "-1 is not a count"),
        (stored_operator("copy", [[float("inf"), 0]]), "inf is not a count"),
        (stored_operator("_array"), "lacks the argument value"),
        (stored_operator("ones") | {"name": 7}, "has the name 7"),
        (stored_operator("ones", scope=BRANCH), "outside its branch"),
        (stored_operator("external_source", scope=BRANCH), "lies in a branch"),
        (stored_operator("_merge", [[0, 0]] * 2), "does not merge"),
        (stored_operator("_merge", [[0, 0]] * 2) | {"branches": [BRANCH, 0]}, "does not merge"),
        (stored_operator("copy", [[0, 0]]) | {"branches": [BRANCH]}, "does not merge"),
    ],
)
def test_a_graph_that_could_not_have_been_written(operator, message):
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        Pipeline.deserialize(stored_pipeline(operator, output=1))


@pytest.mark.parametrize(
    "change",
    [
        {"states": [[0, -3]]},
        {"states": [[]]},
        {"states": []},
        {"iteration": -1},
        {"seeds": [10**30]},
        {"iterator": {"_size": "a"}},
    ],
)
def test_a_damaged_checkpoint(change):
    def pipeline(checkpoint=None):
        return built(*fn.readers.file(files=[__file__] * 5), checkpoint=checkpoint)

    with pytest.raises(ValueError, match="checkpoint is damaged"):
        pipeline(json.dumps(json.loads(pipeline().checkpoint()) | change))


@pytest.mark.parametrize("place", [-(2**31), 625, 2**31 - 1])
def test_a_loader_state_with_a_place_outside_numpys_generator(place, tmp_path):
    """numpy does not check it, and reads memory there."""
    current, *_, older = map(json.loads, PARSERS["loader state"].seeds(tmp_path))
    current["random_states"]["numpy"]["state"]["pos"] = older["random_states"]["numpy"][2] = place
    for state in current, older:
        (tmp_path / "state").write_text(json.dumps(state))
        with pytest.raises(ValueError, match="damaged"):
            PARSERS["loader state"].use(tmp_path / "state")
