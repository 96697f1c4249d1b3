"""Whatever is done to a file, it either works or gives a clear error. `make fuzz` goes further."""

import random

import pytest
from support.cases.parsers import PARSERS, attempt
from support.writers.mutating import mutate_bytes, mutate_json

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", PARSERS)
@pytest.mark.slow
def test_mutated_files(name, tmp_path):
    parser, choose = PARSERS[name], random.Random(name)
    seeds = list(parser.seeds(tmp_path))
    outcomes = set()
    for seed in choose.choices(seeds, k=100):
        content = mutate_json(seed, choose) or mutate_bytes(seed, choose)
        outcomes.add(attempt(parser, content, tmp_path))
    assert False in outcomes
    assert all(attempt(parser, seed, tmp_path) for seed in seeds)
