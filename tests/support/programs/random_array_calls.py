"""Random runs of numpy's calls on a few images, whose results and views are written to in turn."""

import operator

import numpy as np

_OPERATORS = operator.xor, operator.or_, operator.and_, operator.sub, operator.ne, operator.le


def _span(random, size):
    start = random.randrange(size)
    part = slice(start, random.randint(start + 1, size))
    return random.choice([part, part, slice(None), slice(None, None, -1), slice(None, None, 2)])


def _key(random, array):
    parts = [
        slice(None) if size <= 3 and random.random() < 0.6 else _span(random, size)
        for size in array.shape
    ]
    if array.ndim > 2 and random.random() < 0.2:
        axis = array.shape.index(min(array.shape))
        parts[axis] = random.randrange(-array.shape[axis], array.shape[axis])
    cut = random.randint(0, len(parts))
    return random.choice([tuple(parts), tuple(parts), tuple(parts[:cut]), (..., *parts[cut:])])


def _constant(random, array):
    per_channel = [random.randint(1, 99) for _ in range(3)]
    choices = [random.randint(1, 99), random.uniform(0.5, 2), np.float32(1.5)]
    return random.choice(choices + [per_channel, np.array(per_channel)] * (array.shape[-1] == 3))


def _overlap(random, array, other):
    """Views of one shape, if they have one rank."""
    sizes = list(map(min, array.shape, other.shape))
    starts = [
        random.randint(0, whole - size) for whole, size in zip(array.shape, sizes, strict=False)
    ]
    key = tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
    return key, other[tuple(map(slice, sizes))]


def _paste(random, array, other):
    key, piece = _overlap(random, array, other)
    array[key] = piece.copy()


def _mix(random, array, other):
    key, piece = _overlap(random, array, other)
    return (array[key] * 0.3 + piece * 0.6).clip(0, 255).astype(random.choice(["u1", "f4"]))


def _erase(random, array, other):
    array[_key(random, array)] = _constant(random, array)


def _add_in_place(random, array, other):
    array[_key(random, array)] += random.randint(1, 50)


def _threshold(random, array, other):
    array[array > random.randint(0, 255)] = 3


def _pad(random, array, other):
    sides = [(0, 0) if size <= 3 else (random.randint(0, 3), 2) for size in array.shape]
    return np.pad(array, sides, random.choice(["constant", "edge", "reflect", "symmetric"]))


def _real_like(random, array):
    """Whole numbers from 0 to 99, in a shape that is broadcast to the array's."""
    shape = [size if random.random() < 0.8 else 1 for size in array.shape[random.randrange(2) :]]
    values = np.random.default_rng(random.randrange(99)).integers(0, 100, shape)
    return values.astype(random.choice(["u1", "i2", "i8", "f4", "f8"]))


def _add_noise_in_place(random, array, other):
    array += _real_like(random, array)


def _mask(random, array, other):
    shape = array.shape[: random.randint(1, array.ndim)]
    array[np.random.default_rng(0).random(shape) < 0.4] = random.randint(0, 99)


_CALLS = [
    *(_add_noise_in_place, _mask),
    lambda random, x, y: random.choice([np.add, np.multiply, np.maximum])(x, _real_like(random, x)),
    lambda random, x, y: _real_like(random, x) - x / (_real_like(random, x) + 1),
    lambda random, x, y: np.where(x > _real_like(random, x), x, _constant(random, x)),
    lambda random, x, y: x - x.min(random.randrange(x.ndim), keepdims=True) + x.max() / 2,
    *(_paste, _paste, _mix, _erase, _erase, _add_in_place, _threshold, _pad),
    *[lambda random, x, y: x[_key(random, x)]] * 4,
    lambda random, x, y: x.copy(random.choice("CCKKFA")),
    lambda random, x, y: np.ascontiguousarray(x),
    lambda random, x, y: x.transpose(random.sample(range(x.ndim), x.ndim)),
    lambda random, x, y: x.reshape(random.choice([(-1, x.shape[-1]), (1, *x.shape)])),
    lambda random, x, y: x.astype(random.choice(["f4", "i2", "f8"]), copy=random.random() < 0.5),
    lambda random, x, y: x * _constant(random, x),
    lambda random, x, y: 255 - x,
    lambda random, x, y: random.choice(_OPERATORS)(x, _real_like(random, x)),
    lambda random, x, y: np.minimum(x, _constant(random, x)),
    lambda random, x, y: np.clip(x, 20, 200).astype(np.uint8),
    lambda random, x, y: np.concatenate([x, x[::-1]], random.randrange(x.ndim)),
    lambda random, x, y: np.stack([x, x // 2, x], random.choice([0, -1])),
    lambda random, x, y: np.full_like(x, 7),
    lambda random, x, y: np.full((30, 40, 3), 114, np.uint8),
]


def run(random, images, steps):
    """All the arrays, and the errors that some calls have raised."""
    arrays, errors = list(images), []
    for _ in range(steps):
        call, first = random.choice(_CALLS), random.choice(arrays[-3:])
        try:
            result = call(random, first, random.choice(arrays))
        except (ValueError, TypeError, IndexError) as error:
            errors.append(str(error))
            continue
        if result is not None and 1 < result.ndim < 5 and result.size < 100_000:
            arrays.append(result)
    return arrays, errors
