"""The drop-in DataLoader, which picks a route for each epoch."""

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import torch
import torch.utils.data

from torchdali._engine.caching import FileCache
from torchdali._engine.devices import DeviceLike, choose_device
from torchdali._loader import state
from torchdali._loader.bad_samples import OnError, drawable_samples
from torchdali._loader.caching import CacheMode, cache_for_epoch
from torchdali._loader.compiled import CompiledEpoch
from torchdali._loader.compiling import Compiled
from torchdali._loader.formats import ImageFormat
from torchdali._loader.options import (
    DEFAULT_ERROR_RUN,
    NAMES,
    Options,
    RouteName,
    with_subclass_attributes,
)
from torchdali._loader.recipes import Delivery, RecipeWriter
from torchdali._loader.report import Ledger, Report
from torchdali._loader.routes import Choice, choose_route, write_report
from torchdali._loader.sampling import Sampling
from torchdali._loader.sharding import Shard, ShardMode, check_sharding
from torchdali._loader.stock import Relay, StockEpoch, start_torch_iterator
from torchdali._loader.traced import TracedEpoch
from torchdali._tracing.collating import TracingCollate

_Sample = TypeVar("_Sample", covariant=True)


class DataLoader(torch.utils.data.DataLoader[_Sample]):
    """``torch.utils.data.DataLoader``, with batches that arrive on the device.

    An ``ImageFolder`` with a standard torchvision transform takes the compiled route, with
    ``num_workers`` native threads (0: chosen from the usable cores) and no worker processes. Any
    other dataset that opens its images with Pillow takes the traced route: its own code runs in
    torch's workers, and torchdali's kernels make the pixels. The rest is left to torch, with a
    warning. :meth:`report` tells which.

    Args:
        device: Where batches go. By default: the current CUDA device if CUDA has started, else
            ``LOCAL_RANK``'s, and without a GPU the CPU. It is chosen at each ``iter()``.
        dtype: Casts the images, after the transform, to uint8, float16, bfloat16 or float32.
        memory_format: ``torch.contiguous_format`` or ``torch.channels_last``, for the images.
        route: ``"auto"`` takes the fastest route that can serve. ``"compiled"`` and ``"traced"``
            raise if they cannot; the latter gives the stock loader's very batches, random
            augmentation included. ``"stock"`` leaves all to torch's workers, without a warning.
        shard: Splits each epoch between the ranks of ``torch.distributed``, and reshuffles with no
            ``set_epoch``. ``"equal"`` pads, so that all take the same number of steps; ``"exact"``
            gives every sample once.
        on_error: For a file that cannot be read: ``"raise"``, ``"skip"`` it, or ``"replace"`` it
            with another sample. :meth:`report` names such files.
        cache: ``"ram"`` keeps the compressed files in memory, so that later epochs touch no disk.
            ``"gpu"`` keeps them on the GPU, which spares the host's cores too. Both need the
            compiled route.
        cache_bytes: The most that the cache may hold. By default: a quarter of the GPU's memory,
            or of this rank's share of the host's.

    The other arguments are torch's.
    """

    if TYPE_CHECKING:
        device: DeviceLike
        dtype: torch.dtype | None
        memory_format: torch.memory_format | None
        route: RouteName
        shard: ShardMode | None
        on_error: OnError
        cache: CacheMode | None
        cache_bytes: float | None
        max_consecutive_errors: int | None

    # The loader that `torchdali run` injects turns these off.
    _moves_labels = True
    _attributes_are_options = True
    _strict_state = True
    # Defaults on the class, as some subclasses skip __init__.
    _keywords = Options()
    _shown: frozenset[str] = frozenset()
    _choice: Choice | None = None  # That of the latest epoch.
    _file_cache: FileCache | None = None
    _relay: Relay | None = None  # That of persistent workers.

    def __init__(
        self,
        dataset: torch.utils.data.Dataset[_Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: DeviceLike = None,
        dtype: torch.dtype | None = None,
        memory_format: torch.memory_format | None = None,
        route: RouteName = "auto",
        shard: ShardMode | None = None,
        on_error: OnError = "raise",
        cache: CacheMode | None = None,
        cache_bytes: float | None = None,
        max_consecutive_errors: int | None = DEFAULT_ERROR_RUN,
    ) -> None:
        super().__init__(
            dataset,
            batch_size=batch_size,
            shuffle=shuffle,
            sampler=sampler,
            batch_sampler=batch_sampler,
            num_workers=num_workers,
            collate_fn=collate_fn,
            pin_memory=pin_memory,
            drop_last=drop_last,
            timeout=timeout,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            generator=generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        self._adopt(
            Options(
                device=device,
                dtype=dtype,
                memory_format=memory_format,
                route=route,
                shard=shard,
                on_error=on_error,
                cache=cache,
                cache_bytes=cache_bytes,
                max_consecutive_errors=max_consecutive_errors,
            )
        )

    def _adopt(self, options: Options) -> None:
        self._keywords = options
        # Under their own names too, which is how Lightning finds them when it rebuilds a loader.
        shown = options.as_dict() if self._attributes_are_options else options.given()
        self._shown = frozenset(name for name in shown if not hasattr(self, name))
        vars(self).update({name: shown[name] for name in self._shown})
        self._check_arguments()

    @functools.cached_property
    def _ledger(self) -> Ledger:
        return Ledger()

    @functools.cached_property
    def _sampling(self) -> Sampling:
        return Sampling()

    @property
    def _options(self) -> Options:
        """The keywords as they stand now: they may be assigned between epochs."""
        options = self._keywords
        if type(self) is DataLoader:
            return options.replace(**{name: getattr(self, name) for name in NAMES})
        if self._attributes_are_options:
            options = with_subclass_attributes(options, self, self._shown)
        return options.replace(**{**self._default_options(), **options.given()})

    def _default_options(self) -> Mapping[str, object]:
        return {}

    def _on_epoch(self) -> None:
        """Called as each epoch starts."""

    def _draws_differ(self) -> bool:
        """Whether the latest epoch's crops and flips were other draws than the stock loader's."""
        return self._choice is not None and self._choice.own_draws

    def __len__(self) -> int:
        options = self._options
        return super().__len__() if options.shard is None else len(Shard(self, options.shard))

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """Starts a fresh epoch, or the rest of a loaded one.

        The dataset and its transform are examined anew.
        """
        self._check_arguments()
        self._on_epoch()
        options = self._options
        choice = choose_route(self, options.route)
        if options.route not in ("auto", choice.route):
            raise ValueError(f"route={options.route!r} cannot serve this loader: {choice.obstacle}")
        cache = options.cache
        if cache is not None and choice.compiled is None:
            obstacle = choice.obstacle or f"route={options.route!r} was asked for"
            raise ValueError(f"cache={cache!r} needs the compiled route, but {obstacle}")
        if (options.route, choice.route) == ("auto", "stock") and not self._ledger.has_warned:
            self._ledger.has_warned = True
            warnings.warn(
                f"torchdali cannot accelerate this loader, and uses torch's: {choice.obstacle}",
                stacklevel=2,
            )
        self._choice = choice._replace(compiled=None)
        if choice.compiled is not None:
            return self._compiled_epoch(choice.compiled)
        self._file_cache = None
        return self._epoch_on_workers(traces=choice.route == "traced")

    def report(self) -> Report:
        """The route, what prevented acceleration, and counts of what was delivered."""
        choice = self._choice or choose_route(self, self._options.route)
        return write_report(self, choice, self._ledger, self._file_cache)

    def state_dict(self) -> dict[str, Any]:
        """The progress of the latest epoch, as data that loads with ``weights_only=True``."""
        return state.save(self, self._options.shard, self._sampling)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next ``iter()`` give the rest of the stored epoch, or else the next epoch.

        This also sets torch's CPU generator, Python's and numpy's to their stored states, since the
        order of later epochs is drawn from them.
        """
        self._sampling = state.load(self, self._options.shard, state_dict)

    def _forget_epochs(self) -> None:
        for name in "_ledger", "_sampling", "_choice", "_file_cache", "_relay":
            vars(self).pop(name, None)
        self._iterator = None

    def _check_arguments(self) -> None:
        options = self._options
        check_sharding(self, options.shard)
        if options.on_error != "raise" and isinstance(
            self.dataset, torch.utils.data.IterableDataset
        ):
            raise ValueError(
                f"on_error={options.on_error!r} needs a map-style dataset: an iterable one cannot "
                "go on after an error, and must catch its own"
            )

    def _compiled_epoch(self, compiled: Compiled) -> CompiledEpoch:
        options = self._options
        device = choose_device(options.device)
        self._file_cache = cache_for_epoch(
            options.cache, options.cache_bytes, self._file_cache, device
        )
        delivery = Delivery(
            ImageFormat(options.dtype, options.memory_format),
            pin_memory=self.pin_memory and device.type == "cpu" and torch.cuda.is_available(),
            moves_labels=self._moves_labels,
            on_error=options.on_error,
            drawable_samples=drawable_samples(self) if options.on_error == "replace" else 0,
            cache=self._file_cache,
        )
        order = self._sampling.begin(self, options.shard, True, self.persistent_workers)
        seed = order.progress.seed_for_this_rank()
        writer = RecipeWriter(compiled, delivery, seed, order.first_position)
        return CompiledEpoch(self, order, writer, device, self._ledger)

    def _epoch_on_workers(self, traces: bool) -> StockEpoch:
        options = self._options
        moves_others = self._moves_labels or options.device is not None
        device = choose_device(options.device) if moves_others else torch.device("cpu")
        had_workers = self._iterator is not None or self._sampling.loaded_at is not None
        order = self._sampling.begin(
            self, options.shard, self.num_workers > 0, self.persistent_workers and had_workers
        )
        order.progress.in_order = self.in_order or self.num_workers == 0
        format = ImageFormat(options.dtype, options.memory_format)
        relay, settings = self._relay, (traces, options.on_error, format)
        if relay is None or relay.settings != settings or self._iterator is None:
            self._iterator = None
            tracing = TracingCollate(self, options.dtype, options.memory_format) if traces else None
            relay = Relay(settings, tracing)
        self._relay = relay if self.persistent_workers else None
        start = functools.partial(start_torch_iterator, self, order, relay, options.on_error)
        shared = start, order, format, device, self._ledger
        if relay.tracing is None:
            return StockEpoch(*shared)
        required = options.route == "traced"
        return TracedEpoch(
            self, relay.tracing, *shared, required=required, moves_others=moves_others
        )
