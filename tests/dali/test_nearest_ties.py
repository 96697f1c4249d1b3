"""Of two equally near pixels, a resize takes the one that DALI takes."""

import numpy as np
import pytest
from support.oracles.pipelines import assert_close, feed, feed_each, run_graph

COUNT = 200


@pytest.mark.parametrize(("layout", "dtype"), [("HWC", "u1"), ("HWC", "f4"), ("DHWC", "u1")])
@pytest.mark.parametrize("call", ["resize_shorter", "resize_longer", "resize_x", "window", "crop"])
def test_ties(call, layout, dtype, where):
    """Whole sizes and round windows make many."""
    random, rank = np.random.default_rng(0), len(layout) - 1
    shapes = random.integers(4, 24, (COUNT, rank))
    samples = [random.integers(0, 256, (*shape, 3)) for shape in shapes]
    sides = random.integers(4, 24, COUNT).astype(float)
    starts, ends = (random.integers(*tenths, (COUNT, rank)) / 10 for tenths in [(0, 5), (6, 11)])

    def graph(dali, where="cpu"):
        side, start, end = (feed_each(dali, *own) for own in (sides, starts, ends))
        data, how = feed(dali, samples, layout, where, dtype), {"interp_type": dali.types.INTERP_NN}
        if call == "crop":
            return dali.fn.resize_crop_mirror(data, resize_shorter=side, crop=[3] * rank, **how)
        window = {"size": side, "roi_start": start, "roi_end": end, "roi_relative": True}
        return dali.fn.resize(data, **(window if call == "window" else {call: side}), **how)

    (expected,) = run_graph(graph, COUNT, "nvidia.dali")
    assert_close(run_graph(lambda dali: graph(dali, where), COUNT)[0], expected)
