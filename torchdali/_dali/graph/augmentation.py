"""The building blocks of `auto_aug`."""

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Unpack

from torchdali._dali.data.array_types import NumberArray
from torchdali._dali.graph.conditionals import choose
from torchdali._dali.graph.nodes import DataNode, call_one, constant_node, seed_of

_UNCHANGED: Any = object()
_Result = TypeVar("_Result")
Case = tuple["Augmentation", ArrayLike]  # With its parameter.
Stage = tuple["Augmentation", float, int | None]  # With its probability and magnitude bin.
Choice = DataNode | int  # For each sample, or for all.
ImageShape = DataNode | Sequence[int]
Limit = float | Sequence[float]  # One number, or a height's and a width's.
Magnitudes = tuple[float, float] | Sequence[float] | NumberArray  # A range, or one for each bin.


@dataclass(frozen=True)
class SignedBin:
    bin: Any
    sign: Choice  # One negates.


def signed_bin(
    magnitude_bin: Choice | None,
    random_sign: Choice | None = None,
    seed: int | None = None,
    shape: ImageShape | None = None,
) -> SignedBin:
    """A magnitude bin with a sign, by default a random one, for augmentations that negate."""
    if random_sign is None:
        random_sign = call_one("random.coin_flip", seed=seed, shape=shape)
    return SignedBin(magnitude_bin, random_sign)


class Augmentation:
    """An operation, and the parameter that it takes for each bin of magnitude."""

    op: Callable[..., DataNode] | str  # A function, or the name of a kernel's step.
    mag_range: Any
    randomly_negate: bool
    mag_to_param: Callable[[float], ArrayLike] | None
    param_device: str
    name: str

    def __init__(
        self,
        op: Callable[..., DataNode] | str,
        mag_range: Magnitudes | None = None,
        randomly_negate: bool | None = None,
        mag_to_param: Callable[[float], ArrayLike] | None = None,
        param_device: str | None = None,
        name: str | None = None,
    ) -> None:
        self.op = op
        self.mag_range = mag_range
        self.randomly_negate = bool(randomly_negate)
        self.mag_to_param = mag_to_param
        self.param_device = param_device or "cpu"
        self.name = name or (op if isinstance(op, str) else op.__name__)

    def __repr__(self) -> str:
        return (
            f"Augmentation({self.name}, {self.mag_range}, randomly_negate={self.randomly_negate})"
        )

    def augmentation(
        self,
        mag_range: Magnitudes | None = _UNCHANGED,
        randomly_negate: bool | None = _UNCHANGED,
        mag_to_param: Callable[[float], ArrayLike] | None = _UNCHANGED,
        param_device: str | None = _UNCHANGED,
        name: str | None = _UNCHANGED,
    ) -> "Augmentation":
        """A copy with other settings."""
        given = {key: value for key, value in locals().items() if value is not _UNCHANGED}
        changed = copy.copy(given.pop("self"))
        vars(changed).update(given)
        return changed  # type: ignore[no-any-return]

    def _case(self, bin: int | None, bins: int | None, negated: int = False) -> Case:
        if self.mag_range is None:
            return self, 0.0
        magnitudes = self.mag_range
        if isinstance(magnitudes, tuple) and len(magnitudes) == 2:
            if bins is None:
                raise ValueError(f"{self.name} needs num_magnitude_bins")
            magnitudes = np.linspace(*magnitudes, bins, dtype=np.float32)
        if bin is None or not 0 <= bin < len(magnitudes):
            raise ValueError(
                f"{self.name} needs a magnitude bin below {len(magnitudes)}, got {bin}"
            )
        magnitude = -magnitudes[bin] if negated and self.randomly_negate else magnitudes[bin]
        return self, self.mag_to_param(magnitude) if self.mag_to_param else magnitude

    def __call__(
        self,
        data: DataNode,
        *,
        magnitude_bin: Choice | SignedBin | None = None,
        num_magnitude_bins: int | None = None,
        **kwargs: object,
    ) -> DataNode:
        """Applies it. The bin may be a number, a node, or a :func:`signed_bin` of either."""
        if not isinstance(magnitude_bin, SignedBin):
            magnitude_bin = signed_bin(magnitude_bin, None if self.randomly_negate else 0)
        bins, which = [magnitude_bin.bin], magnitude_bin.sign
        if isinstance(magnitude_bin.bin, DataNode):
            bins, which = (
                list(range(num_magnitude_bins or len(self.mag_range))),
                2 * bins[0] + which,
            )
        cases = [self._case(bin, num_magnitude_bins, sign) for bin in bins for sign in (0, 1)]
        return apply_cases(data, cases, which, **kwargs)


