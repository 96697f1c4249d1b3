"""Seeded programs keep the batches of every release, and what a release stored keeps opening."""

import functools
import io
import json
import lzma
from collections import ChainMap

import PIL
import pytest
import torch
from released import programs
from support.oracles.loading import run_script

import torchdali

RELEASES = sorted(path.parent for path in programs.HERE.glob("*/batches.json"))


@pytest.fixture(autouse=True)
def in_this_folder(monkeypatch):
    monkeypatch.chdir(programs.HERE)


def batches_of(release):
    """Pillow 13 resizes some images along the other axis first, and the batches follow Pillow."""
    names = ["batches.json"]
    if int(PIL.__version__.split(".")[0]) < 13:
        names.append("batches_before_pillow_13.json")
    return dict(ChainMap(*(json.loads((release / name).read_text()) for name in reversed(names))))


def recorded(kind):
    """Runs a test for each record of that kind, with its folder, its name and its batches."""
    cases = [
        pytest.param(release, key.partition(": ")[2], batches, id=f"{release.name} {key}")
        for release in RELEASES
        for key, batches in batches_of(release).items()
        if key.partition(": ")[0] == kind
    ]
    assert cases
    return pytest.mark.parametrize(("release", "name", "expected"), cases)


@functools.cache
def _stored_states(release):
    return lzma.decompress((release / "loader_states.pt.xz").read_bytes())


def loader_states(release):
    return torch.load(io.BytesIO(_stored_states(release)), weights_only=True)


@recorded("seeded loader")
def test_a_seeded_loader(release, name, expected, device):
    assert programs.seeded_loader(name, device) == expected


@recorded("loader state")
def test_a_stored_loader_state(release, name, expected, device):
    state = loader_states(release)[name]
    assert programs.resumed_loader(name.partition(": ")[0], device, state) == expected


@recorded("two ranks")
def test_seeds_and_states_of_two_ranks(release, name, expected):
    states = loader_states(release)["two ranks"]
    assert programs.on_two_ranks(programs.batches_of_rank, states) == expected


@recorded("pipeline")
def test_a_seeded_pipeline(release, name, expected, device):
    assert programs.iterations(programs.make_pipeline(name, device)) == expected


@recorded("pipeline")
def test_a_serialized_pipeline(release, name, expected):
    pipeline = torchdali.Pipeline.deserialize(filename=release / f"{name}.pipeline")
    assert programs.iterations(pipeline) == expected


@recorded("checkpoint")
def test_a_checkpoint(release, name, expected, device):
    """The seed is another, so the draws must come from the checkpoint."""
    stored = (release / f"{name}.checkpoint").read_bytes()
    if name == "iterator":
        batches = programs.iterator_epochs(programs.make_iterator(device, 99, stored))
    else:
        batches = programs.iterations(programs.make_pipeline(name, device, 99, stored))
    assert batches == expected


@recorded("coco")
def test_preprocessed_annotations(release, name, expected):
    assert programs.coco(name, preprocessed_annotations=str(release / name)) == expected


def test_pickled_constants_load_in_a_new_process():
    source = f"""
    import pickle
    dtype, filter, constant, _ = pickle.load(open({str(RELEASES[0] / "constants.pickle")!r}, "rb"))
    from torchdali import types
    print(dtype is types.FLOAT, filter is types.INTERP_NN, constant.value)
    """
    assert run_script(source).split() == ["True", "True", "1.0"]
