"""Readers of video files."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch

from torchdali._dali.data.enums import DALIDataType, DALIImageType
from torchdali._dali.ops.arguments import (
    Bool,
    DType,
    ImageType,
    Int,
    InterpEach,
    Ints,
    Kind,
    Object,
)
from torchdali._dali.ops.declaring import (
    Declarer,
    Follower,
    GivenArguments,
    exclusive,
    operator,
    positive,
)
from torchdali._dali.ops.image.resampling import RESAMPLING_HINTS
from torchdali._dali.ops.image.resizing import Sizing
from torchdali._dali.ops.readers.reading import READER_HINTS, Reader, Sharding
from torchdali._dali.ops.video import listing
from torchdali._dali.ops.video.frames import DIFFERENCES, FrameDecoder, PadMode, check_video
from torchdali._dali.ops.video.listing import RangeRule, Videos
from torchdali._dali.ops.video.reading import Cutting, Outputs, VideoReader, VideoSequences

_FRAME_NUMBERS = {False: "none", True: "scalar"} | {k: k for k in ("none", "scalar", "sequence")}
_ROUNDINGS = {
    "start_down_end_up": (math.floor, math.ceil),
    "start_up_end_down": (math.ceil, math.floor),
    "all_up": (math.ceil, math.ceil),
    "all_down": (math.floor, math.floor),
}
_Rounding = Annotated[str, Kind("str", choices=tuple(_ROUNDINGS))]
_Format = Annotated[str, Kind("str", choices=("timestamps", "frames"))]
_OLD_HINTS = "additional_decode_surfaces", "skip_vfr_check"


def _output_count(given: GivenArguments) -> int:
    videos = Videos(*map(given.get, Videos.__match_args__))
    has_numbers = _FRAME_NUMBERS[given.get("enable_frame_num", False)] != "none"
    return 1 + videos.have_labels + has_numbers + bool(given.get("enable_timestamps"))


def _check(given: GivenArguments) -> None:
    check_video(given)
    positive("sequence_length", "stride")(given)
    used = {name: value for name, value in given.items() if value}
    exclusive("filenames", "file_root", "file_list", needed=True)(used)
    if "labels" in used and len(used["labels"]) != (files := len(used.get("filenames", ()))):
        raise ValueError(f"there are {len(used['labels'])} labels for {files} filenames")
    if (numbers := given.get("enable_frame_num", False)) not in list(_FRAME_NUMBERS):
        raise ValueError(f"enable_frame_num must be one of {list(_FRAME_NUMBERS)}, got {numbers!r}")
    if given.get("image_type", DALIImageType.RGB) not in (DALIImageType.RGB, DALIImageType.YCbCr):
        raise ValueError("image_type must be RGB or YCbCr")
    if given.get("dtype", DALIDataType.UINT8) not in (DALIDataType.UINT8, DALIDataType.FLOAT):
        raise TypeError("dtype must be UINT8 or FLOAT")
    if given.get("normalized") and given.get("dtype") != DALIDataType.FLOAT:
        raise ValueError("normalized needs dtype=FLOAT")
    if given.get("channels", 3) != 3:
        raise ValueError(f"channels must be 3, got {given['channels']}")


def _reader(
    name: str, *hints: str, old_names: tuple[str, ...] = (), follower: Follower | None = None
) -> Declarer:
    return operator(
        name,
        (*READER_HINTS, *hints),
        outputs=_output_count,
        random=True,
        is_producer=True,
        old_names=old_names,
        follower=follower,
        check=_check,
        differences=DIFFERENCES,
        is_heavy=True,
    )


@dataclass(frozen=True)
class Sequences:
    sequence_length: Int
    stride: Int = 1
    step: Int = -1
    image_type: ImageType = DALIImageType.RGB
    enable_frame_num: Object = "none"
    enable_timestamps: Bool = False

    def cutting(self, reach: int, pad_mode: str, **how: bool) -> Cutting:
        step = self.step if self.step > 0 else self.sequence_length * self.stride
        return Cutting(self.sequence_length, self.stride, step, reach, pad_mode, **how)

    def decoder(self, fill_value: Ints = (0,)) -> FrameDecoder:
        return FrameDecoder(fill_value, self.image_type == DALIImageType.YCbCr)

    def outputs(self, videos: Videos, **conversion: bool) -> Outputs:
        numbers = _FRAME_NUMBERS[self.enable_frame_num]
        return Outputs(videos.have_labels, numbers, self.enable_timestamps, **conversion)


@dataclass(frozen=True)
class Options:
    """Those that the experimental reader lacks."""

    pad_sequences: Bool = False
    dtype: DType = torch.uint8
    normalized: Bool = False
    channels: Int = 3
    file_list_frame_num: Bool = False
    file_list_include_preceding_frame: Bool = False


@_reader("readers.video", *_OLD_HINTS, old_names=("video_reader",))
def video(*, videos: Videos, sequences: Sequences, options: Options, sharding: Sharding) -> Reader:
    """Gives FHWC sequences; their labels, if there are any; and frame numbers and timestamps.

    A sequence takes every `stride`-th frame, and the next starts `step` frames later. A line of
    `file_list` has a name, a label, and maybe a start and an end. `labels=[]` numbers the files.
    """
    is_wide = options.file_list_include_preceding_frame and not options.file_list_frame_num
    rule = RangeRule(
        listing.by_number if options.file_list_frame_num else listing.by_elapsed_time,
        *_ROUNDINGS["start_down_end_up" if is_wide else "start_up_end_down"],
    )
    reach = (sequences.sequence_length - 1) * sequences.stride + 1
    pad_mode = "constant" if options.pad_sequences else "none"
    cutting = sequences.cutting(reach, pad_mode, pads_all=True)
    as_floats = options.dtype == torch.float32
    outputs = sequences.outputs(videos, as_floats=as_floats, normalized=options.normalized)
    spans = videos.spans(rule)
    return VideoReader(VideoSequences(spans, cutting, sequences.decoder(), outputs), sharding)


@dataclass(frozen=True)
class Filters:
    interp_type: InterpEach | None = None
    mag_filter: InterpEach | None = None
    min_filter: InterpEach | None = None
    antialias: Bool = True


@_reader(
    "readers.video_resize",
    *_OLD_HINTS,
    *RESAMPLING_HINTS,
    old_names=("video_reader_resize",),
    follower=Follower("resize", {k: k for k in (*Sizing.__match_args__, *Filters.__match_args__)}),
)
def video_resize(
    *,
    videos: Videos,
    sequences: Sequences,
    options: Options,
    sizing: Sizing,
    filters: Filters,
    sharding: Sharding,
) -> Reader:
    """Is `readers.video`, followed by `resize`."""
    return video(videos=videos, sequences=sequences, options=options, sharding=sharding)


@_reader("experimental.readers.video", "file_list_include_end")
def experimental_video(
    *,
    videos: Videos,
    sequences: Sequences,
    pad_mode: PadMode = "none",
    fill_value: Ints = (0,),
    uniform_sample: Bool = False,
    file_list_format: _Format = "timestamps",
    file_list_rounding: _Rounding = "start_down_end_up",
    sharding: Sharding,
) -> Reader:
    """Is like `readers.video`, but a sequence needs `sequence_length * stride` frames.

    With a `pad_mode`, each video gives one incomplete sequence too. With `uniform_sample`, it gives
    one sequence that is spread over all its frames.
    """
    locate = listing.by_number if file_list_format == "frames" else listing.by_timestamp
    spans = videos.spans(RangeRule(locate, *_ROUNDINGS[file_list_rounding]))
    reach = sequences.sequence_length * sequences.stride
    cutting = sequences.cutting(reach, pad_mode, is_uniform=uniform_sample)
    decoder, outputs = sequences.decoder(fill_value), sequences.outputs(videos)
    return VideoReader(VideoSequences(spans, cutting, decoder, outputs), sharding)
