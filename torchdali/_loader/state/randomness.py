"""The generators that a sampler's order may depend on, and their states as plain data."""

import contextlib
import random
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType

import numpy as np
import torch
from numpy.random import mtrand

from torchdali._loader.state.plain_data import from_plain, to_plain
from torchdali._loader.state.samplers import Samplers, members_of, set_attribute

_NumpyGenerator = np.random.RandomState | np.random.Generator | np.random.BitGenerator
# A module stands for its global generator.
Generator = torch.Generator | random.Random | _NumpyGenerator | ModuleType
Generators = Mapping[str, Generator]
States = dict[str, object]  # By the generator's name.
# numpy would read memory at any position that it is given.
_LAST_POSITIONS = {"pos": 624, "buffer_pos": 4}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def mix(*numbers: int) -> int:
    """A seed that changes wholly with each of the numbers."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]) >> 1


def draw_start(seed: int, position: int) -> int:
    """The number that places a sample's clip within its video, on the compiled route."""
    return mix(seed, position, 1)


def global_generators() -> dict[str, Generator]:
    return {"python": random, "numpy": np.random, "torch": torch.default_generator}


def common_generators(samplers: Samplers) -> dict[str, Generator]:
    """The global generators, and the `generator` of the loader and of each sampler."""
    found = global_generators()
    owners = {f"sampler {depth}": sampler for depth, sampler in enumerate(samplers.chain)}
    for name, owner in {"loader": samplers, **owners}.items():
        if isinstance(generator := getattr(owner, "generator", None), torch.Generator):
            found[name] = generator
    return found


def own_generators(samplers: Samplers) -> dict[str, Generator]:
    """The generators that the samplers hold, apart from those of `common_generators`."""
    known = set(map(id, common_generators(samplers).values()))
    return {
        name: member
        for path, part in samplers.parts().items()
        for name, member in members_of(path, part)
        if isinstance(member, torch.Generator | random.Random | _NumpyGenerator)
        and not isinstance(member, random.SystemRandom)
        and id(member) not in known
    }


def all_generators(samplers: Samplers) -> dict[str, Generator]:
    return common_generators(samplers) | own_generators(samplers)


def read(generator: Generator) -> object:
    """The generator's state, in its library's own form."""
    if isinstance(generator, torch.Generator):
        return generator.get_state()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    if isinstance(generator, random.Random) or generator is random:
        return generator.getstate()
    return generator.get_state(legacy=False)


def write(generator: Generator, state: object) -> None:
    if isinstance(generator, torch.Generator):
        generator.set_state(state)  # type: ignore[arg-type]
    elif isinstance(generator, random.Random) or generator is random:
        version, words, gauss = state  # type: ignore[misc]
        generator.setstate((version, tuple(words), gauss))  # type: ignore[has-type]
    elif isinstance(state, dict):
        _write_numpy(generator, state)
    else:
        raise ValueError(f"a numpy generator's state cannot be a {type(state).__name__}")


def _write_numpy(generator: _NumpyGenerator | ModuleType, state: dict[str, object]) -> None:
    inner = state["state"]
    for name, value in {**state, **(inner if isinstance(inner, dict) else {})}.items():
        if name in _LAST_POSITIONS and value not in range(_LAST_POSITIONS[name] + 1):
            raise ValueError(f"numpy's generator cannot have {name}={value!r:.50}")
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = state
    else:
        kind = str(state["bit_generator"])
        if generator is np.random and type(mtrand.get_bit_generator()).__name__ != kind:
            mtrand.set_bit_generator(_bit_generator(state))
        generator.set_state(state)


def comparable(state: object) -> object:
    """Turns what `read` gives into something that `==` compares."""
    if isinstance(state, dict):
        return tuple(map(comparable, state.values()))
    if isinstance(state, torch.Tensor):
        state = state.numpy()
    return state.tobytes() if isinstance(state, np.ndarray) else state


def capture(generators: Generators) -> States:
    return {name: to_plain(read(generator)) for name, generator in generators.items()}


def restore(generators: Generators, states: States) -> None:
    for name, generator in generators.items():
        if name in states:
            write(generator, from_plain(states[name]))


def create_missing(samplers: Samplers, states: States) -> None:
    """Gives a sampler the generators that it would make when it first runs, and then keep."""
    for part, name, key in _missing(samplers, states):
        set_attribute(part, name, _generator_from(from_plain(states[key])))


def check_states(samplers: Samplers, all_states: Iterable[States]) -> None:
    """Raises for a damaged state, and changes nothing."""
    generators = all_generators(samplers)
    with preserved(generators):
        for states in all_states:
            restore(generators, states)
            if not states.keys() <= generators.keys():
                for _, _, key in _missing(samplers, states):
                    _generator_from(from_plain(states[key]))


def _missing(samplers: Samplers, states: States) -> Iterator[tuple[object, str, str]]:
    parts = samplers.parts()
    for key in states.keys() - all_generators(samplers).keys():
        path, name = key.rsplit(".", 1) if "." in key else (key, "generator")
        part = parts.get(path)
        if part is None or not name.isidentifier() or type(part).__module__.startswith("torch."):
            continue
        if getattr(part, name, None) is None:
            yield part, name, key


def _generator_from(state: object) -> Generator:
    generator: Generator
    if not isinstance(state, dict):
        generator = torch.Generator() if isinstance(state, torch.Tensor) else random.Random()
    elif "has_gauss" in state:
        generator = np.random.RandomState(_bit_generator(state))
    else:
        generator = np.random.Generator(_bit_generator(state))
    write(generator, state)
    return generator


def _bit_generator(state: Mapping[str, object]) -> np.random.BitGenerator:
    kind = str(state["bit_generator"])
    if kind not in _BIT_GENERATORS:
        raise ValueError(f"numpy has no bit generator {kind!r:.50}")
    return getattr(np.random, kind)(0)  # type: ignore[no-any-return]


def seed_common(samplers: Samplers, seed: int) -> None:
    _seed(common_generators(samplers), seed)


def _seed(generators: Generators, seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for generator in generators.values():
        if isinstance(generator, torch.Generator):
            generator.manual_seed(seed)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators for a while."""
    generators = global_generators()
    with preserved(generators):
        _seed(generators, seed)
        yield


@contextlib.contextmanager
def preserved(generators: Generators) -> Iterator[None]:
    states = [(generator, read(generator)) for generator in generators.values()]
    # Seeding or restoring may put another bit generator in the global one's place.
    bits = mtrand.get_bit_generator()
    try:
        yield
    finally:
        if mtrand.get_bit_generator() is not bits:
            mtrand.set_bit_generator(bits)
        for generator, state in states:
            write(generator, state)
