"""The commands that take shards in place of a folder."""

import argparse
import os

from torchdali._datasets.scanning.scan import DEFAULT_IMAGE

HELP = "a folder, or shards as ImageShards takes them"


def add_names(parser: argparse.ArgumentParser, with_fields: bool) -> None:
    parser.add_argument("--image", metavar="NAME", help=f"in shards ({DEFAULT_IMAGE})")
    if with_fields:
        parser.add_argument("--fields", nargs="+", default=[], metavar="NAME", help="in shards")


def names_shards(options: argparse.Namespace, places: list[str]) -> bool:
    """What is no URL and no pattern, and does not exist, is taken for a folder."""
    first = places[0]
    is_pattern = any(sign in first for sign in ("://", "*", "?", "[", "{"))
    if len(places) > 1 or os.path.isfile(first) or (is_pattern and not os.path.isdir(first)):
        return True
    if options.image or getattr(options, "fields", None):
        raise ValueError(f"--image and --fields are for shards, which {first} is not")
    return False
