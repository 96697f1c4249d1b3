"""Pillow images whose pixels are yet to be made. One that needs them becomes a plain image.

Another thread may make an image real at any moment, and that changes its class. So these methods
reach their state through the instance's dictionary, and their helpers are plain functions.
"""

import abc
import copy
import io
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import IO, Any, SupportsIndex, TypeVar, cast, overload

from PIL import Image
from PIL.ImageFile import ImageFile

from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.pillow import colours, geometry
from torchdali._tracing.proxies import carried, keeping, lending
from torchdali._tracing.proxies.graphs import Graph
from torchdali._tracing.proxies.proxy_type import ProxyType
from torchdali._tracing.proxies.recording import Recording, Size
from torchdali._tracing.reasons import KEPT, KEPT_COMBINED, because_of, replaced, with_arguments
from torchdali._tracing.tracer import note_forcing, state

_Plain = Image.Image
_Key = TypeVar("_Key")
_Image = TypeVar("_Image")
_StandIn = TypeVar("_StandIn", bound="DeferredImage")
set_class = vars(object)["__class__"].__set__

# A stand-in's own entries in its dictionary. Only the first is always there.
#   _recording
#   _inherited_info  The `info` at its making; without it, that is the file's.
#   _header          Pillow's image of the file, not loaded.
#   _stream          Until an opened image is loaded: the caller's file object, or None for a path.
#   _handle          The file at that path, once code has asked for `fp`.
#   _ending          The method that made it unusable: "close" or, before loading, another.
#   _deep_copy       Set on a deep copy, which has lost most of the header's attributes.
OWN_ENTRIES = (
    "_recording",
    "_deep_copy",
    "_inherited_info",
    "_header",
    "_stream",
    "_handle",
    "_ending",
)
# Setting one of these changes what the pixels are.
STRUCTURE = {"im", "_im", "_size", "_mode", "palette", "tile", "decoderconfig", "fp", "__class__"}


def recording_of(image: object, method: str | None = None) -> Recording | None:
    """The image's recording, for a call that would load it, such as this method of Pillow's.

    None leaves the call to Pillow.
    """
    if not patching.may_record(method):
        return None
    if not isinstance(image, DeferredImage):
        tracer = state.tracer
        file = tracer and tracer.other_files.get(id(image))
        return file.recording_of(image, tracer) if tracer and file else None
    own = image.__dict__
    if "_ending" in own:
        return None
    if "_stream" in own:
        if getattr(own.get("_stream"), "closed", False):
            return None
        let_go_of_file(own)
        keeping.recent.append(weakref.ref(image))  # It may have been settled while it was unloaded.
    return own.get("_recording")


def let_go_of_file(own: dict[str, IO[bytes]]) -> None:
    own.pop("_stream", None)
    if (handle := own.pop("_handle", None)) is not None:
        handle.close()


def stand_in(kind: type[_StandIn], recording: Recording) -> _StandIn:
    image = object.__new__(kind)
    own = image.__dict__
    own["_recording"], own["_size"], own["_mode"] = recording, recording.size, recording.mode
    keeping.recent.append(weakref.ref(image))
    return image


def set_recording(image: Image.Image, recording: Recording) -> None:
    vars(image).update(_recording=recording, _size=recording.size)
    # It may have been settled as it was.
    keeping.recent.append(weakref.ref(cast("DeferredImage", image)))


def overwrite(image: Image.Image, before: Recording, after: Recording) -> bool:
    """Changes a stand-in in place. False if another thread has changed it first."""
    with before.file.lock:
        if is_unchanged := vars(image).get("_recording") is before:
            set_recording(image, after)
    return is_unchanged


@overload
def derive(source: object, recording: Recording, keeps_info: bool = True) -> "DeferredImage": ...
@overload
def derive(
    source: object, recording: Recording | None, keeps_info: bool = True
) -> "DeferredImage | None": ...
def derive(
    source: object, recording: Recording | None, keeps_info: bool = True
) -> "DeferredImage | None":
    """A stand-in for an image made from `source`, or None without a recording."""
    if recording is None:
        return None
    # This repeats `stand_in`, since it runs several times for each sample.
    image, theirs = object.__new__(DeferredImage), source.__dict__
    own = image.__dict__
    own["_recording"], own["_size"], own["_mode"] = recording, recording.size, recording.mode
    keeping.recent.append(weakref.ref(image))
    info = theirs.get("info", theirs.get("_inherited_info")) if keeps_info else {}
    if info is not None:
        own["_inherited_info"] = _copy_of(info) if info else {}
    return image


def _copy_of(info: dict[_Key, object]) -> dict[_Key, object]:
    if not hasattr(_Plain, "_copy_info"):  # Older versions share the lists.
        return dict(info)
    return {key: value.copy() if isinstance(value, list) else value for key, value in info.items()}


