"""Random runs of views, copies, joins, arithmetic and writes, on tensors that may be stand-ins."""

import math

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence


def _slice(draws, size):
    start = draws.randrange(size)
    return draws.choice(
        [slice(None), slice(None), slice(start, draws.randint(start + 1, size)), slice(0, None, 2)]
    )


def _key(draws, x):
    parts = [_slice(draws, n) if draws.random() < 0.85 else draws.randrange(n) for n in x.shape]
    if draws.random() < 0.3:
        parts = [..., *parts[draws.randint(0, x.ndim) :]]
    if draws.random() < 0.2:
        parts.insert(draws.randint(0, len(parts)), None)
    return tuple(parts)


def _axis(draws, x):
    return draws.randrange(-x.ndim, x.ndim)


def _reshaped(draws, x):
    shape, axis = list(x.shape), draws.randrange(x.ndim)
    factor = draws.choice([n for n in (1, 2, 3, 4) if shape[axis] % n == 0])
    shape[axis : axis + 1] = draws.choice([(factor, -1), (-1, factor)])
    return x.reshape(shape)


def _picked(draws, x):
    axis = draws.randrange(x.ndim)
    indices = [draws.randrange(x.shape[axis]) for _ in range(draws.choice([1, 3, 3, 5]))]
    return x[(*[slice(None)] * axis, draws.choice([list, torch.tensor])(indices))]


def _like(draws, x, others):
    fitting = [each for each in others if each.shape == x.shape and each.dtype == x.dtype]
    real = torch.arange(x.numel()).view(x.shape).to(x.dtype)
    return draws.choice([*fitting, x.flip(_axis(draws, x)), x + 1, real])


def _per_channel(draws, x):
    shape = [1] * x.ndim
    if 3 in x.shape:
        shape[x.shape.index(3)] = 3
    return x * torch.tensor([0.5, 2, 3][: math.prod(shape)]).view(shape)


def _assigned(draws, x, others):
    key = _key(draws, x)
    x[key] = draws.choice([7, _like(draws, x, others)[key].clone()])
    return x


def _bordered(draws, x):
    if x.ndim not in (3, 4) or min(x.shape[-2:]) < 3:
        return x
    margins = [draws.randrange(3) for _ in range(4)]
    return F.pad(x, margins, draws.choice(["reflect", "replicate", "circular"]))


def _preallocated(draws, x):
    margins = [draws.choice([0, 0, 2]) * (size > 3) for size in x.shape]
    shape = [size + margin for size, margin in zip(x.shape, margins, strict=True)]
    batch = torch.full((2, *shape), draws.choice([0, 5]), dtype=x.dtype)
    place = batch[1][
        tuple(slice(m // 2, m // 2 + n) for m, n in zip(margins, x.shape, strict=True))
    ]
    draws.choice([place.copy_, place.add_])(x)
    return batch


CALLS = {
    "slice": lambda d, x, _: x[_key(d, x)],
    "permute": lambda d, x, _: x.permute(d.sample(range(x.ndim), x.ndim)),
    "channels last": lambda d, x, _: x.movedim(0, -1),
    "transpose": lambda d, x, _: x.transpose(_axis(d, x), _axis(d, x)),
    "unsqueeze": lambda d, x, _: x.unsqueeze(_axis(d, x)),
    "squeeze": lambda d, x, _: x.squeeze(),
    "reshape": lambda d, x, _: _reshaped(d, x),
    "flatten": lambda d, x, _: x.flatten(d.randrange(x.ndim)),
    "expand": lambda d, x, _: x.expand(d.choice([1, 3]), *[3 if n == 1 else -1 for n in x.shape]),
    "unfold": lambda d, x, _: x.unfold(-1, min(2, x.shape[-1]), d.choice([1, 2])),
    "unbind": lambda d, x, _: d.choice(x.unbind(_axis(d, x))),
    "chunk": lambda d, x, _: d.choice(x.chunk(2, _axis(d, x))),
    "flip": lambda d, x, _: x.flip(_axis(d, x)),
    "roll": lambda d, x, _: x.roll(d.randrange(4), _axis(d, x)),
    "pick": lambda d, x, _: _picked(d, x),
    "repeat": lambda d, x, _: x.repeat([3 if n == 1 else d.choice([1, 1, 2]) for n in x.shape]),
    "contiguous": lambda d, x, _: x.contiguous(),
    "clone": lambda d, x, _: x.clone(),
    "float": lambda d, x, _: x.float() / 127.5 - 1,
    "clamp": lambda d, x, _: (x * 1.5).round_().clamp(0.25, max=99),
    "per channel": lambda d, x, _: _per_channel(d, x),
    "scale in place": lambda d, x, _: x[_key(d, x)].mul_(2),
    "pad": lambda d, x, _: F.pad(x, [d.choice([0, 1, 2]) for _ in x.shape[:2] * 2], value=3),
    "border": lambda d, x, _: _bordered(d, x),
    "torch.tensor": lambda d, x, _: d.choice([torch.tensor, torch.as_tensor])(x, dtype=torch.float),
    "unsqueeze_": lambda d, x, _: x.detach().unsqueeze_(_axis(d, x)),
    "where": lambda d, x, o: torch.where(x > 0.4, x, _like(d, x, o)),
    "masked": lambda d, x, _: x.masked_fill(torch.arange(x.shape[-1]) % 3 == 0, 1),
    "pad_sequence": lambda d, x, _: pad_sequence([x[:1], x], d.random() < 0.5, 2),
    "cat": lambda d, x, o: torch.cat([x, _like(d, x, o)], _axis(d, x)),
    "stack": lambda d, x, o: torch.stack([x, _like(d, x, o), x], d.randint(0, x.ndim)),
    "mix": lambda d, x, o: x * 0.3 + _like(d, x, o),
    "add in place": lambda d, x, o: x.add_(_like(d, x, o).clone()),
    "extreme": lambda d, x, _: d.choice([x.amin, x.amax])(_axis(d, x), d.random() < 0.5),
    "less the greatest": lambda d, x, _: x - x.max(),
    "compare": lambda d, x, o: (x >= _like(d, x, o)).to(x.dtype),
    "assign": _assigned,
    "preallocate": lambda d, x, _: _preallocated(d, x),
}
_WRITING = "scale in place", "add in place", "assign"


def _overlaps(x):
    places = torch.arange(
        x.storage_offset() + sum(map(math.prod, zip(x.shape, x.stride(), strict=True))) + 1
    )
    return places.as_strided(x.shape, x.stride()).unique().numel() < x.numel()


def run_random_calls(draws, tensors, count):
    """Returns all the tensors, and a text with each call and the layout of its result."""
    tensors, story = list(tensors), []
    for _ in range(count):
        name = draws.choice(list(CALLS))
        x = tensors[-1] if draws.random() < 0.7 else draws.choice(tensors)
        if not 0 < x.ndim < 6 or x.numel() > 20_000 or (name in _WRITING and _overlaps(x)):
            continue
        result = CALLS[name](draws, x, tensors)
        tensors.append(result)
        layouts = [
            (*each.shape, "/", *each.stride(), each.storage_offset()) for each in (x, result)
        ]
        story.append(f"{name}: {layouts}")
    return tensors, "\n".join(story)
