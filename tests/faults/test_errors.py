"""An error comes at its batch's turn, the other batches are whole, and so is the next epoch."""

import multiprocessing
import os
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from support import fault_programs
from support.cases import ways
from support.cases.ways import BATCH, STEPS, WAYS, build, check_batches, check_failed_step, outcomes
from support.writers.images import encode, picture

from torchdali import Pipeline, fn
from torchdali._engine.engine import without_frames
from torchdali.plugin.pytorch import DALIGenericIterator
from torchdali.plugin.pytorch.experimental import proxy

pytestmark = pytest.mark.filterwarnings("ignore:This process")


def check_recovery(epochs, crops):
    outcomes(epochs)  # A pipeline has read ahead.
    check_batches(epochs, crops)


@pytest.mark.parametrize("way", WAYS)
def test_a_file_that_vanishes_and_returns(way, own_root, crops, device):
    epochs, path = build(way, own_root, device, num_workers=0), ways.paths_in(own_root)[21]
    os.rename(path, own_root / "away")
    check_failed_step(outcomes(epochs), 5, FileNotFoundError, path, crops)
    os.rename(own_root / "away", path)
    check_recovery(epochs, crops)


@pytest.mark.large
@pytest.mark.parametrize("way", ["compiled", "traced", "fused", "workers"])
def test_a_file_that_is_being_rewritten(way, own_root, crops, device):
    """It shrinks to nothing, and grows to either of two images of unequal sizes."""
    epochs, path = build(way, own_root, device, num_workers=0), Path(ways.paths_in(own_root)[9])
    versions, crops = [encode(picture(300, 200)), path.read_bytes()], crops.clone()
    allowed = []
    for version in versions:
        path.write_bytes(version)
        allowed.append(ways.crops_of(own_root)[9])
    stop = threading.Event()

    def rewrite():
        while not stop.is_set():
            for version in versions:
                with open(path, "wb", buffering=0) as file:
                    for start in range(0, len(version), 1500):
                        file.write(version[start : start + 1500])
                stop.wait(0.0002)

    def read_by_dataset():
        return epochs.report().pillow_decoded if way == "traced" else 0

    (writer := threading.Thread(target=rewrite)).start()
    try:
        epochs_seen = [(read_by_dataset(), outcomes(epochs), read_by_dataset()) for _ in range(12)]
    finally:
        stop.set()
        writer.join()
    for before, found, after in epochs_seen:
        if isinstance(found[2][0], type):
            # On the traced route the dataset's own Pillow raises, in its own words.
            check_failed_step(found, 2, OSError, "" if way == "traced" else path.name, crops)
        else:
            crops[9] = found[2][0][1]
            # Pillow reads the header and the scan apart, so it may take each from another version.
            assert after > before or any(torch.equal(crops[9], version) for version in allowed)
            check_batches(found, crops)


@pytest.mark.large
def test_a_file_without_permission(child, own_root, device):
    child(fault_programs.unreadable_file, own_root, device)


@pytest.mark.parametrize("way", ways.WITH_HOOKS)
def test_user_code_that_raises(way, root, crops, device):
    fails = multiprocessing.Value("b", 1)

    def hook(index):
        if index == 9 and fails.value:
            raise LookupError("no such annotation")

    epochs = build(way, root, device, hook)
    check_failed_step(outcomes(epochs), 2, LookupError, "no such annotation", crops)
    fails.value = 0
    check_recovery(epochs, crops)


@pytest.mark.parametrize("way", ["traced", "stock", "proxy"])
def test_a_dataset_that_hangs_times_out(way, root, crops, device):
    released = multiprocessing.Value("b", 0, lock=False)

    def hook(_):
        ways.until_none(lambda: not released.value)

    epochs = build(way, root, device, hook, timeout=0.2)
    batches = iter(epochs)
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    released.value = 1
    epochs.timeout = 0
    check_batches(epochs, crops)


