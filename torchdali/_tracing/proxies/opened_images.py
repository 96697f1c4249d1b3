"""The stand-in for what Image.open gives: it has a file, a header, and a time before loading."""

import copy
import io

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from torchdali._tracing.proxies.images import (
    OWN_ENTRIES,
    DeferredImage,
    Lazy,
    become_real,
    force,
    lazily,
    let_go_of_file,
    stand_in,
)
from torchdali._tracing.proxies.recording import Recording


def opened(recording: Recording, filename: str | bytes, stream: object) -> "DeferredJpeg":
    """A stand-in for an opened JPEG. `stream` is the caller's file object, or None for a path."""
    image: DeferredJpeg = stand_in(DeferredJpeg, recording)
    image.__dict__["filename"], image.__dict__["_stream"] = filename, stream
    return image


def _header_of(image: Image.Image) -> JpegImageFile:
    own = vars(image)
    header: JpegImageFile | None = own.get("_header")
    return header or own.setdefault("_header", own["_recording"].file.open())


def _end(image: Image.Image, method: str) -> None:
    """Notes a call that lets go of the file. Pillow makes it only if the image is used again."""
    own = vars(image)
    if "_ending" in own:
        become_real(image)
        getattr(image, method)()
    elif "_stream" in own:
        if method == "close" and own["_stream"] is not None:
            own["_stream"].close()
        let_go_of_file(own)
        own["_ending"] = method
    elif method == "close":
        own.update(_ending=method, tile=[])


class DeferredJpeg(DeferredImage, JpegImageFile):
    """An opened JPEG, whose header Pillow parses only for code that asks about it."""

    _stands_in_for = JpegImageFile
    __class__ = JpegImageFile  # type: ignore[assignment]

    info = Lazy(lambda image: vars(image).setdefault("info", _header_of(image).info))
    # Pillow may read the EXIF data on opening, and then ignores changes to `info`.
    _exif = Lazy(lambda image: _header_of(image)._exif)
    format = Lazy(lambda image: _header_of(image).format)
    format_description = Lazy(lambda image: _header_of(image).format_description)
    readonly = _readonly = Lazy(lambda image: int("_stream" in vars(image)))

    @Lazy
    def fp(self) -> object:
        own = vars(self)
        if own.get("_stream", False) is not None:
            return own.get("_stream")
        if "_handle" not in own:
            file = own["_recording"].file
            own["_handle"] = file.reopen() or io.BytesIO(file.hold())
        return own["_handle"]

    @Lazy
    def tile(self) -> object:
        if "_stream" not in vars(self):
            return []
        force(self, "reading an image's tile")  # The caller may change the list.
        return self.tile

    def __getattr__(self, name: str) -> object:
        if name.startswith("__") or name in (*OWN_ENTRIES, "tag_v2"):
            raise AttributeError(name)
        if "_deep_copy" in vars(self) and name not in ("layer", "layers"):
            raise AttributeError(name)
        return lazily(self, name, lambda image: getattr(_header_of(image), name))

    def _make_real(self, recording: Recording) -> Image.Image:
        own = vars(self)
        real = _header_of(self)
        if "_ending" in own:
            real.readonly = int("tile" not in own)  # Loading has emptied that.
            real._exclusive_fp = bool(own.get("filename"))
            getattr(real, own["_ending"])()
            del real.filename
            return real
        if not getattr(own.get("_stream"), "closed", False):
            recording.file.count_decode()
        if "_stream" in own:
            real.fp, real._exclusive_fp = self.fp, own["_stream"] is None
            if hasattr(real, "_fp"):  # A file of several images.
                real._fp = self.fp
            return real
        real.load()
        if recording.parent is not None:  # It was changed in place.
            real.im, real._size = recording.realise(real).im, recording.size
        return copy.deepcopy(real) if "_deep_copy" in own else real

    def close(self) -> None:
        _end(self, "close")

    def __exit__(self, *exception: object) -> None:
        _end(self, "__exit__")

    def verify(self) -> None:
        """Pillow has no checks for JPEG."""
        _end(self, "verify")

    def draft(
        self, mode: str | None, size: tuple[int, int] | None
    ) -> tuple[str, tuple[int, int, float, float]] | None:
        own = vars(self)
        if "_recording" in own and "_stream" not in own and "_ending" not in own:
            return None  # It is loaded.
        force(self, "PIL.Image.Image.draft or thumbnail")
        return self.draft(mode, size)

    def seek(self, frame: int) -> None:
        if frame != 0:
            force(self, "PIL.Image.Image.seek")
            self.seek(frame)


DeferredJpeg.__name__ = "JpegImageFile"
