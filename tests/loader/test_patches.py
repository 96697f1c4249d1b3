"""The compiled route declines where a patch would change what the stock loader runs."""

import contextlib
import functools
import io
import types
from unittest import mock

import numpy as np
import pytest
import torch
import torchvision
import torchvision.transforms as v1
from PIL import Image, ImageFile, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin
from support.oracles.loading import assert_compiles_exactly, assert_same_batches, run_script
from torch.utils.data import ConcatDataset, Subset
from torch.utils.data._utils import collate, fetch
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.datasets import folder as folder_module
from torchvision.transforms import _functional_pil, v2
from torchvision.transforms.v2.functional._utils import _KERNEL_REGISTRY

from torchdali import DataLoader
from torchdali._loader.compile import patches
from torchdali._loader.compile.retrying import only_retries
from torchdali._tracing.hooks import patching

pytestmark = pytest.mark.filterwarnings("ignore:torchdali")
hooks = torch.nn.modules.module
open_image = Image.open


def dataset_of(folder):
    def chain(t, *conversion):
        geometry = t.Resize(30), t.RandomHorizontalFlip(1), t.CenterCrop((20, 44))
        return t.Compose([*geometry, t.RandomResizedCrop(16, (9, 9)), *conversion])

    first = chain(v1, v1.ToTensor(), v1.Normalize(0.5, 0.25))
    second = chain(v2, v2.ToImage(), v2.ToDtype(torch.float32, scale=True))
    return Subset(ImageFolder(folder, first) + ImageFolder(folder, second), [0, 30, 5, 41])


def wrapped(owner, name):
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args, **kwargs):
        return original(*args, **kwargs)

    return mock.patch.object(owner, name, wrapper)


@contextlib.contextmanager
def assigned(owner, name, value):
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def with_constant(function, old, new):
    code = function.__code__
    constants = tuple(new if repr(value) == repr(old) else value for value in code.co_consts)
    return assigned(function, "__code__", code.replace(co_consts=constants))


@contextlib.contextmanager
def plugin(name, factory, accept):
    Image.preinit()
    with mock.patch.dict(Image.OPEN, {name: (factory, accept)}):
        Image.ID.insert(0, name)
        try:
            yield
        finally:
            Image.ID.remove(name)


def refuse(*_):
    raise SyntaxError("not this format")


def upside_down(*args, **kwargs):
    return ImageOps.flip(open_image(*args, **kwargs))


def retrying_open(file, *args, **kwargs):
    """As ultralytics wraps it."""
    if ImageFile:
        return open_image(file, *args, **kwargs)
    try:
        return open_image(file, *args, **kwargs)
    except OSError:
        Image.init()
        return open_image(file, *args, **kwargs)


def forgiving_open(file, *args, **kwargs):
    try:
        return open_image(file, *args, **kwargs)
    except OSError:
        return Image.new("RGB", (9, 9))


def jpeg_only_open(file, *args, **kwargs):
    return open_image(file, *args, formats=["JPEG"])


def vertical_kernel():
    return _KERNEL_REGISTRY[v2.functional.vertical_flip][Image.Image]


