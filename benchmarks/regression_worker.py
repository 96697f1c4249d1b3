"""Times the torchdali that is on the path, through its public API alone.

It answers each line of JSON on its input with one on its output, from a new process.
"""

import hashlib
import itertools
import json
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import torch
from graphs import image_graph
from torchvision import transforms
from torchvision.datasets import ImageFolder

import torchdali

BEYOND_ANY_RATE = {"compiled": 500_000, "traced": 150_000}
WARM_UP_SECONDS = 0.5


def batches_of(ask: SimpleNamespace) -> Iterator[object]:
    if ask.job == "pipeline":
        reader = {"file_root": ask.folder, "random_shuffle": True}
        graph = image_graph("torchdali", "training", ask.device == "cuda", reader)
        pipeline = graph(batch_size=ask.batch_size, num_threads=ask.workers, seed=1)
        return (pipeline.run()[0] for _ in itertools.count())
    geometry = transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()
    normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    transform = transforms.Compose([*geometry, transforms.ToTensor(), normalize])
    dataset = ImageFolder(ask.folder, transform)
    rate = BEYOND_ANY_RATE[ask.job] if ask.device == "cuda" else 50_000
    dataset.samples *= int(rate * (ask.seconds + WARM_UP_SECONDS)) // len(dataset) + 1
    torch.manual_seed(1)
    loader = torchdali.DataLoader(
        dataset,
        ask.batch_size,
        shuffle=True,
        num_workers=ask.workers,
        multiprocessing_context="fork",
        device=ask.device,
        route=ask.job,
    )
    return (images for images, _ in loader)


def consume(batches: Iterator[object], ask: SimpleNamespace, seconds: float) -> float:
    """Returns the rate. Worker processes deliver in bursts, so whole bursts are timed."""
    started, burst = time.perf_counter(), ask.workers if ask.job == "traced" else 1
    for count, _ in enumerate(batches, 1):
        if count % burst == 0 and time.perf_counter() - started >= seconds:
            if ask.device == "cuda":
                torch.cuda.current_stream().synchronize()
            return count * ask.batch_size / (time.perf_counter() - started)
    raise RuntimeError("the epoch ended before the measurement did")


def digest_of(images: object) -> str:
    array = images.cpu().numpy() if torch.is_tensor(images) else images.as_cpu().as_array()
    return hashlib.sha1(array.tobytes()).hexdigest()


def measure(ask: SimpleNamespace) -> dict[str, object]:
    batches = batches_of(ask)
    digest = digest_of(next(batches)) if ask.digest else None
    consume(batches, ask, 0)
    consume(batches, ask, min(WARM_UP_SECONDS, ask.seconds))
    started, used = time.perf_counter(), time.thread_time()
    rate = consume(batches, ask, ask.seconds)
    share = (time.thread_time() - used) / (time.perf_counter() - started)
    return {
        "rate": rate,
        "caller": share * ask.batch_size / rate,
        "reserved": torch.cuda.max_memory_reserved(),
        "digest": digest,
        "package": torchdali.__file__,
    }


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints is no answer.
    print("ready", file=answers, flush=True)
    for line in sys.stdin:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            turn = process.submit(measure, SimpleNamespace(**json.loads(line)))
        error = turn.exception()
        answer = {"error": "".join(traceback.format_exception(error))} if error else turn.result()
        print(json.dumps(answer), file=answers, flush=True)