def become_real(image: Image.Image) -> None:
    """Does nothing to an image that is real already."""
    own = vars(image)
    if (recording := own.get("_recording")) is None:
        return
    with recording.file.lock:
        if "_recording" not in own:
            return
        real = image._make_real(recording)  # type: ignore[attr-defined]
        if "_recording" in own:
            for name, value in vars(real).items():
                own.setdefault(name, value)
            set_class(image, type(real))
            for name in OWN_ENTRIES:
                own.pop(name, None)


def _is_cheaper_real(recording: Recording) -> bool:
    """Its pixels take less memory than its file, or far less work than a decode for each use."""
    root, pixels = recording, math.prod(recording.size)
    while root.parent is not None:
        root = root.parent
    real_bytes = pixels * (1 if recording.mode == "L" else 4)
    return real_bytes < recording.file.size or 4 * pixels < math.prod(root.size)


def force(image: Image.Image, operation: str | None = None) -> None:
    """Makes the image real, and counts the call that needed that."""
    own = vars(image)
    if "_recording" in own and "_ending" not in own:
        if name := patching.replaced_in_pillow():
            with because_of(replaced(name)):
                note_forcing(operation)
        else:
            note_forcing(operation)
    become_real(image)


def lazily(image: _Image, name: str, find: Callable[[_Image], object]) -> object:
    """Finds an attribute of a stand-in, which stays one meanwhile."""
    own = vars(image)
    if (recording := own.get("_recording")) is not None:
        with recording.file.lock:
            if "_recording" in own:
                return find(image)
    return getattr(image, name)


class Lazy:
    """An attribute that is worked out on demand, unless the instance has its own."""

    def __init__(self, find: Callable[[Any], object]) -> None:
        self._find = find

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, image: object, owner: type | None = None) -> Any:
        return self if image is None else lazily(image, self._name, self._find)


class ImageProxyType(ProxyType, abc.ABCMeta):
    def __repr__(cls) -> str:
        return repr(cls._stands_in_for)


