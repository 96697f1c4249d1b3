"""`torchdali check`."""

import argparse
import itertools
import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from PIL import Image, ImageFile
from torchvision.datasets.folder import is_image_file
from tqdm import tqdm

from torchdali._cli import shards
from torchdali._cli.arguments import Commands, positive
from torchdali._cli.folders import files_under, has_mostly_videos, is_one_video
from torchdali._cli.reasons import Reasons
from torchdali._datasets.image_shards import ImageShards
from torchdali._engine.devices import choose_device, default_threads
from torchdali._engine.file_check import Verdict, judge, verdict_on
from torchdali._engine.probe import decoder_matches_pillow, describe_mismatch
from torchdali._engine.video.file_check import judge_videos
from torchdali._io.sources import InMemory, Source
from torchdali._io.video.files import is_video_file
from torchdali._io.video.library import require_pyav
from torchdali._loader.errors.failures import is_outage

_MOST_BATCH_FILES = 256
_MOST_BATCH_BYTES = 64 << 20


class _Medium(NamedTuple):
    plural: str
    has_extension: Callable[[str], bool]
    slow_path: str


_IMAGES = _Medium("images", is_image_file, "take the slow path, through Pillow")
_VIDEOS = _Medium("videos", is_video_file, "take a slow path")


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "check",
        help="list the images or videos that are broken, or slow to load",
        description="Decodes every image or video in a folder or in shards as the loader would, "
        "and lists those that are broken and those that take a slow path. Exits with 1 if any is "
        "broken.",
    )
    parser.add_argument("data", metavar="DATA", help=shards.HELP)
    shards.add_names(parser, with_fields=True)
    parser.add_argument("--device", default="cpu", help="cpu or cuda (%(default)s)")
    parser.add_argument("--threads", type=positive(int), help="(one for each core)")
    parser.add_argument(
        "--load-truncated", action="store_true", help="set Pillow's LOAD_TRUNCATED_IMAGES"
    )
    parser.add_argument(
        "--max-pixels",
        type=positive(int),
        default=Image.MAX_IMAGE_PIXELS,
        help="Pillow's MAX_IMAGE_PIXELS; it refuses images of over twice as many (%(default)s)",
    )
    parser.set_defaults(run=_run)


class _Findings:
    """Prints each finding as it comes, and keeps only counts."""

    def __init__(self) -> None:
        self.broken = 0
        self.unlisted_folders = 0
        self.unread = 0  # Broken samples of shards that never reached the engine.
        self.slow: Counter[str] = Counter()

    def note(self, verdict: Verdict) -> None:
        if verdict.is_broken:
            self.broken += 1
            _print(f"broken  {verdict.path}: {verdict.reason}")
        else:
            reason = _with_wrong_name(verdict.reason, verdict.path)
            self.slow[reason] += 1
            _print(f"slow    {verdict.path}: {reason}")

    def note_folder(self, error: OSError) -> None:
        self.unlisted_folders += 1
        _print(f"broken  {error.filename}{os.sep}: {type(error).__name__}: {error.strerror}")

    def summary(self, medium: _Medium, files: int, others: int) -> str:
        rows = [
            (files - self.slow.total() - self.broken, "take the fast path"),
            (self.slow.total(), medium.slow_path),
            *((count, f"  {reason}") for reason, count in self.slow.most_common()),
            (self.broken, "are broken"),
        ]
        if self.unlisted_folders:
            rows.append((self.unlisted_folders, "folders cannot be listed"))
        head = f"Checked {files:,} {medium.plural}"
        head += f", and passed over {others:,} files with other extensions:" if others else ":"
        return "\n".join([head, *(f"{count:>12,} {text}" for count, text in rows)])


