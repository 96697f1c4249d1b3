"""How well the block shuffle mixes, beside a full shuffle and a shuffle buffer.

There are 1,281,167 samples of 115 KB, stored sorted by their 1,000 classes, which is the worst
case. The figure is the mean number of classes in 256 samples of one rank in eight. The shuffle
buffer holds 1,000 samples, over shuffled shards of 10,000.
"""

import numpy as np

from benchmarks.results import Row
from benchmarks.run import Run
from torchdali._datasets.sampler import block_and_window
from torchdali._io.block_order import BlockOrder

DEVICE = "cpu"
SETTINGS: dict[str, int] = {}
JOBS = {"mixing": "Sorted classes"}
_COUNT, _CLASSES, _SAMPLE_BYTES, _BATCH, _RANKS = 1_281_167, 1000, 115_000, 256, 8


def through_a_buffer(random: np.random.Generator) -> np.ndarray:
    shards = random.permutation(_COUNT // 10_000)[::_RANKS]
    arriving = (shards[:, None] * 10_000 + np.arange(10_000)).ravel().tolist()
    buffer, given = arriving[:1000], []
    for sample, place in zip(arriving[1000:], random.integers(1000, size=_COUNT), strict=False):
        given.append(buffer[place])
        buffer[place] = sample
    return np.array(given)


def measure(run: Run, job: str) -> list[Row]:
    orders = {"Full shuffle": np.random.default_rng(0).permutation(_COUNT)[::_RANKS]}
    for budget in 8192, 2048, 512, 128:
        order = BlockOrder(_COUNT, *block_and_window(budget << 20, _SAMPLE_BYTES), seed=0)
        orders[f"Blocks in {budget:,} MiB"] = np.concatenate(list(order.windows(0, _RANKS)))
    orders["Shuffle buffer"] = through_a_buffer(np.random.default_rng(0))
    rows: list[Row] = []
    for name, order in orders.items():
        batches = order[: len(order) // _BATCH * _BATCH].reshape(-1, _BATCH) * _CLASSES // _COUNT
        classes = np.mean([len(np.unique(batch)) for batch in batches])
        rows.append({"order": name, "classes_in_a_batch": round(float(classes))})
    return rows
