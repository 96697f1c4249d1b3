"""Puts mutated files and sound ones through each way of loading, and compares with Pillow."""

import functools
import io
import itertools
import random
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from unittest import mock

import numpy as np
from PIL import Image, ImageFile, ImageOps
from torchvision import transforms

import torchdali
from support.writers.mutations import draw_seed, make_mutant
from support.writers.png_writer import make_png_mutant, sound_pngs
from support.writers.webp_writer import make_webp_mutant, sound_webps
from torchdali import fn
from torchdali._cli.bench.workload import dataset_of
from torchdali._dali.data.images import eight_bit_rgb

# LOAD_TRUNCATED_IMAGES and MAX_IMAGE_PIXELS. The usual limit bounds what a mutated size can cost.
# The low one lets some seeds pass, warns of some, and refuses the rest.
SETTINGS = {"usual": (False, 10**6), "truncated": (True, 10**6), "low limit": (False, 4000)}
# How to draw a sound file, and how to make a mutant.
FORMATS = {
    "jpeg": (draw_seed, make_mutant),
    "progressive": (
        functools.partial(draw_seed, progressive=True),
        functools.partial(make_mutant, progressive=True),
    ),
    "png": (lambda rng: rng.choice(sound_pngs()), lambda _, rng: make_png_mutant(rng)),
    "webp": (lambda rng: rng.choice(sound_webps()), lambda _, rng: make_webp_mutant(rng)),
}
BATCH_SIZE = 64
SIDE_SHARE = 0.1  # Of the files, for the traced route and the pipeline.


@dataclass(eq=False)
class Sample:
    path: str
    size: tuple  # As far as Pillow can tell; otherwise the seed's.
    image: Image.Image | None = None
    error: Exception | None = None
    for_pipelines: Image.Image | None = None  # They scale 16 bits, and turn the image upright.


@dataclass
class Findings:
    counts: Counter = field(default_factory=Counter)  # By the way of loading, and the outcome.
    mismatches: list = field(default_factory=list)  # A path and a description each.


