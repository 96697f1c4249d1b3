"""Random damage to files."""

import json

_NUMBERS = 0, 1, -1, 2, 3, 255, 625, 2**16, 2**31 - 1, 2**31, 2**32 - 1, 2**62, 2**63, 10**30
_OTHERS = None, True, 0.5, -1e30, float("inf"), float("nan"), "", "a", [], [[]], [0, 0], {}


def mutate_bytes(content, random):
    data, at = bytearray(content), random.randrange(len(content) + 1)
    at = random.choice([at, at % 160])  # Headers are at the start.
    number, width = random.choice(_NUMBERS), random.choice([1, 2, 4, 8])
    kind = random.randrange(5)
    if kind == 0:
        del data[at:]
    elif kind == 1:
        del data[at : at + width]
    elif kind == 2:
        data[at:at] = str(number).encode()
    elif kind == 3:
        data[at : at + width] = (number % 256**width).to_bytes(width, "little")
    else:
        data[at : at + width] = random.randbytes(width)
    return bytes(data)


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], (dict, list)):
            yield from _places(holder[key])


def mutate_json(content, random):
    """Changes one value, so that the result gets past the JSON parser. None if it is not JSON."""
    try:
        root = [json.loads(content)]
        places = list(_places(root))
    except (ValueError, RecursionError):
        return None
    (holder, key), (donor, donated) = random.choice(places), random.choice(places)
    kind = random.randrange(4)
    if kind == 0 and holder is not root:
        del holder[key]
    elif kind == 1:
        holder[key] = json.loads(json.dumps(donor[donated]))
    else:
        holder[key] = random.choice(_NUMBERS if kind == 2 else _OTHERS)
    return json.dumps(root[0]).encode()
