"""The JPEG behind a deferred image: its bytes or, to save memory, a descriptor and a path."""

import io
import os
import resource
import threading
import weakref
from typing import BinaryIO

from PIL import Image, JpegImagePlugin

from torchdali._io.whole_files import read_whole
from torchdali._tracing.proxies import keeping
from torchdali._tracing.proxies.keeping import Keepable
from torchdali._tracing.tracer import current_tracer

_MOST_SPARED = 4  # Decodes of one file.

_released: "weakref.WeakSet[File]" = weakref.WeakSet()
# No other lock is taken under it, so an image of several files may read them under its own.
_reading = threading.RLock()
os.register_at_fork(after_in_child=_reading._at_fork_reinit)  # type: ignore[attr-defined]


def has_spare_descriptors() -> bool:
    return len(_released) < resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4


def is_at(place: str | int, then: os.stat_result) -> bool:
    """Whether a path or a descriptor leads to the file that had this status, unchanged."""
    try:
        now = os.stat(place)
    except OSError:
        return False
    is_unchanged = (now.st_size, now.st_mtime_ns) == (then.st_size, then.st_mtime_ns)
    return is_unchanged and os.path.samestat(now, then)


class File:
    """A JPEG that our decoder takes. `status` is that of the file on disk that `name` led to."""

    __slots__ = (
        *("__weakref__", "_close", "_counted", "_data", "_handle", "_spared", "_status"),
        *("is_piece", "kept_images", "lock", "name", "size"),
    )

    is_frame = False  # Whether it is a frame of a video.

    def __init__(self, data: bytes, name: str, status: os.stat_result | None = None) -> None:
        self.name = name
        self.size = len(data)
        self.lock = threading.RLock()  # Held while an image of this file becomes real.
        self.kept_images: list[weakref.ref[Keepable]] = []
        self._data: bytes | None = data
        self._status = status
        self._counted = False
        # Whether it goes into images of several files, for which a dataset may keep it a while.
        self.is_piece = False
        self._spared = 0

    def locate(self, path: str, status: os.stat_result) -> None:
        """Notes the file from which the dataset has read these bytes."""
        self.name, self._status = path, status

    @property
    def data(self) -> bytes | None:
        """The bytes, or None if `name` is a path from which the same bytes can be read."""
        if self._data is None and not self._is_at(self.name):
            return self.hold()
        return self._data

    def release(self) -> bool:
        """Lets go of the bytes, if the file is still where it was."""
        if self._data is not None and (handle := self.reopen()) is not None:
            self._handle, self._close = handle, weakref.finalize(self, handle.close)
            self.name, self._data = os.path.realpath(self.name), None
            _released.add(self)
        return self._data is None

    def hold(self) -> bytes:
        """The bytes, which are read again if they were released."""
        if (data := self._data) is not None:
            return data
        with _reading:
            if self._data is None:
                data = read_whole(self._handle)
                if not self._is_at(self._handle.fileno()):
                    raise OSError(f"{self.name} was overwritten while an image of it was in use")
                self._data = data
                self._close()
                _released.discard(self)
            return self._data

    def reopen(self) -> BinaryIO | None:
        """Opens the file again, or returns None if the name no longer leads to it."""
        try:
            return open(self.name, "rb") if self._is_at(self.name) else None
        except OSError:
            return None

    def _is_at(self, place: str | int) -> bool:
        return self._status is not None and is_at(place, self._status)

    def open(self) -> JpegImagePlugin.JpegImageFile:
        """Pillow's own image, not yet loaded."""
        return JpegImagePlugin.jpeg_factory(io.BytesIO(self.hold()), "")

    def count_decode(self) -> None:
        tracer = current_tracer()
        with _reading:  # Threads may decode one file at once.
            if not self._counted and tracer is not None:
                self._counted = True
                tracer.tally.pillow_decoded += 1
                tracer.tally.forced_files += 1

    def decoded(self) -> Image.Image:
        """The caller must not change it."""
        tracer = current_tracer()
        file, image = (None, None) if tracer is None else tracer.last_decoded
        if file is not self or image is None:
            self.count_decode()
            image = self.open()
            image.load()
            if tracer is not None:
                tracer.last_decoded = self, image
        return image

    def realise_kept_images(self) -> None:
        """After a decode: the stock loader would decode an image that the dataset keeps once.

        A piece is spared at first, since every later mosaic would have to carry its pixels.
        """
        # It does not wait, as this thread may hold the lock of another file.
        if self.kept_images and self.lock.acquire(blocking=False):
            try:
                kept, self.kept_images = self.kept_images, []
                if self.is_piece and self._spared < _MOST_SPARED:
                    self._spared += 1
                    keeping.recent += kept  # The file may have to be released again.
                    return
                for reference in kept:
                    if become_real := getattr(reference(), "become_real", None):
                        become_real()
            finally:
                self.lock.release()
