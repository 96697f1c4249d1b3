"""torchvision's and torchcodec's decoders give deferred tensors."""

from pathlib import Path

import pytest
import torch
from PIL import Image
from support.oracles.tracing import Files, assert_traces_exactly
from support.writers.images import encode, picture
from torchvision import io, tv_tensors
from torchvision.transforms import v2

from torchdali import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:torchdali leaves", "ignore:The image decoding")


def torchcodec():
    decoders = pytest.importorskip("torchcodec.decoders", exc_type=Exception)
    if not hasattr(decoders, "decode_image"):
        pytest.skip("this torchcodec decodes no images")
    return decoders


def from_buffer(path):
    return torch.frombuffer(bytearray(Path(path).read_bytes()), dtype=torch.uint8)


DECODERS = {
    "decode_image": io.decode_image,
    "a Path, as RGB": lambda path: io.decode_image(input=Path(path), mode="RGB"),
    "read_image, upright": lambda path: io.read_image(path, io.ImageReadMode.RGB, True),
    "decode_jpeg": lambda path: io.decode_jpeg(from_buffer(path), apply_exif_orientation=True),
    "a list": lambda path: io.decode_jpeg([io.read_file(path), from_buffer(path)])[1],
    "torchcodec": lambda path: torchcodec().decode_image(path),
    "torchcodec's bytes": lambda path: torchcodec().decode_jpeg(
        (Path(path).read_bytes(),), mode="unchanged"
    )[0],
}


@pytest.fixture(scope="module")
def turned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("turned")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        for mode in ("RGB", "L"):
            image = picture(31, 22, orientation).convert(mode)
            (folder / f"{mode}{orientation}.jpg").write_bytes(encode(image, exif=exif))
    # Only Pillow would turn this one.
    (folder / "xmp.jpg").write_bytes(encode(picture(20, 9), xmp=b'<x tiff:Orientation="6"/>'))
    return folder


@pytest.mark.parametrize("name", DECODERS)
def test_pixels_and_strides(name, turned, device):
    if "torchcodec" in name:
        torchcodec()

    def load(path):
        image = DECODERS[name](path)
        return image, image[:, 2:7, 1:] / 255, str(image.stride())

    report = assert_traces_exactly(Files(turned, load), device, collate_fn=list)
    assert report.accelerated == 17 == report.images // (2 if name == "a list" else 1)


def test_v2_in_workers(folder, device):
    steps = [v2.ToImage(), v2.RandomCrop(24), v2.RandomHorizontalFlip()]
    steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.2]), v2.ToPureTensor()]
    dataset = Files(folder, lambda path: v2.Compose(steps)(io.decode_image(path, "RGB")))
    report = assert_traces_exactly(dataset, device, num_workers=1)
    assert report.accelerated == report.images == 23


@pytest.mark.parametrize("scale", [lambda x: x, lambda x: x / 200, lambda x: x[1], lambda x: 9 + x])
def test_back_to_pillow(scale, folder, device):
    def load(path):
        image = v2.ToPILImage()(scale(tv_tensors.Image(io.decode_image(path, "RGB"))))
        return v2.PILToTensor()(image.resize((9, 7))), str((image.mode, image.info))

    assert_traces_exactly(Files(folder, load), device)


@pytest.mark.parametrize("mode", ["UNCHANGED", "GRAY", "RGB_ALPHA"])
def test_other_files_modes_and_errors_are_the_librarys(mode, tmp_path):
    image = picture(50, 40)
    files = [encode(image), encode(image.convert("CMYK")), encode(image, "PNG")]
    files += [encode(image.convert("L"), "PNG"), encode(image)[:-300], b"not an image", b""]
    for number, file in enumerate(files):
        (tmp_path / f"{number}.jpg").write_bytes(file)

    def load(path):
        try:
            return io.decode_image(path, mode)
        except RuntimeError as error:
            return str(error).splitlines()[0]

    dataset = Files(tmp_path, load)
    dataset.paths.append(str(tmp_path / "missing.jpg"))
    report = assert_traces_exactly(dataset, "cpu", may_force=True, collate_fn=list)
    assert report.accelerated == {"UNCHANGED": 2, "GRAY": 1, "RGB_ALPHA": 0}[mode]
    assert "PNG" in str(report)


def test_a_forced_image_has_the_librarys_pixels(turned):
    dataset = Files(turned, lambda path: io.decode_image(path, "RGB", True).float().erf())
    report = assert_traces_exactly(dataset, "cpu", may_force=True, collate_fn=list)
    assert report.pillow_decoded == 17


def test_a_replaced_read_file_is_used(folder, monkeypatch):
    other = from_buffer(min(folder.rglob("*.jpg")))
    monkeypatch.setattr(io.image, "read_file", lambda path: other)
    batch = next(iter(DataLoader(Files(folder, io.decode_image), 3, device="cpu")))
    assert torch.equal(batch[2], io.decode_jpeg(other))
