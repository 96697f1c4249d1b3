"""Chooses the device, and the number of threads."""

import os

import torch

from torchdali._runtime.cgroups import cpu_quotas
from torchdali._runtime.launchers import cores_of_all_tasks, ranks_on_node

DeviceLike = torch.device | str | int | None
DEVICE_VARIABLE = "TORCHDALI_DEVICE"  # Set by `torchdali run --device`.
_MOST_READER_THREADS = 16
# More than a few readers outrun the caller and the lanes, if those must share cores with them.
_FEW_CORES = 8
_SPARED_CORES = 4


def parse_device(device: DeviceLike) -> torch.device | None:
    """Checks a `device` argument without touching CUDA."""
    if device is None:
        return None
    try:
        parsed = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"device must be the CPU or a CUDA device, got {device!r}") from error
    if parsed.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be the CPU or a CUDA device, got {device!r}")
    return parsed


def default_device() -> str | None:
    return os.environ.get(DEVICE_VARIABLE) or None


def choose_device(device: DeviceLike) -> torch.device:
    """The CPU, or a CUDA device with its index."""
    if device is None:
        device = default_device()
    wanted = parse_device(device)
    if wanted is not None and wanted.type == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        # This count comes from NVML, which sees a GPU even where the driver is too old for torch.
        if torch.cuda.device_count() > 0:
            raise RuntimeError(
                f"This machine has a GPU, but torch (CUDA {torch.version.cuda}) cannot start CUDA; "
                "usually the NVIDIA driver is too old for it. Update the driver, or install torch "
                "and torchdali builds for an older CUDA. To load on the CPU, pass device='cpu'."
            )
        if wanted is not None:
            raise RuntimeError(f"device={device!r} was asked for, but torch finds no GPU")
        return torch.device("cpu")
    if wanted is not None and wanted.index is not None:
        if wanted.index >= (count := torch.cuda.device_count()):
            raise ValueError(f"device={device!r} was asked for, but torch finds {count} GPU(s)")
        return wanted
    if not torch.cuda.is_initialized():
        # We are about to start CUDA. Without this, the next epoch would find device 0 current.
        # Ranks may each see one GPU, or share some.
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())


def usable_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    return min([len(os.sched_getaffinity(0)), *cpu_quotas()])


def share_of_cores() -> int:
    """Cores to which a launcher has bound this rank are its share already."""
    own = shared = usable_cores()
    if of_all := cores_of_all_tasks():
        shared = max(own, min([of_all, *cpu_quotas()]))
    return max(1, min(own, shared // ranks_on_node()))


def default_threads(device: torch.device) -> int:
    share = share_of_cores()
    if device.type == "cpu" or share <= _FEW_CORES:
        return share
    return min(max(share - _SPARED_CORES, _FEW_CORES), _MOST_READER_THREADS)