class Awkward(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


@pytest.mark.parametrize(
    ("misbehave", "text"),
    [
        (lambda: (_ for _ in ()).throw(Awkward("this", "that")), "Awkward: this and that"),
        (threading.Lock, "pickle"),
    ],
    ids=["error", "result"],
)
def test_what_a_parallel_source_cannot_send(misbehave, text):
    with Pipeline(1, 1) as pipeline:
        source = lambda step: np.int32([step]) if step else misbehave()  # noqa: E731
        pipeline.set_outputs(fn.external_source(source, parallel=True))
    with pytest.raises(Exception, match=f"external_source.*{text}") as caught:
        pipeline.run()
    assert "Traceback" in str(caught.value.__cause__)
    assert pipeline.run()[0].at(0) == 1


def test_sources_and_pipelines_stay_in_step_after_an_error():
    def counting(bad_step):
        with Pipeline(1, 1) as pipeline:
            steps = iter(range(9))
            first = fn.external_source(lambda step: np.int32([step + 0 // (step - bad_step)]))
            pipeline.set_outputs(first, fn.external_source(lambda: np.int32([next(steps)])))
        return pipeline

    found = outcomes(DALIGenericIterator([counting(1), counting(-1)], ["a", "b"], size=8))
    assert found.pop(1)[0] is ZeroDivisionError
    values = [{int(value) for own in step for value in own.values()} for step in found]
    assert values == [{0}, {2}, {3}]


def test_sources_that_ctrl_c_may_have_put_out_of_step_are_refused():
    def interrupt():
        raise KeyboardInterrupt

    with Pipeline(1, 1) as pipeline:
        pipeline.set_outputs(fn.external_source(np.zeros((9, 1))), fn.external_source(interrupt))
    with pytest.raises(KeyboardInterrupt):
        pipeline.run()
    with pytest.raises(RuntimeError, match=r"interrupted.*build it anew"):
        pipeline.run()


def test_the_proxys_inputs_stay_in_step_after_one_is_refused():
    with Pipeline(1, 1) as pipeline:
        pipeline.set_outputs(fn.external_source(name="a") - fn.external_source(name="b"))
    server = proxy.DALIServer(pipeline)
    samples = [server.proxy(a=np.int32(k), b=np.int32(k) if k != 1 else None) for k in range(4)]
    found = outcomes(proxy.DataLoader(server, samples))
    assert issubclass(found.pop(1)[0], (TypeError, ValueError))
    assert list(map(int, found)) == [0, 0, 0]


@pytest.mark.parametrize("way", [way for way in WAYS if way != "stock"])
def test_each_allocation_in_turn_fails(way, root, crops, device, monkeypatch):
    epochs, empty = build(way, root, device, num_workers=0), torch.empty
    list(epochs)
    plan = {"until": -1, "failures": 0}

    def allocate(*size, **how):
        plan["until"] -= size != ((),)  # torch's samplers draw their seeds into such a one.
        if plan["failures"] and plan["until"] < 0 and size != ((),):
            plan["failures"] -= 1
            raise torch.OutOfMemoryError("out of memory")
        return empty(*size, **how)

    monkeypatch.setattr(torch, "empty", allocate)
    errors = 0
    for until in range(1, 7):
        plan.update(until=until, failures=until)
        found = outcomes(epochs)
        assert len(found) == STEPS
        for step, outcome in enumerate(found):
            if isinstance(outcome[0], type):
                assert outcome[0] is torch.OutOfMemoryError
                errors += 1
            else:
                check_batches([outcome], crops, range(step * BATCH, (step + 1) * BATCH))
    assert errors
    plan["failures"] = 0
    check_recovery(epochs, crops)


@pytest.mark.gpu
@pytest.mark.large
def test_cuda_out_of_memory(child, root):
    child(fault_programs.cuda_out_of_memory, root)


def test_a_waiting_errors_cause_does_not_keep_its_queue_alive():
    """As when torch finds a dead worker while the traced route looks ahead."""

    class Queue(list):
        def look_ahead(self):
            try:
                try:
                    raise OSError("the cause")
                except OSError as cause:
                    raise RuntimeError("the error") from cause
            except RuntimeError as error:
                self.append(without_frames(error))

    queue = Queue()
    queue.look_ahead()
    (error,), watch = queue, weakref.ref(queue)
    del queue
    assert watch() is None
    assert str(error.__cause__) == "the cause"
