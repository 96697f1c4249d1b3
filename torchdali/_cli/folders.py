"""What the commands find in a folder."""

import itertools
import os
from collections.abc import Callable, Iterator

from torchvision.datasets.folder import is_image_file

from torchdali._io.video.files import is_video_file

_FILES_TO_JUDGE_BY = 10_000


def files_under(root: str, on_error: Callable[[OSError], None]) -> Iterator[str]:
    """Lists all files under a folder. It follows links as ImageFolder does, but no cycle."""
    ancestors: list[tuple[str, str]] = []  # As walked, and resolved.
    for folder, subfolders, names in os.walk(root, onerror=on_error, followlinks=True):
        ancestors = [pair for pair in ancestors if folder.startswith(os.path.join(pair[0], ""))]
        resolved = os.path.realpath(folder)
        if any(resolved == known for _, known in ancestors):
            subfolders.clear()
            continue
        ancestors.append((folder, resolved))
        subfolders.sort()
        yield from (os.path.join(folder, name) for name in sorted(names))


def is_one_video(place: str) -> bool:
    return is_video_file(place) and os.path.isfile(place)


def has_mostly_videos(place: str) -> bool:
    """Whether it is a video, or a folder that starts with more videos than images."""
    files = itertools.islice(files_under(place, lambda error: None), _FILES_TO_JUDGE_BY)
    return is_one_video(place) or sum(is_video_file(f) - is_image_file(f) for f in files) > 0
