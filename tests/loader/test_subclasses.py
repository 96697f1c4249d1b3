"""Subclasses of the loader, and the private methods of torch's that scripts call."""

import pytest
import torch
import torchvision.transforms as v1
from support.oracles.loading import assert_same_batches, labels_of, numbered
from torch.utils.data.dataloader import _SingleProcessDataLoaderIter

from torchdali import DataLoader
from torchdali._loader.run import injected

SMALL = v1.Compose([v1.CenterCrop(8), v1.ToTensor()])
OWN = {
    "cache": {},
    "device": "meta",
    "dtype": torch.half,
    "memory_format": torch.channels_last,
    "route": "train",
    "shard": 3,
    "on_error": print,
    "cache_bytes": 5,
}
ROUTES = ["compiled", "traced", "stock"]


@pytest.fixture
def dataset(folder):
    return numbered(folder, SMALL)


@pytest.mark.parametrize("base", [DataLoader, injected.DataLoader])
@pytest.mark.parametrize("when", ["before", "after", "property"])
def test_a_subclass_keeps_its_own_attributes(when, base, dataset):
    class Own(base):
        def __init__(self):
            if when == "before":
                vars(self).update(OWN)
            super().__init__(dataset, 4)
            if when == "after":
                vars(self).update(OWN)
                self.dtype, self.memory_format = OWN["dtype"], OWN["memory_format"]

    for name, value in OWN.items() if when == "property" else ():
        setattr(Own, name, property(lambda _, value=value: value))
    loader = Own()
    batches = list(loader)
    assert_same_batches(batches, torch.utils.data.DataLoader(dataset, 4))
    assert batches[0][0].is_contiguous()
    assert {name: getattr(loader, name) for name in OWN} == OWN


def test_a_subclass_still_takes_keywords_and_assignments(dataset):
    class Own(DataLoader):
        def __init__(self, **keywords):
            super().__init__(dataset, 4, **keywords)
            self.route = "traced"

    loader = Own(dtype=torch.half)
    assert next(iter(loader))[0].dtype == torch.half
    loader.dtype = torch.bfloat16
    assert (next(iter(loader))[0].dtype, loader.report().route) == (torch.bfloat16, "traced")


@pytest.mark.parametrize("route", ROUTES)
def test_get_iterator_may_wrap_ours(route, dataset):
    class Doubling(DataLoader):
        def _get_iterator(self):
            return ((images, 2 * labels) for images, labels in super()._get_iterator())

    loader = Doubling(dataset, 4, route=route)
    assert labels_of(loader) == list(range(0, 46, 2))
    assert loader.report().accelerated == (0 if route == "stock" else 23)


def test_an_iterator_class_of_the_subclasss_own(dataset):
    class Doubling(_SingleProcessDataLoaderIter):
        def _next_data(self):
            images, labels = super()._next_data()
            return images, 2 * labels

    class Own(DataLoader):
        iterator_class = Doubling

        def _get_iterator(self):
            return self.iterator_class(self)

    with pytest.warns(UserWarning, match="_get_iterator builds an iterator of its own"):
        assert labels_of(Own(dataset, 4)) == list(range(0, 46, 2))
    Own.iterator_class = _SingleProcessDataLoaderIter
    loader = Own(dataset, 4, route="traced")
    assert (labels_of(loader), loader.report().accelerated) == (list(range(23)), 23)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("persistent", [True, False])
def test_shutting_workers_down(persistent, route, dataset):
    loader = DataLoader(dataset, 4, num_workers=1, persistent_workers=persistent, route=route)
    batches = iter(loader)
    next(batches)
    workers = list(batches._workers)
    assert len(workers) == (route != "compiled")
    batches._shutdown_workers()
    assert not any(worker.is_alive() for worker in workers)
    with pytest.raises(RuntimeError, match="shut down"):
        next(batches)
    assert labels_of(loader) == list(range(23))
    if persistent:
        loader._iterator._shutdown_workers()
        assert labels_of(loader) == list(range(23))


@pytest.mark.parametrize("route", ROUTES)
def test_resetting_an_iterator(route, dataset):
    loader = DataLoader(dataset, 4, num_workers=1, persistent_workers=True, route=route)
    batches, other = loader._get_iterator(), loader._get_iterator()
    next(batches)
    workers = list(batches._workers)
    batches._reset(loader)
    assert list(batches._workers) == workers
    assert labels_of(batches) == labels_of(other) == list(range(23))


def test_a_subclasss_finalizer_runs_only_for_the_users_loader(dataset):
    ended = []

    class Closing(DataLoader):
        def __del__(self):
            ended.append(id(self))

    loader = Closing(dataset, 4, route="traced")
    list(loader)
    assert ended == []


def test_an_unedited_script_is_not_failed_by_a_state(dataset):
    loader = injected.DataLoader(dataset, 4)
    next(iter(loader))
    for state in loader.state_dict(), {"other": 1}, {**loader.state_dict(), "version": 99}:
        changed = injected.DataLoader(torch.utils.data.Subset(dataset, range(20)), 4)
        with pytest.warns(UserWarning, match="a new epoch will start"):
            changed.load_state_dict(state)
        assert labels_of(changed) == list(range(20))
