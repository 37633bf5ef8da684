"""The shim fits the oldest cuda.core that we accept, 0.7, which Colab has."""

from tests.support.programs import assert_clean

# numba-cuda chooses its calls by this flag.
PROGRAM = """
from unittest.mock import patch
from numba.cuda import dispatcher
from numba.cuda.cudadrv import driver
@cuda.jit
def fill(a): a[cuda.grid(1)] = 7
with (
    patch.multiple(driver, CUDA_CORE_GE_1_0=False),
    patch.object(dispatcher, "CUDA_CORE_GE_1_0", False),
):
    fill[1, 32](a := empty(32))
    assert a.copy_to_host().tolist() == [7] * 32
    assert 0 < min(fill.get_regs_per_thread().values()) < 32
"""


def test_a_kernel_runs_with_an_older_cuda_core(programs):
    assert_clean(programs.run(PROGRAM))
