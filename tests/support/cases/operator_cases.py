"""Argument combinations for each operator. A case is data, its layout, a tolerance and a call.

A call is source text, in which `x` is the data and `each(a, b, c)` a node with a value for each of the
three samples.
"""

import functools

import numpy as np
import torch

from support.oracles.pipelines import feed, feed_each, run_graph
from support.oracles.tolerances import EXACT, FLOAT, POSITIONS, ROUNDED, ROUNDED_TWICE

_random = np.random.default_rng(0)


def _noise(*shapes, dtype=np.uint8, low=0, high=256):
    return [_random.uniform(low, high, shape).astype(dtype) for shape in shapes]


DATA = {
    "images": (_noise((21, 30, 3), (33, 17, 3), (12, 12, 3)), "HWC"),
    "equal": (_noise(*[(14, 18, 3)] * 3), "HWC"),
    "grey": (_noise((21, 30, 1), (33, 17, 1), (12, 12, 1)), "HWC"),
    "rgba": (_noise((9, 13, 4), (11, 8, 4), (10, 10, 4)), "HWC"),
    "floats": (_noise((21, 30, 3), (33, 17, 3), (12, 12, 3), dtype=np.float32, high=1), "HWC"),
    "shorts": (
        _noise((9, 13, 3), (11, 8, 3), (10, 10, 3), dtype=np.int16, low=-900, high=900),
        "HWC",
    ),
    "planar": (_noise((3, 21, 30), (3, 33, 17), (3, 12, 12)), "CHW"),
    "unnamed": (_noise((11, 14, 3), (13, 9, 3), (12, 12, 3)), None),
    "clips": (_noise((2, 11, 14, 3), (3, 13, 9, 3), (1, 12, 12, 3)), "FHWC"),
    "planar clips": (_noise((2, 3, 11, 14), (3, 3, 13, 9), (1, 3, 12, 12)), "FCHW"),
    "volumes": (_noise((8, 11, 14, 2), (9, 13, 9, 2), (7, 12, 12, 2)), "DHWC"),
    "planar volumes": (
        _noise((2, 8, 11, 14), (2, 9, 13, 9), (2, 7, 12, 12), dtype=np.float32),
        "CDHW",
    ),
    "tables": (_noise((4, 6), (2, 6), (6, 2), dtype=np.int32, low=-50, high=50), "HW"),
    "reals": (_noise((4, 6), (2, 6), (6, 2), dtype=np.float32, low=0.1, high=0.9), None),
    "classes": (_noise((2, 3), (1, 4), (3, 1), dtype=np.int64, high=5), "HW"),
    "scalars": (_noise((), (), (), dtype=np.int32, low=1, high=5), None),
}

_RESIZED_BY_THE_ENGINE = "images,equal,grey,unnamed"
_OTHERS = "rgba,floats,shorts,clips,planar,planar clips"
_ALL = f"{_RESIZED_BY_THE_ENGINE},{_OTHERS}"
_VOLUMES = "volumes,planar volumes"
_HSV = "fn.hsv(x, hue=40, saturation=0.5, value=1.2, dtype=types.FLOAT), fn.hsv(x, value=each(0.5, 1.0, 90.0))"

