# loses: vector_add:launch
"""Each element gets a whole block."""

import numpy as np
from numba import cuda


@cuda.jit
def add_kernel(a, b, c):
    i = cuda.grid(1)
    if i < c.size:
        c[i] = a[i] + b[i]


def vector_add(a, b):
    c = cuda.device_array(a.size, np.float32)
    add_kernel[a.size, 1](cuda.to_device(a), cuda.to_device(b), c)
    return c.copy_to_host()
