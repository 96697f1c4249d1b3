"""The files that Image.open does not defer: PNG, WebP, and all that only Pillow decodes.

Only decoding finds all the damage in these. So they are Pillow's own images, and are decoded when
the dataset loads them, by our codecs where those apply: an error arises where the dataset expects
it. What the dataset then does to RGB pixels is deferred. Other modes, as of masks, stay real.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator

from PIL import Image, ImageFile

from torchdali._engine.pillow import copy_pixels
from torchdali._engine.pillow_codecs import supply_webp, supplying_png
from torchdali._tracing.error_notes import name_the_file
from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.patching import Purpose, intercepts
from torchdali._tracing.proxies import carried
from torchdali._tracing.proxies.carried import CarriedFile
from torchdali._tracing.proxies.images import derive, recording_of
from torchdali._tracing.proxies.recording import Recording
from torchdali._tracing.reasons import MANY_PIXELS, ODD_JPEGS, PAUSED
from torchdali._tracing.tracer import Tracer, state

_Maker = Callable[..., Image.Image]


class OpenedFile:
    """Keeps a file's place in the tally right, as it becomes known what the file is for."""

    def __init__(self, image: Image.Image, reason: str | None, tracer: Tracer) -> None:
        """`reason` is why it must not be deferred."""
        is_jpeg = image.format in ("JPEG", "MPO")
        self.image = weakref.ref(image)
        self.may_defer = reason is None
        self.is_native = self.is_deferred = False
        self._is_mask = reason in (None, PAUSED) and not is_jpeg and len(image.getbands()) == 1
        self._format = image.format
        self._path = getattr(vars(image).get("fp"), "name", None)
        self._kind = reason or (ODD_JPEGS if is_jpeg else f"{image.format} files")
        self._tally = tracer.tally
        self._count(1)

    def _count(self, sign: int) -> None:
        if not (self.is_native and self.is_deferred):
            self._tally.undeferred[f"{self._format} masks" if self._is_mask else self._kind] += sign
        self._tally.pillow_decoded += sign * (not self.is_native and not self._is_mask)

    def _note(self, **changes: object) -> None:
        self._count(-1)
        vars(self).update(changes)
        self._count(1)

    def note_native(self) -> None:
        self._note(is_native=True)

    def note_error(self, error: Exception) -> None:
        name_the_file(error, self._path)

    def note_picture(self) -> None:
        """A one-channel file that is made RGB is no mask."""
        self._note(_is_mask=False)

    def recording_of(self, image: object, tracer: Tracer) -> Recording | None:
        """Loads the image and gives a recording of it, if it is this file's and RGB."""
        if (own := self.image()) is None or own is not image or own.mode != "RGB":
            return None
        own.load()
        return self.copy_of(own, tracer)

    def copy_of(self, image: Image.Image, tracer: Tracer) -> Recording | None:
        """A recording of a loaded image's pixels as they are now, if they are RGB."""
        if not self.may_defer or image.mode != "RGB" or 0 in image.size:
            return None
        tracer.notice_replacements()
        if not patching.may_record():
            return None
        if not has_room(image.size, tracer):
            self._note(_kind=MANY_PIXELS)
            return None
        file = CarriedFile(image.size, f"a {self._format} file" if self.is_native else carried.NAME)
        copy_pixels(image, file.pixels)
        tracer.has_deferred = True
        if not self.is_deferred:
            self._note(is_deferred=True)
            file.count_as_deferred()
        return file.recording()


def has_room(size: tuple[int, int], tracer: Tracer) -> bool:
    """Whether such an image may be carried. Above the main process's limit, the engine warns."""
    limit = tracer.engine_pixel_limit
    return CarriedFile.has_room(size) and (limit is None or size[0] * size[1] <= limit)


def note_opened(image: Image.Image, reason: str | None, tracer: Tracer) -> None:
    file = tracer.other_files[id(image)] = OpenedFile(image, reason, tracer)
    supply_webp(image, file)


def _file_of(image: Image.Image, tracer: Tracer) -> OpenedFile | None:
    file = tracer.other_files.get(id(image))
    return file if file is not None and file.image() is image else None


@contextlib.contextmanager
def changing_in_place(image: Image.Image) -> Iterator[None]:
    """Defers nothing that is made from this opened image, since it takes those pixels back."""
    files = state.tracer.other_files if state.tracer else {}
    file = files.pop(id(image), None)
    try:
        yield
    finally:
        if file is not None:
            files[id(image)] = file


@intercepts("PIL.ImageFile", "ImageFile.load", Purpose.WATCHING)
def _load(original: Callable[..., object], self: ImageFile.ImageFile) -> object:
    if (tracer := state.tracer) is None:
        return original(self)
    stream = getattr(self, "fp", None)  # A load that fails lets go of it.
    try:
        if stream is None:
            return original(self)
        with supplying_png(self) as is_native:
            if is_native and (file := _file_of(self, tracer)):
                file.note_native()
            return original(self)
    except Exception as error:
        name_the_file(error, stream)
        raise


@intercepts("PIL.Image", "Image.convert", Purpose.WATCHING)
def _convert(original: _Maker, self: Image.Image, *args: object, **kwargs: object) -> Image.Image:
    if (tracer := state.tracer) is None or (file := _file_of(self, tracer)) is None:
        return original(self, *args, **kwargs)
    if (args[0] if args else kwargs.get("mode")) != "RGB":
        return original(self, *args, **kwargs)
    file.note_picture()
    converted = original(self, *args, **kwargs)  # From RGB, this is the deferred copy.
    if "_recording" in vars(converted):
        return converted
    return derive(converted, file.copy_of(converted, tracer)) or converted


def _on_a_deferred_copy(
    method: str, original: _Maker, self: Image.Image, /, *args: object, **kwargs: object
) -> Image.Image:
    if "_recording" not in vars(self) and (copy := derive(self, recording_of(self, method))):
        result: Image.Image = getattr(copy, method)(*args, **kwargs)
        return result
    return original(self, *args, **kwargs)


for _method in "copy", "crop", "resize", "transpose":
    intercepts("PIL.Image", f"Image.{_method}", Purpose.WATCHING)(
        functools.partial(_on_a_deferred_copy, _method)
    )
