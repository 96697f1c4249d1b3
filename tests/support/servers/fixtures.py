"""A pytest plugin with the fixtures `server` and `s3`. Each points the cloud clients at itself."""

import pytest

from support.servers import environment, faulty, seaweed
from torchdali._io.stores.jobs import drop_fetchers


@pytest.fixture(scope="module")
def _faulty_server():
    pytest.importorskip("botocore")
    with faulty.running() as server:
        yield server
        drop_fetchers()


@pytest.fixture(scope="session")
def _seaweed(tmp_path_factory):
    pytest.importorskip("botocore")
    if seaweed.find_program() is None:
        pytest.skip("could not import SeaweedFS: its program, weed, is not on the PATH")
    with seaweed.running(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.fixture
def server(_faulty_server, monkeypatch):
    """An empty store that fails on request."""
    environment.use(_faulty_server.environment, monkeypatch)
    yield _faulty_server
    _faulty_server.reset()


@pytest.fixture
def s3(_seaweed, monkeypatch):
    """A real S3 server. It keeps the objects of earlier tests."""
    environment.use(_seaweed.environment, monkeypatch)
    yield _seaweed
    drop_fetchers()


@pytest.fixture
def abandons_reads(server):
    """Keeps a test's unfinished requests from reaching the server during the next."""
    yield
    drop_fetchers()
