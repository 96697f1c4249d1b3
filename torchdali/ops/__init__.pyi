# Written by tools/write_stubs.py. Edit the source, and run that.

from collections import abc
from os import PathLike
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

import torchdali.ops
import torchdali.ops.decoders
import torchdali.ops.random
import torchdali.ops.readers
import torchdali.ops.transforms
from torchdali._dali.graph.composing import Compose as Compose
from torchdali.data_node import DataNode
from torchdali.ops import decoders as decoders
from torchdali.ops import experimental as experimental
from torchdali.ops import io as io
from torchdali.ops import noise as noise
from torchdali.ops import random as random
from torchdali.ops import readers as readers
from torchdali.ops import reductions as reductions
from torchdali.ops import segmentation as segmentation
from torchdali.ops import transforms as transforms
from torchdali.types import DALIDataType, DALIImageType, DALIInterpType, ScalarConstant

_Input: TypeAlias = (
    DataNode | abc.Sequence[Any] | NDArray[Any] | torch.Tensor | ScalarConstant | float
)
_Int: TypeAlias = int | np.integer[Any] | ScalarConstant
_Float: TypeAlias = float | np.number[Any] | ScalarConstant
_Ints: TypeAlias = _Int | abc.Sequence[_Int] | NDArray[Any] | torch.Tensor
_Floats: TypeAlias = _Float | abc.Sequence[_Floats] | NDArray[Any] | torch.Tensor
_Text: TypeAlias = str | PathLike[str]
_DType: TypeAlias = DALIDataType | torch.dtype | DTypeLike

