"""The transforms that only call others."""

import functools
from collections.abc import Iterable
from operator import attrgetter

import torch
import torchvision.transforms as v1

from torchdali._loader.compile import arguments
from torchdali._loader.compile.rules import TORCH, TORCHVISION, Role, apply, compiles
from torchdali._loader.compile.symbolic import Action, SymbolicImage

_container = functools.partial(
    compiles, TORCHVISION, role=Role.CONTAINER, parts=attrgetter("transforms"), probes=0
)


def apply_all(image: SymbolicImage, items: Iterable[object]) -> None:
    for item in items:
        apply(image, item)


def actions(image: SymbolicImage, items: Iterable[object]) -> list[Action]:
    return [functools.partial(apply, image, item) for item in items]


def sometimes(image: SymbolicImage, probability: object, action: Action) -> None:
    image.when(image.happens(arguments.real(probability, "p")), action)


@_container("Compose", is_random=False)
def _compose(image: SymbolicImage, item: v1.Compose) -> None:
    apply_all(image, item.transforms)


@compiles(TORCH, "Sequential", role=Role.CONTAINER, parts=list, is_random=False, probes=0)
def _sequential(image: SymbolicImage, item: torch.nn.Sequential) -> None:
    apply_all(image, item)


@_container("RandomApply")
def _random_apply(image: SymbolicImage, item: v1.RandomApply) -> None:
    sometimes(image, item.p, lambda: apply_all(image, item.transforms))


@_container("RandomChoice")
def _random_choice(image: SymbolicImage, item: v1.RandomChoice) -> None:
    weights = [1] * len(item.transforms) if item.p is None else list(map(float, item.p))
    if len(weights) != len(item.transforms):
        raise ValueError(f"p={item.p!r} does not have a weight for each transform")
    image.choose(image.indices(weights, 1, may_repeat=True)[0], actions(image, item.transforms))


@_container("RandomOrder")
def _random_order(image: SymbolicImage, item: v1.RandomOrder) -> None:
    for index in image.permutation(len(item.transforms)):
        image.choose(index, actions(image, item.transforms))


@compiles(TORCHVISION, "Identity", is_random=False, probes=0)
@compiles(TORCH, "Identity", role=Role.CONTAINER, is_random=False, probes=0)
@compiles(TORCHVISION, "RGB", is_random=False, probes=1)
def _identity(image: SymbolicImage, item: object) -> None:
    """Every image is RGB already."""