# Data sets, the tolerance, and calls.
_GROUPS = [
    (
        _RESIZED_BY_THE_ENGINE,
        ROUNDED_TWICE,
        """
        fn.resize(x, size=[7, 19])
        fn.resize(x, resize_shorter=each(8.0, 20.5, 12.0), max_size=[25, 27])
        fn.resize(x, resize_longer=17, subpixel_scale=False, antialias=False)
        fn.resize_crop_mirror(x, resize_shorter=10, crop=(7, 6), crop_pos_x=0.2)
        """,
    ),
    (
        _OTHERS,
        ROUNDED,
        """
        fn.resize(x, size=[7, 19])
        fn.resize(x, resize_shorter=each(8.0, 20.5, 12.0), max_size=[25, 27])
        fn.resize(x, resize_longer=17, subpixel_scale=False, antialias=False)
        fn.resize_crop_mirror(x, resize_shorter=10, crop=(7, 6), crop_pos_x=0.2)
        """,
    ),
    (
        _ALL,
        ROUNDED,
        """
        fn.resize(x, size=[6, 25], interp_type=types.INTERP_CUBIC)
        fn.resize(x, size=[17, 5], interp_type=types.INTERP_LANCZOS3, dtype=types.FLOAT)
        """,
    ),
    (
        "images,floats",
        ROUNDED_TWICE,
        """
        fn.resize(x, resize_x=-9, resize_y=each(7.0, -8.0, 30.0))
        fn.resize(x, resize_x=9.6)
        fn.resize_crop_mirror(x, resize_shorter=10, crop=(7, 6), crop_pos_x=0.2, mirror=each(1, 2, 3))
        fn.resize(x, size=[0, 9], mode="not_smaller", roi_start=[9, 9], roi_end=[1, 2])
        fn.resize(x, resize_shorter=-5), fn.resize(x, size=[5, -7], roi_start=[9, 9], roi_end=[1, 2])
        fn.resize(x, size=[0, 11], mode="not_larger")
        fn.resize(x, size=[9, 14], mode="not_smaller", max_size=16)
        fn.resize(x, size=[40, 9], max_size=20)
        fn.resize(x, size=[8, 9], roi_start=[2.5, 1], roi_end=[11, 9.25])
        fn.resize(x, resize_x=12, roi_start=[0.9, -0.2], roi_end=[0.1, 1.3], roi_relative=True)
        fn.resize(x, size=[7, 5], interp_type=types.INTERP_TRIANGULAR, antialias=False)
        fn.resize(x, size=each([5, 6], [40, 3], [1, 1], dtype=np.float32))
        fn.resize_crop_mirror(x, resize_x=20, resize_y=9, crop_h=5, crop_w=each(3.0, 20.0, 9.0))
        """,
    ),
    (
        "images,floats",
        ROUNDED,
        """
        fn.resize(x, resize_y=7, mode="stretch", save_attrs=True)
        fn.resize(x, size=[7, 40], min_filter=types.INTERP_CUBIC, mag_filter=types.INTERP_LINEAR)
        fn.resize(x, size=[13, 40], interp_type=types.INTERP_GAUSSIAN)
        fn.resize(x, size=[7, 5], interp_type=types.INTERP_CUBIC, antialias=False)
        """,
    ),
    (
        "images,floats",
        EXACT,
        "fn.resize(x, size=[37, 47], interp_type=types.INTERP_NN, roi_start=[0.1, 0.1], roi_end=[11, 11])",
    ),
    (
        _VOLUMES,
        ROUNDED,
        """
        fn.resize(x, size=[5, 15, 6], interp_type=types.INTERP_CUBIC)
        fn.resize(x, resize_z=12)
        fn.resize(x, resize_x=6, resize_y=7, resize_z=each(3.0, 4.0, 20.0))
        fn.gaussian_blur(x, sigma=[0.5, 1.0, 1.5])
        """,
    ),
    (
        _VOLUMES,
        EXACT,
        """
        fn.crop(x, crop=(3, 4, 5), crop_pos_z=0.9)
        fn.crop(x, crop=(4, 5))
        fn.crop(x, crop_d=10, crop_h=4, crop_w=12, out_of_bounds_policy="pad", fill_values=7)
        fn.flip(x, horizontal=each(1, 0, 1), vertical=1, depthwise=each(0, 1, 1))
        fn.crop_mirror_normalize(x, crop=(3, 4, 5), mean=[1, 2], std=3, output_layout="CDHW", mirror=1)
        fn.erase(x, anchor=[1, 2, 3], shape=[2, 3, 4], axis_names="DHW", fill_value=[5, 6])
        fn.slice(x, start=[1, 2], shape=[3, 4], axis_names="DW")
        """,
    ),
    (
        "volumes",
        POSITIONS,
        """
        fn.rotate(x, angle=each(20.0, -75.0, 130.0), axis=[1, 2, 3], fill_value=9)
        fn.rotate(x, angle=33, axis=[0, 0, 1], keep_size=True)
        fn.warp_affine(x, fn.transforms.shear(shear=[0.1, 0.2, -0.1, 0, 0.3, 0.1]), size=[5, 6, 7])
        """,
    ),
    (
        _ALL,
        EXACT,
        """
        fn.crop(x, crop=(5, 6), crop_pos_x=each(0.0, 0.37, 1.0), crop_pos_y=0.81)
        fn.crop(x, crop=(15, 11), out_of_bounds_policy="pad", fill_values=9, dtype=types.FLOAT)
        fn.flip(x, horizontal=each(0, 1, 1), vertical=each(1, 0, 1))
        fn.transpose(x)
        fn.pad(x, fill_value=each(1.0, 2.0, 3.0))
        fn.copy(x), x.shape(), fn.cast(x, dtype=types.INT8), fn.cast(x, dtype=types.UINT32)
        """,
    ),
    (
        _ALL,
        FLOAT,
        """
        fn.crop_mirror_normalize(x, output_layout="", mean=3, std=7, scale=2, shift=1, mirror=each(1, 0, 1))
        """,
    ),
    (
        "images,floats,planar",
        EXACT,
        """
        fn.crop_mirror_normalize(x, mean=each([1, 2, 3], [4, 5, 6], [7, 8, 9], dtype=np.float32), std=2)
        fn.crop_mirror_normalize(x, crop=(15, 15), mean=[9, 8, 7], std=2, out_of_bounds_policy="pad", fill_values=[1, 2, 3], mirror=1)
        fn.crop_mirror_normalize(x, crop=(15, 15), out_of_bounds_policy="trim_to_shape", output_layout="HWC")
        fn.crop_mirror_normalize(x, mean=128, std=0.7, dtype=types.INT8, pad_output=True, output_layout="HWC")
        fn.crop_mirror_normalize(x, crop=(4, 5), std=[2, 3, 4], dtype=types.UINT8, shift=9)
        fn.crop(x, crop=each([3, 4], [5, 6], [7, 8], dtype=np.float32), rounding="truncate")
        fn.slice(x, rel_start=[0.25, 0.15], rel_shape=[0.25, 0.55])
        fn.slice(x, start=[-3, 5], shape=[45, 30], out_of_bounds_policy="reflect_101")
        fn.slice(x, start=[-3, 5], shape=[45, 30], out_of_bounds_policy="reflect_1001")
        fn.slice(x, start=[-3, 5], shape=[45, 30], out_of_bounds_policy="wrap")
        fn.slice(x, start=[-3, 5], end=[45, 30], out_of_bounds_policy="edge")
        fn.slice(x, start=[-3, 5], end=[45, 30], out_of_bounds_policy="trim_to_shape")
        fn.slice(x, end=[2], axes=[-1], dtype=types.FLOAT)
        fn.slice(x, start=[1], rel_end=[1.0], axes=each([0], [1], [2], dtype=np.int32))
        fn.slice(x, 1, 2, axes=[1])
        fn.slice(x, [0.1, 0.2], [0.55, 0.35])
        fn.slice(x, start=[2], shape=[0], axis_names="H")
        fn.erase(x, anchor=[0, 1], shape=[4, 7])
        fn.erase(x, anchor=[0.5, 0.5], shape=[5, 4], normalized_anchor=True, centered_anchor=True, fill_value=[1, 2, 3])
        fn.erase(x, anchor=each([1.0], [2.0, 9.0], [-3.0]), shape=each([2.0], [3.0, 90.0], [5.5]), axis_names="W")
        """,
    ),
    (
        "images,floats,planar",
        FLOAT,
        """
        fn.crop_mirror_normalize(x, mean=[1, 2, 3], dtype=types.FLOAT16, output_layout="WHC")
        fn.normalize(x, mean=fn.reductions.mean(x, axis_names="W", keep_dims=True).cpu(), epsilon=0.1)
        fn.normalize(x, stddev=3.0, axis_names="C")
        fn.normalize(x, batch=True, ddof=1)
        """,
    ),
    (
        "images,floats,planar",
        ROUNDED,
        """
        fn.gaussian_blur(x, sigma=each(0.3, 2.0, 7.0))
        fn.gaussian_blur(x, window_size=[3, 9], dtype=types.FLOAT)
        fn.gaussian_blur(x, sigma=[1.5, 0], window_size=[0, 5])
        fn.normalize(x, axis_names="HW", dtype=types.UINT8, scale=40, shift=128)
        """,
    ),
    (
        "images,floats,shorts,clips,unnamed",
        FLOAT,
        """
        fn.color_twist(x, hue=each(-30.0, 100.0, 400.0), saturation=1.4, contrast=each(0.2, 1.0, 1.7), brightness=0.8)
        fn.hue(x, hue=-70), fn.saturation(x, saturation=each(0.0, 1.0, 2.5))
        fn.brightness(x, brightness=1.3, brightness_shift=-0.01), fn.contrast(x, contrast=0.99, contrast_center=20)
        """,
    ),
    ("images,floats,clips,unnamed", FLOAT, _HSV),
    ("shorts", ROUNDED, _HSV),
    (
        "images,floats,shorts,clips,unnamed",
        ROUNDED,
        """
        fn.gaussian_blur(x, window_size=7)
        """,
    ),
    (
        "images,floats,shorts,clips,unnamed",
        EXACT,
        """
        fn.brightness_contrast(x, brightness=0.7, brightness_shift=0.2, contrast=1.5, dtype=types.FLOAT)
        fn.warp_affine(x, matrix=[0.5, 0, 0.1, 0, 2, -3.3], interp_type=types.INTERP_NN, fill_value=7)
        """,
    ),
    (
        "images,floats,shorts,clips,unnamed",
        POSITIONS,
        """
        fn.rotate(x, angle=each(45.0, 90.0, 200.0), fill_value=3), fn.rotate(x, angle=each(135.0, -45.0, 315.0))
        fn.rotate(x, angle=-17, size=[9, 20], dtype=types.FLOAT)
        fn.warp_affine(x, fn.transforms.rotation(angle=each(5.0, 50.0, 95.0), center=[4, 5]), inverse_map=False)
        """,
    ),
    (
        "clips",
        EXACT,
        """
        fn.brightness(x, brightness=fn.per_frame(each([0.5, 1.5], [1.0, 0.1, 2.0], [0.3])))
        fn.erase(x, anchor=[1, 2], shape=[3, 4], axis_names="HW")
        """,
    ),
    ("clips", ROUNDED, "fn.gaussian_blur(x, sigma=fn.per_frame(each([0.5, 1.5], [1.0], [0.3])))"),
    (
        "clips",
        POSITIONS,
        """
        fn.rotate(x, angle=fn.per_frame(each([5.0, 15.0], [1.0, 9.0, 80.0], [30.0])), keep_size=True)
        fn.warp_affine(x, fn.transforms.rotation(angle=fn.per_frame(each([5.0, 15.0], [1.0, 9.0, 80.0], [30.0]))))
        """,
    ),
    (
        "clips",
        EXACT,
        """
        fn.crop(x, crop=(1, 4, 5), crop_pos_z=0.8), fn.crop(x, crop_d=1, crop_h=4, crop_w=5)
        fn.crop(x, crop=(4, 5, 6), out_of_bounds_policy="pad", fill_values=7)
        """,
    ),
    (
        "images,grey,planar,clips,planar clips",
        ROUNDED,
        "fn.equalize(x), fn.equalize(x // np.uint8(9))",
    ),
    (
        "images,clips",
        EXACT,
        """
        fn.color_space_conversion(x, image_type=types.BGR, output_type=types.YCbCr)
        fn.color_space_conversion(x, image_type=types.YCbCr, output_type=types.BGR)
        fn.color_space_conversion(x, image_type=types.YCbCr, output_type=types.GRAY)
        fn.color_space_conversion(x, image_type=types.BGR, output_type=types.GRAY)
        """,
    ),
    (
        "grey",
        EXACT,
        """
        fn.color_space_conversion(x, image_type=types.GRAY, output_type=types.RGB)
        fn.color_space_conversion(x, image_type=types.GRAY, output_type=types.YCbCr)
        fn.crop_mirror_normalize(x, mean=[3], std=[2]), fn.squeeze(x, axes=[2])
        """,
    ),
    (
        "images",
        EXACT,
        """
        fn.paste(x, ratio=each(1.0, 1.7, 2.33), fill_value=[1, 2, 3], paste_x=0.3, paste_y=each(0.0, 0.9, 1.0))
        fn.paste(x, ratio=1, min_canvas_size=31, fill_value=8)
        x[1:-1:2, ::-1], x[-1, None, 2:], x[:, newaxis("X")], x[99:], x[5:2], x[-99:3, 99::-7]
        x[each(1, 2, 3) : each(9, -1, 4), each(0, 1, -1)], x[:: each(1, -2, 3)]
        fn.reinterpret(x[:, :8], dtype=types.UINT32, shape=[-1, 2]), fn.reinterpret(x, dtype=types.INT8)
        fn.cat(x, x[:, :, :1], axis=-1), fn.stack(x, x, x, axis=-1), fn.stack(x, axis_name="F")
        x * np.float32([1, 2, 3]), x[:, :, 0] - x[0, :, 1][newaxis("H")], each(1, 2, 3) + x, 255 - x
        np.uint8(200) + x, x + np.uint8(200), np.array(2.5) * x, x * np.array(2.5), np.int64(3) - x
        x * np.int64(2**30), x * np.array(2**30), x * types.Constant(np.int64(2**30)), math.max(x, np.int64(9))
        x * torch.tensor(2**30), torch.tensor([2**30, 1, 2]) * x, x * np.array([3, 1, 2]), x * types.ScalarConstant(np.uint8(2))
        fn.lookup_table(x, keys=[3, 3, 200], values=[1, -4.6, 9e9], dtype=types.INT16, default_value=2.5)
        fn.ones_like(x), fn.zeros_like(x, dtype=types.FLOAT), fn.cast_like(x, each(1.0, 2.0, 3.0))
        """,
    ),
    (
        "tables",
        EXACT,
        """
        fn.reshape(x, src_dims=[-1, 1, 0], layout="ABC"), fn.reshape(x, rel_shape=[-1, 2], src_dims=[0, -1]), fn.reshape(x, [2, -1])
        fn.reshape(x, shape=[-1], layout="X"), fn.reinterpret(x, dtype=types.UINT8)
        fn.expand_dims(x, axes=[3, 0]), fn.expand_dims(x, axes=[1], new_axis_names="C")
        fn.pad(x, axes=[-1], align=4), fn.pad(x, shape=[5, 1]), fn.pad(x, axis_names="H", shape=each([7], [1], [-1]))
        fn.reductions.sum(x, axes=[1], keep_dims=True), fn.reductions.sum(x, dtype=types.FLOAT), fn.reductions.sum(x, axes=[])
        x < 0, x <= 3.5, x > np.uint32(3), (x >= 0) ^ True, (x == 1) | (x != 2), (x > 0) * x, (x > 0) + 1
        math.abs(x), math.fabs(x), math.min(x, 3), math.max(2.5, x), math.clamp(x, -3, each(1, 2, 3)), math.floor(x)
        x + types.Constant(3).int64(), x * types.Constant(3, types.FLOAT64), fn.cast(x, dtype=types.UINT16) - np.uint16(9)
        fn.cast(x, dtype=types.UINT8) + fn.cast(x, dtype=types.INT8), fn.cast(x, dtype=types.UINT32) * fn.cast(x, dtype=types.INT16)
        fn.cast(x, dtype=types.BOOL), fn.cast(x * 1e9, dtype=types.INT32), fn.cast(x * 0.25, dtype=types.UINT64)
        """,
    ),
    (
        "tables",
        FLOAT,
        """
        fn.reductions.min(x, axes=[-1]), fn.reductions.max(x), fn.reductions.mean_square(x, axis_names="H")
        fn.reductions.variance(x, fn.reductions.mean(x, axes=[0]), axes=[0]), fn.reductions.std_dev(x, 2.0, ddof=1)
        x // 7, x // -7, x % 7, x % -7, x % 2.5, x / 7, x**2, 2**(x // 9), -x, +x, x & 5, 3 | x, x ^ x[0, 0]
        """,
    ),
    (
        "reals",
        FLOAT,
        """
        math.asin(x), math.acos(x), math.atan(x), math.tan(x), math.sinh(x), math.cosh(x), math.asinh(x)
        math.acosh(x + 1), math.atanh(x), math.cbrt(x - 0.5), math.log2(x), math.fpow(2, x), math.atan2(1, x)
        """,
    ),
    (
        "classes,scalars",
        EXACT,
        """
        fn.one_hot(x, num_classes=4), fn.one_hot(x, num_classes=6, axis=0, axis_name="C", dtype=types.UINT8)
        fn.stack(x, x), fn.reductions.sum(x), x.shape(dtype=types.FLOAT)
        """,
    ),
    (
        "scalars",
        EXACT,
        """
        fn.full(x.cpu(), shape=[2, 3]), fn.full(np.float32([1.5, 2]), shape=[3, 2], layout="HW"), fn.ones(shape=each([1], [2], [0]))
        fn.full_like(each([1, 2], [3], [4, 5, 6]), x.cpu()), fn.zeros(), fn.constant(idata=[3], shape=[2], dtype=types.UINT8)
        types.Constant(np.float64([1, 2])), types.Constant([1, 2], dtype=types.FLOAT16), types.Constant(True, shape=[2])
        fn.full(np.int32([[2]]), shape=[3]), fn.copy(torch.tensor([2, 3])), fn.copy(np.int64([2, 3]))
        fn.transforms.scale(fn.transforms.translation(offset=[1, 2]), scale=[2, 3], center=[4, 5], reverse_order=True)
        fn.transforms.crop(from_start=[3, 9], from_end=[1, 20], to_end=[5, 5]), fn.transforms.crop(from_start=[3, 9], from_end=[1, 20], absolute=True)
        """,
    ),
    (
        "scalars",
        FLOAT,
        """
        fn.transforms.scale(scale=2, ndim=3), fn.transforms.shear(angles=[10, -20], center=[1, 2])
        fn.transforms.rotation(angle=each(10.0, 20.0, 30.0), axis=[1, -2, 3], center=[1, 2, 3])
        fn.transforms.combine(fn.transforms.shear(shear=[1, 2]), fn.transforms.rotation(angle=9), fn.transforms.translation(offset=[3, 4]))
        """,
    ),
]

CASES = [
    (data, tolerance, call.strip())
    for names, tolerance, calls in _GROUPS
    for data in names.split(",")
    for call in calls.strip().splitlines()
]


def run_case(data, call, package="torchdali", where="cpu"):
    def graph(dali):
        each = functools.partial(feed_each, dali)
        x = feed(dali, *DATA[data], where)
        return eval(call, {**vars(dali), "np": np, "torch": torch, "each": each, "x": x})

    return run_graph(graph, 3, package)[0]
