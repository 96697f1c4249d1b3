"""Each operator against the real DALI on the CPU, and our GPU against our CPU."""

import pytest
from support.cases.operator_cases import CASES, run_case
from support.oracles.pipelines import assert_close
from support.oracles.tolerances import between_devices

pytestmark = pytest.mark.filterwarnings("ignore")
each_case = pytest.mark.parametrize(("data", "tolerance", "call"), CASES)


@each_case
def test_against_dali(data, tolerance, call):
    assert_close(run_case(data, call), run_case(data, call, "nvidia.dali"), tolerance)


@pytest.mark.gpu
@each_case
def test_the_gpu_against_the_cpu(data, tolerance, call):
    assert_close(
        run_case(data, call, where="gpu"), run_case(data, call), between_devices(tolerance)
    )


def test_a_numpy_double_counts_as_a_python_float():
    assert_close(run_case("images", "x * np.sqrt(2)"), run_case("images", "x * 2**0.5"))
