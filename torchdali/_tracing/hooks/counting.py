"""Counts the images that a dataset opens, by library, and changes nothing else."""

import contextlib
import functools
import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

from torchdali._compat import modules
from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.opencv_counting import Alias, Rebinder
from torchdali._tracing.hooks.patching import Purpose, intercepts

PILLOW, OPENCV, TORCHVISION, TORCHCODEC = "Pillow", "OpenCV", "torchvision", "torchcodec"
DECORD, PYAV = "decord", "PyAV"

_Result = TypeVar("_Result")
_running: list["OpenCounter"] = []  # The innermost is last.
_dataset_threads: "weakref.WeakSet[threading.Thread]" = weakref.WeakSet()
_lock = threading.RLock()
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class OpenCounter:
    """Counts in the thread that starts it, and in the threads that the dataset has started.

    Make it in the main process, just before the workers: it looks for the names that OpenCV's
    decoders are bound to, which a forked worker may no longer find.
    """

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._thread = 0
        self._earlier_threads: list[threading.Thread] = []
        self._aliases: list[Alias] | None = _opencv.find_aliases() or None
        patching.patch_new_modules()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_earlier_threads": [], "_aliases": None}

    def start_worker(self) -> None:
        """Counts from now on, in all threads of this process."""
        self._counts.clear()
        self.start()
        self._earlier_threads = []

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        """Counts within a block, for a loader without workers."""
        self.start()
        try:
            yield
        finally:
            self.stop()

    def take(self) -> Counter[str]:
        """The images opened since the last call, by library."""
        with _lock:
            counts, self._counts = self._counts, Counter()
        return counts

    def start(self) -> None:
        with _lock:
            self._thread, self._earlier_threads = threading.get_ident(), threading.enumerate()
            if self._aliases is None:
                self._aliases = _opencv.find_aliases() or None
            _opencv.turn_on(self._aliases or ())
            patching.install_counting()
            _running.append(self)

    def stop(self) -> None:
        with _lock:
            _running.remove(self)
            patching.uninstall_counting()
            if not _running:
                _opencv.turn_off()
            _dataset_threads.update(set(threading.enumerate()).difference(self._earlier_threads))
            self._earlier_threads = []


def running_counter() -> OpenCounter | None:
    """The one whose dataset this thread works for."""
    ident = threading.get_ident()
    for counter in reversed(_running):
        if counter._thread == ident:
            return counter
    for counter in reversed(_running):
        thread = threading.current_thread()
        if thread in _dataset_threads or thread not in counter._earlier_threads:
            return counter
    return None


def count_images(library: str, images: int = 1) -> None:
    if (counter := running_counter()) is not None:
        with _lock:
            counter._counts[library] += images


_opencv = Rebinder(lambda: count_images(OPENCV))


@intercepts("PIL.Image", "open", Purpose.COUNTING)
def _open(original: Callable[..., _Result], *args: object, **kwargs: object) -> _Result:
    image = original(*args, **kwargs)
    count_images(PILLOW)
    return image


def _decode(
    library: str, original: Callable[..., _Result], *args: object, **kwargs: object
) -> _Result:
    decoded = original(*args, **kwargs)
    count_images(library, len(decoded) if isinstance(decoded, list) else 1)
    return decoded


# torchvision's read_image calls its decode_image, and torchcodec's decode_image calls the others.
for _format in ("image", "jpeg", "png", "gif", "webp", "avif", "heic"):
    intercepts("torchvision.io.image", f"decode_{_format}", Purpose.COUNTING)(
        functools.partial(_decode, TORCHVISION)
    )
for _format in ("jpeg", "png", "gif", "webp", "avif", "heic"):
    intercepts(modules.TORCHCODEC_IMAGES, f"decode_{_format}", Purpose.COUNTING)(
        functools.partial(_decode, TORCHCODEC)
    )
