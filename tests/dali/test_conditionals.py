"""enable_conditionals: each sample gets what plain Python would give it."""

import functools

import numpy as np
import pytest
from support.oracles.pipelines import mixed, samples_of

from torchdali import Pipeline, fn, pipeline_def
from torchdali._dali.execution.executor import Executor
from torchdali.auto_aug import augmentations
from torchdali.pipeline import do_not_convert

VALUES = list(range(-3, 9))


def nested(x):
    y = x * 2
    if x > 0:
        if x % 2 == 0:
            y = y + 100
        elif x > 4:
            y = 7
    else:
        y, unused = -x, "only here"  # noqa: F841
    return y


def early_returns(x):
    if x < 0:
        return x - 50
    x = x + 1
    if x > 5:
        return x * x
    return x


def logic(x):
    return x + 10 if (x > 0 and not x > 5) or x == -2 else x


def containers(x):
    pair, table = (x, 1), {"a": x}
    for step in range(4):
        if step == 1:
            continue
        if x > step:
            pair = (pair[0] + step, 2)
            table["a"] = table["a"] * 2
    return pair[0] + pair[1] + table["a"]


def nobody(x):
    if x > 99:
        x = x // 0
    return x


class Base:
    def __call__(self, x):
        return early_returns(x) if x != 3 else 0


class Helper(Base):
    def __init__(self):
        self.__secret = 5

    def __call__(self, x):
        self.total = x
        if x > 1:
            self.total = super().__call__(x) + self.__secret
        return self.total


def closure(x):
    count = 0

    def bump(value):
        nonlocal count
        count += 1
        if value > 2:
            value = value + count
        return value

    return bump(bump(x))


FUNCTIONS = [
    nested,
    early_returns,
    logic,
    containers,
    nobody,
    Helper(),
    closure,
    functools.partial(nested),
]


def pipeline_of(function, where="cpu", **settings):
    @pipeline_def(batch_size=len(VALUES), enable_conditionals=True, **settings)
    def graph():
        return function(fn.external_source(name="x", device=where))

    return graph()


def results(pipeline):
    return pipeline.run(x=np.int32(VALUES))[0].as_cpu().as_array().tolist()


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("debug", [False, True])
def test_like_python(function, debug, anywhere):
    assert results(pipeline_of(function, anywhere, debug=debug)) == list(map(function, VALUES))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_serialized(function):
    assert results(Pipeline.deserialize(pipeline_of(function).serialize())) == list(
        map(function, VALUES)
    )


def test_random_operators_and_readers_within_a_branch():
    def function(x):
        if x > 2:
            x = fn.readers.file(files=[__file__] * 12)[1][0] + 100 * fn.random.coin_flip(
                probability=1
            )
        return x

    assert results(pipeline_of(function)) == [v if v <= 2 else 103 + v for v in VALUES]


def half_defined(x):
    if x > 0:
        y = x
    return y + 1


def breaks(x):
    for _ in range(2):
        if x > 0:
            break
    return x


def leaks(x):
    found = []
    if x > 0:
        found.append(x + 1)
    return found[0] + 1


@do_not_convert
def unconverted(x):
    return x if x > 0 else -x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (half_defined, "both branches"),
        (breaks, "cannot break"),
        (leaks, "used outside"),
        (unconverted, "no truth value"),
    ],
)
def test_errors_name_the_line(function, message):
    with pytest.raises((ValueError, SyntaxError, TypeError), match=message) as caught:
        pipeline_of(function)
    assert "test_conditionals.py:" in str(caught.value)


def test_branches_must_agree_in_type():
    def function(x):
        return x * 0.5 if x > 0 else x

    with pytest.raises(TypeError, match="same kind of data"):
        results(pipeline_of(function))


def _chosen(seed):
    return fn.random.coin_flip(seed=seed)


def made(images):
    return images + np.uint8(0)


def made_in_one_branch(images):
    return made(images) if _chosen(5) else images


def branching_images(images, keep):
    if _chosen(1):
        images = keep(fn.gaussian_blur(images, sigma=1.5))
        images = keep(fn.flip(images)) if _chosen(2) else keep(fn.resize(images, size=(19, 23)))
    elif _chosen(3):
        images = keep(augmentations.invert(images))
    images = keep(images)
    if _chosen(4):
        images = keep(fn.hue(images, hue=40))
    return images


def test_branches_over_images_stay_one_recipe(anywhere, folder, recipes, monkeypatch):
    monkeypatch.setattr(Executor, "_wanted_depth", lambda _: 1)

    def run(keep):
        @pipeline_def(batch_size=23, enable_conditionals=True)
        def graph():
            encoded, _ = fn.readers.file(file_root=folder)
            images = fn.decoders.image(encoded, device=mixed(anywhere))
            return branching_images(images, keep)

        recipes.clear()
        return samples_of(graph().run()[0])

    fused = run(lambda images: images)
    assert len(recipes) == 1
    for keep in (made, made_in_one_branch):
        assert all(map(np.array_equal, fused, run(keep)))
        assert len(recipes) > 1
