"""How a collated batch waits for the engine, so that no code of its classes meets a placeholder.

A worker pickles it, as torch would, and it is unpickled once the engine's tensors exist. Without
workers it stays as it is, stand-ins and all.
"""

import io
import pickle
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple, SupportsIndex, TypeGuard

import numpy as np
import torch
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode
from torchvision import tv_tensors

from torchdali._compat import torch_names
from torchdali._tracing.arrays.stand_in import DeferredArray, living, real_of, shows_files
from torchdali._tracing.proxies.canvases import Canvas, fill
from torchdali._tracing.proxies.images import DeferredImage
from torchdali._tracing.proxies.memory.windows import Window, dense
from torchdali._tracing.proxies.tensors import (
    DeferredTensor,
    attributes_of,
    cell_of,
    realise,
)
from torchdali._tracing.tracer import note_delivery_of
from torchdali._tracing.transport.replacing import find, replace

_MOST_INLINE_BYTES = 64 << 10
_INLINE_DTYPES = (torch.int64, torch.int32, torch.uint8, torch.bool, torch.float32, torch.float64)


class Slot(NamedTuple):
    """The place of a tensor that is yet to be made."""

    number: int  # Of a block, or of an output of the tape.
    on_tape: bool
    window: Window | None  # None for a block as it is.
    kind: type[torch.Tensor]


# Gives None for a stand-in that cannot wait for the engine.
SlotFor = Callable[[DeferredTensor], Slot | None]
TensorFor = Callable[[Slot], torch.Tensor]


class WaitingBatch:
    """A batch that waits for the engine. The class hides its tensors from torch."""

    _pins = False

    def pin_memory(self) -> "WaitingBatch":
        """torch calls this where it would have pinned the batch."""
        self._pins = True
        return self

    def finish(self, tensor_for: TensorFor, is_stock: bool) -> object:
        """Returns the batch with its tensors.

        `is_stock` says that the tensors have the stock loader's device, dtype and strides.
        """
        batch = self._fill(tensor_for, is_stock)
        if not self._pins:
            return batch
        with _PinOnlyHostTensors():
            return torch_names.pin_memory(batch)

    def abandon(self) -> None:
        """Lets go of its stand-ins, which would otherwise pass for some that the dataset keeps."""

    def _fill(self, tensor_for: TensorFor, is_stock: bool) -> object:
        raise NotImplementedError


class _PinOnlyHostTensors(TorchFunctionMode):
    """A batch's own `pin_memory` method does not expect its images to be on the GPU already."""

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[torch.Tensor] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        if func is torch.Tensor.pin_memory and not args[0].is_cpu:
            return args[0]
        return func(*args, **(kwargs or {}))


class HeldBatch(WaitingBatch):
    """A batch that waits as it is, in a loader without workers.

    `on_finish` is called once this has let go of the batch.
    """

    def __init__(self, batch: object, slot_for: SlotFor, on_finish: Callable[[], None]) -> None:
        self._batch = batch
        self._on_finish = on_finish
        self._slots: dict[int, Slot] = {}  # By the id of a stand-in.
        self.stand_ins: list[DeferredTensor] = []
        for item in find(batch, (Canvas, DeferredImage, DeferredTensor)):
            if isinstance(item, Canvas):
                fill(item)
            elif isinstance(item, DeferredImage):
                _deliver_image(item)
            elif isinstance(item, DeferredTensor) and (slot := slot_for(item)):
                self._slots[id(item)] = slot
                self.stand_ins.append(item)

    def abandon(self) -> None:
        self._batch, self.stand_ins = None, []

    def _fill(self, tensor_for: TensorFor, is_stock: bool) -> object:
        batch = self._fill_in_place(tensor_for) if is_stock else self._fill_a_copy(tensor_for)
        self.abandon()
        self._on_finish()
        for hidden in () if is_stock else find(batch, (DeferredTensor,)):  # As in a closure.
            realise(hidden)
        return batch

    def _fill_in_place(self, tensor_for: TensorFor) -> object:
        """The batch stays the very object that the collate_fn has returned."""
        for tensor in self.stand_ins:
            if (cell := cell_of(tensor)) and not cell.is_real():
                whole = dense((cell.value.numel,))  # type: ignore[arg-type]
                slot = self._slots[id(tensor)]._replace(window=whole, kind=torch.Tensor)
                cell.value = tensor_for(slot)
            realise(tensor)
        return self._batch

    def _fill_a_copy(self, tensor_for: TensorFor) -> object:
        """The dataset may have kept a part of the batch, which must stay on the host."""

        def filled(stand_in: DeferredTensor) -> torch.Tensor:
            if id(stand_in) not in self._slots:
                return realise(stand_in)
            tensor = tensor_for(self._slots[id(stand_in)])
            vars(tensor).update(attributes_of(stand_in))
            return tensor

        return replace(self._batch, (DeferredTensor,), filled)