WRAPPED = [
    (folder_module, "pil_loader"),
    (ImageFolder, "__getitem__"),
    (Subset, "__getitems__"),
    (ConcatDataset, "__getitem__"),
    (fetch._MapDatasetFetcher, "fetch"),
    (collate, "collate"),
    (v1.Compose, "__call__"),
    (v1.Resize, "forward"),
    (v1.functional, "resized_crop"),
    (v1.functional, "to_tensor"),
    (_functional_pil, "hflip"),
    (v2.Transform, "forward"),
    (v2.RandomResizedCrop, "make_params"),
    (v2.functional._geometry, "_resize_image_pil"),
    (v2.functional, "to_image"),
    (torch.nn.Module, "_call_impl"),
    (torch, "stack"),
    (torch.Tensor, "div_"),
    (Image, "open"),
    (Image, "_decompression_bomb_check"),
    (Image.Image, "convert"),
    (Image.Image, "transpose"),
    (ImageOps, "expand"),
    (ImageFile.ImageFile, "load"),
    (JpegImagePlugin, "_getmp"),
    (JpegImagePlugin.JpegImageFile, "load_read"),
    (PngImagePlugin.PngStream, "chunk_IHDR"),
    (WebPImagePlugin.WebPImageFile, "load"),
]
PATCHES = {
    **{
        f"{owner.__name__}.{name} is replaced": functools.partial(wrapped, owner, name)
        for owner, name in WRAPPED
    },
    "PIL.Image.open is replaced,": lambda: mock.patch.object(Image, "open", upside_down),
    "Image.open is replaced,": lambda: mock.patch.object(Image, "open", forgiving_open),
    "builtins.open": lambda: mock.patch("builtins.open", functools.partial(open)),
    "folder.open": lambda: mock.patch.object(
        folder_module, "open", functools.partial(open), create=True
    ),
    "folder.Image": lambda: assigned(
        folder_module, "Image", types.SimpleNamespace(open=upside_down)
    ),
    "functional.hflip": lambda: assigned(v1.functional, "hflip", v1.functional.vflip),
    "functional.resize": lambda: assigned(
        v1.functional, "resize", mock.Mock(wraps=v1.functional.resize)
    ),
    "functional.crop": lambda: assigned(v1.functional, "crop", torch.no_grad()(v1.functional.crop)),
    "RandomHorizontalFlip.forward": lambda: assigned(
        v1.RandomHorizontalFlip, "forward", v1.RandomVerticalFlip.forward
    ),
    "_functional_pil.hflip": lambda: assigned(
        _functional_pil.hflip, "__code__", _functional_pil.vflip.__code__
    ),
    "functional.center_crop": lambda: with_constant(v1.functional.center_crop, 2.0, 3.0),
    "Image.resize": lambda: assigned(Image.Image.resize, "__defaults__", (None, None, 1.0)),
    "horizontal_flip kernel for PIL": lambda: mock.patch.dict(
        _KERNEL_REGISTRY[v2.functional.horizontal_flip], {Image.Image: vertical_kernel()}
    ),
    "to_dtype kernel": lambda: mock.patch.dict(
        _KERNEL_REGISTRY[v2.functional.to_dtype], {tv_tensors.Image: lambda image, **_: image / 9}
    ),
    "ImageFolder.__getitems__": lambda: mock.patch.object(
        ImageFolder, "__getitems__", lambda self, indices: [], create=True
    ),
    "another function for int": lambda: mock.patch.dict(
        collate.default_collate_fn_map, {int: collate.collate_float_fn}
    ),
    "another function for tuple": lambda: mock.patch.dict(
        collate.default_collate_fn_map,
        {tuple: lambda batch, **_: [torch.stack([image for image, _ in batch]) + 1]},
    ),
    "global forward_hook": lambda: hooks.register_module_forward_hook(lambda *_: None),
    "global forward_pre_hook": lambda: hooks.register_module_forward_pre_hook(lambda *_: None),
    "opener of JPEG": lambda: mock.patch.dict(
        Image.OPEN, JPEG=(JpegImagePlugin.JpegImageFile, JpegImagePlugin._accept)
    ),
    "FAST plugin opens JPEG": lambda: plugin(
        "FAST", lambda *file: JpegImagePlugin.JpegImageFile(*file), lambda start: start[0] == 255
    ),
    "another 'zip' decoder": lambda: mock.patch.dict(Image.DECODERS, zip=ImageFile.PyDecoder),
    "MAX_TEXT_CHUNK": lambda: assigned(PngImagePlugin, "MAX_TEXT_CHUNK", 10),
}


@pytest.mark.parametrize("reason", PATCHES)
def test_a_patch_is_named_and_takes_effect(reason, folder):
    dataset = dataset_of(folder)
    assert_compiles_exactly(dataset, "cpu", batch_size=4)
    with PATCHES[reason]():
        with pytest.raises(ValueError, match="route='compiled' cannot") as refusal:
            iter(DataLoader(dataset, 4, route="compiled"))
        assert reason in str(refusal.value)
        loader = DataLoader(dataset, 4, device="cpu")
        assert loader.report().route != "compiled"
        assert_same_batches(loader, torch.utils.data.DataLoader(dataset, 4))
    assert DataLoader(dataset, 4).report().route == "compiled"


def first_folder(dataset):
    return dataset.dataset.datasets[0]


def first_step(dataset):
    return first_folder(dataset).transform.transforms[0]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda d: setattr(d, "__getitems__", lambda _: [d[0]]), "Subset has a __getitems__"),
        (lambda d: setattr(first_folder(d), "loader", upside_down), "loader .*upside_down is not"),
        (
            lambda d: setattr(first_step(d), "forward", id),
            "Resize has replaced methods: its own forward",
        ),
        (lambda d: first_step(d).register_forward_pre_hook(id), "register_forward_pre_hook"),
        (lambda d: setattr(first_step(d), "_compiled_call_impl", id), "_compiled_call_impl"),
    ],
)
def test_an_instances_own_code_is_named(edit, reason, folder):
    dataset = dataset_of(folder)
    edit(dataset)
    with pytest.raises(ValueError, match=reason):
        iter(DataLoader(dataset, route="compiled"))


def test_batches_that_keep_their_tv_tensor_type_are_not_compiled(folder):
    loader = DataLoader(ImageFolder(folder, v2.ToImage()), route="compiled")
    with tv_tensors.set_return_type("TVTensor"), pytest.raises(ValueError, match="ToPureTensor"):
        iter(loader)


class OwnTensor(tv_tensors.TVTensor):
    pass


