"""benchmarks/endurance.py at small sizes."""

import pytest
from support import fault_programs

pytestmark = pytest.mark.large
SMALL = "--iterators 30 --rebuilds 10 --forking-cycles 2 --images 400 --pipeline-images 200"
SMALL += " --epochs 5 --batch 8 --small-batch 2 --size 16"


def test_threads_descriptors_and_memory_stay_flat(child, root, device):
    ways = ["--ways", "compiled", "fused", "workers", "parallel"]
    output = child(fault_programs.endurance, "", root, "--device", device, *SMALL.split(), *ways)
    assert "10 of 10 passed" in output


def test_a_leak_is_noticed(child, root):
    arguments = ["--device", "cpu", *SMALL.split(), "--ways", "compiled", "--parts", "abandon"]
    output = child(fault_programs.endurance, "leaks", root, *arguments, code=1)
    assert "GREW: threads" in output
