"""The operations that the policies choose from. They take uint8 images and sequences."""

from typing import Any

import numpy as np

from torchdali._dali.graph.augmentation import Augmentation as _Augmentation


def shift_enhance_range(magnitude: Any) -> Any:
    """Turns a magnitude around zero into a factor around one."""
    return 1 + magnitude


def poster_mask_uint8(magnitude: Any) -> int:
    """The mask that keeps so many of the highest bits, and at least one."""
    return 256 - (256 >> int(np.clip(np.round(magnitude), 1, 8)))


shear_x = _Augmentation("shear_x", (0, 0.3), True)
shear_y = _Augmentation("shear_y", (0, 0.3), True)
translate_x = _Augmentation("translate_x", (0.0, 1.0), True)
translate_y = _Augmentation("translate_y", (0.0, 1.0), True)
translate_x_no_shape = _Augmentation("translate_x_no_shape", (0, 250), True, name="translate_x")
translate_y_no_shape = _Augmentation("translate_y_no_shape", (0, 250), True, name="translate_y")
rotate = _Augmentation("rotate", (0, 30), True)
brightness = _Augmentation("brightness", (0, 0.9), True, shift_enhance_range)
contrast = _Augmentation("contrast", (0, 0.9), True, shift_enhance_range)
color = _Augmentation("color", (0, 0.9), True, shift_enhance_range)
sharpness = _Augmentation("sharpness", (0, 0.9), True, shift_enhance_range)
posterize = _Augmentation("posterize", (0, 4), False, poster_mask_uint8)
solarize = _Augmentation("solarize", (256, 0))
solarize_add = _Augmentation("solarize_add", (0, 110))
invert = _Augmentation("invert")
equalize = _Augmentation("equalize")
auto_contrast = _Augmentation("auto_contrast")
identity = _Augmentation("identity")
