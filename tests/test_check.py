"""`torchdali check`."""

import os
import random
import re

import pytest
from PIL import Image, ImageFile
from support.writers.images import encode, picture, pillow_pixels
from support.writers.jpeg_writer import random_blocks, segment, write_jpeg
from support.writers.mutations import draw_seed, make_mutant

from torchdali import decode_images
from torchdali._cli import check, main

pytestmark = pytest.mark.filterwarnings("ignore")

IMAGE = picture(120, 90)
GOOD = encode(IMAGE)


@pytest.fixture
def run(monkeypatch, capsys):
    """Gives the exit status, the findings by file name, and the summary."""
    for owner, name in ((Image, "MAX_IMAGE_PIXELS"), (ImageFile, "LOAD_TRUNCATED_IMAGES")):
        monkeypatch.setattr(owner, name, getattr(owner, name))

    def run(*arguments):
        status = 0
        try:
            main(["check", *map(str, arguments)])
        except SystemExit as exit:
            status = exit.code
        output, progress = capsys.readouterr()
        lines = re.findall(r"^(broken|slow) +(.*?): (.*)", output, re.MULTILINE)
        findings = {os.path.basename(path): f"{kind} {why}" for kind, path, why in lines}
        assert len(findings) == len(lines)
        return status, findings, output[output.find("Checked") :] + progress

    return run


def test_each_kind_of_file_gets_its_reason(run, tmp_path, device):
    progressive = encode(IMAGE, progressive=True)
    animated = {"save_all": True, "append_images": [picture(120, 90, 1)]}
    files = {
        "good.jpg": (GOOD, None),
        "notes.txt": (b"text", None),
        "a.jpg": (progressive[:-40] + b"\xff\xd9", "slow progressive JPEG"),
        "b.jpg": (encode(IMAGE.convert("CMYK")), "slow CMYK JPEG"),
        "c.JPEG": (encode(IMAGE, "BMP"), "slow BMP file under a .JPEG name"),
        "d.bmp": (encode(IMAGE, "BMP"), "slow BMP file$"),
        "d.png": (encode(IMAGE.convert("I;16"), "PNG"), "slow PNG of 16-bit grey"),
        "d.webp": (encode(IMAGE, "WEBP", **animated), "slow WebP that is animated"),
        "good.webp": (encode(IMAGE, "WEBP"), None),
        "good.png": (encode(IMAGE, "PNG"), None),
        "e.jpg": (GOOD[:-40] + b"\xff\xd9", "slow damaged scan"),
        "f.jpg": (write_jpeg(9, 9, header=segment(0xE1, b"Exif\0\0?")), "slow .* EXIF data"),
        "g.jpg": (write_jpeg(9, 9, header=b"\xff\xe1\0\1"), "slow damaged or unusual header"),
        "h.jpg": (GOOD[:2000], "broken OSError: image file is truncated"),
        "i.jpg": (b"", "broken UnidentifiedImageError: the file is empty"),
        "j.png": (encode(IMAGE, "PNG")[:2000], "broken OSError: .*truncated"),
    }
    (tmp_path / "class").mkdir()
    for name, (contents, _) in files.items():
        (tmp_path / "class" / name).write_bytes(contents)
    (tmp_path / "class" / "circle").symlink_to(tmp_path)
    (tmp_path / os.fsdecode(b"\xff.jpg")).symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.jpg")
    expected = {name: finding for name, (_, finding) in files.items() if finding}
    expected[r"\udcff.jpg"] = "broken FileNotFoundError: No such file"
    expected["pipe.jpg"] = "broken OSError: not a regular file"

    status, findings, summary = run(tmp_path, "--device", device)
    assert status == 1
    assert findings.keys() == expected.keys()
    for name, pattern in expected.items():
        assert re.match(pattern, findings[name]), name
    assert "Checked 17 images, and passed over 1 files" in summary
    assert re.search(r"(?s) 3 take the fast path\s+9 take the slow.* 5 are broken.*17/17", summary)


def test_a_sound_progressive_file_takes_the_fast_path(run, tmp_path, device):
    (tmp_path / "a.jpg").write_bytes(encode(IMAGE, progressive=True))
    findings = run(tmp_path, "--device", device)[1]
    assert findings == {}


def test_damage_in_any_block_is_found(run, tmp_path):
    for place in range(9):
        amounts = iter([40] * place + [9000] + [40] * 8)
        file = write_jpeg(
            24, 24, [(1, 1)], make_block=lambda r, a=amounts: [next(a), *random_blocks(r)[1:]]
        )
        (tmp_path / f"{place}.jpg").write_bytes(file)
    status, findings, _ = run(tmp_path)
    assert (status, list(findings.values())) == (0, ["slow damaged scan"] * 9)


def test_the_verdicts_are_the_loaders(run, tmp_path, sent_to_pillow, monkeypatch):
    monkeypatch.setattr(check, "_MOST_BATCH_FILES", 7)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**6)
    rng, expected = random.Random(0), {}
    for number in range(150):
        path = tmp_path / f"{number}.jpg"
        path.write_bytes(make_mutant(draw_seed(rng), rng))
        try:
            pillow_pixels(path)
        except Exception:
            expected[path.name] = "broken"
    decode_images([path for path in tmp_path.iterdir() if path.name not in expected], "cpu")
    expected |= dict.fromkeys(map(os.path.basename, sent_to_pillow), "slow")
    _, findings, _ = run(tmp_path, "--threads=3")
    assert {name: finding.split()[0] for name, finding in findings.items()} == expected


def test_pillows_switches(run, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(GOOD[:2000])
    assert run(tmp_path, "--load-truncated")[:2] == (0, {"cut.jpg": "slow damaged scan"})
    assert "DecompressionBombError" in run(tmp_path, "--max-pixels=100")[1]["cut.jpg"]


def test_a_folder_that_is_missing_or_has_no_images(run, tmp_path):
    for folder, message in ((tmp_path, "no images found"), (tmp_path / "typo", "No such file")):
        status, _, errors = run(folder)
        assert status == 1
        assert message in errors and str(folder) in errors