def _run(options: argparse.Namespace) -> None:
    device = choose_device(options.device)
    medium = _VIDEOS if options.video or has_mostly_videos(options.data) else _IMAGES
    (_prepare_images if medium is _IMAGES else _prepare_videos)(options)
    findings = _Findings()
    batches: Iterable[Sequence[Source]]
    if shards.names_shards(options):
        dataset = ImageShards(options.data, shards.medium_name(options), options.fields)
        batches, files, others = _in_shards(dataset, findings), len(dataset), 0
    elif is_one_video(options.data):
        batches, files, others = [[options.data]], 1, 0
    else:
        files, others = _count(options.data, medium)
        listed = files_under(options.data, findings.note_folder)
        batches = _batched(filter(medium.has_extension, listed))
    threads, checked = options.threads or default_threads(device), 0
    if medium is _IMAGES:
        judged = judge(batches, device, threads, Reasons().explain)
    else:
        judged = judge_videos(itertools.chain.from_iterable(batches), device, threads)
    with warnings.catch_warnings(), tqdm(None, "Checking", files, unit=f" {medium.plural}") as bar:
        warnings.filterwarnings("ignore", module=r"PIL\.")  # Pillow's warnings name no file.
        for size, verdicts in judged:
            for verdict in verdicts:
                findings.note(verdict)
            checked += size
            bar.update(size)
    print(findings.summary(medium, checked + findings.unread, others))
    if findings.broken or findings.unlisted_folders:
        sys.exit(1)


def _prepare_images(options: argparse.Namespace) -> None:
    if not decoder_matches_pillow():
        raise RuntimeError(f"every file takes the slow path: {describe_mismatch()}")
    ImageFile.LOAD_TRUNCATED_IMAGES = options.load_truncated
    Image.MAX_IMAGE_PIXELS = options.max_pixels


def _prepare_videos(options: argparse.Namespace) -> None:
    require_pyav()
    if options.load_truncated or options.max_pixels != Image.MAX_IMAGE_PIXELS:
        raise ValueError("--load-truncated and --max-pixels are Pillow's, and not for videos")


def _count(folder: str, medium: _Medium) -> tuple[int, int]:
    """Counts the folder's files of that medium, and the others.

    A second walk costs less than keeping the paths.
    """
    os.scandir(folder).close()  # For the error, if it is no folder.
    listed = tqdm(files_under(folder, lambda error: None), "Counting", unit=" files", leave=False)
    counts = Counter(map(medium.has_extension, listed))
    if not counts[True]:
        raise FileNotFoundError(f"no {medium.plural} found under {folder}")
    return counts[True], counts[False]


def _in_shards(dataset: ImageShards, findings: _Findings) -> Iterator[list[Source]]:
    size = min(_MOST_BATCH_BYTES // dataset._index.sample_bytes + 1, _MOST_BATCH_FILES)
    for start in range(0, len(dataset), size):
        samples, batch = dataset._fetch(range(len(dataset))[start : start + size]), list[Source]()
        for row in range(len(samples.sources)):
            name = samples.name_of(row)
            try:
                batch.append(InMemory(samples.image_of(row), name))
            except OSError as error:
                if is_outage(error):
                    raise
                findings.note(verdict_on(name, error))
                findings.unread += 1
        if batch:
            yield batch


def _batched(paths: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for path in paths:
        batch.append(path)
        size += _size_of(path)
        if len(batch) == _MOST_BATCH_FILES or size >= _MOST_BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _size_of(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:  # The engine will report it.
        return 0


def _with_wrong_name(reason: str, path: str) -> str:
    extension = os.path.splitext(path)[1]
    promised = Image.registered_extensions().get(extension.lower())
    is_misnamed = reason.endswith(" file") and reason != f"{promised} file"
    return f"{reason} under a {extension} name" if is_misnamed else reason


def _print(line: str) -> None:
    """Prints above the progress bar. A file's name may hold bytes that are not valid text."""
    encoding = sys.stdout.encoding or "utf-8"
    tqdm.write(line.encode(encoding, "backslashreplace").decode(encoding), sys.stdout)
