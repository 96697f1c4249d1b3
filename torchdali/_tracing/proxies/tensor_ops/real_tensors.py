"""Real tensors that come to hold deferred values, as a preallocated batch does."""

import gc
import math
import sys
import weakref

import torch

from torchdali._compat import torch_names
from torchdali._compat.modes import default_modes
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.tables import is_constant
from torchdali._tracing.proxies.memory.values import Assembly, Part, Piece, Stack, Value
from torchdali._tracing.proxies.memory.windows import Window, dense
from torchdali._tracing.proxies.tensors import become_stand_in

_MOST_IMAGES = 1024  # More are likely to be patches, which are too small for the engine.
_GENERATIONS = range(3)
# Looking for a memory's aliases in vain is slow, so it is not done again for each write.
_refused: "weakref.WeakValueDictionary[int, torch.UntypedStorage]" = weakref.WeakValueDictionary()


def window_of(tensor: torch.Tensor) -> Window:
    return Window(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))


def part_of_real(tensor: torch.Tensor) -> Part:
    """The tensor is dense, starts its memory, and is not written to again."""
    window = window_of(tensor)
    return Part(_value_of(tensor.permute(window.order())), window)


def _value_of(tensor: torch.Tensor) -> Value:
    """For a contiguous tensor."""
    shape, dtype = tuple(tensor.shape), tensor.dtype
    is_planar = len(shape) > 2 and shape[-3] in (1, 3) and shape[-1] != 3
    is_few = math.prod(shape[:-3]) <= _MOST_IMAGES
    if (is_planar or (len(shape) > 2 and shape[-1] == 3)) and is_few and dtype.itemsize <= 8:
        images = tensor.view(-1, *shape[-3:])
        images = images if is_planar else images.permute(0, 3, 1, 2)
        return Stack(images.unbind(), tuple(images.shape), dtype, not is_planar)
    flat = tensor.view(-1)
    is_level = torch.equal(flat[:1].view(torch.uint8), flat[-1:].view(torch.uint8))
    if is_level and (colour := pictures.colour_of(flat.view(1, 1, -1))) is not None:
        return Assembly(len(flat), dtype, colour.view(1))
    return Assembly(len(flat), dtype, None, [Piece(dense((len(flat),)), flat)])


def adopt(tensor: object) -> bool:
    """Turns a real tensor and all its aliases into stand-ins, if there provably are no others."""
    if type(tensor) is not torch.Tensor or not is_constant(tensor) or not tensor.numel():
        return False
    if torch_names.swap_tensor_values is None or torch_names.storage_use_count is None:
        return False
    with default_modes(keeps_inference=True):
        if (aliases := _all_aliases(tensor)) is None:
            return False
        largest = max(aliases, key=torch.numel)
        count = tensor.untyped_storage().nbytes() // tensor.element_size()
        window = window_of(largest)
        is_whole = window.numel == count and window.is_dense()
        shape = window.permuted(window.order()).shape if is_whole else (count,)
        memory = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
        cell = Cell(_value_of(memory.view(shape)))
        for alias in aliases:
            become_stand_in(alias, cell, window_of(alias))
    return True


def _holders_of_storage(tensor: torch.Tensor) -> int:
    """The references to the storage's Python object, of which a fresh tensor has some too."""
    return sys.getrefcount(tensor.untyped_storage())


def _all_aliases(tensor: torch.Tensor) -> list[torch.Tensor] | None:
    """torch counts the tensors on a storage, so it shows when all of them have been found."""
    assert torch_names.storage_use_count is not None
    if _holders_of_storage(tensor) != _holders_of_storage(torch.empty(1)):
        return None
    storage = tensor.untyped_storage()
    # torch forbids resizing once numpy has seen the memory, and for memory that it does not own.
    if not storage.resizable() or storage.is_shared() or id(storage) in _refused:
        return None
    count = torch_names.storage_use_count(storage) - 1
    found = {id(each): each for each in (tensor, torch_names.base_of(tensor)) if each is not None}
    for generation in _GENERATIONS:  # Views that were just made are among the few young objects.
        if len(found) < count:
            tensors = [each for each in gc.get_objects(generation) if type(each) is torch.Tensor]
            found |= {id(each): each for each in tensors if torch_names.is_alias_of(each, tensor)}
    aliases = list(found.values())
    bases = [id(torch_names.base_of(alias)) for alias in aliases]
    # Each is held by its Python object and by its views. Any other holder is native code.
    holders = sum(map(torch_names.use_count, aliases)) - sum(base in found for base in bases)
    is_plain = all(
        type(alias) is torch.Tensor and is_constant(alias) and alias.dtype == tensor.dtype
        for alias in aliases
    )
    if (
        is_plain
        and len(aliases) == count == holders
        and not (tensor.is_complex() or _is_pinned(tensor))
    ):
        return aliases
    _refused[id(storage)] = storage
    return None


def _is_pinned(tensor: torch.Tensor) -> bool:
    return torch.cuda.is_initialized() and tensor.is_pinned()