class _Settings(TypedDict, total=False):
    mag_range: Magnitudes | None
    randomly_negate: bool | None
    mag_to_param: Callable[[float], ArrayLike] | None
    param_device: str | None
    name: str | None


@overload
def augmentation(
    function: Callable[..., DataNode], **settings: Unpack[_Settings]
) -> Augmentation: ...
@overload
def augmentation(
    function: None = None, **settings: Unpack[_Settings]
) -> Callable[[Callable[..., DataNode]], Augmentation]: ...
def augmentation(
    function: Callable[..., DataNode] | None = None, **settings: Unpack[_Settings]
) -> Augmentation | Callable[..., object]:
    """Makes an augmentation of ``function(data, parameter, **kwargs)``.

    The settings are `mag_range`, `randomly_negate`, `mag_to_param`, `param_device` and `name`.
    """
    return (
        functools.partial(augmentation, **settings)
        if function is None
        else Augmentation(function, **settings)
    )


def select(
    ops: Sequence[Callable[..., _Result]],
    selected_op_idx: Choice,
    *op_args: object,
    **op_kwargs: object,
) -> _Result:
    """Applies, to each sample, the operation that the index names."""

    def among(first: int, end: int) -> _Result:
        if end - first == 1:
            return ops[first](*op_args, **op_kwargs)
        middle = (first + end) // 2
        return choose(
            selected_op_idx < middle, lambda: among(first, middle), lambda: among(middle, end)
        )

    return among(0, len(ops))


def apply_cases(
    data: DataNode, cases: Sequence[Case], which: Choice, **options: object
) -> DataNode:
    """Applies cases[which] to each sample. Those that are steps of our kernels share one launch."""
    own = list(dict.fromkeys(case for case, _ in cases if not isinstance(case.op, str)))
    if not own:
        return _on_kernels(data, cases, which, options)
    groups = [own.index(case) if case in own else len(own) for case, _ in cases]
    branches = [functools.partial(_on_own, data, chosen, cases, which, options) for chosen in own]
    if len(own) in groups:
        branches.append(functools.partial(_on_kernels, data, cases, which, options))
    return select(
        branches, constant_node(groups)[which] if isinstance(which, DataNode) else groups[which]
    )


def _on_kernels(
    data: DataNode, cases: Sequence[Case], which: Choice, options: dict[str, object]
) -> DataNode:
    steps = [
        (case.op, value) if isinstance(case.op, str) else ("identity", 0) for case, value in cases
    ]
    names, parameters = zip(*steps, strict=True)
    if options.get("shape") is None and {"translate_x", "translate_y"} & set(names):
        raise ValueError("a relative translation needs the images' shape")
    known = {name: options.get(name) for name in ("shape", "fill_value", "interp_type")}
    known["repeats_edges"] = options.get("fill_value", 0) is None
    return call_one(
        "_augment", data, names=names, parameters=list(map(float, parameters)), which=which, **known
    )


def _on_own(
    data: DataNode,
    chosen: Augmentation,
    cases: Sequence[Case],
    which: Choice,
    options: dict[str, object],
) -> DataNode:
    example = next(value for case, value in cases if case is chosen)
    table = np.array([value if case is chosen else example for case, value in cases])
    parameter = constant_node(table, device=chosen.param_device)[which]
    assert not isinstance(chosen.op, str)
    accepted = inspect.signature(chosen.op).parameters
    return chosen.op(data, parameter, **{k: v for k, v in options.items() if k in accepted})


class Policy:
    """Sub-policies, each a sequence of (augmentation, probability, magnitude bin)."""

    augmentations: dict[str, Augmentation]  # Those that it uses, by name.

    def __init__(
        self, name: str, num_magnitude_bins: int, sub_policies: Sequence[Sequence[Stage]]
    ) -> None:
        for step, probability, bin in (stage for stages in sub_policies for stage in stages):
            if not 0 <= probability <= 1:
                raise ValueError(
                    f"the probability of {step.name} must be between 0 and 1, got {probability}"
                )
            step._case(bin, num_magnitude_bins)
        self.name = name
        self.num_magnitude_bins = num_magnitude_bins
        self.sub_policies = tuple(map(tuple, sub_policies))
        self.augmentations = {
            stage[0].name: stage[0] for stages in sub_policies for stage in stages
        }


def random_choice(count: int, seed: int | None, stage: int, p: DataNode | None = None) -> DataNode:
    """Each stage has a seed of its own. As everywhere, a negative seed stands for none."""
    seed = seed_of(seed)
    return call_one("random.choice", count, p=p, seed=None if seed is None else seed + stage)
