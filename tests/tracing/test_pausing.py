"""Tracing stops where it does not pay, and starts again where it does."""

import pytest
import torch
from PIL import Image
from support.oracles.tracing import Files, assert_traces_exactly, open_rgb
from torchvision.transforms import functional

from torchdali._tracing import pausing


def small(path):
    return open_rgb(path).resize((8, 8))


def with_pixels(path):
    image = small(path)
    corner = image.getpixel((0, 0))
    return functional.pil_to_tensor(image), corner


@pytest.mark.parametrize("workers", [0, 1])
def test_deferring_stops_if_most_images_are_forced(folder, workers):
    dataset = Files(folder, with_pixels, repeats=6)
    with pytest.warns(UserWarning) as caught:
        report = assert_traces_exactly(dataset, "cpu", may_force=True, num_workers=workers)
    assert sum("stopped deferring images, since" in str(each.message) for each in caught) == 1
    assert sum(report.forced.values()) == 64
    assert report.images == report.pillow_decoded == len(dataset)
    assert "getpixel" in report.reasons[0]
    assert any("74 files that were opened while tracing was paused" in n for n in report.notes)


class Changing(Files):
    """Its samples before `turn` are made by `first`."""

    def __init__(self, folder, first, turn, repeats):
        super().__init__(folder, lambda path: functional.pil_to_tensor(small(path)), repeats)
        self.first, self.turn = first, turn

    def __getitem__(self, index):
        return self.first(self.paths[index]) if index < self.turn else super().__getitem__(index)


@pytest.mark.filterwarnings("ignore:torchdali")
def test_deferring_goes_on_if_half_are_forced(folder):
    plain = Changing(folder, None, 0, repeats=6)
    middle = plain.paths[11]
    dataset = Files(folder, lambda p: with_pixels(p)[0] if p < middle else plain.load(p), 6)
    report = assert_traces_exactly(dataset, "cpu", may_force=True)
    assert (report.accelerated, sum(report.forced.values())) == (12 * 6, 11 * 6)


@pytest.mark.filterwarnings("ignore:torchdali")
def test_a_pause_ends(folder, monkeypatch):
    monkeypatch.setattr(pausing, "_PAUSE_FACTOR", 1)
    dataset = Changing(folder, lambda path: with_pixels(path)[0], turn=64, repeats=7)
    report = assert_traces_exactly(dataset, "cpu", may_force=True)
    assert report.accelerated == len(dataset) - 128


@pytest.mark.filterwarnings("ignore:torchdali")
@pytest.mark.parametrize("workers", [0, 1])
def test_images_after_many_batches_without_any(folder, device, workers):
    def blank(path):
        return torch.zeros(3, 8, 8, dtype=torch.uint8)

    code = Image.open.__code__
    dataset = Changing(folder, blank, turn=24, repeats=2)
    report = assert_traces_exactly(dataset, device, batch_size=2, num_workers=workers)
    assert (report.images, report.accelerated) == (22, 20)
    assert any(note.startswith("2 files that followed several batches") for note in report.notes)
    assert Image.open.__code__ is code
