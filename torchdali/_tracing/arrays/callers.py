"""Tells the Python code that may get a stand-in from numpy's functions from code that may not.

Compiled code looks those functions up by name as well, and takes their results for real arrays
without a check. It has no frame, but its caller's frame is then not reading that attribute.
"""

import dis
import itertools
import sys
import types
from collections.abc import Callable

# These pass arrays on to compiled code of their own.
_NEED_REAL_ARRAYS = frozenset(
    """torchdali numpy PIL cv2 scipy skimage sklearn numba pandas matplotlib pycocotools h5py zarr
    pyarrow imageio tifffile pywt shapely mahotas SimpleITK jax tensorflow onnxruntime av imgaug
    imagecodecs wand""".split()  # noqa: SIM905
)
_MOST_REMEMBERED = 4096

# By the id of a code object, which the entry keeps alive. The attributes are by offset.
_attributes: dict[int, tuple[types.CodeType, dict[int, str]]] = {}


def _attributes_read_by(frame: types.FrameType) -> dict[int, str]:
    if str(frame.f_globals.get("__name__")).partition(".")[0] in _NEED_REAL_ARRAYS:
        return {}
    instructions = [
        each for each in dis.get_instructions(frame.f_code) if each.opname != "EXTENDED_ARG"
    ]
    # A frame may point into the caches that follow an instruction.
    return {
        offset: each.argval
        for each, following in itertools.pairwise(instructions)
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD")
        for offset in range(each.offset, following.offset, 2)
    }


def hooked_attribute(
    members: dict[str, object], name: str, function: object, hook: Callable[..., object]
) -> property:
    """For the class of a module with these members. What the user sets there takes effect."""

    def get(module: object) -> object:
        if name not in members:
            raise AttributeError(name)
        if (member := members[name]) is not function:
            return member
        frame = sys._getframe(1)
        if (known := _attributes.get(id(code := frame.f_code))) is None:
            if len(_attributes) > _MOST_REMEMBERED:
                _attributes.clear()
            known = _attributes[id(code)] = code, _attributes_read_by(frame)
        return hook if known[1].get(frame.f_lasti) == name else function

    def set(module: object, value: object) -> None:
        members[name] = function if value is hook else value

    def delete(module: object) -> None:
        del members[name]

    return property(get, set, delete)
