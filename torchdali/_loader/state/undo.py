"""Takes back what starting an epoch did to the generators and samplers.

Trainers call iter() early, and set the sampler's epoch or call iter() again before the first batch.
"""

from torchdali._loader.state import randomness, sampler_state
from torchdali._loader.state.progress import Progress
from torchdali._loader.state.samplers import Samplers, set_attribute


class _Moment:
    def __init__(self, samplers: Samplers) -> None:
        generators = randomness.all_generators(samplers).items()
        self.states = {name: randomness.read(generator) for name, generator in generators}
        self.attributes = sampler_state.attributes(samplers.parts())
        self.glimpses = {key: sampler_state.glimpse(item) for key, item in self.attributes.items()}


class Undo:
    def __init__(self, latest: Progress | None, samplers: Samplers) -> None:
        self.latest = latest
        self._before = self._after = _Moment(samplers)

    def note_end(self, samplers: Samplers) -> None:
        self._after = _Moment(samplers)

    def sees_edits(self, samplers: Samplers) -> bool:
        found = sampler_state.attributes(samplers.parts()).items()
        return {key: sampler_state.glimpse(item) for key, item in found} != self._after.glimpses

    def apply(self, samplers: Samplers) -> None:
        """What others have changed since the start stays as it is."""
        before, after = self._before, self._after
        for name, generator in randomness.all_generators(samplers).items():
            now = randomness.comparable(randomness.read(generator))
            if name in before.states and now == randomness.comparable(after.states.get(name)):
                randomness.write(generator, before.states[name])
        parts = samplers.parts()
        for key, value in sampler_state.attributes(parts).items():
            if key in before.attributes and value is after.attributes.get(key):
                path, name = key.rsplit(".", 1)
                set_attribute(parts[path], name, before.attributes[key])
