"""The private names of torch that have no public form. A change in torch is mended here."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist
from torch.utils.data import Dataset, _utils
from torch.utils.data.dataloader import _BaseDataLoaderIter

if TYPE_CHECKING:
    from torch._C._distributed_c10d import Store

LoaderIterator = _BaseDataLoaderIter
collate_functions = _utils.collate.default_collate_fn_map

without_subclass_functions = torch._C.DisableTorchFunctionSubclass
without_dispatch = torch._C._DisableTorchDispatch
from_numpy = torch._C._VariableFunctions.from_numpy  # Whatever has taken its public name.
make_wrapper_subclass = torch.Tensor._make_wrapper_subclass
# These two are missing from some versions.
swap_tensor_values = getattr(torch._C, "_swap_tensor_impl", None)
guard_memory: Callable[[torch.Tensor, str], None] = getattr(
    torch._C, "_set_storage_access_error_msg", lambda tensor, message: None
)
copy_operator = torch.ops.aten._to_copy.default
pad_sequence = torch._C._nn.pad_sequence
is_alias_of: Callable[[torch.Tensor, torch.Tensor], bool] = torch._C._is_alias_of  # type: ignore[attr-defined]
_count_storage_users = getattr(torch._C, "_storage_Use_Count", None)
# It counts the tensors on a storage, and the storage's own Python object.
storage_use_count: Callable[[torch.UntypedStorage], int] | None = _count_storage_users and (
    lambda storage: _count_storage_users(storage._cdata)
)


def use_count(tensor: torch.Tensor) -> int:
    """The holders of the native tensor: its Python object, its views, and any native code."""
    return int(tensor._use_count())  # type: ignore[attr-defined]


def base_of(tensor: torch.Tensor) -> torch.Tensor | None:
    return tensor._base


def version_of(tensor: torch.Tensor) -> int:
    """Returns the tensor's version, which grows with each write in place."""
    return tensor._version


def default_collate() -> object:
    """The function that torch's loader would take now, which a user may have replaced."""
    return _utils.collate.default_collate


def pin_memory(batch: object) -> object:
    """Pins a batch as torch's loader does."""
    return _utils.pin_memory.pin_memory(batch)


def pose_as_worker(worker: int, workers: int, seed: int, dataset: Dataset[object]) -> None:
    """Sets what `get_worker_info` returns in this process."""
    info = _utils.worker.WorkerInfo(id=worker, num_workers=workers, seed=seed, dataset=dataset)
    _utils.worker._worker_info = info


def current_raw_stream(device: int) -> int:
    """`torch.cuda.current_stream` costs several times as much."""
    return torch._C._cuda_getCurrentRawStream(device)


def is_profiling() -> bool:
    return bool(torch.autograd.profiler._is_profiler_enabled)


def default_store() -> "Store":
    return dist.distributed_c10d._get_default_store()


def collectives_so_far(group: "dist.ProcessGroup | None") -> int:
    """Counts a process group's collectives, or the default one's. Zero if the back end does not."""
    group = group or dist.group.WORLD
    if (
        group is None
        or not dist.is_initialized()
        or dist.get_backend(group) not in ("gloo", "nccl")
    ):
        return 0
    return int(group._get_sequence_number_for_group())  # type: ignore[attr-defined]
