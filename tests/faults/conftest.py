import functools
import shutil

import pytest
from support.cases import ways
from support.children import run_child
from support.forking import ForkServer


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """Tests must not change it."""
    return ways.write_files(tmp_path_factory.mktemp("faults"))


@pytest.fixture
def own_root(root, tmp_path):
    return shutil.copytree(root, tmp_path / "images")


@pytest.fixture(scope="session")
def crops(root):
    return ways.crops_of(root)


@pytest.fixture(scope="session")
def child():
    """Runs one of support/fault_programs.py."""
    server = ForkServer("support.fault_programs")
    yield functools.partial(run_child, server)
    server.close()
