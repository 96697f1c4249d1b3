"""Which route an epoch takes, and the account of it that report() gives."""

from typing import Any, NamedTuple

from torch.utils.data import DataLoader

from torchdali._engine.caching import CacheUse, FileCache
from torchdali._engine.probe import describe_mismatch, pillow_pass_order
from torchdali._loader.compiling import Compiled, compile_loader
from torchdali._loader.report import NO_PILLOW, Ledger, Report, Route
from torchdali._loader.transforms import NotCompilable


class Choice(NamedTuple):
    route: Route
    obstacle: str = ""  # To a faster route.
    compiled: Compiled | None = None
    own_draws: bool = False  # Whether crops and flips are drawn by the engine.


def choose_route(loader: DataLoader[Any], wanted: str) -> Choice:
    """Whether tracing finds anything to accelerate shows only in the first batch."""
    if wanted == "stock":
        return Choice("stock", "route='stock' was asked for")
    if pillow_pass_order() is None:
        return Choice("stock", describe_mismatch())
    if wanted == "traced":
        return Choice("traced")
    try:
        compiled = compile_loader(loader)
    except NotCompilable as obstacle:
        return Choice("traced", str(obstacle))
    return Choice("compiled", compiled=compiled, own_draws=compiled.is_random)


def write_report(
    loader: DataLoader[Any], choice: Choice, ledger: Ledger, cache: FileCache | None
) -> Report:
    route, reasons, notes = choice.route, [], []
    if route == "compiled":
        notes = [
            f"{name} is not used, as the compiled route has no worker processes"
            for name in ("worker_init_fn", "multiprocessing_context")
            if getattr(loader, name) is not None
        ]
    elif route == "stock":
        reasons = [choice.obstacle]
    elif ledger.uses_pillow is False:
        route, reasons = "stock", [*filter(None, [choice.obstacle]), NO_PILLOW]
    else:
        reasons = [
            f"{call} needed real pixels {count:,} times"
            for call, count in ledger.forced.most_common()
        ]
        notes = [f"not compiled: {choice.obstacle}"] if choice.obstacle else []
        notes += [
            f"{count:,} {kind} were left to Pillow, in the workers"
            for kind, count in (+ledger.undeferred).most_common()
        ]
    use = cache.use() if cache else CacheUse()
    if cache and use.was_full:
        notes.append(
            f"the cache is full at cache_bytes={cache.budget:_}, so some files are read anew"
        )
    return Report(
        route=route,
        reasons=reasons,
        notes=notes,
        samples=ledger.samples,
        images=ledger.images,
        accelerated=ledger.accelerated,
        pillow_decoded=ledger.pillow_decoded,
        forced=dict(ledger.forced),
        skipped=list(ledger.skipped),
        cached_files=use.files,
        cached_bytes=use.bytes,
        wait_seconds=ledger.wait_seconds,
    )
