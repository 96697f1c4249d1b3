"""A module for each family of operators. Importing the package declares them all."""

from torchdali._dali.ops import conditions, external, functions
from torchdali._dali.ops.audio import spectra, waveforms
from torchdali._dali.ops.boxes import coordinates, labelled, matrices
from torchdali._dali.ops.image import (
    augmenting,
    blur,
    colour,
    cropping,
    decoders,
    normalizing,
    padding,
    resizing,
    segmentation,
    warping,
)
from torchdali._dali.ops.readers import array_reader, coco, file_reader, records
from torchdali._dali.ops.tensor import (
    arithmetic,
    creation,
    randomness,
    reductions,
    shaping,
    subscripts,
)

FAMILIES = {
    "Readers": file_reader,
    "Readers of records": records,
    "COCO": coco,
    "Arrays": array_reader,
    "Your own data": external,
    "Decoders": decoders,
    "Resizing": resizing,
    "Cropping and flipping": cropping,
    "Segmentation": segmentation,
    "Padding and erasing": padding,
    "Warping": warping,
    "Affine matrices": matrices,
    "Points and box flips": coordinates,
    "Labelled boxes": labelled,
    "Colour": colour,
    "Blur": blur,
    "Normalizing": normalizing,
    "Audio": waveforms,
    "Spectra": spectra,
    "Types and shapes": shaping,
    "Constants": creation,
    "Reductions": reductions,
    "Random numbers and noise": randomness,
    "Python": functions,
}
_WITHOUT_PUBLIC_NAMES = arithmetic, augmenting, conditions, subscripts