@contextlib.contextmanager
def our_hooks():
    patching.install()
    try:
        yield
    finally:
        patching.uninstall()


HARMLESS = {
    "our own hooks": our_hooks,
    "another format": lambda: plugin("NEW", refuse, lambda start: start[4:8] == b"ftyp"),
    "a format without a signature": lambda: plugin("NEW", refuse, None),
    "a retrying open": lambda: mock.patch.object(Image, "open", retrying_open),
    "truncated files": lambda: assigned(ImageFile, "LOAD_TRUNCATED_IMAGES", True),
    "no size limit": lambda: assigned(Image, "MAX_IMAGE_PIXELS", None),
    "longer texts": lambda: assigned(PngImagePlugin, "MAX_TEXT_CHUNK", 1 << 30),
    "an old constant": lambda: mock.patch.object(Image, "ANTIALIAS", 1, create=True),
    "another label type": lambda: mock.patch.dict(collate.default_collate_fn_map, {io.BytesIO: id}),
    "another kernel": lambda: mock.patch.dict(
        _KERNEL_REGISTRY[v2.functional.resize], {OwnTensor: id}
    ),
    "an inherited method put back": lambda: mock.patch.object(
        ImageFolder, "__getitem__", ImageFolder.__getitem__
    ),
    **{
        f"{owner.__name__}.{name}": functools.partial(wrapped, owner, name)
        for owner, name in [
            (torch, "load"),
            (torch, "save"),
            (torch.nn.functional, "interpolate"),
            (torch.nn.Module, "to"),
            (torch.nn.Module, "__init__"),
            (torch.Tensor, "__repr__"),
            (np, "load"),
            (Image.Image, "save"),
            (Image.Image, "rotate"),
            (folder_module, "make_dataset"),
            (ImageFolder, "__init__"),
            (v1.ColorJitter, "forward"),
            (torchvision.io, "decode_image"),
        ]
    },
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_patch_keeps_the_compiled_route(name, folder):
    dataset = dataset_of(folder)
    patches._walks.cache_clear()
    with HARMLESS[name]():
        assert_compiles_exactly(dataset, "cpu", batch_size=4)


def test_only_a_wrapper_that_changes_nothing_counts_as_a_retry():
    assert only_retries(retrying_open) == "open_image"
    for wrapper in upside_down, forgiving_open, jpeg_only_open, lambda file: open_image(file):
        assert only_retries(wrapper) is None


def test_the_code_is_walked_again_only_after_a_change(folder):
    loader = DataLoader(dataset_of(folder), 4)
    list(loader), list(loader)
    with mock.patch.object(patches, "references", side_effect=AssertionError):
        assert len(list(loader)) == 1


@pytest.mark.slow
def test_patches_and_removals_from_before_the_import(folder):
    script = """
        import functools, sys
        import torch, torchvision.transforms as v1
        from torchvision.datasets import ImageFolder, folder
        from torchvision.transforms import v2

        del v2.ToTensor, v2.ConvertImageDtype, v2._deprecated.ToTensor, v1.ConvertImageDtype
        v1.functional.normalize.__defaults__ = (True,)
        v1.RandomHorizontalFlip = v1.RandomVerticalFlip
        load = folder.pil_loader
        folder.pil_loader = functools.wraps(load)(lambda path: load(path).rotate(9))
        class CenterCrop(v1.CenterCrop):
            __module__ = v1.CenterCrop.__module__
            def forward(self, image):
                return super().forward(image.rotate(9))
        v1.CenterCrop = v1.transforms.CenterCrop = CenterCrop

        import torchdali

        def outcome(*steps, loader=load):
            transform = v1.Compose([v1.Resize((9, 9)), *steps[:1], v1.ToTensor(), *steps[1:]])
            ours = torchdali.DataLoader(ImageFolder(sys.argv[1], transform, loader=loader), 4)
            assert torchdali.verify(ours, 1)
            print(ours.report().route, *ours.report().notes)

        outcome(v1.RandomHorizontalFlip(1))
        outcome(v1.Resize(9), v1.Normalize(1, 2))
        outcome(v1.CenterCrop(5))
        outcome(loader=folder.pil_loader)
        outcome(loader=folder.default_loader)
    """
    plain, *declined = run_script(script, folder).splitlines()
    assert plain == "compiled"
    names = "functional.normalize is", "CenterCrop.forward is", "pil_loader is", "pil_loader is"
    for line, name in zip(declined, names, strict=True):
        assert line.startswith("traced")
        assert name in line


def test_a_filter_that_is_mapped_to_another_takes_effect(folder):
    mapping = {v1.InterpolationMode.BILINEAR: Image.LANCZOS}
    dataset = dataset_of(folder)
    with mock.patch.dict(v1.functional.pil_modes_mapping, mapping):
        loader = DataLoader(dataset, 4, device="cpu")
        assert_same_batches(loader, torch.utils.data.DataLoader(dataset, 4))
