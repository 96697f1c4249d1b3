"""Puts real arrays in the place of the stand-ins that a dataset keeps in the main process."""

import gc

from torchdali._tracing.arrays.stand_in import DeferredArray, living, real_of

_SOUGHT_AT_ONCE = 16  # A search of all objects takes longer for each.


def replace_kept_arrays() -> None:
    """Replaces each living stand-in by its real array, wherever it is held.

    Those that are out of reach, as in a closure, get their values and stay stand-ins.
    """
    if living():
        gc.collect()  # They may be garbage, in cycles.
    count = sum(real_of(array) is not None for array in living())
    while count:
        _replace_some()
        before, count = count, len(living())
        if count == before:
            return


def _replace_some() -> None:
    """The holder of one is often the cache that holds all."""
    holders = gc.get_referrers(*living()[-_SOUGHT_AT_ONCE:])
    if tuples := [holder for holder in holders if type(holder) is tuple]:
        holders += gc.get_referrers(*tuples)
    for holder in holders:
        entries = holder if isinstance(holder, (dict, list)) else getattr(holder, "__dict__", None)
        if isinstance(entries, (dict, list)):
            for key, value in list(
                entries.items() if isinstance(entries, dict) else enumerate(entries)
            ):
                if (real := _real(value)) is not value:
                    entries[key] = real


def _real(item: object) -> object:
    if type(item) is tuple and any(type(each) is DeferredArray for each in item):
        return tuple(map(_real, item))
    return real_of(item) if type(item) is DeferredArray else item
