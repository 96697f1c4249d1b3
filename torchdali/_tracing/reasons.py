"""Names why an image was left to Pillow, and says what to change."""

import contextlib
import re
import threading
from collections.abc import Iterator
from types import FrameType

KEPT = "keeping an image that is smaller than its file"
KEPT_COMBINED = "keeping an image that is pasted or blended"
KEPT_ARRAY = "keeping an image's array that is smaller than its files"
MADE_REAL = "numpy's conversion to a real array"
ODD_JPEGS = "CMYK, unusual or damaged JPEG files"
MANY_PIXELS = "decoded files beyond the pixels that a worker may hold"
OTHER_THREADS = "files that other threads opened"
PAUSED = "files that were opened while tracing was paused"
FIRST_IMAGES = "files that followed several batches without any"
LARGE_JPEGS = "JPEG files above the main process's MAX_IMAGE_PIXELS"
TRACE_ARRAYS = "give the loader trace_arrays=True, or `torchdali run` --trace-arrays"
# With trace_arrays, what reads an image's array interface is beyond the reach of a hook.
READS_IMAGE = "numpy.asarray or numpy.array"
READS_IMAGE_UNSEEN = "numpy's conversion of a Pillow image"

_TRANSFORM_LIBRARIES = "torchvision.transforms", "timm.data"
_ON_THE_BATCH = "apply it to the batch, on the GPU"
# Patterns for the call or the kind of file, and for the caller. The first pair that fits counts.
_ADVICE = [
    ("replaced", "", "remove the replacement, or make that change in a transform of your own"),
    ("MAX_IMAGE_PIXELS", "", "set that limit in the main process too"),
    ("was paused", "", "it pauses while most images need their pixels, for the reasons given"),
    ("without any", "", "later ones are accelerated, so nothing needs to change"),
    ("other threads", "", "open them in the thread that calls the dataset"),
    ("^CMYK, ", "", "save them again as baseline RGB JPEGs; `torchdali check` lists them"),
    (r"^\w+ masks$", "", "masks are quick to decode, so nothing needs to change"),
    ("^(PNG|WEBP) files$", "", "have them decoded or converted to RGB, as their first step"),
    (f"^{MANY_PIXELS}$", "", "use smaller batches, or crop before resizing"),
    (r"^\w+ files$", "", "save them as baseline JPEGs"),
    ("^keeping an image", "", "drop the cache, or keep the whole image or the file's bytes"),
    ("earlier batch", "", "keep the opened image, and convert it for each batch"),
    ("resample=", "", "use LANCZOS, BICUBIC, BILINEAR, HAMMING, BOX or NEAREST"),
    ("draft|thumbnail", "", "call resize or ImageOps.contain, or thumbnail with reducing_gap=None"),
    (
        "has pixels",
        "",
        "combine only RGB files and images from Image.new, and draw on them last",
    ),
    ("times for one image", "", f"combine fewer pieces, or {_ON_THE_BATCH}"),
    (r"^Image\.convert ", "", 'convert only to "RGB" or "L", with no other argument'),
    (r"^Image\.filter ", "", f"use GaussianBlur, BoxBlur or a 3x3 kernel, or {_ON_THE_BATCH}"),
    (r"^Image\.transform with method", "", "use the method AFFINE or PERSPECTIVE"),
    (r"^Image\.crop ", "", "keep part of the image inside the box"),
    (r"^ImageOps\.\w+ with ", "", "leave that argument out"),
    ("^a batch that holds", "", "convert the images to tensors in the dataset or the collate_fn"),
    ("FastCollateMixup with", "", "save the other files as baseline JPEGs too"),
    ("^torch's (item|tolist|__bool__|__float__)$", "", f"keep it a tensor, or {_ON_THE_BATCH}"),
    (
        "^JPEG files that are decoded with",
        "",
        'decode with mode="RGB" on the CPU, and convert afterwards',
    ),
    (f"^{READS_IMAGE}$", r"^transformers\.", f'pass return_tensors="pt", or {TRACE_ARRAYS}'),
    (f"^{READS_IMAGE}$", "", TRACE_ARRAYS),
    (f"^{READS_IMAGE_UNSEEN}$", "", "call it as numpy.asarray(image), in your own code"),
    ("^torch's (numpy|__array__)$", "", f"trace arrays with trace_arrays=True, or {_ON_THE_BATCH}"),
    (r"^cv2\.(resize|warp|remap|\w*[bB]lur)", "", "call it on uint8, as docs/opencv.md lists"),
    (r"^cv2\.cvtColor", "", f"convert to RGB, BGR, grey, HSV, YCrCb or YUV, or {_ON_THE_BATCH}"),
    (f"^{MADE_REAL}$", "", "use astype, cv2.LUT or numpy.take, if one of them fits"),
    ("^pickle$", "", "copy with copy() or clone(), or store the file's bytes"),
    ("^(repr|comparing images)$", "", "leave that call out"),
    (
        "^torch's (copy_|__setitem__)$",
        "(?i)collat",
        "write slices into a new tensor from torch.zeros",
    ),
    ("", "Noise|Elastic", _ON_THE_BATCH),
    ("^torch's ", r"^torchvision\.", "move it before the conversion to a tensor"),
]


class LeftToLibrary(Exception):
    """Raised for a file that cannot be deferred.

    Its message goes into the report: the kind of file or, for frames, a clause that says why.
    """


def advice(cause: str) -> str:
    """What to change, as a clause, for a key of a tally's `causes`, `forced` or `undeferred`."""
    call, _, caller = cause.partition(" in ")
    fitting = (text for a, b, text in _ADVICE if re.search(a, call) and re.search(b, caller))
    return next(fitting, _ON_THE_BATCH)


class _Blame(threading.local):
    cause: str | None = None


blame = _Blame()


@contextlib.contextmanager
def because_of(cause: str) -> Iterator[None]:
    """Names the cause of any need for pixels inside. The outermost one counts."""
    outer = blame.cause
    blame.cause = outer or cause
    try:
        yield
    finally:
        blame.cause = outer


def replaced(name: str) -> str:
    return f"the replaced {name}"


def with_arguments(call: str, **arguments: object) -> str:
    """Arguments that are None are left out, and `...` stands for a value that varies."""
    given = [
        f"{name}={'...' if value is ... else value}"
        for name, value in arguments.items()
        if value is not None
    ]
    return f"{call} with {', '.join(given)}" if given else f"{call} with unusual arguments"


def name_of(frame: FrameType) -> str:
    code = frame.f_code
    return f"{frame.f_globals.get('__name__', '')}.{getattr(code, 'co_qualname', code.co_name)}"


def transform_at(frame: FrameType | None, relays: tuple[str, ...]) -> str | None:
    """The transform of the user's chain that this frame works for, or else the user's function."""
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if not module.startswith((*_TRANSFORM_LIBRARIES, *relays)):
            return name_of(frame)
        if module.startswith(_TRANSFORM_LIBRARIES) and frame.f_code.co_varnames[:1] == ("self",):
            kind = type(frame.f_locals.get("self"))
            if kind.__name__ == "Compose":  # It has called a plain function.
                return None
            public = re.sub(
                r"(?<=transforms)\.(transforms|autoaugment)$|\._\w+$", "", kind.__module__
            )
            return f"{public}.{kind.__qualname__}"
        frame = frame.f_back
    return None
