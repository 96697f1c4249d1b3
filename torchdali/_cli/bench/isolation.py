"""Runs work in a process of its own, so that its cores and GPU memory are its alone."""

import faulthandler
import multiprocessing
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

_Result = TypeVar("_Result")
# Each process is forked with these imported, so none of them may start CUDA.
_PRELOADED = ["torchdali", "torchdali.datasets", "torchdali.fn", "torchdali._cli.bench.measure"]

most_seconds = 0  # Unless it is 0, a process is ended after so long.


def in_new_process(work: Callable[..., _Result], *arguments: object) -> _Result:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with ProcessPoolExecutor(1, context, _set_up, (most_seconds,)) as process:
        return process.submit(work, *arguments).result()


def _set_up(seconds: int) -> None:
    # Otherwise a loader's workers would come from a new server, and each import torch.
    multiprocessing.set_start_method("fork", force=True)
    if seconds:
        faulthandler.register(signal.SIGALRM, chain=True)  # It shows where it hung, and dies.
        signal.alarm(seconds)
