"""The drop-in DataLoader, which picks a route for each epoch."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import torch
import torch.utils.data

from torchdali._compat.frameworks import lightning
from torchdali._datasets.sampler import block_sampler_for
from torchdali._engine.devices import DeviceLike, choose_device
from torchdali._io.caching import FileCache
from torchdali._io.stores.messages import DiskCache
from torchdali._loader import stateful, subclasses
from torchdali._loader.compile.compiling import Compiled
from torchdali._loader.epoch import Epoch, NoWorkers, Origin, Run
from torchdali._loader.errors.bad_samples import OnError, drawable_samples
from torchdali._loader.options import (
    DEFAULT_ERROR_RUN,
    NAMES,
    Options,
    RouteName,
    with_subclass_attributes,
)
from torchdali._loader.report import LoaderStats, Report
from torchdali._loader.routes.caching import (
    CacheFolder,
    CacheMode,
    cache_for_epoch,
    disk_cache_for_epoch,
)
from torchdali._loader.routes.choosing import Choice, check_choice, choose_route
from torchdali._loader.routes.compiled import CompiledEpoch
from torchdali._loader.routes.recipes import Delivery, RecipeWriter
from torchdali._loader.routes.relay import Relay
from torchdali._loader.routes.reporting import warn_of_scattered_reads, write_report
from torchdali._loader.routes.stock import StockEpoch
from torchdali._loader.routes.traced import TracedEpoch
from torchdali._loader.state import storing
from torchdali._loader.state.distributed.groups import ShardLike
from torchdali._loader.state.distributed.sharding import Shard, check_sharding, watch_set_epoch
from torchdali._loader.state.samplers import Samplers
from torchdali._loader.state.sampling import Sampling
from torchdali._loader.warning import warn

_Sample = TypeVar("_Sample", covariant=True)
_Attributes = Mapping[str, object]


class DataLoader(torch.utils.data.DataLoader[_Sample]):
    """``torch.utils.data.DataLoader``, with batches that arrive on the device.

    An ``ImageFolder``, or one of ``torchdali.datasets``, with a standard torchvision transform
    takes the compiled route, with ``num_workers`` native threads (0: chosen from the usable cores)
    and no worker processes. Any other dataset that opens its images with Pillow, torchvision or,
    given ``trace_arrays``, OpenCV takes the traced route: its own code runs in torch's workers, and
    torchdali's kernels make the pixels. The rest is left to torch, with a warning. :meth:`report`
    tells which.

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
            gives every sample once. A process group or a dimension of a ``DeviceMesh`` splits
            equally between its ranks, and ``("exact", group)`` exactly.
        on_error: For a file that cannot be read: ``"raise"``, ``"skip"`` it, or ``"replace"`` it
            with another sample. :meth:`report` names such files.
        cache: ``"ram"`` keeps the compressed files in memory, so that later epochs touch no disk.
            ``"gpu"`` keeps them on the GPU, which spares the host's cores too. Both need the
            compiled route. ``"disk"`` keeps what comes from URLs or slow mounts on a local disk,
            for all of a node's ranks and for later runs.
        cache_bytes: The most that the cache may hold. By default: a quarter of the GPU's memory,
            or of this rank's share of the host's, or half of the disk's free space.
        cache_dir: The folder of ``cache="disk"``. By default: ``$TORCHDALI_CACHE``, or else
            ``~/.cache/torchdali``.
        max_consecutive_errors: With ``on_error``, more bad files in a row than this are an error.
            ``None`` allows any number.
        trace_arrays: Also accelerates images that the dataset's own code holds as numpy arrays,
            as with OpenCV and albumentations. That code then gets stand-ins for them.
        exact: Leaves to their libraries the few operations whose results torchdali does not
            match bit for bit. :meth:`report` names those that a dataset uses.

    The other arguments are torch's.
    """

    if TYPE_CHECKING:
        device: DeviceLike
        dtype: torch.dtype | None
        memory_format: torch.memory_format | None
        route: RouteName
        shard: ShardLike | None
        on_error: OnError
        cache: CacheMode | None
        cache_bytes: float | None
        cache_dir: CacheFolder | None
        max_consecutive_errors: int | None
        trace_arrays: bool
        exact: bool

    # The loader that `torchdali run` injects turns these off.
    _moves_labels = True
    _attributes_are_options = True
    _strict_state = True
    # Defaults on the class, as some subclasses skip __init__.
    _keywords = Options()
    _shown: frozenset[str] = frozenset()
    _choice: Choice | None = None  # The latest epoch's route.
    _file_cache: FileCache | None = None
    _disk_cache: DiskCache | None = None
    _relay: Relay | None = None  # Kept between epochs for persistent workers.
    _is_in_iter = False
    _on_use: ClassVar[list[Callable[[], None]]] = []  # As a loader is built, unpickled or iterated.

    def __init__(
        self,
        dataset: torch.utils.data.Dataset[_Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[object] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: str | BaseContext | None = None,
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
        shard: "ShardLike | None" = None,
        on_error: OnError = "raise",
        cache: CacheMode | None = None,
        cache_bytes: float | None = None,
        cache_dir: CacheFolder | None = None,
        max_consecutive_errors: int | None = DEFAULT_ERROR_RUN,
        trace_arrays: bool = False,
        exact: bool = False,
    ) -> None:
        if sampler is None and batch_sampler is None:
            sampler = block_sampler_for(dataset, shuffle, generator)
            shuffle = shuffle if sampler is None else None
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
                cache_dir=cache_dir,
                max_consecutive_errors=max_consecutive_errors,
                trace_arrays=trace_arrays,
                exact=exact,
            )
        )

    def _adopt(self, options: Options) -> None:
        self._keywords = options
        # Under their own names too, which is how Lightning finds them when it rebuilds a loader.
        shown = options.as_dict() if self._attributes_are_options else options.given()
        self._shown = frozenset(name for name in shown if not hasattr(self, name))
        vars(self).update({name: shown[name] for name in self._shown})
        self._check_arguments(self._options)
        if options.shard is not None:
            watch_set_epoch(Samplers.of(self), only_zero=True)
        if type(self) is not DataLoader and options.given():
            lightning.repeat_on_rebuilt(self, DataLoader._adopt_from_original, options)

    def _adopt_from_original(self, options: Options) -> None:
        if not self._keywords.given():
            for name in self._shown:
                if vars(self).get(name) is getattr(self._keywords, name):
                    del vars(self)[name]
            self._adopt(options)

    def __setstate__(self, state: _Attributes | tuple[_Attributes, _Attributes]) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update(attributes)
        for name, value in slots.items():
            setattr(self, name, value)
        for callback in self._on_use:
            callback()

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        if subclasses.is_stateful(cls):
            stateful.accelerate(cls)

    @functools.cached_property
    def _stats(self) -> LoaderStats:
        return LoaderStats()

    @functools.cached_property
    def _sampling(self) -> Sampling:
        return Sampling()

    @property
    def _options(self) -> Options:
        """The keywords as they stand now: they may be assigned between epochs."""
        options = self._keywords
        if type(self) is DataLoader:
            # A loader that an earlier release has pickled lacks the later names.
            return options.replace(**{n: getattr(self, n) for n in NAMES if hasattr(self, n)})
        if self._attributes_are_options:
            options = with_subclass_attributes(options, self, self._shown)
        return options.replace(**{**self._default_options(), **options.given()})

    def _default_options(self) -> Mapping[str, object]:
        return {}

    def _on_epoch(self) -> None:
        """Called as each epoch starts."""

    def _draws_differ(self) -> bool:
        """Whether the latest epoch's transforms had other draws than the stock loader's."""
        return self._choice is not None and self._choice.own_draws

    def __len__(self) -> int:
        shard = self._options.sharding
        return super().__len__() if shard is None else len(Shard(self, shard))

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """Starts a fresh epoch, or the rest of a loaded one.

        The dataset and its transform are examined anew.
        """
        if subclasses.builds_own_iterator(type(self)) and not subclasses.is_stateful(type(self)):
            self._on_epoch()
            return Epoch(self, Origin(by_iter=True, build=type(self)._get_iterator))
        self._is_in_iter = True
        try:
            return self._get_iterator()
        finally:
            self._is_in_iter = False

    def _get_iterator(self) -> Epoch:  # type: ignore[override]
        origin, self._is_in_iter = Origin(by_iter=self._is_in_iter), False
        self._on_epoch()
        return Epoch(self, origin)

    def report(self) -> Report:
        """The route, what prevented acceleration, and counts of what was delivered."""
        choice = self._choice or choose_route(self, self._options)
        return write_report(self, choice, self._stats, self._file_cache or self._disk_cache)

    def state_dict(self) -> dict[str, Any]:
        """The progress of the latest epoch, as data that loads with ``weights_only=True``."""
        return storing.save(self, self._options.sharding, self._sampling)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next ``iter()`` give the rest of the stored epoch, or else the next epoch.

        The world size and the batch size may differ from the stored ones.

        This also sets torch's CPU generator, Python's and numpy's to their stored states, since the
        order of later epochs is drawn from them.
        """
        # A trainer loads the state unasked, so it must not fail a run that works without it.
        trainer = lightning.restoring_trainer()
        strict = self._strict_state and trainer is None
        rank_check = self._sampling.rank_check
        try:
            self._sampling = storing.load(self, self._options.sharding, state_dict, strict, trainer)
        except storing.StateDoesNotFit as error:
            if strict:
                raise
            warn(f"a new epoch will start: {error}")
        self._sampling.rank_check = rank_check

    def _forget_epochs(self) -> None:
        for name in "_stats", "_sampling", "_choice", "_file_cache", "_disk_cache", "_relay":
            vars(self).pop(name, None)
        self._iterator = None

    def _check_arguments(self, options: Options) -> None:
        for callback in self._on_use:
            callback()
        check_sharding(self, options.sharding)
        if options.shard is not None and subclasses.is_stateful(type(self)):
            raise ValueError("a StatefulDataLoader cannot take shard; give it a DistributedSampler")
        is_iterable = isinstance(self.dataset, torch.utils.data.IterableDataset)
        if options.on_error != "raise" and is_iterable:
            raise ValueError(
                f"on_error={options.on_error!r} needs a map-style dataset: an iterable one cannot "
                "go on after an error, and must catch its own"
            )

    def _start_run(self, origin: Origin, previous: Run | None) -> Run:
        """`previous` is the run that the same iterator had until now."""
        options = self._options
        self._check_arguments(options)
        choice = choose_route(self, options, origin.by_iter)
        check_choice(self.dataset, options, choice)
        if (options.route, choice.route) == ("auto", "stock") and not self._stats.has_warned:
            self._stats.has_warned = True
            warn(f"torchdali cannot accelerate this loader, and uses torch's: {choice.obstacle}")
        warn_of_scattered_reads(self, choice.route)
        self._choice = choice._replace(compiled=None)
        self._disk_cache = disk_cache_for_epoch(
            options.cache, options.cache_bytes, options.cache_dir, self._disk_cache
        )
        if choice.compiled is not None:
            return self._compiled_run(choice.compiled, options, origin, previous)
        self._file_cache = None
        return self._run_on_workers(choice.route == "traced", options, origin, previous)

    def _compiled_run(
        self, compiled: Compiled, options: Options, origin: Origin, previous: Run | None
    ) -> CompiledEpoch:
        device = choose_device(options.device)
        self._file_cache = cache_for_epoch(
            options.cache, options.cache_bytes, self._file_cache, device
        )
        delivery = Delivery(
            options.format,
            pin_memory=self.pin_memory and device.type == "cpu" and torch.cuda.is_available(),
            moves_labels=self._moves_labels,
            on_error=options.on_error,
            drawable_samples=drawable_samples(self) if options.on_error == "replace" else 0,
            cache=self._file_cache,
            disk_cache=self._disk_cache,
        )
        keeps_workers = self.persistent_workers and (origin.by_iter or previous is not None)
        order = self._sampling.begin(self, options.sharding, True, keeps_workers)
        writer = RecipeWriter(compiled, delivery, order)
        run = CompiledEpoch(self, order, writer, device, self._stats)
        if self.persistent_workers and origin.by_iter:
            self._relay, self._iterator = None, NoWorkers(run)  # type: ignore[assignment]
        return run

    def _run_on_workers(
        self, traces: bool, options: Options, origin: Origin, previous: Run | None
    ) -> StockEpoch:
        moves_others = self._moves_labels or options.device is not None
        device = choose_device(options.device) if moves_others else torch.device("cpu")
        relay, kept = self._kept_workers(origin, previous)
        resumes_workers = self._sampling.is_loaded and self._sampling.latest is not None
        keeps_workers = self.persistent_workers and (kept is not None or resumes_workers)
        own_iterator = origin.build is not None and not origin.keeps_state
        # A subclass's own iterator may look into batches, so by default it gets them as they are.
        counts = traces or not own_iterator or options.on_error != "raise"
        if (
            relay is None
            or not relay.serves(traces, counts, options, self._disk_cache)
            or self._sampling.loads_streams
        ):
            relay, kept = Relay(self, traces, counts, options, self._disk_cache), None
        if origin.keeps_state or isinstance(self.dataset, torch.utils.data.IterDataPipe):
            order = self._sampling.begin_without_draws(self)
        else:
            order = self._sampling.begin(
                self, options.sharding, self.num_workers > 0, keeps_workers
            )
        order.progress.in_order = self.in_order or self.num_workers == 0
        start = functools.partial(relay.start, self, order, kept, origin.build, keeps_workers)
        format = options.format.for_dataset(self.dataset)
        shared = self, relay, start, order, format, device, self._stats
        if traces:
            required = options.route == "traced"
            run: StockEpoch = TracedEpoch(*shared, required=required, moves_others=moves_others)
        else:
            run = StockEpoch(*shared)
        if self.persistent_workers and origin.by_iter:
            self._relay, self._iterator = relay, run.iterator
        return run

    def _kept_workers(self, origin: Origin, previous: Run | None) -> tuple[Relay | None, object]:
        """The relay and torch's iterator of persistent workers."""
        if not self.persistent_workers:
            return None, None
        if origin.by_iter and self._relay is not None and self._iterator is not None:
            return self._relay, self._iterator
        if not origin.by_iter and isinstance(previous, StockEpoch):
            return previous.relay, previous.iterator
        return None, None
