"""Kills one of two nodes within an epoch, and checks that the job still gives every sample once.

The nodes are network namespaces, and train under elastic torchrun from tar shards in a SeaweedFS
bucket. A third namespace has that server and the rendezvous, and none has a route to anywhere else.
It needs root, iproute2, SeaweedFS and the `dev` extra, and removes its namespaces as it ends.
"""

import contextlib
import datetime
import io
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ADDRESSES = {"head": "10.77.0.1", "a": "10.77.0.2", "b": "10.77.0.3"}
RENDEZVOUS_PORT = 29400
SHARDS, SAMPLES_IN_SHARD, SIDE = 8, 250, 64
SAMPLES = SHARDS * SAMPLES_IN_SHARD
SAMPLES_IN_STEP = 32  # So the batch size doubles as the world size halves.
STEPS_BETWEEN_SAVES, LAST_STEP_TOGETHER = 10, 23
PATIENCE_SECONDS = 600


def ip(*arguments: str) -> str:
    return subprocess.run(["ip", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def start_in(namespace: str, *arguments: object, **options: object) -> subprocess.Popen[bytes]:
    command = ["ip", "netns", "exec", namespace, sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, **options)


def kill_all_in(namespace: str) -> None:
    """Only what this program has started is in its namespaces."""
    for process in ip("netns", "pids", namespace).split():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(process), signal.SIGKILL)


@contextlib.contextmanager
def network(prefix: str) -> Iterator[None]:
    """Joins the nodes to a bridge in the head's namespace."""
    head = f"{prefix}-head"
    with contextlib.ExitStack() as cleanup:
        for name, address in ADDRESSES.items():
            namespace = f"{prefix}-{name}"
            ip("netns", "add", namespace)
            cleanup.callback(ip, "netns", "delete", namespace)
            cleanup.callback(kill_all_in, namespace)
            if namespace == head:
                ip("-n", head, "link", "add", "net", "type", "bridge")
            else:
                peer = "peer", "name", "net", "netns", namespace
                ip("-n", head, "link", "add", f"to-{name}", "type", "veth", *peer)
                ip("-n", head, "link", "set", f"to-{name}", "master", "net", "up")
            ip("-n", namespace, "address", "add", f"{address}/24", "dev", "net")
            for link in "lo", "net":
                ip("-n", namespace, "link", "set", link, "up")
        yield


def jpeg_of(number: int) -> bytes:
    from support.writers.images import encode, picture

    return encode(picture(SIDE, SIDE, number))


def train(folder: str, node: str) -> None:
    """One process of the job. Besides its notes, it is an ordinary training script."""
    import torch
    import torch.distributed as dist
    from PIL import Image
    from torchvision import transforms

    import torchdali
    from torchdali.datasets import ImageShards

    dist.init_process_group("gloo")
    rank, world_size = dist.get_rank(), dist.get_world_size()
    checkpoint = Path(folder, "checkpoint.pt")
    if world_size == 1 and not checkpoint.exists():
        signal.pause()  # torchrun restarts it when the other node has joined.
    transform = transforms.Compose([transforms.Resize(16), transforms.ToTensor()])
    urls = f"s3://bucket/train-{{0..{SHARDS - 1}}}.tar"
    dataset = ImageShards(urls, fields="cls", transform=transform, shuffle_bytes=1 << 20)
    loader = torchdali.DataLoader(
        dataset, SAMPLES_IN_STEP // world_size, shuffle=True, shard="equal", route="compiled"
    )
    model, step = torch.nn.Linear(3 * 16 * 16, 1), 0
    if checkpoint.exists():
        stored = torch.load(checkpoint, weights_only=True)
        model.load_state_dict(stored["model"])
        loader.load_state_dict(stored["loader"])
        step = stored["step"]
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)

    for images, numbers in loader:
        optimizer.zero_grad()
        parallel(images.flatten(1)).square().mean().backward()
        optimizer.step()
        step += 1
        expected = [transform(Image.open(io.BytesIO(jpeg_of(n)))) for n in numbers.tolist()]
        note = {"world size": world_size, "step": step, "samples": numbers.tolist()}
        note["exact"] = torch.equal(images, torch.stack(expected))
        with Path(folder, f"{node}.steps").open("a") as notes:
            print(json.dumps(note), file=notes)
        if rank == 0 and step % STEPS_BETWEEN_SAVES == 0:
            stored = {"model": model.state_dict(), "loader": loader.state_dict(), "step": step}
            torch.save(stored, temporary := checkpoint.with_suffix(".new"))
            temporary.replace(checkpoint)
        # Rank 0 dies, so the survivor takes a state that another node wrote.
        if (rank, world_size, step) == (0, 2, LAST_STEP_TOGETHER):
            Path(folder, f"{node}.doomed").touch()
            signal.pause()
    dist.destroy_process_group()


