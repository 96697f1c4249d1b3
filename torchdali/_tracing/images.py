"""Pillow images whose pixels are yet to be made. One that needs them becomes a plain image."""

import abc
import functools
from typing import Any

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from torchdali._tracing import colours, geometry
from torchdali._tracing.disguise import Disguise
from torchdali._tracing.reasons import because_of, with_arguments
from torchdali._tracing.recording import Recording
from torchdali._tracing.tracer import note_forcing

_Plain: Any = Image.Image


class _ImageDisguise(Disguise, abc.ABCMeta):
    pass


class _PixelAccess:
    """What load() returns, and nearly all callers drop."""

    def __init__(self, image: "DeferredImage") -> None:
        self._image = image

    def _real(self) -> Any:
        self._image.im  # noqa: B018
        return self._image.load()

    def __getitem__(self, xy: Any) -> Any:
        return self._real()[xy]

    def __setitem__(self, xy: Any, value: Any) -> None:
        self._real()[xy] = value


class DeferredImage(Image.Image, metaclass=_ImageDisguise):
    """Each method records its work or falls back on Pillow's, which comes to `im` for pixels."""

    _stands_in_for: type = Image.Image
    _recording: Recording
    _inherited_info: dict[Any, Any] | None = None  # None stands for the file's.
    _im = _exif = palette = None
    _readonly = 0

    @classmethod
    def of(cls, recording: Recording) -> Any:
        image = object.__new__(cls)
        image._recording, image._size, image._mode = recording, recording.size, recording.mode
        return image

    def derive(self, recording: Recording | None, keeps_info: bool = True) -> Any:
        if recording is None:
            return None
        image = DeferredImage.of(recording)
        info = self.__dict__.get("info", self._inherited_info) if keeps_info else {}
        if info is not None:
            image._inherited_info = dict(info)
        return image

    @functools.cached_property
    def info(self) -> dict[Any, Any]:  # type: ignore[override]
        inherited = self._inherited_info
        return self._recording.file.open().info if inherited is None else dict(inherited)

    @property
    def im(self) -> Any:
        note_forcing()
        self.become_real()
        self.load()
        return self.im

    @im.setter
    def im(self, pixels: Any) -> None:
        self.im  # noqa: B018
        self.im = pixels

    def become_real(self) -> None:
        real = self._recording.realise()
        if self._inherited_info is not None:
            real.info = dict(self._inherited_info)
        self._become(real)

    def _become(self, real: Image.Image) -> None:
        own = vars(self)
        for name in ("_recording", "_inherited_info", "_loaded", "_header"):
            own.pop(name, None)
        own.update(vars(real) | own)
        self.__class__ = type(real)  # type: ignore[assignment]

    def load(self) -> Any:
        self._loaded = True
        return _PixelAccess(self)

    def copy(self) -> Any:
        return self.derive(self._recording)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __reduce_ex__(self, protocol: Any) -> Any:
        note_forcing("pickle")
        self.become_real()
        return self.__reduce_ex__(protocol)

    def __eq__(self, other: object) -> bool:
        for image in (self, other):
            if isinstance(image, DeferredImage):
                note_forcing("comparing images")
                image.become_real()
        return self == other

    def close(self) -> None:
        pass

    def convert(self, mode: Any = None, *args: Any, **kwargs: Any) -> Any:
        plain = not args and not kwargs
        recorded = plain and self.derive(colours.convert(self._recording, mode))
        if recorded:
            return recorded
        options = dict.fromkeys(
            [*("matrix", "dither", "palette", "colors")[: len(args)], *kwargs], ...
        )
        with because_of(with_arguments("Image.convert", mode=repr(mode), **options)):
            return _Plain.convert(self, mode, *args, **kwargs)

    def crop(self, box: Any = None) -> Any:
        return self.derive(geometry.crop(self._recording, box)) or _Plain.crop(self, box)

    def resize(
        self, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
    ) -> Any:
        whole = reducing_gap is None and (box is None or tuple(box) == (0, 0, *self._size))
        recorded = whole and self.derive(geometry.resize(self._recording, size, resample))
        if recorded:
            return recorded
        with because_of(geometry.resize_cause(self._size, resample, box, reducing_gap)):
            return _Plain.resize(self, size, resample, box, reducing_gap)

    def transpose(self, method: Any) -> Any:
        recording = geometry.transpose(self._recording, method)
        return self.derive(recording) or _Plain.transpose(self, method)

    def transform(
        self,
        size: Any,
        method: Any,
        data: Any = None,
        resample: Any = Image.Resampling.NEAREST,
        fill: Any = 1,
        fillcolor: Any = None,
    ) -> Any:
        recording = geometry.transform(self._recording, size, method, data, resample, fillcolor)
        recorded = self.derive(recording)
        if recorded:
            return recorded
        with because_of(geometry.transform_cause(method)):
            return _Plain.transform(self, size, method, data, resample, fill, fillcolor)

    def filter(self, filter: Any) -> Any:
        if recorded := self.derive(colours.filter(self._recording, filter)):
            return recorded
        with because_of(colours.filter_cause(filter)):
            return _Plain.filter(self, filter)

    def point(self, lut: Any, mode: Any = None) -> Any:
        if isinstance(lut, Image.ImagePointHandler) or mode not in (None, self._mode):
            return _Plain.point(self, lut, mode)
        # Now: by the time of a replay, the callable may give other values.
        values = [lut(level) for level in range(256)] * len(self._mode) if callable(lut) else [*lut]
        return self.derive(colours.point(self._recording, values)) or _Plain.point(self, values)


class DeferredJpeg(DeferredImage, JpegImageFile):
    """What Image.open gives. Pillow parses the header only for code that asks about it."""

    _stands_in_for = JpegImageFile
    _loaded = False

    @functools.cached_property
    def _header(self) -> Any:
        return self._recording.file.open()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_recording", "_header", "tag_v2"):
            raise AttributeError(name)
        return getattr(self._header, name)

    @functools.cached_property
    def format(self) -> Any:  # type: ignore[override]
        return self._header.format

    def become_real(self) -> None:
        recording, loaded = self._recording, self._loaded
        recording.file.count_decode()
        if recording.parent is not None:  # It was turned upright in place.
            self._header.load()
            self._header.im = recording.realise().im
        self._become(self._header)
        if loaded:
            self.load()

    def __exit__(self, *exception: object) -> None:
        pass

    def verify(self) -> None:
        pass  # Pillow has no checks for JPEG.

    def draft(self, mode: Any, size: Any) -> Any:
        if self._loaded:
            return None
        note_forcing("PIL.Image.Image.draft or thumbnail")
        self.become_real()
        return self.draft(mode, size)

    def seek(self, frame: int) -> None:
        if frame != 0:
            note_forcing("PIL.Image.Image.seek")
            self.become_real()
            self.seek(frame)
