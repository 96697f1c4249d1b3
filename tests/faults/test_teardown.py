"""Signals, forks and exits. Each program must end within seconds, and leave no process."""

import gc
import os
import signal
import time

import numpy as np
import pytest
from support import fault_programs as programs
from support.cases import ways
from support.cases.ways import WAYS, build

from torchdali import Pipeline, fn

pytestmark = [pytest.mark.large, pytest.mark.filterwarnings("ignore:This process")]


def test_exit_with_batches_in_flight(child, root, device):
    assert child(programs.exit_in_flight, root, device) == ""


def test_exit_by_an_uncaught_error(child, root, device):
    output = child(programs.exit_by_error, root, device, code=1)
    assert output.count("Traceback") == 1 and output.endswith("ZeroDivisionError\n")


def test_exit_while_callbacks_and_decoders_hang(child, own_root, device):
    last_line_ran_at = float(child(programs.exit_while_all_hangs, own_root, device))
    assert time.time() - last_line_ran_at < 15


def test_exit_while_daemon_threads_iterate(child, root, device):
    assert child(programs.exit_beside_daemon_threads, root, device) == ""


def test_the_workers_of_a_killed_program_end(child, root, device):
    child(programs.exit_by_kill, root, device, code=-signal.SIGKILL)


def test_a_forked_child_is_refused_and_harms_nothing(child, root, device):
    assert child(programs.fork_in_flight, root, device) == ""


def test_a_killed_worker_is_named(child, root, device):
    child(programs.killed_worker, root, device)


def test_ctrl_c_ends_a_hang_and_loading_goes_on(child, root, device):
    child(programs.ctrl_c_while_hanging, root, device)


@pytest.mark.parametrize("way", ["compiled", "traced", "fused", "workers", "parallel", "proxy"])
@pytest.mark.slow
def test_ctrl_c_at_any_moment(way, child, root, device):
    child(programs.ctrl_c_at_any_moment, root, device, way, os.environ.get("CTRL_C_TRIES", 40))


def test_hanging_workers_end_with_their_iterator(child, root, device):
    child(programs.dropped_while_hanging, root, device)


def test_two_loaders_fork_workers_after_cuda_has_started(child, root, device):
    child(programs.workers_after_cuda, root, device)


@pytest.fixture
def left_behind():
    """Threads and processes. The collector is off: reference counts alone must end them."""
    earlier, others = ways.thread_ids(), set(ways.live_processes(os.getpid()))
    gc.disable()
    yield lambda: ways.until_none(
        lambda: ways.our_threads(earlier) + list(set(ways.live_processes(os.getpid())) - others)
    )
    gc.enable()


@pytest.mark.parametrize("way", WAYS)
def test_break_and_del_leave_nothing_even_around_errors(way, own_root, device, left_behind):
    epochs, paths = build(way, own_root, device), ways.paths_in(own_root)
    os.remove(paths[1]), os.remove(paths[9])  # One error is raised, and one still waits.
    batches = iter(epochs)
    try:
        next(batches)
    except FileNotFoundError:
        next(batches)
    del epochs, batches
    assert left_behind() == []


def test_a_pipeline_whose_source_is_its_own_method_is_collected(left_behind):
    class Own(Pipeline):
        def define_graph(self):
            return fn.external_source(self.sample, batch=False, parallel=True)

        def sample(self, info):
            return np.int32(info.idx_in_epoch)

    earlier = ways.thread_ids()
    assert Own(2, 1).run()[0].at(1) == 1
    assert ways.until_none(lambda: gc.collect() * [] + ways.our_threads(earlier)) == []
    assert left_behind() == []