def run_trial(folder, seed, mutants, settings, device, most_errors=None, format="jpeg"):
    """`most_errors` limits the batches that are made to fail; skipping still covers every file."""
    truncated, limit = SETTINGS[settings]
    with (
        mock.patch.object(ImageFile, "LOAD_TRUNCATED_IMAGES", truncated),
        mock.patch.object(Image, "MAX_IMAGE_PIXELS", limit),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        rng = random.Random(seed)
        trial = _Trial(device, most_errors)
        samples = trial.write_samples(folder, rng, mutants, format)
        side = samples[: max(int(len(samples) * SIDE_SHARE), BATCH_SIZE)]
        # A PNG without its palette can fail an assertion of Pillow's, which counts as a bug.
        side = [sample for sample in side if not isinstance(sample.error, AssertionError)]
        left, top, width, height = (rng.randrange(1, 48) for _ in range(4))
        box = left, top, left + width, top + height
        centre = transforms.CenterCrop((height, width))
        trial.loader("compiled", samples, None, raises=rng.random() < 0.5)
        trial.loader("compiled", samples, centre, raises=not trial.has_raised)
        trial.loader("traced", side, None)
        trial.loader("traced", side, lambda image: image.crop(box))
        trial.pipeline(side, None)
        trial.pipeline(side, box)
    return trial.findings


def _by_pillow(path, file, seed):
    path.write_bytes(file)
    sample = Sample(str(path), _size_of(seed))
    try:
        image = Image.open(io.BytesIO(file))
        sample.size = image.size
        exif = image.info.get("exif")  # Loading may find more, behind a PNG's pixels.
        sample.image = image.convert("RGB")
        scaled = eight_bit_rgb(image) if image.mode.startswith("I") else sample.image
        sample.for_pipelines = scaled if exif is None else _upright(scaled, exif)
    except Exception as error:
        sample.error = error.with_traceback(None)
    return sample


@functools.cache
def _size_of(seed):
    with mock.patch.object(Image, "MAX_IMAGE_PIXELS", None):
        return Image.open(io.BytesIO(seed)).size


def _upright(image, exif):
    """By the EXIF data alone, and as it is if that cannot be read."""
    bare = image.copy()
    bare.info = {"exif": exif}
    try:
        orientation = bare.getexif().get(0x0112, 1)
        bare = Image.frombytes("RGB", image.size, image.tobytes())
        bare.getexif()[0x0112] = orientation
        return ImageOps.exif_transpose(bare)
    except Exception:
        return image


def _in_batches(items, size=BATCH_SIZE):
    return [items[start : start + size] for start in range(0, len(items), size)]


class _Trial:
    def __init__(self, device, most_errors):
        self.findings = Findings()
        self.has_raised = False
        self._device = device
        self._most_errors = most_errors

    def write_samples(self, folder, rng, mutants, format):
        """A third of them are sound."""
        samples, sound, (draw, damage) = [], {}, FORMATS[format]
        for number in range(mutants):
            seed = draw(rng)
            samples.append(_by_pillow(folder / f"{number}.jpg", damage(seed, rng), seed))
            error = samples[-1].error
            self.findings.counts["Pillow", type(error).__name__ if error else "decodes"] += 1
            if number % 2:
                if seed not in sound:
                    sound[seed] = _by_pillow(folder / f"sound{number}.jpg", seed, seed)
                samples.append(sound[seed])
        return samples

    def loader(self, route, samples, crop, raises=True):
        way = f"{route}, {'crops' if crop else 'whole'}"
        # Whole images share a batch only with those of their size.
        groups = defaultdict(list)
        for index, sample in enumerate(samples):
            groups[crop or sample.size].append(index)
        transform = transforms.Compose([*filter(None, [crop]), transforms.PILToTensor()])
        dataset = dataset_of([], transform)
        dataset.samples = [(sample.path, index) for index, sample in enumerate(samples)]
        make = functools.partial(torchdali.DataLoader, dataset, device=self._device, route=route)

        def compare(images, indices):
            for pixels, index in zip(images.cpu().numpy(), indices.tolist(), strict=True):
                self._compare(way, samples[index], pixels.transpose(1, 2, 0), crop)
            return indices.tolist()

        batches = [batch for group in groups.values() for batch in _in_batches(group)]
        # Under the low limit, all files of a size may be refused.
        loader = make(batch_sampler=batches, on_error="skip", max_consecutive_errors=None)
        delivered = {index for batch in loader for index in compare(*batch)}
        skipped = set(loader.report().skipped)
        self.findings.counts[way, "left to Pillow"] += loader.report().pillow_decoded
        for index, sample in enumerate(samples):
            if index not in delivered:
                is_right = sample.error and sample.path in skipped
                self._note(way, sample, "skipped by name" if is_right else None, "it is missing")
        if not raises:
            return

        self.has_raised = True
        batches = [b for group in groups.values() for b in self._failing(group, samples)]
        epoch = iter(make(batch_sampler=batches))
        for batch in batches:
            self._expect(way, [samples[i] for i in batch], lambda: compare(*next(epoch)))

    def pipeline(self, samples, box):
        way, on_gpu = f"pipeline, {'crops' if box else 'whole'}", self._device != "cpu"
        sound = [index for index, sample in enumerate(samples) if not sample.error]
        failing = self._failing(range(len(samples)), samples)
        size = 16  # Short batches are filled up with their last.
        batches = [
            [samples[index] for index in batch + batch[-1:] * (size - len(batch))]
            for batch in (*failing, *_in_batches(sound, size))
        ]
        pipeline = torchdali.Pipeline(size, 2, 0 if on_gpu else None)
        with pipeline:
            files, _ = fn.readers.file(files=[s.path for s in itertools.chain(*batches)])
            images = fn.decoders.image(files, device="mixed" if on_gpu else "cpu")
            if box:
                where = {"start": box[:2], "end": box[2:], "axes": (1, 0)}
                images = fn.slice(images, **where, out_of_bounds_policy="pad")
            pipeline.set_outputs(images)

        def transform(image):
            return image.crop(box) if box else image

        def compare(batch):
            (output,) = pipeline.run()
            output = output.as_cpu() if on_gpu else output
            for sample, row in {sample: row for row, sample in enumerate(batch)}.items():
                upright = replace(sample, image=sample.for_pipelines)
                self._compare(way, upright, output.at(row), transform)

        for batch in batches:
            self._expect(way, batch, functools.partial(compare, batch))

    def _failing(self, indices, samples):
        """Batches with one broken file each, and last a sound batch."""
        sound = [index for index in indices if not samples[index].error][:2]
        broken = [index for index in indices if samples[index].error][: self._most_errors]
        batches = [[*sound[:1], index, *sound[1:]] for index in broken]
        return [*batches, sound] if batches and sound else batches

    def _expect(self, way, batch, load):
        broken = next((sample for sample in batch if sample.error), None)
        try:
            load()
        except Exception as error:
            text = "\n".join([str(error), *getattr(error, "__notes__", [])])
            is_right = broken and type(error) is type(broken.error) and broken.path in text
            outcome = "raised by name" if is_right else None
            self._note(way, broken or batch[0], outcome, f"its batch raised {error!r}")

    def _compare(self, way, sample, pixels, transform):
        if sample.error:
            self._note(way, sample, None, "it gave pixels")
            return
        expected = np.asarray(transform(sample.image) if transform else sample.image)
        outcome = "Pillow's pixels" if np.array_equal(pixels, expected) else None
        self._note(way, sample, outcome, "it gave other pixels")

    def _note(self, way, sample, outcome, otherwise):
        self.findings.counts[way, outcome or "MISMATCH"] += 1
        if outcome is None:
            verdict = f"raises {sample.error!r}" if sample.error else "decodes it"
            self.findings.mismatches.append((sample.path, f"{way}: {otherwise}; Pillow {verdict}"))
