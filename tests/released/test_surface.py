"""The names, arguments and flags of every release are still there. More may be added."""

import importlib.util
import json

import pytest
import torch
from released import programs, surface
from support.libraries import needs
from support.oracles.loading import output_of

import torchdali

# These modules cannot be imported without their libraries.
NEEDS = {
    surface.TENSORFLOW: "tensorflow",
    "torchdali.experimental.dynamic.pytorch.nodes": "torchdata",
}
each_release = pytest.mark.parametrize(
    "release", sorted(path.parent.name for path in programs.HERE.glob("*/names.json"))
)


def read(release, name):
    return json.loads((programs.HERE / release / name).read_text())


def library_for(name):
    return next((library for prefix, library in NEEDS.items() if name.startswith(prefix)), None)


def names_of(release, library):
    names = read(release, "names.json").items()
    return {name: old for name, old in names if library_for(name) == library}


@each_release
@pytest.mark.parametrize("library", [None, pytest.param("torchdata", marks=needs("torchdata"))])
def test_names_and_arguments(release, library):
    assert list(surface.changes_in_names(names_of(release, library))) == []


@pytest.mark.slow
@each_release
def test_names_and_arguments_for_tensorflow(release):
    if importlib.util.find_spec("tensorflow") is None:
        pytest.skip("needs TensorFlow")
    names = json.dumps(names_of(release, "tensorflow"))
    assert output_of(surface.__file__, names).splitlines()[-1] == "[]"


@each_release
def test_commands_and_flags(release):
    released = read(release, "commands.json")
    assert list(surface.changes_in_commands(released, surface.list_commands())) == []


def test_the_loaders_keywords_are_attributes():
    given = {
        "device": "cpu",
        "dtype": torch.float16,
        "memory_format": torch.channels_last,
        "route": "compiled",
        "shard": "equal",
        "on_error": "skip",
        "cache": "ram",
        "cache_bytes": 1000,
    }
    loader = torchdali.DataLoader(range(3), **given)
    assert {name: getattr(loader, name) for name in given} == given


@pytest.mark.parametrize(
    ("function", "breaks"),
    [
        (lambda a, /, b, c=1, *, d=2, e=3, **rest: 0, False),
        (lambda a, /, b, c=1, new=0, *, d=2, newer=0, e=3, **rest: 0, False),
        (lambda a, b=0, c=1, d=2, *, e=3, **rest: 0, False),
        (lambda a, /, b, *, d=2, e=3, **rest: 0, True),
        (lambda a, /, b, new=0, c=1, *, d=2, e=3, **rest: 0, True),
        (lambda a, /, b, c=5, *, d=2, e=3, **rest: 0, True),
        (lambda a, /, b, *, c=1, d=2, e=3, **rest: 0, True),
        (lambda a, b, /, c=1, *, d=2, e=3, **rest: 0, True),
        (lambda a, /, b, c=1, *, e=3, d=2, **rest: 0, True),
        (lambda a, /, b, c=1, *, d, e=3, **rest: 0, True),
        (lambda a, /, b, c=1, *, d=2, e=3, new, **rest: 0, True),
        (lambda a, /, b, c=1, *, d=2, e=3: 0, True),
    ],
)
def test_only_additions_to_a_signature_pass(function, breaks):
    old = surface.parameters_of(lambda a, /, b, c=1, *, d=2, e=3, **rest: 0)
    assert bool(surface.change_in_parameters(old, surface.parameters_of(function))) == breaks


def test_lost_names_and_values_are_found():
    released = {
        "torchdali.lost": "...",
        "torchdali.Report.lost": "...",
        "torchdali.types.SAME": "1",
    }
    assert len(list(surface.changes_in_names(released))) == 3


@pytest.mark.parametrize(
    "change", [{"default": "1"}, {"nargs": 0}, {"choices": ["cpu"]}, {"required": True}, None]
)
def test_a_changed_flag_is_found(change):
    released, name = surface.list_commands(), "torchdali bench --device"
    current = {key: value for key, value in released.items() if key != name}
    if change is not None:
        current[name] = released[name] | change
    [found] = surface.changes_in_commands(released, current)
    assert found.startswith(name)
