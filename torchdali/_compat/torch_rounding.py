"""Asks the installed torch where it fuses a product and a sum, which its compiler has decided.

On a probe image these rules may change only a few values, or none.
"""

import functools

import torch

from torchdali._compat.modes import default_modes


@functools.cache
def fuses_all_of_a_sum() -> bool | None:
    """Whether `tensor.add_(number, alpha=...)` fuses its product and sum for every element.

    torch 2.14 leaves out some of the last elements, as `fuses_element` in torch_colour.h has it,
    and 2.16 none. None means that neither rule holds.
    """
    factor = 1 + 2**-12  # Its square loses a bit in float32, and only that bit is left of the sum.
    found, expected = [], []
    with default_modes():
        number = torch.full((1,), factor, dtype=torch.float32)
        for length in range(2, 130):
            sums = torch.full((length,), -(1 + 2**-11), dtype=torch.float32)
            found.append((sums.add_(number, alpha=factor) == 0).nonzero().flatten().tolist())
            first = length - length % 16 + 1
            expected.append(list(range(first, first + (length - first) // 4 * 4)))
    if not any(found):
        return True
    return False if found == expected else None


@functools.cache
def fuses_bilinear_position() -> bool:
    """Whether the kernel that resizes floats axis by axis fuses the arithmetic of a position.

    torch 2.14 does, and 2.16 does not.
    """
    width = 131
    with default_modes():
        ramp = torch.arange(2, dtype=torch.float32).repeat(1, 1, 2, 1)
        positions = torch.nn.functional.interpolate(ramp, (2, width), mode="bilinear")[0, 0, 0]
        unfused = (torch.arange(width, dtype=torch.float32) + 0.5) * (2 / width) - 0.5
        return not torch.equal(positions, unfused.clamp(0, 1))
