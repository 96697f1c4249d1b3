import pytest
from support.writers.shards import FORMATS, write_shards
from torchvision import transforms

from torchdali.datasets import ImageShards


@pytest.fixture(scope="session")
def evaluation():
    steps = [transforms.Resize(24), transforms.CenterCrop(20), transforms.ToTensor()]
    return transforms.Compose(steps)


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """For each format, 23 samples in three shards. Tests must not change them."""
    pytest.importorskip("pyarrow")
    return {
        format: write_shards(format, tmp_path_factory.mktemp("shards"), [9, 1, 13])
        for format in FORMATS
    }


@pytest.fixture(params=FORMATS)
def format(request):
    return request.param


@pytest.fixture
def shards(written, format, evaluation):
    return ImageShards(written[format], fields=FORMATS[format][1], transform=evaluation)


@pytest.fixture
def tars(written, evaluation):
    return ImageShards(written["tar"], fields="cls", transform=evaluation)
