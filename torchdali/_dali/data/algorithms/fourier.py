"""Fourier transforms of the rows of a matrix."""

from collections import defaultdict

import torch

from torchdali._runtime.streams import on_stream, wait_for

# The shapes whose plans have run, and so are complete.
_planned: defaultdict[torch.device, set[torch.Size]] = defaultdict(set)


def room_for_fft(count: int, width: int, device: torch.device) -> torch.Tensor:
    """At least `count` rows. cuFFT plans anew for each number of rows, so there are few such."""
    step = 1 if device.type == "cpu" else 1 << max(count.bit_length() - 3, 0)
    return torch.empty(
        (-(-max(count, 1) // step) * step, width), dtype=torch.float32, device=device
    )


def spectra(room: torch.Tensor, count: int, power: int) -> torch.Tensor:
    """The magnitudes of the Fourier transforms of the first rows, to the power of one or two."""
    room[count:].zero_()  # cuFFT may transform rows in pairs, and a NaN would reach the other.
    bins = _plan_and_transform(room) if _needs_plan(room) else torch.fft.rfft(room)
    squares: torch.Tensor = bins.real.square().addcmul_(bins.imag, bins.imag)[:count]
    return squares if power == 2 else squares.sqrt_()


def _needs_plan(room: torch.Tensor) -> bool:
    if not room.is_cuda:
        return False
    cache, planned = torch.backends.cuda.cufft_plan_cache[room.device], _planned[room.device]
    if not len(planned) <= cache.size < cache.max_size:  # torch may have dropped some.
        planned.clear()
    return room.shape not in planned


def _plan_and_transform(room: torch.Tensor) -> torch.Tensor:
    """cuFFT uploads part of a new plan on the default stream. A transform on any other may outrun
    that, and end the CUDA context with an illegal memory access."""
    rows, width = room.shape
    bins = room.new_empty((rows, width // 2 + 1), dtype=torch.complex64)
    wait_for(torch.cuda.current_stream(room.device))
    with on_stream(default := torch.cuda.default_stream(room.device)):
        try:
            torch.fft.rfft(room, out=bins)
        finally:
            wait_for(default)
    _planned[room.device].add(room.shape)
    return bins
