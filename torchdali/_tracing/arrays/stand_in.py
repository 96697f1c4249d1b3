"""Arrays whose values are yet to be made.

The class is no subclass of ndarray, because compiled code would read a subclass's empty memory.
Such code either asks this one for its values or refuses it. So a stand-in cannot turn into a real
array: once it has its values, it passes every call on to one.
"""

import operator
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar

import numpy as np
import torch
from numpy.typing import DTypeLike

from torchdali._compat import torch_names
from torchdali._compat.modes import default_modes
from torchdali._tracing.arrays import ghosts
from torchdali._tracing.arrays.ghosts import NUMPY_TYPES
from torchdali._tracing.proxies import keeping, lending
from torchdali._tracing.proxies.carried import note_keeping
from torchdali._tracing.proxies.files import File, has_spare_descriptors
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.cells import Cell, lock
from torchdali._tracing.proxies.memory.values import Part, Picture
from torchdali._tracing.proxies.memory.windows import Window
from torchdali._tracing.proxies.proxy_type import ProxyType
from torchdali._tracing.reasons import KEPT_ARRAY, MADE_REAL
from torchdali._tracing.tracer import note_forcing, state

if TYPE_CHECKING:
    from torchdali._tracing.arrays.images import Images

# It gets the library's function and then the caller's arguments, which may be anything. It returns
# NotImplemented for a call that needs real values.
Recorder = Callable[..., object]
_AnyRecorder = TypeVar("_AnyRecorder", bound=Recorder)

_NUMBERS = frozenset([int, float])
_GET = np.ndarray.__getitem__
_recorders: dict[object, Recorder] = {}  # By numpy's function or method.
_made: list["weakref.ref[DeferredArray]"] = []  # Since the last look.
_older: list["weakref.ref[DeferredArray]"] = []


def handles(*functions: object) -> Callable[[_AnyRecorder], _AnyRecorder]:
    """Registers a recorder for methods of ndarray, or for numpy's functions that dispatch.

    `np.ufunc` stands for all ufuncs.
    """

    def register(recorder: _AnyRecorder) -> _AnyRecorder:
        _recorders.update(dict.fromkeys(functions, recorder))
        return recorder

    return register


def _callers_instruction() -> tuple[CodeType, int]:
    frame = sys._getframe(2)
    return frame.f_code, frame.f_lasti