class ExternalSource:
    """Batches from a callable or an iterable `source`, or else from `Pipeline.feed_input`.

    With `parallel`, the class under `ops` has `batch=False` as its default.

    Unlike DALI: Data is always copied, on `cuda_stream` or else torch's current stream.
    """

    device: str
    def __init__(
        self,
        source: Any = None,
        num_outputs: _Int | None = None,
        *,
        cycle: Any = None,
        layout: _Text | abc.Sequence[_Text] | None = None,
        dtype: _DType | abc.Sequence[_DType] | None = None,
        ndim: _Ints | None = None,
        batch: bool | None = True,
        batch_info: bool | None = False,
        parallel: bool | None = False,
        prefetch_queue_depth: _Int | None = 1,
        repeat_last: bool | None = False,
        cuda_stream: Any = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        no_copy: Any = None,
        use_copy_kernel: Any = None,
        blocking: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(self, *, name: str | None = None, **arguments: Any) -> DataNode | Any: ...

class PythonFunction:
    """Calls a function on each sample, or on lists of them: numpy arrays, or on a GPU CuPy's."""

    device: str
    def __init__(
        self,
        function: Any = ...,
        num_outputs: _Int | None = 1,
        *,
        batch_processing: bool | None = False,
        output_layouts: _Text | abc.Sequence[_Text] | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, *inputs: _Input, name: str | None = None, **arguments: Any
    ) -> DataNode | Any: ...

class TorchPythonFunction:
    """The same with torch tensors. It is also in `plugin.pytorch.fn`."""

    device: str
    def __init__(
        self,
        function: Any = ...,
        num_outputs: _Int | None = 1,
        *,
        batch_processing: bool | None = False,
        output_layouts: _Text | abc.Sequence[_Text] | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, *inputs: _Input, name: str | None = None, **arguments: Any
    ) -> DataNode | Any: ...

class DLTensorPythonFunction:
    """The same with DLPack capsules. With `synchronize_stream`, any stream may read them.

    Unlike DALI: On the GPU, its stream is torch's current one while the function runs.
    """

    device: str
    def __init__(
        self,
        function: Any = ...,
        num_outputs: _Int | None = 1,
        *,
        batch_processing: bool | None = True,
        output_layouts: _Text | abc.Sequence[_Text] | None = None,
        synchronize_stream: bool | None = True,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, *inputs: _Input, name: str | None = None, **arguments: Any
    ) -> DataNode | Any: ...

class Spectrogram:
    """The magnitudes of a short-time Fourier transform of one channel, to the given power."""

    device: str
    def __init__(
        self,
        *,
        nfft: _Int | None = None,
        window_length: _Int | None = 512,
        window_step: _Int | None = 256,
        window_fn: _Floats | None = None,
        power: _Int | None = 2,
        center_windows: bool | None = True,
        reflect_padding: bool | None = True,
        layout: Literal["ft", "tf"] | str | None = "ft",
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class PowerSpectrum:
    """The magnitudes of the Fourier transform along an axis, to the given power.

    Unlike DALI: It also runs on the GPU.
    """

    device: str
    def __init__(
        self,
        *,
        nfft: _Int | None = None,
        axis: _Int | None = -1,
        power: _Int | None = 2,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class MelFilterBank:
    """Sums the frequency axis ('f', or else the last but one) into triangular mel bands."""

    device: str
    def __init__(
        self,
        *,
        nfilter: _Int | None = 128,
        sample_rate: _Float | None = 44100.0,
        freq_low: _Float | None = 0.0,
        freq_high: _Float | None = 0.0,
        mel_formula: Literal["slaney", "htk"] | str | None = "slaney",
        normalize: bool | None = True,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class ToDecibels:
    """Gives multiplier * log10(x / reference), and at least `cutoff_db`.

    The reference is by default each sample's greatest value.
    """

    device: str
    def __init__(
        self,
        *,
        multiplier: _Float | None = 10.0,
        reference: _Float | None = None,
        cutoff_db: _Float | None = -200.0,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class MFCC:
    """The first coefficients of a cosine transform along an axis of mel bands in decibels."""

    device: str
    def __init__(
        self,
        *,
        n_mfcc: _Int | None = 20,
        axis: _Int | None = 0,
        dct_type: _Int | None = 2,
        normalize: bool | None = False,
        lifter: _Float | None = 0.0,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

AudioDecoder = torchdali.ops.decoders.Audio

class AudioResample:
    """Resamples [frames] or [frames, channels] with a windowed sinc. Types span full scale."""

    device: str
    def __init__(
        self,
        *,
        in_rate: _Float | DataNode | None = None,
        out_rate: _Float | DataNode | None = None,
        scale: _Float | DataNode | None = None,
        out_length: _Int | DataNode | None = None,
        quality: _Float | None = 50.0,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        in_rate: _Float | DataNode | None = None,
        out_rate: _Float | DataNode | None = None,
        scale: _Float | DataNode | None = None,
        out_length: _Int | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class NonsilentRegion:
    """The start and the length of what lies between the leading and the trailing silence."""

    device: str
    def __init__(
        self,
        *,
        cutoff_db: _Float | None = -60.0,
        reference_power: _Float | None = None,
        window_length: _Int | None = 2048,
        reset_interval: _Int | None = 8192,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> list[DataNode]: ...

class PreemphasisFilter:
    """Gives x[t] - preemph_coeff * x[t - 1]. `border` says what comes before the first element."""

    device: str
    def __init__(
        self,
        *,
        preemph_coeff: _Float | DataNode | None = 0.97,
        border: Literal["zero", "clamp", "reflect"] | str | None = "clamp",
        dtype: _DType | None = DALIDataType.FLOAT,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        preemph_coeff: _Float | DataNode | None = 0.97,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class RandomBBoxCrop:
    """Draws a window that overlaps the boxes by one of `thresholds`, and keeps at least one.

    Gives its anchor and shape, for `slice`; the boxes that stay, relative to it; their labels; and
    their indices. The window is in pixels with `crop_shape`, which always crops, and else relative.

    Unlike DALI: Where DALI would search for ever, it raises an error after 2²⁰ attempts. If
    none of `total_num_attempts` has a valid aspect ratio, it gives the whole image, not an
    empty window. With `device="gpu"` it still searches on the host.
    """

    device: str
    def __init__(
        self,
        *,
        thresholds: _Floats | None = (0.0,),
        threshold_type: Literal["iou", "overlap"] | str | None = "iou",
        all_boxes_above_threshold: bool | None = True,
        allow_no_crop: bool | None = True,
        scaling: _Floats | None = (1.0, 1.0),
        aspect_ratio: _Floats | None = (1.0, 1.0),
        crop_shape: _Ints | DataNode | None = None,
        input_shape: _Ints | DataNode | None = None,
        shape_layout: _Text | None = None,
        num_attempts: _Int | None = 1,
        total_num_attempts: _Int | None = None,
        bbox_layout: _Text | None = None,
        ltrb: bool | None = True,
        bbox_prune_threshold: _Float | None = None,
        output_bbox_indices: bool | None = False,
        quiet: bool | None = False,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        boxes: _Input,
        labels: _Input | None = None,
        /,
        *,
        crop_shape: _Ints | DataNode | None = None,
        input_shape: _Ints | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> Any: ...

class BoxEncoder:
    """Gives each anchor a box and its label, as SSD does. Both come as (left, top, right, bottom).

    A box takes its best anchor, and any other anchor takes its best box if their IoU exceeds
    `criteria`. The result is the box's centre and size, or its `offset` from the anchor. An anchor
    without a box has the label 0, and itself or zeros as its box.
    """

    device: str
    def __init__(
        self,
        *,
        anchors: _Floats = ...,
        criteria: _Float | None = 0.5,
        offset: bool | None = False,
        scale: _Float | None = 1.0,
        means: _Floats | None = (0.0, 0.0, 0.0, 0.0),
        stds: _Floats | None = (1.0, 1.0, 1.0, 1.0),
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, boxes: _Input, labels: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> list[DataNode]: ...

TransformTranslation = torchdali.ops.transforms.Translation

class WarpAffine:
    """Warps by a matrix from output to input or, without `inverse_map`, the other way round.

    Without a `fill_value`, edge pixels repeat outwards.

    Unlike DALI: In volumes, INTERP_NN may take the other of two voxels that are equally near,
    if `inverse_map` is off.
    """

    device: str
    def __init__(
        self,
        *,
        matrix: _Floats | DataNode | None = None,
        inverse_map: bool | None = True,
        size: _Floats | DataNode | None = None,
        fill_value: _Float | None = None,
        interp_type: DALIInterpType | None = DALIInterpType.INTERP_LINEAR,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        output_dtype: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        mtx: _Input | None = None,
        /,
        *,
        matrix: _Floats | DataNode | None = None,
        size: _Floats | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Rotate:
    """Turns counter-clockwise by degrees; volumes turn about `axis`. The canvas grows to fit.

    Unlike DALI: In volumes, INTERP_NN may take the other of two voxels that are equally near.
    """

    device: str
    def __init__(
        self,
        *,
        angle: _Float | DataNode = ...,
        axis: _Floats | DataNode | None = None,
        keep_size: bool | None = False,
        size: _Floats | DataNode | None = None,
        fill_value: _Float | None = None,
        interp_type: DALIInterpType | None = DALIInterpType.INTERP_LINEAR,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        output_dtype: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        angle: _Float | DataNode = ...,
        axis: _Floats | DataNode | None = None,
        size: _Floats | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class BBoxPaste:
    """Moves relative boxes as `paste` moves their image. They are (x, y, w, h) without `ltrb`."""

    device: str
    def __init__(
        self,
        *,
        ratio: _Float | DataNode = ...,
        paste_x: _Float | DataNode | None = 0.5,
        paste_y: _Float | DataNode | None = 0.5,
        ltrb: bool | None = False,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        boxes: _Input,
        /,
        *,
        ratio: _Float | DataNode = ...,
        paste_x: _Float | DataNode | None = 0.5,
        paste_y: _Float | DataNode | None = 0.5,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class BBoxRotate:
    """Moves boxes as `rotate` moves their image, whose shape before that is `input_shape`.

    A box grows to hold its turned self ("expand"), keeps its size ("fixed"), or goes "halfway". It
    is cut to the canvas, and dropped with its label if less than `remove_threshold` of it is left.

    Unlike DALI: At odd multiples of 45°, the modes "fixed" and "halfway" never swap the sides
    of a box. DALI's rounding swaps some.
    """

    device: str
    def __init__(
        self,
        *,
        angle: _Float | DataNode = ...,
        input_shape: _Ints | DataNode = ...,
        shape_layout: _Text | None = "HW",
        keep_size: bool | None = False,
        size: _Floats | DataNode | None = None,
        bbox_layout: Literal["xyXY", "xyWH"] | str | None = "xyXY",
        bbox_normalized: bool | None = True,
        mode: Literal["expand", "halfway", "fixed"] | str | None = "expand",
        remove_threshold: _Float | None = 0.1,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        boxes: _Input,
        labels: _Input | None = None,
        /,
        *,
        angle: _Float | DataNode = ...,
        input_shape: _Ints | DataNode = ...,
        size: _Floats | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode | Any: ...

class BbFlip:
    """Mirrors boxes in the unit square. They are (x, y, w, h), or two corners with `ltrb`."""

    device: str
    def __init__(
        self,
        *,
        horizontal: _Int | DataNode | None = 1,
        vertical: _Int | DataNode | None = 0,
        ltrb: bool | None = False,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        boxes: _Input,
        /,
        *,
        horizontal: _Int | DataNode | None = 1,
        vertical: _Int | DataNode | None = 0,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class CoordFlip:
    """Mirrors points about a centre. `layout` orders their coordinates, by default as "xyz"."""

    device: str
    def __init__(
        self,
        *,
        flip_x: _Int | DataNode | None = 1,
        flip_y: _Int | DataNode | None = 0,
        flip_z: _Int | DataNode | None = 0,
        center_x: _Float | DataNode | None = 0.5,
        center_y: _Float | DataNode | None = 0.5,
        center_z: _Float | DataNode | None = 0.5,
        layout: _Text | None = "",
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        points: _Input,
        /,
        *,
        flip_x: _Int | DataNode | None = 1,
        flip_y: _Int | DataNode | None = 0,
        flip_z: _Int | DataNode | None = 0,
        center_x: _Float | DataNode | None = 0.5,
        center_y: _Float | DataNode | None = 0.5,
        center_z: _Float | DataNode | None = 0.5,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class CoordTransform:
    """Gives `M @ point + T` for each point along the last axis, by default as float32.

    `MT` is `M` with `T` as a last column, as `transforms.*` make it. If the whole batch has no
    points, the last axis becomes empty too.
    """

    device: str
    def __init__(
        self,
        *,
        M: _Floats | DataNode | None = None,
        T: _Floats | DataNode | None = None,
        MT: _Floats | DataNode | None = None,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        points: _Input,
        /,
        *,
        M: _Floats | DataNode | None = None,
        T: _Floats | DataNode | None = None,
        MT: _Floats | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class RandomCropGenerator:
    """Gives the (y, x) start and the size of a window like that of `random_resized_crop`.

    Its input is each image's height and width, and maybe its channels.
    """

    device: str
    def __init__(
        self,
        *,
        random_area: _Floats | None = (0.08, 1.0),
        random_aspect_ratio: _Floats | None = (0.75, 1.3333333333333333),
        num_attempts: _Int | None = 10,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, shapes: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> list[DataNode]: ...

class SSDRandomCrop:
    """Crops HWC images as SSD does, with their relative (left, top, right, bottom) boxes.

    `random_bbox_crop` has taken its place.
    """

    device: str
    def __init__(
        self,
        *,
        num_attempts: _Int | None = 1,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        images: _Input,
        boxes: _Input,
        labels: _Input,
        /,
        *,
        name: str | None = None,
        **arguments: Any,
    ) -> list[DataNode]: ...

class ColorTwist:
    """Turns the hue by degrees, and scales saturation, contrast and brightness."""

    device: str
    def __init__(
        self,
        *,
        hue: _Float | DataNode | None = 0.0,
        saturation: _Float | DataNode | None = 1.0,
        contrast: _Float | DataNode | None = 1.0,
        brightness: _Float | DataNode | None = 1.0,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        image_type: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        hue: _Float | DataNode | None = 0.0,
        saturation: _Float | DataNode | None = 1.0,
        contrast: _Float | DataNode | None = 1.0,
        brightness: _Float | DataNode | None = 1.0,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Hsv:
    """Turns the hue by degrees, and scales saturation and value."""

    device: str
    def __init__(
        self,
        *,
        hue: _Float | DataNode | None = 0.0,
        saturation: _Float | DataNode | None = 1.0,
        value: _Float | DataNode | None = 1.0,
        dtype: _DType | None = DALIDataType.UINT8,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        hue: _Float | DataNode | None = 0.0,
        saturation: _Float | DataNode | None = 1.0,
        value: _Float | DataNode | None = 1.0,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Hue:
    """Turns the hue by degrees."""

    device: str
    def __init__(
        self,
        *,
        hue: _Float | DataNode | None = 0.0,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        image_type: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        hue: _Float | DataNode | None = 0.0,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Saturation:
    """Scales the saturation; zero gives grey."""

    device: str
    def __init__(
        self,
        *,
        saturation: _Float | DataNode | None = 1.0,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        image_type: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        saturation: _Float | DataNode | None = 1.0,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class BrightnessContrast:
    """Scales about `contrast_center` (by default mid-range), then scales and shifts."""

    device: str
    def __init__(
        self,
        *,
        brightness: _Float | DataNode | None = 1.0,
        brightness_shift: _Float | DataNode | None = 0.0,
        contrast: _Float | DataNode | None = 1.0,
        contrast_center: _Float | DataNode | None = None,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        brightness: _Float | DataNode | None = 1.0,
        brightness_shift: _Float | DataNode | None = 0.0,
        contrast: _Float | DataNode | None = 1.0,
        contrast_center: _Float | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Brightness:
    """Scales, and adds a share of the output's range."""

    device: str
    def __init__(
        self,
        *,
        brightness: _Float | DataNode | None = 1.0,
        brightness_shift: _Float | DataNode | None = 0.0,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        brightness: _Float | DataNode | None = 1.0,
        brightness_shift: _Float | DataNode | None = 0.0,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Contrast:
    """Scales about `contrast_center`, which is by default the middle of the range."""

    device: str
    def __init__(
        self,
        *,
        contrast: _Float | DataNode | None = 1.0,
        contrast_center: _Float | DataNode | None = None,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        contrast: _Float | DataNode | None = 1.0,
        contrast_center: _Float | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class ColorSpaceConversion:
    """Converts between RGB, BGR, GRAY and YCbCr."""

    device: str
    def __init__(
        self,
        *,
        image_type: DALIImageType = ...,
        output_type: DALIImageType = ...,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class Equalize:
    """Flattens the histogram of each channel of uint8 images."""

    device: str
    def __init__(
        self,
        *,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class LookupTable:
    """Maps integers from 0 to 65535 to values, and any without a key to `default_value`."""

    device: str
    def __init__(
        self,
        *,
        keys: _Ints | None = (),
        values: _Floats | None = (),
        default_value: _Float | None = 0.0,
        dtype: _DType | None = DALIDataType.FLOAT,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        output_dtype: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class GaussianBlur:
    """Blurs along all axes but frames and channels. Either argument may follow from the other."""

    device: str
    def __init__(
        self,
        *,
        sigma: _Floats | DataNode | None = (0.0,),
        window_size: _Ints | DataNode | None = (0,),
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        sigma: _Floats | DataNode | None = (0.0,),
        window_size: _Ints | DataNode | None = (0,),
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Crop:
    """Cuts a window of a given size, whose position is a share of the room that it has.

    Unlike DALI: A depth is refused, not ignored, unless the data are volumes, or FHWC frames.
    Data that does not fit `dtype` is always clamped; DALI's wraps around if the window pads.
    """

    device: str
    def __init__(
        self,
        *,
        crop: _Floats | DataNode | None = None,
        crop_d: _Float | DataNode | None = None,
        crop_h: _Float | DataNode | None = None,
        crop_w: _Float | DataNode | None = None,
        crop_pos_x: _Float | DataNode | None = 0.5,
        crop_pos_y: _Float | DataNode | None = 0.5,
        crop_pos_z: _Float | DataNode | None = 0.5,
        rounding: Literal["round", "truncate"] | str | None = "round",
        out_of_bounds_policy: Literal[
            "error",
            "trim_to_shape",
            "pad",
            "constant",
            "edge",
            "clamp",
            "reflect",
            "reflect_1001",
            "reflect_101",
            "wrap",
        ]
        | str
        | None = "error",
        fill_values: _Floats | None = (0.0,),
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        output_dtype: Any = None,
        image_type: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        crop: _Floats | DataNode | None = None,
        crop_d: _Float | DataNode | None = None,
        crop_h: _Float | DataNode | None = None,
        crop_w: _Float | DataNode | None = None,
        crop_pos_x: _Float | DataNode | None = 0.5,
        crop_pos_y: _Float | DataNode | None = 0.5,
        crop_pos_z: _Float | DataNode | None = 0.5,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Slice:
    """Cuts a window along any axes (by default width, then height), in pixels or in shares.

    Unlike DALI: Data that does not fit `dtype` is always clamped; DALI's wraps around if the
    window pads.
    """

    device: str
    def __init__(
        self,
        *,
        start: _Ints | DataNode | None = None,
        rel_start: _Floats | DataNode | None = None,
        end: _Ints | DataNode | None = None,
        rel_end: _Floats | DataNode | None = None,
        shape: _Ints | DataNode | None = None,
        rel_shape: _Floats | DataNode | None = None,
        axes: _Ints | DataNode | None = None,
        axis_names: _Text | None = None,
        normalized_anchor: bool | None = True,
        normalized_shape: bool | None = True,
        out_of_bounds_policy: Literal[
            "error",
            "trim_to_shape",
            "pad",
            "constant",
            "edge",
            "clamp",
            "reflect",
            "reflect_1001",
            "reflect_101",
            "wrap",
        ]
        | str
        | None = "error",
        fill_values: _Floats | None = (0.0,),
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        output_dtype: Any = None,
        image_type: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        anchor: _Input | None = None,
        _shape: _Input | None = None,
        /,
        *,
        start: _Ints | DataNode | None = None,
        rel_start: _Floats | DataNode | None = None,
        end: _Ints | DataNode | None = None,
        rel_end: _Floats | DataNode | None = None,
        shape: _Ints | DataNode | None = None,
        rel_shape: _Floats | DataNode | None = None,
        axes: _Ints | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Flip:
    """Mirrors along the chosen axes."""

    device: str
    def __init__(
        self,
        *,
        horizontal: _Int | DataNode | None = 1,
        vertical: _Int | DataNode | None = 0,
        depthwise: _Int | DataNode | None = 0,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        horizontal: _Int | DataNode | None = 1,
        vertical: _Int | DataNode | None = 0,
        depthwise: _Int | DataNode | None = 0,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

ImageDecoder = torchdali.ops.decoders.Image
ImageDecoderCrop = torchdali.ops.decoders.ImageCrop
ImageDecoderRandomCrop = torchdali.ops.decoders.ImageRandomCrop
ImageDecoderSlice = torchdali.ops.decoders.ImageSlice

class PeekImageShape:
    """The height, width and channels that decoding would give, from the header alone."""

    device: str
    def __init__(
        self,
        *,
        adjust_orientation: bool | None = True,
        image_type: DALIImageType | None = DALIImageType.RGB,
        dtype: _DType | None = DALIDataType.INT64,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        type: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, encoded: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class DumpImage:
    """Passes uint8 images on, and saves each in the working folder as `<row>-<suffix>-0.ppm`."""

    device: str
    def __init__(
        self,
        *,
        suffix: _Text | None = "",
        input_layout: Literal["HWC"] | str | None = "HWC",
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class CropMirrorNormalize:
    """Crops, mirrors, gives scale * (x - mean) / std + shift, casts, and transposes."""

    device: str
    def __init__(
        self,
        *,
        crop: _Floats | DataNode | None = None,
        crop_d: _Float | DataNode | None = None,
        crop_h: _Float | DataNode | None = None,
        crop_w: _Float | DataNode | None = None,
        crop_pos_x: _Float | DataNode | None = 0.5,
        crop_pos_y: _Float | DataNode | None = 0.5,
        crop_pos_z: _Float | DataNode | None = 0.5,
        rounding: Literal["round", "truncate"] | str | None = "round",
        out_of_bounds_policy: Literal[
            "error",
            "trim_to_shape",
            "pad",
            "constant",
            "edge",
            "clamp",
            "reflect",
            "reflect_1001",
            "reflect_101",
            "wrap",
        ]
        | str
        | None = "error",
        fill_values: _Floats | None = (0.0,),
        mirror: _Int | DataNode | None = 0,
        mean: _Floats | DataNode | None = (0.0,),
        std: _Floats | DataNode | None = (1.0,),
        scale: _Float | None = 1.0,
        shift: _Float | None = 0.0,
        dtype: _DType | None = DALIDataType.FLOAT,
        output_layout: _Text | None = "CHW",
        pad_output: bool | None = False,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        output_dtype: Any = None,
        image_type: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        crop: _Floats | DataNode | None = None,
        crop_d: _Float | DataNode | None = None,
        crop_h: _Float | DataNode | None = None,
        crop_w: _Float | DataNode | None = None,
        crop_pos_x: _Float | DataNode | None = 0.5,
        crop_pos_y: _Float | DataNode | None = 0.5,
        crop_pos_z: _Float | DataNode | None = 0.5,
        mirror: _Int | DataNode | None = 0,
        mean: _Floats | DataNode | None = (0.0,),
        std: _Floats | DataNode | None = (1.0,),
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class CropCastPermute:
    """Crops, casts and transposes.

    Unlike DALI: DALI itself no longer has it.
    """

    device: str
    def __init__(
        self,
        *,
        crop: _Floats | DataNode | None = None,
        crop_d: _Float | DataNode | None = None,
        crop_h: _Float | DataNode | None = None,
        crop_w: _Float | DataNode | None = None,
        crop_pos_x: _Float | DataNode | None = 0.5,
        crop_pos_y: _Float | DataNode | None = 0.5,
        crop_pos_z: _Float | DataNode | None = 0.5,
        rounding: Literal["round", "truncate"] | str | None = "round",
        dtype: _DType | None = DALIDataType.FLOAT,
        output_layout: _Text | None = "CHW",
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        output_dtype: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        crop: _Floats | DataNode | None = None,
        crop_d: _Float | DataNode | None = None,
        crop_h: _Float | DataNode | None = None,
        crop_w: _Float | DataNode | None = None,
        crop_pos_x: _Float | DataNode | None = 0.5,
        crop_pos_y: _Float | DataNode | None = 0.5,
        crop_pos_z: _Float | DataNode | None = 0.5,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Normalize:
    """Gives scale * (x - mean) / stddev + shift. What is not given is measured along the axes."""

    device: str
    def __init__(
        self,
        *,
        axes: _Ints | None = None,
        axis_names: _Text | None = None,
        batch: bool | None = False,
        mean: _Floats | DataNode | None = None,
        stddev: _Floats | DataNode | None = None,
        ddof: _Int | None = 0,
        epsilon: _Float | None = 0.0,
        scale: _Float | None = 1.0,
        shift: _Float | None = 0.0,
        dtype: _DType | None = DALIDataType.FLOAT,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        mean: _Floats | DataNode | None = None,
        stddev: _Floats | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Pad:
    """Pads at the end of the axes, to the batch's largest extent or to at least `shape`."""

    device: str
    def __init__(
        self,
        *,
        axes: _Ints | DataNode | None = None,
        axis_names: _Text | None = None,
        shape: _Ints | DataNode | None = None,
        align: _Ints | DataNode | None = None,
        fill_value: _Float | DataNode | None = 0.0,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        axes: _Ints | DataNode | None = None,
        shape: _Ints | DataNode | None = None,
        align: _Ints | DataNode | None = None,
        fill_value: _Float | DataNode | None = 0.0,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Paste:
    """Places each image on a canvas that is `ratio` times as large."""

    device: str
    def __init__(
        self,
        *,
        ratio: _Float | DataNode = ...,
        fill_value: _Ints = ...,
        min_canvas_size: _Float | DataNode | None = 0.0,
        paste_x: _Float | DataNode | None = 0.5,
        paste_y: _Float | DataNode | None = 0.5,
        n_channels: _Int | None = 3,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        ratio: _Float | DataNode = ...,
        min_canvas_size: _Float | DataNode | None = 0.0,
        paste_x: _Float | DataNode | None = 0.5,
        paste_y: _Float | DataNode | None = 0.5,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Erase:
    """Fills regions, which `anchor` and `shape` list one after another. Other axes are whole."""

    device: str
    def __init__(
        self,
        *,
        anchor: _Floats | DataNode | None = (),
        shape: _Floats | DataNode | None = (),
        axes: _Ints | None = None,
        axis_names: _Text | None = None,
        fill_value: _Floats | DataNode | None = (0.0,),
        normalized: bool | None = False,
        normalized_anchor: bool | None = False,
        normalized_shape: bool | None = False,
        centered_anchor: bool | None = False,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        anchor: _Floats | DataNode | None = (),
        shape: _Floats | DataNode | None = (),
        fill_value: _Floats | DataNode | None = (0.0,),
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Resize:
    """Resizes images, sequences or volumes. With `save_attrs` it also gives the input's sizes.

    Unlike DALI: uint8 images with a linear or nearest filter are rounded between the two
    axes, so they may differ from DALI's by one level. A Gaussian tap on the very edge of its
    window, which weighs 1.8%, is taken on the low side; DALI's rounding takes either side, or
    both. With a nearest filter on only some axes, it shows the window that was asked for,
    which DALI misplaces. There, and in a `tensor_resize` that keeps the height, INTERP_NN may
    take the other of two equally near pixels.
    """

    device: str
    def __init__(
        self,
        *,
        size: _Floats | DataNode | None = None,
        resize_x: _Float | DataNode | None = None,
        resize_y: _Float | DataNode | None = None,
        resize_z: _Float | DataNode | None = None,
        resize_shorter: _Float | DataNode | None = None,
        resize_longer: _Float | DataNode | None = None,
        mode: Literal["default", "stretch", "not_larger", "not_smaller"] | str | None = "default",
        max_size: _Floats | None = None,
        roi_start: _Floats | DataNode | None = None,
        roi_end: _Floats | DataNode | None = None,
        roi_relative: bool | None = False,
        subpixel_scale: bool | None = True,
        interp_type: DALIInterpType | DataNode | None = None,
        mag_filter: DALIInterpType | DataNode | None = None,
        min_filter: DALIInterpType | DataNode | None = None,
        antialias: bool | None = True,
        dtype: _DType | None = None,
        save_attrs: bool | None = False,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        minibatch_size: Any = None,
        temp_buffer_hint: Any = None,
        image_type: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        size: _Floats | DataNode | None = None,
        resize_x: _Float | DataNode | None = None,
        resize_y: _Float | DataNode | None = None,
        resize_z: _Float | DataNode | None = None,
        resize_shorter: _Float | DataNode | None = None,
        resize_longer: _Float | DataNode | None = None,
        roi_start: _Floats | DataNode | None = None,
        roi_end: _Floats | DataNode | None = None,
        interp_type: DALIInterpType | DataNode | None = None,
        mag_filter: DALIInterpType | DataNode | None = None,
        min_filter: DALIInterpType | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode | Any: ...

class ResizeCropMirror:
    """Resizes, crops and flips. `mirror` adds 1 for across, 2 for down and 4 for in depth.

    Unlike DALI: uint8 images with a linear or nearest filter are rounded between the two
    axes, so they may differ from DALI's by one level. A Gaussian tap on the very edge of its
    window, which weighs 1.8%, is taken on the low side; DALI's rounding takes either side, or
    both. With a nearest filter on only some axes, it shows the window that was asked for,
    which DALI misplaces. There, and in a `tensor_resize` that keeps the height, INTERP_NN may
    take the other of two equally near pixels. `mirror` means the same axes in every layout.
    """

    device: str
    def __init__(
        self,
        *,
        size: _Floats | DataNode | None = None,
        resize_x: _Float | DataNode | None = None,
        resize_y: _Float | DataNode | None = None,
        resize_z: _Float | DataNode | None = None,
        resize_shorter: _Float | DataNode | None = None,
        resize_longer: _Float | DataNode | None = None,
        mode: Literal["default", "stretch", "not_larger", "not_smaller"] | str | None = "default",
        max_size: _Floats | None = None,
        roi_start: _Floats | DataNode | None = None,
        roi_end: _Floats | DataNode | None = None,
        roi_relative: bool | None = False,
        subpixel_scale: bool | None = True,
        interp_type: DALIInterpType | DataNode | None = None,
        mag_filter: DALIInterpType | DataNode | None = None,
        min_filter: DALIInterpType | DataNode | None = None,
        antialias: bool | None = True,
        dtype: _DType | None = None,
        crop: _Floats | DataNode | None = None,
        crop_d: _Float | DataNode | None = None,
        crop_h: _Float | DataNode | None = None,
        crop_w: _Float | DataNode | None = None,
        crop_pos_x: _Float | DataNode | None = 0.5,
        crop_pos_y: _Float | DataNode | None = 0.5,
        crop_pos_z: _Float | DataNode | None = 0.5,
        rounding: Literal["round", "truncate"] | str | None = "round",
        mirror: _Int | DataNode | None = 0,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        minibatch_size: Any = None,
        temp_buffer_hint: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        size: _Floats | DataNode | None = None,
        resize_x: _Float | DataNode | None = None,
        resize_y: _Float | DataNode | None = None,
        resize_z: _Float | DataNode | None = None,
        resize_shorter: _Float | DataNode | None = None,
        resize_longer: _Float | DataNode | None = None,
        roi_start: _Floats | DataNode | None = None,
        roi_end: _Floats | DataNode | None = None,
        interp_type: DALIInterpType | DataNode | None = None,
        mag_filter: DALIInterpType | DataNode | None = None,
        min_filter: DALIInterpType | DataNode | None = None,
        crop: _Floats | DataNode | None = None,
        crop_d: _Float | DataNode | None = None,
        crop_h: _Float | DataNode | None = None,
        crop_w: _Float | DataNode | None = None,
        crop_pos_x: _Float | DataNode | None = 0.5,
        crop_pos_y: _Float | DataNode | None = 0.5,
        crop_pos_z: _Float | DataNode | None = 0.5,
        mirror: _Int | DataNode | None = 0,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

FastResizeCropMirror = torchdali.ops.ResizeCropMirror

class RandomResizedCrop:
    """Resizes a window of random area, aspect and position to `size`.

    Unlike DALI: uint8 images with a linear or nearest filter are rounded between the two
    axes, so they may differ from DALI's by one level. A Gaussian tap on the very edge of its
    window, which weighs 1.8%, is taken on the low side; DALI's rounding takes either side, or
    both. With a nearest filter on only some axes, it shows the window that was asked for,
    which DALI misplaces. There, and in a `tensor_resize` that keeps the height, INTERP_NN may
    take the other of two equally near pixels.
    """

    device: str
    def __init__(
        self,
        *,
        size: _Ints = ...,
        random_area: _Floats | None = (0.08, 1.0),
        random_aspect_ratio: _Floats | None = (0.75, 1.3333333333333333),
        num_attempts: _Int | None = 10,
        interp_type: DALIInterpType | DataNode | None = None,
        mag_filter: DALIInterpType | DataNode | None = None,
        min_filter: DALIInterpType | DataNode | None = None,
        antialias: bool | None = True,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        minibatch_size: Any = None,
        temp_buffer_hint: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        interp_type: DALIInterpType | DataNode | None = None,
        mag_filter: DALIInterpType | DataNode | None = None,
        min_filter: DALIInterpType | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class ROIRandomCrop:
    """Gives the start of a random window that holds as much of the region as it can.

    With an input, or `in_shape`, the window stays within that shape.

    Unlike DALI: A region that ends before it starts, or a negative `crop_shape`, is refused.
    """

    device: str
    def __init__(
        self,
        *,
        crop_shape: _Ints | DataNode = ...,
        roi_start: _Ints | DataNode = ...,
        roi_end: _Ints | DataNode | None = None,
        roi_shape: _Ints | DataNode | None = None,
        in_shape: _Ints | DataNode | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input | None = None,
        /,
        *,
        crop_shape: _Ints | DataNode = ...,
        roi_start: _Ints | DataNode = ...,
        roi_end: _Ints | DataNode | None = None,
        roi_shape: _Ints | DataNode | None = None,
        in_shape: _Ints | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class TensorResize:
    """Resizes up to three neighbouring axes of any data, to `sizes` or by `scales`.

    The window makes up for a rounded size, about the point at `alignment`, by default the middle. A
    `mode` that keeps the aspect scales every axis, the channels too.

    Unlike DALI: uint8 images with a linear or nearest filter are rounded between the two
    axes, so they may differ from DALI's by one level. A Gaussian tap on the very edge of its
    window, which weighs 1.8%, is taken on the low side; DALI's rounding takes either side, or
    both. With a nearest filter on only some axes, it shows the window that was asked for,
    which DALI misplaces. There, and in a `tensor_resize` that keeps the height, INTERP_NN may
    take the other of two equally near pixels.
    """

    device: str
    def __init__(
        self,
        *,
        sizes: _Floats | DataNode | None = None,
        scales: _Floats | DataNode | None = None,
        axes: _Ints | None = None,
        axis_names: _Text | None = None,
        alignment: _Floats | DataNode | None = None,
        size_rounding: Literal["round", "truncate", "ceil"] | str | None = "round",
        mode: Literal["default", "stretch", "not_larger", "not_smaller"] | str | None = "default",
        max_size: _Floats | None = None,
        roi_start: _Floats | DataNode | None = None,
        roi_end: _Floats | DataNode | None = None,
        roi_relative: bool | None = False,
        subpixel_scale: bool | None = True,
        interp_type: DALIInterpType | DataNode | None = None,
        mag_filter: DALIInterpType | DataNode | None = None,
        min_filter: DALIInterpType | DataNode | None = None,
        antialias: bool | None = True,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        minibatch_size: Any = None,
        temp_buffer_hint: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        sizes: _Floats | DataNode | None = None,
        scales: _Floats | DataNode | None = None,
        alignment: _Floats | DataNode | None = None,
        roi_start: _Floats | DataNode | None = None,
        roi_end: _Floats | DataNode | None = None,
        interp_type: DALIInterpType | DataNode | None = None,
        mag_filter: DALIInterpType | DataNode | None = None,
        min_filter: DALIInterpType | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Water:
    """Ripples the samples whose `mask` is not zero. Frequencies are in radians per pixel.

    Unlike DALI: A constant `mask` of 0 leaves the images alone; DALI heeds only a node's.
    """

    device: str
    def __init__(
        self,
        *,
        ampl_x: _Float | None = 10.0,
        ampl_y: _Float | None = 10.0,
        freq_x: _Float | None = 0.04908738521234052,
        freq_y: _Float | None = 0.04908738521234052,
        phase_x: _Float | None = 0.0,
        phase_y: _Float | None = 0.0,
        mask: _Int | DataNode | None = 1,
        interp_type: DALIInterpType | None = DALIInterpType.INTERP_NN,
        fill_value: _Float | None = 0.0,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        mask: _Int | DataNode | None = 1,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Sphere:
    """Bulges the middle of the samples whose `mask` is not zero.

    Unlike DALI: A constant `mask` of 0 leaves the images alone; DALI heeds only a node's.
    """

    device: str
    def __init__(
        self,
        *,
        mask: _Int | DataNode | None = 1,
        interp_type: DALIInterpType | None = DALIInterpType.INTERP_NN,
        fill_value: _Float | None = 0.0,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        mask: _Int | DataNode | None = 1,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Jitter:
    """Moves each pixel on each axis by one of `nDegree` whole steps, from `-(nDegree // 2)` up.

    Unlike DALI: A constant `mask` of 0 leaves the images alone; DALI heeds only a node's. It
    also runs on the CPU.
    """

    device: str
    def __init__(
        self,
        *,
        nDegree: _Int | None = 2,
        mask: _Int | DataNode | None = 1,
        interp_type: DALIInterpType | None = DALIInterpType.INTERP_NN,
        fill_value: _Float | None = 0.0,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        mask: _Int | DataNode | None = 1,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class GridMask:
    """Blackens a square in each tile of a grid. `ratio` is of sides, and `angle` in radians.

    Unlike DALI: It refuses layouts other than HWC, which DALI takes for HWC.
    """

    device: str
    def __init__(
        self,
        *,
        tile: _Int | DataNode | None = 100,
        ratio: _Float | DataNode | None = 0.5,
        angle: _Float | DataNode | None = 0.0,
        shift_x: _Float | DataNode | None = 0.0,
        shift_y: _Float | DataNode | None = 0.0,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        tile: _Int | DataNode | None = 100,
        ratio: _Float | DataNode | None = 0.5,
        angle: _Float | DataNode | None = 0.0,
        shift_x: _Float | DataNode | None = 0.0,
        shift_y: _Float | DataNode | None = 0.0,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class JpegCompressionDistortion:
    """Gives RGB images the artefacts of a JPEG file. `quality` is clamped to 1 to 100.

    Unlike DALI: Both devices give libjpeg's pixels, as DALI does on the CPU.
    """

    device: str
    def __init__(
        self,
        *,
        quality: _Int | DataNode | None = 50,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        quality: _Int | DataNode | None = 50,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class MultiPaste:
    """Pastes regions in turn onto black: one from each input, or from the samples in `in_ids`.

    Anchors and shapes have a row of (y, x) for each region. A region's default shape reaches to the
    end of its source.

    Unlike DALI: It takes sequences on both devices, and their `in_ids` count samples. DALI's
    GPU counts the frames of the whole batch, and so pastes a still image.
    """

    device: str
    def __init__(
        self,
        *,
        in_ids: _Ints | DataNode | None = None,
        in_anchors: _Ints | DataNode | None = None,
        in_anchors_rel: _Floats | DataNode | None = None,
        shapes: _Ints | DataNode | None = None,
        shapes_rel: _Floats | DataNode | None = None,
        out_anchors: _Ints | DataNode | None = None,
        out_anchors_rel: _Floats | DataNode | None = None,
        output_size: _Ints | DataNode | None = None,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *more: _Input,
        in_ids: _Ints | DataNode | None = None,
        in_anchors: _Ints | DataNode | None = None,
        in_anchors_rel: _Floats | DataNode | None = None,
        shapes: _Ints | DataNode | None = None,
        shapes_rel: _Floats | DataNode | None = None,
        out_anchors: _Ints | DataNode | None = None,
        out_anchors_rel: _Floats | DataNode | None = None,
        output_size: _Ints | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Clahe:
    """Equalizes tiles of grey or RGB images, and blends between them.

    No bin of a histogram may exceed `clip_limit` times the mean, if that is positive. With
    `luma_only` it equalizes the lightness of Lab, and otherwise each channel.

    Unlike DALI: Both devices give OpenCV's pixels, heed `luma_only` and have 256 `bins`, as
    DALI does on the CPU.
    """

    device: str
    def __init__(
        self,
        *,
        tiles_x: _Int = ...,
        tiles_y: _Int = ...,
        clip_limit: _Float = ...,
        luma_only: bool | None = True,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bins: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class Debayer:
    """Makes RGB, or grey, from a mosaic of uint8 or uint16.

    `blue_position` is blue's (y, x) in the 2x2 cell that starts at the second row and column.
    `algorithm` is by default "bilinear_ocv" on the CPU and "default_npp" on the GPU. The others
    are "edgeaware_ocv", "vng_ocv" and "gray_ocv".

    Unlike DALI: Every algorithm runs on both devices.
    """

    device: str
    def __init__(
        self,
        *,
        blue_position: _Ints | DataNode = ...,
        algorithm: _Text | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        blue_position: _Ints | DataNode = ...,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Filter:
    """Correlates each channel of images, sequences or volumes with a filter of floats.

    An `anchor` of -1 is the filter's middle. The "valid" mode keeps only what needs no border.

    Unlike DALI: The CPU also takes the volumes and types that DALI takes only on the GPU.
    `fill_value` fills every channel, where DALI's CPU leaves a fourth one at zero.
    """

    device: str
    def __init__(
        self,
        *,
        anchor: _Ints | DataNode | None = (-1,),
        border: _Text | None = "reflect_101",
        mode: _Text | None = "same",
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        filter: _Input,
        fill_value: _Input | None = None,
        /,
        *,
        anchor: _Ints | DataNode | None = (-1,),
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Laplacian:
    """Adds the second derivatives along all axes but frames and channels, each times its `scale`.

    Each is smoothed along the other axes, by default with a window as wide as its own.

    Unlike DALI: float16 is summed in float32. DALI's CPU sums it in float16, and may
    overflow.
    """

    device: str
    def __init__(
        self,
        *,
        window_size: _Ints | DataNode | None = (3,),
        smoothing_size: _Ints | DataNode | None = None,
        scale: _Floats | DataNode | None = None,
        normalized_kernel: bool | None = False,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        window_size: _Ints | DataNode | None = (3,),
        smoothing_size: _Ints | DataNode | None = None,
        scale: _Floats | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

NumpyReader = torchdali.ops.readers.Numpy
CaffeReader = torchdali.ops.readers.Caffe
Caffe2Reader = torchdali.ops.readers.Caffe2
COCOReader = torchdali.ops.readers.COCO
FileReader = torchdali.ops.readers.File
NemoAsrReader = torchdali.ops.readers.NemoAsr
TFRecordReader = torchdali.ops.readers.TFRecord
MXNetReader = torchdali.ops.readers.MXNet
SequenceReader = torchdali.ops.readers.Sequence

class Constant:
    """The same values for every sample. A lone value fills the shape."""

    device: str
    def __init__(
        self,
        *,
        fdata: _Floats | None = None,
        idata: _Ints | None = None,
        shape: _Ints | None = None,
        layout: _Text | None = "",
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(self, *, name: str | None = None, **arguments: Any) -> DataNode: ...

class Zeros:
    """Zeros of a shape; by default a scalar."""

    device: str
    def __init__(
        self,
        *,
        shape: _Ints | DataNode | None = None,
        dtype: _DType | None = DALIDataType.INT32,
        layout: _Text | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, *, shape: _Ints | DataNode | None = None, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class Ones:
    """Ones of a shape; by default a scalar."""

    device: str
    def __init__(
        self,
        *,
        shape: _Ints | DataNode | None = None,
        dtype: _DType | None = DALIDataType.INT32,
        layout: _Text | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, *, shape: _Ints | DataNode | None = None, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class ZerosLike:
    """Zeros of the input's shape."""

    device: str
    def __init__(
        self,
        *,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data_like: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class OnesLike:
    """Ones of the input's shape."""

    device: str
    def __init__(
        self,
        *,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data_like: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class Full:
    """Broadcasts the input to a shape."""

    device: str
    def __init__(
        self,
        *,
        shape: _Ints | DataNode | None = None,
        layout: _Text | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        fill_value: _Input,
        /,
        *,
        shape: _Ints | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class FullLike:
    """Broadcasts the second input to the shape and type of the first."""

    device: str
    def __init__(
        self,
        *,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data_like: _Input, fill_value: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class BatchPermutation:
    """Gives each sample the index of a random sample, for `permute_batch`.

    With `no_fixed_points`, none gets its own unless it is alone.
    """

    device: str
    def __init__(
        self,
        *,
        allow_repetitions: bool | None = False,
        no_fixed_points: bool | None = False,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(self, *, name: str | None = None, **arguments: Any) -> DataNode: ...

class PermuteBatch:
    """Sample i is the input's sample indices[i]. A node gives one index for each sample."""

    device: str
    def __init__(
        self,
        *,
        indices: _Ints | DataNode = ...,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        indices: _Ints | DataNode = ...,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

Uniform = torchdali.ops.random.Uniform
NormalDistribution = torchdali.ops.random.Normal
CoinFlip = torchdali.ops.random.CoinFlip

class Cast:
    """Converts the type. Halves round away from zero, and what does not fit is clamped."""

    device: str
    def __init__(
        self,
        *,
        dtype: _DType = ...,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class CastLike:
    """Converts to the second input's type."""

    device: str
    def __init__(
        self,
        *,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, like: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class Copy:
    """Gives its input, on the operator's device."""

    device: str
    def __init__(
        self,
        *,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class Shapes:
    """Each sample's shape."""

    device: str
    def __init__(
        self,
        *,
        dtype: _DType | None = DALIDataType.INT64,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        type: Any = None,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class GetProperty:
    """Each sample's "source_info" or "layout", as bytes."""

    device: str
    def __init__(
        self,
        *,
        key: _Text = ...,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class PerFrame:
    """Marks the first axis as frames, so that the data can be an argument for each frame."""

    device: str
    def __init__(
        self,
        *,
        replace: bool | None = False,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class Transpose:
    """Output axis i is input axis perm[i]. By default the axes are reversed."""

    device: str
    def __init__(
        self,
        *,
        perm: _Ints | None = None,
        transpose_layout: bool | None = True,
        output_layout: _Text | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class Reshape:
    """Gives the same elements another shape or layout. One extent may be -1."""

    device: str
    def __init__(
        self,
        *,
        shape: _Ints | DataNode | None = None,
        rel_shape: _Floats | DataNode | None = None,
        src_dims: _Ints | DataNode | None = None,
        layout: _Text | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        shape_input: _Input | None = None,
        /,
        *,
        shape: _Ints | DataNode | None = None,
        rel_shape: _Floats | DataNode | None = None,
        src_dims: _Ints | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Reinterpret:
    """Gives the same bytes another type, shape or layout."""

    device: str
    def __init__(
        self,
        *,
        shape: _Ints | DataNode | None = None,
        rel_shape: _Floats | DataNode | None = None,
        src_dims: _Ints | DataNode | None = None,
        layout: _Text | None = None,
        dtype: _DType | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        shape_input: _Input | None = None,
        /,
        *,
        shape: _Ints | DataNode | None = None,
        rel_shape: _Floats | DataNode | None = None,
        src_dims: _Ints | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class Squeeze:
    """Removes axes of extent one."""

    device: str
    def __init__(
        self,
        *,
        axes: _Ints | DataNode | None = None,
        axis_names: _Text | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        axes: _Ints | DataNode | None = None,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...

class ExpandDims:
    """Inserts axes of extent one. Without names for them, the layout is dropped."""

    device: str
    def __init__(
        self,
        *,
        axes: _Ints = ...,
        new_axis_names: _Text | None = "",
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class Cat:
    """Joins along an existing axis."""

    device: str
    def __init__(
        self,
        *,
        axis: _Int | None = 0,
        axis_name: _Text | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, first: _Input, /, *others: _Input, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class Stack:
    """Joins along a new axis."""

    device: str
    def __init__(
        self,
        *,
        axis: _Int | None = 0,
        axis_name: _Text | None = None,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, first: _Input, /, *others: _Input, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

class OneHot:
    """Encodes class numbers along a new axis. By default a lone number counts as a scalar."""

    device: str
    def __init__(
        self,
        *,
        num_classes: _Int | None = 0,
        axis: _Int | None = -1,
        axis_name: _Text | None = None,
        on_value: _Float | None = 1.0,
        off_value: _Float | None = 0.0,
        dtype: _DType | None = DALIDataType.FLOAT,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self, data: _Input, /, *, name: str | None = None, **arguments: Any
    ) -> DataNode: ...

VideoReader = torchdali.ops.readers.Video
VideoReaderResize = torchdali.ops.readers.VideoResize

class ElementExtract:
    """Gives an output for each index in `element_map`, with that frame of each sequence."""

    device: str
    def __init__(
        self,
        *,
        element_map: _Ints = ...,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(self, data: _Input, /, *, name: str | None = None, **arguments: Any) -> Any: ...

class SequenceRearrange:
    """Gives the frames that `new_order` lists. It may repeat some, and leave others out."""

    device: str
    def __init__(
        self,
        *,
        new_order: _Ints | DataNode = ...,
        device: str | None = None,
        name: str | None = None,
        seed: _Int | None = None,
        preserve: bool = False,
        bytes_per_sample_hint: Any = None,
    ) -> None: ...
    def __call__(
        self,
        data: _Input,
        /,
        *,
        new_order: _Ints | DataNode = ...,
        name: str | None = None,
        **arguments: Any,
    ) -> DataNode: ...
