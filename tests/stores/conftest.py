import random

import pytest


@pytest.fixture(scope="session")
def data():
    """Bytes in which no stretch repeats."""
    return random.Random(0).randbytes(20 << 20)
