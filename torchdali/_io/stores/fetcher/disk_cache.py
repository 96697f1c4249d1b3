"""A cache on the local disk, in front of the stores. When it fails, reads go on without it."""

import contextlib
import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterator

from torchdali._io.stores.fetcher import entries
from torchdali._io.stores.fetcher.entries import Entry
from torchdali._io.stores.fetcher.ledger import Ledger
from torchdali._io.stores.fetcher.store import Store
from torchdali._io.stores.messages import DiskCache, Object
from torchdali._io.stores.urls import digest, identity, is_url, split

BLOCK_BYTES = 4 << 20
_REST_SECONDS = 5.0
_POLL_SECONDS = 0.02
# A file may change twice within a tick of its file system's clock, and show the same time.
_COARSEST_TICK_NS = 2 * 10**9


class CachedStore:
    def __init__(
        self, store: Store, cache: DiskCache, ledger: Ledger, warn: Callable[[str], None]
    ) -> None:
        self._store, self._cache, self._ledger, self._warn = store, cache, ledger, warn
        self._is_full = False  # As far as this job has seen.

    def read_range(self, found: Object, offset: int, size: int) -> memoryview:
        """The range lies within one block. An entry's name stands for the object's version too."""
        block, within = divmod(offset, BLOCK_BYTES)
        name, start = digest(f"{found.key} {block}"), offset - within
        path, length = self._ledger.path_of(name), min(BLOCK_BYTES, found.size - start)
        entry = entries.read(path, within, size)
        if entry is None and self._may_keep(found):
            with self._claim(name) as descriptor:
                entry = entries.read(path, within, size)  # Another reader may have written it.
                if entry is None and descriptor is not None and self._reserve(name, length):
                    data = self._store.read_range(found, start, length)
                    self._write(descriptor, name, Entry(data, ""))
                    return data[within : within + size]
        if entry is None:
            return self._store.read_range(found, offset, size)
        if self._last_use(name) < self._cache.keeps_since:
            self._note_use(name, time.time())
        return entry.data

    def read_file(self, url: str) -> tuple[memoryview, Object]:
        name, now = digest(identity(url)), time.time()
        is_checked = self._cache.trusts_since <= self._last_use(name) <= now
        if (entry := entries.read(self._ledger.path_of(name))) is not None:
            kept = Object(url, len(entry.data), entry.version)
            if is_checked:
                return entry.data, kept
            if self._store.stat(url) == kept:
                self._note_use(name, now)
                return entry.data, kept
        data, found = self._store.read_file(url)
        if data and self._may_keep(found):
            with self._claim(name) as descriptor:
                if descriptor is not None and self._reserve(name, len(data)):
                    self._write(descriptor, name, Entry(data, found.version))
        return data, found

    def _may_keep(self, found: Object) -> bool:
        if not found.version:
            self._warn(
                f"cache='disk' keeps nothing from {split(found.url).host}, which sends neither an "
                "ETag nor a Last-Modified header"
            )
            return False
        if not is_url(found.url) and abs(time.time_ns() - int(found.version)) < _COARSEST_TICK_NS:
            return False
        return not self._is_full and self._is_awake()

    @contextlib.contextmanager
    def _claim(self, name: str) -> Iterator[int | None]:
        """Opens an entry's file for this writer alone, and removes it if it stays empty.

        Others wait, so that a block is downloaded once. The lock ends with a killed process.
        """
        path, descriptor = self._ledger.path_of(name), None
        with self._going_on():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        if descriptor is None:
            yield None
            return
        has_lock = False
        try:
            has_lock = self._lock(descriptor) and os.fstat(descriptor).st_nlink > 0
            yield descriptor if has_lock else None
        finally:
            with contextlib.suppress(OSError):
                if has_lock and os.fstat(descriptor).st_size == 0:
                    os.remove(path)
            os.close(descriptor)

    def _lock(self, descriptor: int) -> bool:
        """Gives up on a holder that is suspended."""
        with self._going_on():
            for _ in range(int(self._store.settings.timeout / _POLL_SECONDS) + 1):
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return True
                self._store.pause(_POLL_SECONDS)
        return False

    def _reserve(self, name: str, size: int) -> bool:
        with self._going_on():
            os.truncate(self._ledger.path_of(name), 0)  # The new row must not vouch for old bytes.
            self._is_full = not self._ledger.reserve(name, entries.size_on_disk(size), self._cache)
            return not self._is_full
        return False

    def _write(self, descriptor: int, name: str, entry: Entry) -> None:
        with self._going_on():
            try:
                entries.write(descriptor, name, entry)
            except OSError:
                os.ftruncate(descriptor, 0)
                self._ledger.forget(name)
                raise

    def _last_use(self, name: str) -> float:
        with self._going_on():
            return self._ledger.last_use(name) if self._is_awake() else 0.0
        return 0.0

    def _note_use(self, name: str, when: float) -> None:
        with self._going_on():
            if self._is_awake():
                self._ledger.note_use(name, when)

    def _is_awake(self) -> bool:
        return time.monotonic() >= self._ledger.rests_until

    @contextlib.contextmanager
    def _going_on(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._ledger.rests_until = time.monotonic() + _REST_SECONDS
            reason = error.strerror if isinstance(error, OSError) else error
            self._warn(f"the cache in {self._cache.folder} cannot keep more for now: {reason}")
