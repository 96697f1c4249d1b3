"""Encoded sound to frames. 16-bit PCM in WAV is used where it lies; soundfile decodes the rest."""

import contextlib
import functools
import os
import struct
import threading
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchdali._dali.data.algorithms.signals import MOST_ELEMENTS
from torchdali._dali.data.array_types import NumberArray
from torchdali._dali.data.op_context import op_context
from torchdali._engine.pillow import read_file
from torchdali._io.formats.mp3 import unmeasured_stream
from torchdali._io.sources import Bundle, InMemory
from torchdali._io.stores.reading import read_bytes
from torchdali._io.stores.urls import is_url, redact
from torchdali._runtime.memory_files import create_memory_file

_CHUNK = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHIIHH")
_PCM = 1
_MP3_GRANULE = 576  # A read that fails gives nothing, so none may reach past a frame.
# A header may claim any length. No more is allocated ahead of what has been decoded.
_MOST_AHEAD = 1 << 23


class Sound(NamedTuple):
    frames: NumberArray  # [frames, channels]
    rate: int


def _plain_wav(file: NDArray[np.uint8]) -> Sound | None:
    """Decodes a plain WAV file, or returns None for an unusual or damaged one."""
    view, at, channels, rate = file.data, 12, 0, 0
    if bytes(view[:4]) != b"RIFF" or bytes(view[8:12]) != b"WAVE":
        return None
    while at + _CHUNK.size <= len(view):
        name, size = _CHUNK.unpack_from(view, at)
        at += _CHUNK.size
        if at + size > len(view):
            return None
        if name == b"fmt " and size >= _FORMAT.size:
            coding, channels, rate, _, frame_size, bits = _FORMAT.unpack_from(view, at)
            if (coding, bits, frame_size) != (_PCM, 16, 2 * channels):
                return None
        elif name == b"data":
            if not (size and channels and rate):
                return None
            frames = np.ndarray((size // (2 * channels), channels), np.int16, file, at)
            return Sound(frames if frames.flags.aligned else frames.copy(), rate)
        at += size + size % 2
    return None


def _soundfile(cause: str) -> ModuleType:
    try:
        import soundfile
    except (ImportError, OSError) as error:
        raise ImportError(
            f"{cause}, so it needs soundfile, which cannot be loaded "
            f"({error}); run: pip install 'torchdali[audio]'"
        ) from error
    module: ModuleType = soundfile
    return module


def _as_file(content: NDArray[np.uint8]) -> int:
    """A descriptor: reading from a Python object takes the GIL every few kilobytes."""
    with open(create_memory_file("torchdali-sound"), "wb") as file:
        file.write(content.data)
        file.seek(0)
        return os.dup(file.fileno())


def _write_to_pipe(pipe: int, content: memoryview) -> None:
    with contextlib.suppress(BrokenPipeError), open(pipe, "wb") as file:
        file.write(content)


def _decode_stream(
    name: str, stream: memoryview, dtype: str, as_floats: Callable[[int, int], bool]
) -> Sound:
    """Reads an MP3 to its end. In a file, libsndfile guesses the length, and stops at its guess."""
    soundfile, (reader, writer) = _soundfile(name), os.pipe()
    threading.Thread(target=_write_to_pipe, args=(writer, stream)).start()
    with open(reader, "rb", 0) as rest, soundfile.SoundFile(os.dup(reader)) as file:
        dtype = "float32" if as_floats(file.samplerate, file.channels) else dtype
        blocks = [file.read(_MP3_GRANULE, dtype, always_2d=True)]
        try:
            while len(blocks[-1]):
                if len(blocks) * _MP3_GRANULE * file.channels >= MOST_ELEMENTS:
                    raise OSError(f"cannot decode {name}: it has 2^30 samples or more")
                blocks.append(file.read(_MP3_GRANULE, dtype, always_2d=True))
        except soundfile.LibsndfileError:
            if rest.read().strip(b"\0"):  # Otherwise it ends in padding, or within a frame.
                raise
        return Sound(np.concatenate(blocks), file.samplerate)


def _decode(source: InMemory, dtype: str, as_floats: Callable[[int, int], bool]) -> Sound:
    soundfile = _soundfile(f"{source.name} is no plain 16-bit WAV file")
    try:
        if (stream := unmeasured_stream(source.data.data)) is not None:
            return _decode_stream(source.name, stream, dtype, as_floats)
        with soundfile.SoundFile(_as_file(source.data)) as file:  # It closes the descriptor.
            rate, declared, most = file.samplerate, file.frames, _MOST_AHEAD // file.channels
            if declared * file.channels >= MOST_ELEMENTS:
                raise OSError(
                    f"cannot decode {source.name}: it is damaged or too long; it declares "
                    f"{declared * file.channels} samples, and must have fewer than 2^30"
                )
            dtype = "float32" if as_floats(rate, file.channels) else dtype
            blocks = [file.read(most, dtype, always_2d=True)]
            while len(blocks[-1]) == most:
                blocks.append(file.read(most, dtype, always_2d=True))
    except soundfile.LibsndfileError as error:
        raise OSError(f"cannot decode {source.name}: {error.error_string}") from None
    frames = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    if len(frames) != declared:
        raise OSError(
            f"cannot decode {source.name}: it is damaged or cut off at frame {len(frames)}"
        )
    return Sound(frames, rate)


def decode_from(
    path: str, offset: float, duration: float, dtype: str, as_floats: Callable[[int, int], bool]
) -> Sound:
    """Decodes only a part of a file, given in seconds. A negative duration runs to the end."""
    name = redact(path)
    soundfile = _soundfile(f"{name} is read from an offset")

    def span_within(length: int, rate: int) -> tuple[int, int]:
        if (left := length - int(offset * rate)) < 0:
            raise ValueError(f"{name} ends at {length / rate} s, before {offset} s")
        return length - left, left if duration < 0 else min(left, int(duration * rate))

    remote = read_bytes(path) if is_url(path) else None
    if remote is not None:  # soundfile would swallow the errors of a file object.
        source = _as_file(np.frombuffer(remote, np.uint8))
    else:
        source = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        with soundfile.SoundFile(source) as file:
            rate = file.samplerate
            if file.subtype.startswith("MPEG") and (
                stream := unmeasured_stream(memoryview(remote or read_file(path)))
            ):
                whole = _decode_stream(name, stream, dtype, as_floats).frames
                start, count = span_within(len(whole), rate)
                return Sound(whole[start : start + count].copy(), rate)
            start, count = span_within(file.frames, rate)
            if count * file.channels >= MOST_ELEMENTS:
                raise OSError(f"cannot decode {name}: it is damaged, or has over 2^30 samples")
            file.seek(start)
            dtype = "float32" if as_floats(rate, file.channels) else dtype
            frames = file.read(count, dtype, always_2d=True)
    except soundfile.LibsndfileError as error:
        raise OSError(f"cannot decode {name}: {error.error_string}") from None
    if len(frames) != count:
        raise OSError(f"cannot decode {name}: it is damaged or cut off after {offset} s")
    return Sound(frames, rate)


def decode_sounds(
    files: Bundle, dtype: str, as_floats: Callable[[int, int, int], bool]
) -> list[Sound]:
    """Frames are `dtype`, or int16 if the file holds that.

    They are float32 instead of `dtype` where `as_floats(row, rate, channels)` says so.
    """
    found = [_plain_wav(files.memory[at : at + size]) for at, size in files.extents.tolist()]
    others = [row for row, sound in enumerate(found) if sound is None]

    def decode(row: int) -> None:
        found[row] = _decode(files[row], dtype, functools.partial(as_floats, row))

    if others:
        with op_context().waiting():
            list(op_context().pool.python_threads.map(decode, others))
    return [sound for sound in found if sound is not None]
