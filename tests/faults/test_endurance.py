"""The `endurance` benchmark suite at small sizes."""

import re

import pytest
from support import fault_programs
from support.libraries import needs

pytestmark = pytest.mark.large
SMALL = "--set iterators=30 rebuilds=10 slow_cycles=2 images=400 pipeline_images=200"
SMALL += " epochs=5 batch=8 small_batch=2 size=16 wait=false"


@pytest.mark.slow
def test_threads_descriptors_and_memory_stay_flat(child, root, device):
    arguments = ["--device", device, *SMALL.split(), "ways=compiled,fused,workers,parallel"]
    output = child(fault_programs.endurance, "", "--photos", root, *arguments)
    assert len(re.findall(r"\| none +\|$", output, re.MULTILINE)) == 10


@pytest.mark.slow
@needs("obstore")
def test_they_stay_flat_with_a_remote_store(child, root, device):
    arguments = ["--device", device, *SMALL.split(), "ways=remote", "images=200", "slow_cycles=4"]
    output = child(fault_programs.endurance, "", "--photos", root, *arguments)
    assert len(re.findall(r"\| none +\|$", output, re.MULTILINE)) == 3


@pytest.mark.slow
def test_a_soak_of_the_traced_route_shows_its_memory_over_time(child, root):
    arguments = ["--device", "cpu", *SMALL.split(), "ways=traced", "--jobs", "soak"]
    output = child(fault_programs.endurance, "", "--photos", root, *arguments)
    assert re.findall(r"\| traced +\| (\d+) ", output) == ["80", "160", "240", "320", "400"]
    assert re.search(r"\| 1 +\| none +\|$", output, re.MULTILINE)


@pytest.mark.parametrize(
    ("leak", "way", "job"), [("threads", "compiled", "abandon"), ("slabs", "traced", "soak")]
)
def test_a_leak_is_noticed(child, root, leak, way, job):
    arguments = ["--device", "cpu", *SMALL.split(), f"ways={way}", "--jobs", job]
    output = child(fault_programs.endurance, leak, "--photos", root, *arguments, code=1)
    assert f"| {leak} from" in output
