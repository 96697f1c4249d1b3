"""The commands that take shards in place of a folder."""

import argparse
import os

from torchdali._datasets.scanning.scan import DEFAULT_IMAGE

HELP = "a folder, a shard, or a pattern of shards in quotes"


def add_names(parser: argparse.ArgumentParser, with_fields: bool) -> None:
    parser.add_argument("--image", metavar="NAME", help=f"in shards ({DEFAULT_IMAGE})")
    if with_fields:
        parser.add_argument("--fields", nargs="+", default=[], metavar="NAME", help="in shards")


def names_shards(options: argparse.Namespace) -> bool:
    """What is no URL and no pattern, and does not exist, is taken for a folder."""
    data = options.data
    is_pattern = any(sign in data for sign in ("://", "*", "?", "[", "{"))
    if os.path.isfile(data) or (is_pattern and not os.path.isdir(data)):
        return True
    if options.image or getattr(options, "fields", None):
        raise ValueError(f"--image and --fields are for shards, which {data} is not")
    return False
