"""A module for each family of operators. Importing the package declares them all."""

from torchdali._operators import (
    arithmetic,
    augmenting,
    blur,
    colour,
    creation,
    cropping,
    decoders,
    external,
    functions,
    indexing,
    matrices,
    normalizing,
    padding,
    randomness,
    readers,
    reductions,
    resizing,
    shaping,
    warping,
)

FAMILIES = {
    "Readers": readers,
    "Your own data": external,
    "Decoders": decoders,
    "Resizing": resizing,
    "Cropping and flipping": cropping,
    "Padding and erasing": padding,
    "Warping": warping,
    "Affine matrices": matrices,
    "Colour": colour,
    "Blur": blur,
    "Normalizing": normalizing,
    "Types and shapes": shaping,
    "Constants": creation,
    "Reductions": reductions,
    "Random numbers and noise": randomness,
    "Python": functions,
}
_WITHOUT_PUBLIC_NAMES = arithmetic, augmenting, indexing
