# loses: coalescing
"""Right, but each block has one thread, so 31 lanes of every warp are idle."""

import numpy as np
from numba import cuda


@cuda.jit
def rmm_kernel(a, b, c):
    j, i = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        total = 0
        for k in range(a.shape[1]):
            total += (a[2 * i, k] + a[2 * i + 1, k]) * (b[k, 2 * j] + b[k, 2 * j + 1])
        c[i, j] = total


def rmm(a, b):
    rows, columns = a.shape[0] // 2, b.shape[1] // 2
    c = cuda.device_array((rows, columns), np.int32)
    grid = (columns, rows)
    rmm_kernel[grid, (1, 1)](cuda.to_device(a), cuda.to_device(b), c)
    return c.copy_to_host()
