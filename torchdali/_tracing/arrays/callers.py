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
# These only give their callers the array of an image that Pillow has opened.
_READERS = (
    ("imageio.plugins.pillow", "_apply_transforms"),
    ("imageio.v3", "imread"),
    ("matplotlib.image", "pil_to_array"),
    ("skimage.io._plugins.imageio_plugin", "imread"),
)
# Called, they convert an image. For any other use they must be the classes themselves.
_SCALAR_TYPES = "uint8", "float32"
_MOST_REMEMBERED = 4096

# By the id of a code object, which the entry keeps alive. The attributes are by offset.
_attributes: dict[int, tuple[types.CodeType, dict[int, str]]] = {}


def needs_real_arrays(module: str) -> bool:
    return module.partition(".")[0] in _NEED_REAL_ARRAYS


def _attributes_read_by(frame: types.FrameType) -> dict[int, str]:
    module = str(frame.f_globals.get("__name__"))
    if needs_real_arrays(module) and (module, frame.f_code.co_name) not in _READERS:
        return {}
    instructions = [
        each for each in dis.get_instructions(frame.f_code) if each.opname != "EXTENDED_ARG"
    ]
    # A frame may point into the caches that follow an instruction.
    return {
        offset: each.argval
        for each, following in itertools.pairwise(instructions)
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD")
        and (each.argval not in _SCALAR_TYPES or _is_called(each, instructions))
        for offset in range(each.offset, following.offset, 2)
    }


def _is_called(attribute: dis.Instruction, instructions: list[dis.Instruction]) -> bool:
    """Whether the shortest longer expression that starts with the attribute is a call."""
    if attribute.opname == "LOAD_METHOD":
        return True
    if (span := _span_of(attribute)) is None:
        return False
    spans = ((_span_of(each), each.opname) for each in instructions)
    longer = [(each, name) for each, name in spans if each and each[:2] == span[:2] and each > span]
    return bool(longer) and min(longer)[1] == "CALL"


def _span_of(instruction: dis.Instruction) -> tuple[int, ...] | None:
    """The line and column of its start and of its end, which Python knows from 3.11 on."""
    line, end_line, column, end_column = getattr(instruction, "positions", None) or (None,) * 4
    span = line, column, end_line, end_column
    return None if None in span else span  # type: ignore[return-value]


def hooked_attribute(
    members: dict[str, object], name: str, function: object, hook: Callable[..., object]
) -> property:
    """A property that hooks one of a module's functions, to be put on the module's class.

    What the user sets on the module still takes effect.
    """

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
