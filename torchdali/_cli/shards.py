"""The commands that take shards in place of a folder."""

import argparse
import os

from torchdali._cli.folders import is_one_video
from torchdali._datasets.scanning.scan import DEFAULT_IMAGE

HELP = "a folder, a video, a shard, or a pattern of shards in quotes"
DEFAULT_VIDEO = "mp4"


def add_names(parser: argparse.ArgumentParser, with_fields: bool) -> None:
    medium = parser.add_mutually_exclusive_group()
    medium.add_argument("--image", metavar="NAME", help=f"in shards ({DEFAULT_IMAGE})")
    medium.add_argument(
        "--video",
        nargs="?",
        const=DEFAULT_VIDEO,
        metavar="NAME",
        help="take videos, even among more images; NAME is theirs in shards (%(const)s)",
    )
    if with_fields:
        parser.add_argument("--fields", nargs="+", default=[], metavar="NAME", help="in shards")


def medium_name(options: argparse.Namespace) -> str:
    """The name that the image or the video has within the shards."""
    return str(options.video or options.image or DEFAULT_IMAGE)


def names_shards(options: argparse.Namespace) -> bool:
    """What is no URL and no pattern, and does not exist, is taken for a folder."""
    data = options.data
    is_pattern = any(sign in data for sign in ("://", "*", "?", "[", "{"))
    if not is_one_video(data) and (
        os.path.isfile(data) or (is_pattern and not os.path.isdir(data))
    ):
        return True
    if options.video not in (None, DEFAULT_VIDEO):
        raise ValueError(f"--video takes a name only for shards, which {data} is not")
    if options.image or getattr(options, "fields", None):
        raise ValueError(f"--image and --fields are for shards, which {data} is not")
    return False
