"""The disk cache's account of its entries, in a database that all of a node's processes share.

A row is added before its file is written, and removed after its file. So whenever a process is
killed, no byte on the disk is without a row.
"""

import contextlib
import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from torchdali._io.stores.messages import DiskCache

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS entries (name TEXT PRIMARY KEY, size INTEGER, used REAL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
CREATE TABLE IF NOT EXISTS totals (one PRIMARY KEY, count, size, full_at);
INSERT OR IGNORE INTO totals VALUES (1, 0, 0, 0);
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON entries
    BEGIN UPDATE totals SET count = count + 1, size = size + new.size; END;
CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON entries
    BEGIN UPDATE totals SET count = count - 1, size = size - old.size; END;
"""
_BUSY_SECONDS = 10.0
_MOST_EVICTIONS_AT_ONCE = 1024
# So much of the disk stays free, for checkpoints and logs, or a twentieth of a small disk.
_SPARE_BYTES = 4 << 30


class Totals(NamedTuple):
    entries: int
    size: int
    full_at: float  # When an entry last found no room.


class Ledger:
    """Keeps the disk cache within its budget. Its calls raise sqlite3.Error and OSError."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._database: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._lock = threading.Lock()
        self.rests_until = 0.0  # After a failure, it is not asked before this monotonic time.

    def path_of(self, name: str) -> str:
        return os.path.join(self._folder, name[:2], name)

    def totals(self) -> Totals:
        with self._opened() as database:
            return Totals(*database.execute("SELECT count, size, full_at FROM totals").fetchone())

    def last_use(self, name: str) -> float:
        with self._opened() as database:
            row = database.execute("SELECT used FROM entries WHERE name = ?", [name]).fetchone()
        return float(row[0]) if row else 0.0

    def note_use(self, name: str, when: float) -> None:
        with self._opened() as database:
            database.execute("UPDATE entries SET used = ? WHERE name = ?", [when, name])

    def reserve(self, name: str, size: int, cache: DiskCache) -> bool:
        """Evicts what earlier runs have left. Evicting this run's entries would give no hits, since
        each epoch reads them all."""
        with self._opened() as database:
            database.execute("BEGIN IMMEDIATE")
            database.execute("DELETE FROM entries WHERE name = ?", [name])
            (total,) = database.execute("SELECT size FROM totals").fetchone()
            budget = self._budget(cache, total)
            lack = total + size - budget
            if lack > 0 and size <= budget:
                lack -= self._evict(database, lack, cache.keeps_since)
            if lack > 0:
                database.execute("UPDATE totals SET full_at = ?", [time.time()])
            else:
                database.execute("INSERT INTO entries VALUES (?, ?, ?)", [name, size, time.time()])
            return bool(lack <= 0)

    def forget(self, name: str) -> None:
        with self._opened() as database:
            database.execute("DELETE FROM entries WHERE name = ?", [name])

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _budget(self, cache: DiskCache, total: int) -> int:
        disk = os.statvfs(self._folder)
        usable = total + disk.f_bavail * disk.f_frsize
        spare = min(_SPARE_BYTES, disk.f_blocks * disk.f_frsize // 20)
        return min(usable // 2 if cache.budget is None else cache.budget, usable - spare)

    def _evict(self, database: sqlite3.Connection, wanted: int, before: float) -> int:
        query = "SELECT name, size FROM entries WHERE used < ? ORDER BY used LIMIT 1"
        freed = 0
        for _ in range(_MOST_EVICTIONS_AT_ONCE):
            if freed >= wanted or not (oldest := database.execute(query, [before]).fetchone()):
                break
            with contextlib.suppress(FileNotFoundError):
                os.remove(self.path_of(oldest[0]))
            database.execute("DELETE FROM entries WHERE name = ?", oldest[:1])
            freed += oldest[1]
        return freed

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """Commits at its end."""
        path = os.path.join(self._folder, "ledger.sqlite")
        with self._lock:
            if self._database is None or _inode_of(path) != self._inode:  # A user has emptied it.
                self.close()
                self._database, self._inode = self._open(path), _inode_of(path)
            with self._database:
                yield self._database

    def _open(self, path: str) -> sqlite3.Connection:
        os.makedirs(self._folder, exist_ok=True)
        with open(os.path.join(self._folder, "lock"), "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # SQLite does not wait its turn to change its journal.
            try:
                database = sqlite3.connect(path, _BUSY_SECONDS, check_same_thread=False)
                database.executescript(_SCHEMA)
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # A forked child may hold it open.
        return database


def _inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None