class PickledBatch(WaitingBatch):
    """A worker's batch, as a pickle. Tensors and arrays travel beside it, in torch's own way."""

    def __init__(self, batch: object, slot_for: SlotFor) -> None:
        pickler = _Pickler(stream := io.BytesIO(), slot_for)
        pickler.dump(batch)
        self._pickle = stream.getvalue()
        self._parts = _with_small_tensors_inline(pickler.parts)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        """Without slots it has nothing to wait for, and arrives as the batch itself."""
        if any(type(part) is Slot for part in self._parts):
            return super().__reduce_ex__(protocol)
        return _unpickle, (self._pickle, self._parts)

    def pin_memory(self) -> WaitingBatch:
        """The copies are made now, on torch's pinning thread."""
        self._parts = [part.pin_memory() if _is_dense(part) else part for part in self._parts]
        return super().pin_memory()

    def _fill(self, tensor_for: TensorFor, is_stock: bool) -> object:
        parts = [tensor_for(part) if type(part) is Slot else part for part in self._parts]
        return _unpickle(self._pickle, parts)


class _Pickler(ForkingPickler):
    def __init__(self, stream: io.BytesIO, slot_for: SlotFor) -> None:
        super().__init__(stream)
        self._slot_for = slot_for
        self.parts: list[object] = []

    def reducer_override(self, item: object) -> Any:
        if type(item) is DeferredArray:
            item = _deliver_array(item)
        if isinstance(item, DeferredImage):
            _deliver_image(item)
            return item.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        if isinstance(item, DeferredTensor):
            self.parts.append(self._slot_for(item) or realise(item))
            # torch sends the attributes of a subclass, but not those of a plain tensor.
            state = attributes_of(item) if type(item) is not DeferredTensor else None
            return _part, (len(self.parts) - 1,), state or None, None, None, _set_attributes
        is_array = type(item) is np.ndarray and not item.dtype.hasobject
        if is_array or isinstance(item, torch.Tensor) or torch.is_storage(item):
            self.parts.append(item)
            return _part, (len(self.parts) - 1,)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    parts: Sequence[object]

    def find_class(self, module: str, name: str) -> object:
        found = super().find_class(module, name)
        return self.parts.__getitem__ if found is _part else found


def _part(number: int) -> object:
    raise pickle.UnpicklingError("a part of a batch was unpickled without the batch")


def _set_attributes(tensor: tv_tensors.TVTensor, attributes: dict[str, object]) -> None:
    vars(tensor).update(attributes)


def _unpickle(data: bytes, parts: Sequence[object]) -> object:
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.parts = parts
    return unpickler.load()


def _deliver_array(array: DeferredArray) -> NDArray[np.generic]:
    if shows_files(array):
        note_delivery_of("numpy arrays")
    return real_of(array)


def with_real_arrays(batch: object) -> object:
    """An array's stand-in cannot turn into a real one, so what holds it is copied."""
    if not living() or not (arrays := find(batch, (DeferredArray,))):
        return batch
    for array in arrays:
        _deliver_array(array)
    return replace(batch, (DeferredArray,), real_of)


def _deliver_image(image: DeferredImage) -> None:
    note_delivery_of("Pillow images")
    image.become_real()
    image.load()


class _Inline:
    """A small tensor that travels inside the pickle. torch would pass a descriptor for each."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._array = tensor.numpy().copy()

    def __reduce__(self) -> tuple[object, ...]:
        return _tensor_from, (self._array,)


def _tensor_from(array: NDArray[np.generic]) -> torch.Tensor:
    return torch.from_numpy(array).clone()  # Unlike numpy's memory, a clone's can be resized.


def _with_small_tensors_inline(parts: list[object]) -> list[object]:
    """Tensors that share their memory are left to torch, which keeps them so."""
    dense_parts = list(filter(_is_dense, parts))
    memory = {id(part): part.untyped_storage().data_ptr() for part in dense_parts}
    users = Counter(memory.values())
    alone = {key for key, address in memory.items() if users[address] == 1}
    small = {
        id(part): _Inline(part) for part in dense_parts if id(part) in alone and _is_small(part)
    }
    return [small.get(id(part), part) for part in parts]


def _is_dense(item: object) -> TypeGuard[torch.Tensor]:
    if type(item) is not torch.Tensor and not isinstance(item, tv_tensors.TVTensor):
        return False
    on_host = item.is_cpu and not item.requires_grad and not item.is_quantized
    return bool(on_host and item.layout == torch.strided and not item.is_nested)


def _is_small(tensor: torch.Tensor) -> bool:
    plain = type(tensor) is torch.Tensor and tensor.dtype in _INLINE_DTYPES and not tensor.is_neg()
    # A copy would change the stride of an axis of size one.
    is_dense = plain and tensor.stride() == dense(tensor.shape).strides
    return is_dense and tensor.nbytes <= _MOST_INLINE_BYTES
