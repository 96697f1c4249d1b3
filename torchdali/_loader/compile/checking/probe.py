"""Compares each compiled transform with the installed library's, on a small image.

A new version may draw or round in another way, and torch's rounding also depends on the CPU.
"""

import copy
import functools
import io
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import functional

from torchdali._compat.modes import default_modes
from torchdali._engine.outputs import Block, Blocks
from torchdali._engine.probe import as_source, run_on_host
from torchdali._engine.recipe import Recipe
from torchdali._io.pixel_limit import without_pixel_limit
from torchdali._loader.compile.checking.draws import Draws
from torchdali._loader.compile.checking.replay import replay
from torchdali._loader.compile.refusal import NotCompilable, class_name
from torchdali._loader.compile.rules import apply, rule_of
from torchdali._loader.compile.symbolic import Ramp, SymbolicImage
from torchdali._loader.compile.transforms import CompiledChain, is_plain_geometry
from torchdali._loader.state.randomness import global_generators, preserved
from torchdali._program.programs import Program, Programs
from torchdali._program.types import PassOrder

_SIZE = 67, 53
_MOST_REMEMBERED = 1024
# An inexact step changes last bits, or few values by a level. Later steps may magnify that.
_LAST_BITS, _MOST_INEXACT_SHARE = 1e-4, 0.02

_agreed: set[tuple[object, ...]] = set()


def probe_chain(chain: CompiledChain, pass_order: PassOrder) -> None:
    """Raises NotCompilable. A transform that has agreed before is not run again."""
    distinct = {
        (id(item), type(ramp), getattr(ramp, "dtype", None)): (item, ramp)
        for item, ramp in chain.applied
    }
    with default_modes():
        for item, ramp in distinct.values():
            if isinstance(ramp, torch.Tensor) or not is_plain_geometry(item):
                _probe(_always(item), functools.partial(_like, ramp), pass_order)


def _always(item: object) -> object:
    certain = copy.copy(item)
    vars(certain).update({name: 1.0 for name in ("p", "probability") if name in vars(item)})
    return certain


def _like(ramp: Ramp, image: Ramp) -> Ramp:
    if not isinstance(ramp, torch.Tensor):
        return image
    tensor: torch.Tensor = functional.pil_to_tensor(image)
    return (
        (tensor / 255 if ramp.is_floating_point() else tensor)
        .to(ramp.dtype)
        .as_subclass(type(ramp))
    )


def _as_tensor(image: object) -> torch.Tensor:
    tensor: torch.Tensor = (
        image if isinstance(image, torch.Tensor) else functional.pil_to_tensor(image)
    )
    return tensor.as_subclass(torch.Tensor)


def _probe(item: object, prepare: Callable[[Ramp], Ramp], pass_order: PassOrder) -> None:
    image = SymbolicImage()
    image.convert(prepare, "the probe")
    apply(image, item)
    image.convert(_as_tensor, "the probe")
    program = image.program()
    key = type(item), b"".join(program.steps), program.table.dtype
    if key in _agreed:
        return
    with preserved(global_generators()), without_pixel_limit(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            noise, file = _noise(_size_for(item))
            draws = [Draws(0, position) for position in range(rule_of(item).probes)]
            theirs = [_as_tensor(replay(item, prepare(noise), own)) for own in draws]
        except Exception as error:
            raise NotCompilable(f"{type(item).__name__} fails on an RGB image: {error}") from error
        ours = _render(file, program, theirs, pass_order)
    if ours is None or not _are_alike(ours, theirs, is_exact=not image.inexact):
        raise NotCompilable(f"the installed {class_name(item)} gives other pixels on a probe image")
    if len(_agreed) >= _MOST_REMEMBERED:
        _agreed.clear()
    _agreed.add(key)


def _size_for(item: object) -> tuple[int, int]:
    """Some transforms refuse an image that is smaller than their own sizes."""
    names = ["kernel_size", "border_size", "padding", *["size"] * hasattr(item, "padding_mode")]
    sizes = [np.max(getattr(item, name, None) or 0) for name in names]
    extra = int(2 * sum(sizes[:2]) + sum(sizes[2:]))
    return _SIZE[0] + extra, _SIZE[1] + extra


@functools.lru_cache(4)
def _noise(size: tuple[int, int]) -> tuple[Image.Image, bytes]:
    """A random image without the darkest and lightest levels, so that autocontrast has work."""
    image = Image.fromarray(np.random.default_rng(0).integers(9, 240, (*size[::-1], 3), np.uint8))
    image.save(file := io.BytesIO(), "PNG", compress_level=0)
    return image, file.getvalue()


def _render(
    file: bytes, program: Program, like: Sequence[torch.Tensor], pass_order: PassOrder
) -> list[torch.Tensor] | None:
    """None if the engine refuses, or makes images of other sizes."""
    programs, count = Programs([program]), len(like)
    sources = [as_source(file)] * count
    blocks = [Block((3, *each.shape[1:]), program.table.dtype) for each in like]
    layout = Blocks(blocks, np.array([each.shape[:0:-1] for each in like], np.int64))
    recipe = Recipe(sources, programs, programs.rows([0] * count), layout, pass_order)
    try:
        return run_on_host(recipe)
    except (OSError, ValueError):
        return None


def _are_alike(
    ours: Sequence[torch.Tensor], theirs: Sequence[torch.Tensor], is_exact: bool
) -> bool:
    pairs = list(zip(ours, theirs, strict=True))
    if any(a.shape != b.shape or a.dtype != b.dtype for a, b in pairs):
        return False
    if is_exact:
        return all(torch.equal(a, b) for a, b in pairs)
    errors = torch.cat([(a.float() - b.float()).abs().flatten() for a, b in pairs])
    return bool((errors > _LAST_BITS).float().mean() <= _MOST_INEXACT_SHARE)