class _PixelAccess:
    """What load() returns, and nearly all callers drop."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image
        self._access: Any = None

    def _real(self) -> Any:
        if self._access is None:
            force(self._image)
            self._access = self._image.load()
        return self._access

    def __getitem__(self, xy: tuple[int, int]) -> object:
        return self._real()[xy]

    def __setitem__(self, xy: tuple[int, int], value: float | tuple[int, ...]) -> None:
        self._real()[xy] = value


class DeferredImage(Image.Image, metaclass=ImageProxyType):
    """Each method records its work or falls back on Pillow's, which comes to `im` for pixels."""

    _stands_in_for: type = Image.Image
    __class__ = Image.Image  # type: ignore[assignment]
    _recording: Recording

    become_real = become_real

    def _make_real(self, recording: Recording) -> Image.Image:
        """An image whose attributes fill in those that this one lacks."""
        own = vars(self)
        if "_ending" in own:
            real = Image.Image()
            real.info = self.info
            real.close()
        else:
            real = lending.over_lent_memory(self, recording) or recording.realise()
            real.info = own.get("_inherited_info", real.info)
        return real

    @Lazy
    def info(self) -> object:
        own = vars(self)
        inherited = own.get("_inherited_info")
        info = own["_recording"].file.open().info if inherited is None else inherited
        return own.setdefault("info", info)

    @property  # type: ignore[misc]
    def im(self) -> Any:
        force(self)
        self.load()
        return self.im

    def __setattr__(self, name: str, value: object) -> None:
        if name in STRUCTURE:
            force(self, "setting an image's attributes" if name != "im" else None)
        object.__setattr__(self, name, value)

    def settle(self) -> None:
        own = vars(self)
        if (recording := own.get("_recording")) is None:
            return
        file = recording.file
        if "_ending" in own:
            become_real(self)
        elif "_stream" in own:
            # Pillow's would hold only the open file. An archive's member keeps its bytes all the
            # same, as it may be waiting in a shuffle buffer.
            if (stream := own["_stream"]) is None:
                own.pop("_header", None)
                file.release()
            elif type(stream) is io.BufferedReader or getattr(stream, "closed", False):
                become_real(self)
        elif isinstance(recording, Graph) or _is_cheaper_real(recording):
            cause = KEPT_COMBINED if isinstance(recording, Graph) else KEPT
            carried.note_keeping(cause, recording.files())
            become_real(self)
        else:
            file.hold()
            file.kept_images.append(weakref.ref(self))

    def load(self) -> Any:
        if recording_of(self):
            return _PixelAccess(self)
        force(self)
        return self.load()

    def close(self) -> None:
        vars(self)["_ending"] = "close"

    def copy(self) -> Image.Image:
        return derive(self, recording_of(self, "copy")) or _Plain.copy(self)

    def __copy__(self) -> Image.Image:
        return derive(self, recording_of(self)) or _Plain.__copy__(self)

    def __deepcopy__(self, memo: dict[int, object]) -> Image.Image:
        """Like Pillow's, it has the class and the file's name, and no attributes of the user's."""
        kind, own = type(self), vars(self)
        if (recording := recording_of(self)) is None or not issubclass(kind, DeferredImage):
            force(self, "copy.deepcopy")
            return copy.deepcopy(self, memo)
        image = stand_in(kind, recording)
        vars(image)["_deep_copy"] = True
        if "filename" in own and "__getstate__" in vars(ImageFile):  # Older versions drop it.
            image.filename = own["filename"]
        if (info := own.get("info", own.get("_inherited_info"))) is not None:
            image.info = copy.deepcopy(info, memo)
        image._exif = None
        return image

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        force(self, "pickle")
        return self.__reduce_ex__(protocol)

    def __eq__(self, other: object) -> bool:
        for image in (self, other):
            if isinstance(image, DeferredImage):
                force(image, "comparing images")
        return self == other

    def convert(self, mode: str | None = None, *args: object, **kwargs: object) -> Image.Image:
        own = self.__dict__
        # Pillow converts a transparent colour too.
        plain = (
            not args
            and not kwargs
            and "transparency" not in (own.get("info") or own.get("_inherited_info") or ())
        )
        recording = recording_of(self, "convert") if plain else None
        if image := recording and derive(self, colours.convert(recording, mode)):
            return image
        options = [*("matrix", "dither", "palette", "colors")[: len(args)], *kwargs]
        cause = with_arguments("Image.convert", mode=repr(mode), **dict.fromkeys(options, ...))
        return _by_pillow(self, "convert", cause, mode, *args, **kwargs)

    def crop(self, box: Sequence[float] | None = None) -> Image.Image:
        recording = recording_of(self, "crop")
        image = recording and derive(
            self, carried.cropped(recording, box) or geometry.crop(recording, box)
        )
        return image or _by_pillow(self, "crop", "Image.crop with an empty or huge box", box)

    def resize(
        self,
        size: Iterable[SupportsIndex],
        resample: int | None = None,
        box: Sequence[float] | None = None,
        reducing_gap: float | None = None,
    ) -> Image.Image:
        if recording := recording_of(self, "resize"):
            recording = geometry.resize(recording, size, resample, box, reducing_gap)
        if image := derive(self, recording):
            return image
        cause = geometry.resize_cause(resample)
        return _by_pillow(self, "resize", cause, size, resample, box, reducing_gap)

    def transpose(self, method: Image.Transpose) -> Image.Image:
        recording = recording_of(self, "transpose")
        image = recording and derive(self, geometry.transpose(recording, method))
        return image or _by_pillow(self, "transpose", with_arguments("Image.transpose"), method)

    def transform(
        self,
        size: Size,
        method: object,
        data: Sequence[float] | None = None,
        resample: int = Image.Resampling.NEAREST,
        fill: int = 1,
        fillcolor: object = None,
    ) -> Image.Image:
        if recording := recording_of(self, "transform"):
            recording = geometry.transform(recording, size, method, data, resample, fillcolor)
        arguments = size, method, data, resample, fill, fillcolor
        return derive(self, recording) or _by_pillow(
            self, "transform", geometry.transform_cause(method), *arguments
        )

    def filter(self, filter: object) -> Image.Image:
        recording = recording_of(self, "filter")
        image = recording and derive(self, colours.filter(recording, filter))
        return image or _by_pillow(self, "filter", colours.filter_cause(filter), filter)

    def point(self, lut: Any, mode: str | None = None) -> Image.Image:
        plain = not isinstance(lut, Image.ImagePointHandler) and mode in (None, self._mode)
        if recording := recording_of(self, "point") if plain else None:
            # Now: by the time of a replay, the callable may give other values.
            lut = (
                [lut(level) for level in range(256)] * len(self._mode) if callable(lut) else [*lut]
            )
            if image := derive(self, colours.point(recording, lut)):
                return image
        return _by_pillow(self, "point", with_arguments("Image.point", mode=mode), lut, mode)


def _by_pillow(
    image: Image.Image, method: str, cause: str, *args: object, **kwargs: object
) -> Image.Image:
    if not patching.may_record(method):
        cause = replaced(patching.replaced_in_pillow() or f"PIL.Image.Image.{method}")
    with because_of(cause):
        result: Image.Image = getattr(_Plain, method)(image, *args, **kwargs)
    return result


# What this version's __init__ would set.
for _name, _value in vars(Image.Image()).items():
    if _name not in vars(DeferredImage):
        setattr(DeferredImage, _name, _value)
DeferredImage.__name__ = "Image"
patching.stand_ins_for_methods.update(
    (name, getattr(DeferredImage, name))
    for name in ("copy", "convert", "crop", "resize", "transpose", "transform", "filter", "point")
)
