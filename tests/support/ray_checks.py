"""Prepares loaders on two ranks, and notes what they give. It must have no network but loopback."""

import importlib
import json
import multiprocessing
import pickle
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import ray
import torch
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer


def train(config):
    """Its imports are inside, so that Ray's other processes do without them."""
    from ray.train.torch import prepare_data_loader
    from torchvision import transforms

    import torchdali
    from support.oracles.loading import labels_of, numbered

    steps = [transforms.CenterCrop(8), transforms.ToTensor()]
    images = numbered(config["images"], transforms.Compose(steps))

    def describe(loader):
        if hasattr(loader.sampler, "set_epoch"):
            loader.sampler.set_epoch(1)
        dtype = str(next(iter(loader))[0].dtype)
        return [labels_of(loader), dtype, loader.report().route, str(loader.device)]

    def ours(**options):
        return torchdali.DataLoader(images, 4, shuffle=True, dtype=torch.float16, **options)

    stock = prepare_data_loader(torch.utils.data.DataLoader(images, 4, shuffle=True))
    stock.sampler.set_epoch(1)
    found = {
        "stock": labels_of(stock),
        "ours": describe(prepare_data_loader(ours())),
        "wrapped": describe(torchdali.wrap(stock, dtype=torch.float16)),
        "shard": describe(prepare_data_loader(data_loader=ours(shard="exact"))),
    }
    loader, resumed = (prepare_data_loader(pickle.loads(pickle.dumps(ours()))) for _ in range(2))
    loader.sampler.set_epoch(1)
    first = next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    found["resumed"] = labels_of([first, *resumed])
    rank = ray.train.get_context().get_world_rank()
    Path(config["results"], f"{rank}.json").write_text(json.dumps(found))


def on_a_cluster(config, temporary):
    ray.init(
        address="local",
        num_cpus=2,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=80 << 20,
        log_to_driver=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=temporary,
    )
    TorchTrainer(
        train,
        train_loop_config=config,
        scaling_config=ScalingConfig(num_workers=2),
        run_config=RunConfig(storage_path=config["results"]),
    ).fit()
    ray.shutdown()


def in_forks(config, temporary):
    """Ray's own functions run, and only what they ask the cluster is answered here."""

    def worker(rank):
        store = f"file://{temporary}/store"
        torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
        context = SimpleNamespace(get_world_size=lambda: 2, get_world_rank=lambda: rank)
        ray.train.get_context = lambda: context
        ray.train.torch.get_device = lambda: torch.device("cpu")
        train(config)
        torch.distributed.barrier()

    importlib.import_module("support.oracles.loading")  # Once, for both.
    workers = [multiprocessing.get_context("fork").Process(target=worker, args=[r]) for r in (0, 1)]
    for process in workers:
        process.start()
    for process in workers:
        process.join()
        assert process.exitcode == 0


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    way, images, results, temporary = sys.argv[1:]
    globals()[way]({"images": images, "results": results}, temporary)