class DeferredArray(metaclass=ProxyType):
    """The methods and attributes that are not here are added below, from ndarray's."""

    __slots__ = (
        *("__weakref__", "_base", "_cell", "_ghost", "_images", "_is_real"),
        *("_measured_at", "_window"),
    )
    _stands_in_for = np.ndarray
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 0.0

    _cell: Cell
    _ghost: Array  # The real array, once there is one.
    _is_real: bool
    _base: object
    _measured_at: tuple[CodeType, int]  # The last instruction that asked for its length.
    _window: Window | None  # Worked out on demand.
    _images: "Images | None"  # As last read.

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """For `type(array)(shape)`."""
        return np.ndarray(*args, **kwargs)

    def _set_shape(self, shape: tuple[int, ...]) -> None:
        self._ghost.shape, self._window, self._images = shape, None, None

    def _set_dtype(self, dtype: np.dtype[np.generic]) -> None:
        setattr(real_of(self, "setting an array's dtype"), "dtype", dtype)  # noqa: B010

    if TYPE_CHECKING:
        shape: tuple[int, ...]
        dtype: np.dtype[np.generic]
        ndim: int
    else:  # These are read so often that a method would show.
        __class__ = np.ndarray
        shape = property(operator.attrgetter("_ghost.shape"), _set_shape)
        dtype = property(operator.attrgetter("_ghost.dtype"), _set_dtype)

    @property
    def flags(self) -> ghosts.Flags:
        return ghosts.Flags(self._ghost, owns_memory=self._base is None)

    @property
    def base(self) -> object:
        return self._base

    @property
    def T(self) -> object:
        return self.transpose()

    def setflags(self, *args: bool | None, **kwargs: bool | None) -> None:
        self._ghost.setflags(*args, **kwargs)

    def __len__(self) -> int:
        self._measured_at = _callers_instruction()
        return len(self._ghost)

    def __iter__(self) -> Iterator[object]:
        """Only images and planes are worth deferring, and not the rows of one."""
        if self.ndim > 3 or (self.ndim == 3 and len(self) <= 3):
            return (self[index] for index in range(len(self)))
        return iter(real_of(self, "numpy's __iter__"))

    @property
    def __array_interface__(self) -> object:
        return real_of(self, MADE_REAL).__array_interface__

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        real = real_of(self, MADE_REAL)
        return real.astype(real.dtype if dtype is None else dtype, copy=bool(copy))

    def __array_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: tuple[object, ...],
        kwargs: dict[str, object],
    ) -> object:
        result = record(_recorders.get(function), function, args, kwargs)
        if result is not NotImplemented:
            return result
        name = f"numpy.{function.__name__}"
        if holds_stand_in(args, kwargs):
            return call_for_real(function, args, kwargs, name)
        # It is in a container that is unknown here, so calling the function would lead back.
        return real_of(self, name).__array_function__(function, (np.ndarray,), args, kwargs)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: object, **kwargs: object
    ) -> object:
        if method == "__call__":
            result = record(_recorders.get(np.ufunc), ufunc, args, kwargs)
            if result is not NotImplemented:
                return result
        return call_for_real(getattr(ufunc, method), args, kwargs, f"numpy.{ufunc.__name__}")

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        return real_of(self, "pickle").__reduce_ex__(protocol)

    def __buffer__(self, flags: int) -> memoryview:
        """Python 3.12 and later ask for this."""
        return real_of(self, MADE_REAL).data

    def __bytes__(self) -> bytes:
        return bytes(real_of(self, "bytes"))

    def become_real(self) -> None:
        real_of(self)

    def settle(self) -> None:
        """Limits the memory of one that has outlived its batch. It may hold its file."""
        if isinstance(value := self._cell.value, torch.Tensor):
            return
        files = value.files()
        is_larger = sum(file.size for file in files) > value.numel * self.dtype.itemsize
        if len(files) > 1 or (is_larger and not all(map(_release_if_piece, files))):
            note_keeping(KEPT_ARRAY, files)
            real_of(self)
        for file in () if self._is_real else files:
            if not is_larger:
                file.hold()
            file.kept_images.append(weakref.ref(self))

    def __getitem__(self, key: object) -> Any:
        item = record(_recorders.get(_GET), _GET, (self, key), {})
        if item is NotImplemented:
            item = call_for_real(_GET, (self, key), {}, "numpy's __getitem__")
        # numpy's shuffles swap the items of anything but a real array, so views would repeat rows.
        # They cannot be hooked, but they show as one compiled call that measures and then indexes.
        if type(key) is int and isinstance(item, np.ndarray):
            is_shuffle = getattr(self, "_measured_at", None) == _callers_instruction()
            return item.copy() if is_shuffle else item
        return item

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setitem__(self, key: object, value: object) -> None: ...


def _release_if_piece(file: File) -> bool:
    return file.is_piece and has_spare_descriptors() and file.release()


def _method(name: str, function: Callable[..., object]) -> Callable[..., object]:
    def method(*args: object, **kwargs: object) -> object:
        result = record(_recorders.get(function), function, args, kwargs)
        if result is NotImplemented:
            return call_for_real(function, args, kwargs, f"numpy's {name}")
        return result

    method.__name__ = name
    return method


def _attribute(name: str) -> property:
    if name in ("ndim", "size", "strides", "itemsize", "nbytes", "device"):
        return property(operator.attrgetter(f"_ghost.{name}"))
    return property(
        lambda array: getattr(real_of(array, f"numpy's {name}"), name),
        lambda array, value: setattr(real_of(array, f"numpy's {name}"), name, value),
    )


# These concern only real arrays.
_LEFT_OUT = "__array_struct__", "__array_finalize__", "__class_getitem__", "__release_buffer__"
for _name, _member in vars(np.ndarray).items():
    if _name not in vars(DeferredArray) and _name not in (*_LEFT_OUT, "__getattribute__"):
        setattr(
            DeferredArray,
            _name,
            _method(_name, _member) if callable(_member) else _attribute(_name),
        )
DeferredArray.__name__, DeferredArray.__module__ = "ndarray", "numpy"


def stand_in(cell: Cell, ghost: Array, window: Window | None, base: object) -> DeferredArray:
    array = object.__new__(DeferredArray)
    array._cell, array._ghost, array._window, array._base = cell, ghost, window, base
    array._is_real, array._images = False, None
    _made.append(weakref.ref(array))
    return array


