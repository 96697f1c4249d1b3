"""The loader's own keywords, kept apart from a subclass's attributes of the same names."""

import contextlib
import dataclasses
import dis
import functools
from dataclasses import dataclass
from typing import Literal, get_args

import torch

from torchdali._engine.devices import DeviceLike, parse_device
from torchdali._loader.errors.bad_samples import OnError
from torchdali._loader.routes.caching import CacheFolder, CacheMode, check_caching
from torchdali._loader.routes.formats import ImageFormat
from torchdali._loader.state.distributed.groups import Sharding, ShardLike
from torchdali._loader.subclasses import codes_of, users_classes

RouteName = Literal["auto", "compiled", "traced", "stock"]
DEFAULT_ERROR_RUN = 200
# Their valid values are common in any code, so a value does not show that it is meant for us.
_EVERYDAY_NAMES = "device", "dtype", "memory_format", "exact", "cache_dir"


@dataclass(frozen=True)
class Options:
    """The keywords that `DataLoader` adds to torch's. Creating one checks each value."""

    device: DeviceLike = None
    dtype: torch.dtype | None = None
    memory_format: torch.memory_format | None = None
    route: RouteName = "auto"
    shard: "ShardLike | None" = None
    on_error: OnError = "raise"
    cache: CacheMode | None = None
    cache_bytes: float | None = None
    cache_dir: CacheFolder | None = None
    max_consecutive_errors: int | None = DEFAULT_ERROR_RUN
    trace_arrays: bool = False
    exact: bool = False

    def __post_init__(self) -> None:
        parse_device(self.device)
        ImageFormat(self.dtype, self.memory_format)
        _check_choice("route", self.route, get_args(RouteName))
        Sharding.parse(self.shard)
        _check_choice("on_error", self.on_error, get_args(OnError))
        check_caching(self.cache, self.cache_bytes, self.cache_dir)
        for name in "trace_arrays", "exact":
            if type(value := getattr(self, name)) is not bool:
                raise ValueError(f"{name} must be True or False, got {value!r}")
        limit = self.max_consecutive_errors
        if limit is not None and (type(limit) is not int or limit < 1):
            raise ValueError(
                f"max_consecutive_errors must be a positive integer or None, got {limit!r}"
            )

    @property
    def format(self) -> ImageFormat:
        return ImageFormat(self.dtype, self.memory_format)

    @property
    def sharding(self) -> Sharding | None:
        return Sharding.parse(self.shard)

    def as_dict(self) -> dict[str, object]:
        return dict(vars(self))

    def given(self) -> dict[str, object]:
        """The keywords that are not at their defaults."""
        return {name: value for name, value in vars(self).items() if value != _DEFAULTS[name]}

    def replace(self, **changes: object) -> "Options":
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]


_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Options)}
NAMES = tuple(_DEFAULTS)


def _check_choice(name: str, value: object, choices: tuple[str | None, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        *others, last = map(repr, choices)
        raise ValueError(f"{name} must be {', '.join(others)} or {last}, got {value!r}")


def with_subclass_attributes(options: Options, loader: object, shown: frozenset[str]) -> Options:
    """Applies the attributes of a subclass's instance that are meant as options.

    `shown` names those that the loader set itself. A value that the option cannot take is the
    subclass's own, and so is any of `_EVERYDAY_NAMES` that its code assigns.
    """
    kind: type = type(loader)
    attributes, own = vars(loader), _assigned_names(kind)
    for name in NAMES:
        if name not in shown or name in own or name not in attributes:
            continue
        if attributes[name] is not getattr(options, name):
            changes = {name: attributes[name]}
            if name == "cache" and attributes[name] is None:
                changes["cache_bytes"] = changes["cache_dir"] = None
            with contextlib.suppress(ValueError):
                options = options.replace(**changes)
    return options


@functools.lru_cache(maxsize=256)
def _assigned_names(loader_class: type) -> frozenset[str]:
    codes = (code for base in users_classes(loader_class) for code in codes_of(base))
    return frozenset(
        instruction.argval
        for code in codes
        for instruction in dis.get_instructions(code)
        if instruction.opname == "STORE_ATTR" and instruction.argval in _EVERYDAY_NAMES
    )