def wait_for(is_done: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_SECONDS} s for {what}")
        time.sleep(0.2)


def start_node(
    prefix: str, node: str, folder: Path, settings: dict[str, str]
) -> subprocess.Popen[bytes]:
    torchrun = [
        *("-m", "torch.distributed.run", "--nnodes=1:2", "--nproc-per-node=1", "--max-restarts=3"),
        *("--rdzv-backend=c10d", f"--rdzv-endpoint={ADDRESSES['head']}:{RENDEZVOUS_PORT}"),
        *("--rdzv-id=trial", "--rdzv-conf=is_host=false,last_call_timeout=10"),
        f"--local-addr={ADDRESSES[node]}",
    ]
    own = {
        "GLOO_SOCKET_IFNAME": "net",
        "TORCHDALI_CACHE": str(folder / node),
        "TMPDIR": str(folder),
    }
    with (folder / f"{node}.log").open("w") as log:
        options = {"env": os.environ | settings | own, "stdout": log, "stderr": log}
        return start_in(f"{prefix}-{node}", *torchrun, __file__, "train", folder, node, **options)


def run_head(prefix: str, path: str) -> None:
    import torch.distributed as dist
    from support.servers import seaweed
    from support.writers.records import write_tar

    folder, head = Path(path), ADDRESSES["head"]
    (folder / "server").mkdir()
    timeout = datetime.timedelta(seconds=PATIENCE_SECONDS)
    _rendezvous = dist.TCPStore(head, RENDEZVOUS_PORT, is_master=True, timeout=timeout)
    with seaweed.running(folder / "server", head) as server:
        for shard in range(SHARDS):
            numbers = range(shard * SAMPLES_IN_SHARD, (shard + 1) * SAMPLES_IN_SHARD)
            pairs = (((f"{n}.jpg", jpeg_of(n)), (f"{n}.cls", b"%d" % n)) for n in numbers)
            tar = write_tar(folder / "shard.tar", itertools.chain.from_iterable(pairs))
            server.put(f"train-{shard}.tar", Path(tar).read_bytes())
        nodes = {node: start_node(prefix, node, folder, server.environment) for node in "ab"}

        def has_failed() -> bool:
            return any(agent.poll() is not None for agent in nodes.values())

        wait_for(lambda: any(folder.glob("*.doomed")) or has_failed(), "both nodes to train")
        assert not has_failed(), "a node ended before it was killed"
        victim = next(folder.glob("*.doomed")).stem
        kill_all_in(f"{prefix}-{victim}")
        nodes.pop(victim).wait()
        print(f"Node {victim}, which had rank 0, was killed after step {LAST_STEP_TOGETHER}.")
        (survivor,) = nodes.values()
        assert survivor.wait(PATIENCE_SECONDS) == 0, "the other node failed"
    check_notes(folder)


def check_notes(folder: Path) -> None:
    lines = (line for path in folder.glob("*.steps") for line in path.read_text().splitlines())
    notes = list(map(json.loads, lines))
    saved = LAST_STEP_TOGETHER // STEPS_BETWEEN_SAVES * STEPS_BETWEEN_SAVES
    before, after = (
        [sample for note in notes if counts(note) for sample in note["samples"]]
        for counts in (
            lambda note: note["world size"] == 2 and note["step"] <= saved,
            lambda note: note["world size"] == 1,
        )
    )
    times = Counter(before + after)
    missing, repeated = SAMPLES - len(times), times.total() - len(times)
    wrong = sum(not note["exact"] for note in notes)
    print(f"Two nodes took {len(before)} samples up to step {saved}, and one took {len(after)}.")
    print(f"Of {SAMPLES}, {missing} are missing and {repeated} came again.")
    print(f"{wrong} of {len(notes)} batches differ from Pillow's.")
    assert before and after and (missing, repeated, wrong) == (0, 0, 0)


def main() -> int:
    prefix = f"torchdali-{os.getpid()}"
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up.
    # The servers' sockets have short limits on their paths.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, network(prefix):
        path = os.pathsep.join(map(str, (ROOT, ROOT / "tests")))
        settings = os.environ | {"PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": ""}
        code = start_in(f"{prefix}-head", __file__, "run_head", prefix, folder, env=settings).wait()
        for log in sorted(Path(folder).glob("*.log")) if code else ():
            print(f"--- {log.name}\n{log.read_text()[-6000:]}", file=sys.stderr)
    return code


if __name__ == "__main__":
    if len(sys.argv) > 1:
        {"run_head": run_head, "train": train}[sys.argv[1]](*sys.argv[2:])
    else:
        sys.exit(main())