def new_array(cell: Cell, window: Window, base: object = None) -> DeferredArray:
    value = cell.value
    numel = value.numel() if isinstance(value, torch.Tensor) else value.numel
    ghost = ghosts.ghost_of(window, NUMPY_TYPES[value.dtype], numel)
    return stand_in(cell, ghost, window, base)


def view_like(array: DeferredArray, ghost: object) -> object:
    """The stand-in for what a call has made of the array's ghost, if that is a view."""
    if ghost is array._ghost:
        return array
    if not ghosts.is_view(ghost, array._ghost):
        return NotImplemented
    return stand_in(array._cell, ghost, None, array if array._base is None else array._base)


def is_deferred(item: object) -> bool:
    return type(item) is DeferredArray and type(item._cell.value) is not torch.Tensor


def window_of(array: DeferredArray) -> Window:
    if (window := array._window) is None:
        window = array._window = ghosts.window_of(array._ghost)
    return window


def part_of(array: DeferredArray) -> Part:
    """The value and the window of an array that is still deferred."""
    value = array._cell.value
    assert not isinstance(value, torch.Tensor)
    return Part(value, window_of(array))


def files_of(array: DeferredArray) -> set[File]:
    value = array._cell.value
    return set() if isinstance(value, torch.Tensor) else value.files()


def shows_files(array: DeferredArray) -> bool:
    """Whether it still depends on a file. A canvas does not, nor one that has its values."""
    return bool(files_of(array))


def latest(count: int) -> list[DeferredArray]:
    """The batch's last few stand-ins, without those that have died."""
    return [array for reference in _made[-count:] if (array := reference()) is not None]


def living() -> list[DeferredArray]:
    """The stand-ins of this process, with or without their values."""
    with lock:
        count = len(_made)
        new = [reference for reference in _made[:count] if reference() is not None]
        del _made[:count]
        # Only those that are still alive may have been kept.
        keeping.recent.extend(new)  # type: ignore[arg-type]
        arrays = [array for reference in (*_older, *new) if (array := reference()) is not None]
        _older[:] = map(weakref.ref, arrays)
    return arrays


def real_of(array: DeferredArray, operation: str | None = None) -> Array:
    """The real array, which is made now if need be.

    `operation` is the call to report, unless the array is a canvas that shows no file.
    """
    if not array._is_real:
        cell, ghost = array._cell, array._ghost
        if operation is not None and shows_files(array):
            note_forcing(operation)
        _fill_if_blank(cell)
        memory = cell.realise().numpy()
        with lock:
            if not array._is_real:
                real = ghosts.laid_over(memory, window_of(array), ghost.dtype)
                real.flags.writeable = ghost.flags.writeable
                array._ghost, array._is_real, array._images = real, True, None
        lending.recall(cell)
    return array._ghost


def _fill_if_blank(cell: Cell) -> None:
    """A replay by Pillow would cost many times what numpy's own call does."""
    with lock, default_modes():
        value = cell.value
        if type(value) is Picture and (colour := pictures.colour_of(value)) is not None:
            levels = colour.numpy().ravel()
            if len(set(levels.tolist())) == 1:
                cell.value = torch_names.from_numpy(np.full(value.numel, levels[0]))


def record(
    recorder: Recorder | None,
    function: object,
    args: tuple[object, ...],
    kwargs: Mapping[str, object],
) -> object:
    if recorder is None or state.tracer is None:
        return NotImplemented
    try:
        return recorder(function, *args, **kwargs)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise
        return NotImplemented  # The arguments do not fit the recorder's parameters.


def _holds(items: Iterable[object]) -> bool:
    for item in items:
        if type(item) is DeferredArray:
            return True
        if type(item) is list or type(item) is tuple:
            # Long lists of numbers are not worth a search.
            inner = () if not item or type(item[0]) in _NUMBERS else item
            if inner and _holds(inner):
                return True
    return False


def holds_stand_in(args: Iterable[object], kwargs: Mapping[str, object]) -> bool:
    """Whether a stand-in is among the arguments, or in their lists and tuples."""
    return _holds(args) or (bool(kwargs) and _holds(kwargs.values()))


def call_for_real(
    function: Callable[..., object], args: Iterable[object], kwargs: Mapping[str, object], name: str
) -> object:
    def real(item: object) -> object:
        if type(item) is DeferredArray:
            return real_of(item, name)
        if (type(item) is list or type(item) is tuple) and _holds(item):
            return type(item)(map(real, item))
        return item

    return function(*map(real, args), **{key: real(value) for key, value in kwargs.items()})
