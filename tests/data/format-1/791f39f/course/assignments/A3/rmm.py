"""A3: Reducing Matrix Multiplication. README.md has the task."""

import numpy as np  # noqa: F401
from numba import cuda


@cuda.jit
def rmm_kernel(a, b, c):
    """Compute elements of c, which is (M/2) x (K/2), from a (M x N) and b (N x K)."""


def rmm(a, b):
    """Return the int32 array c, where c[i, j] is the sum of (a @ b)[2i:2i+2, 2j:2j+2]."""
    # 1. Copy a and b to the device, and allocate c there.
    # 2. Choose a block, and a grid that covers c.
    # 3. Launch rmm_kernel.
    # 4. Copy c back, and return it.
    raise NotImplementedError("rmm")
