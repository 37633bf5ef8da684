# loses: vector_add:correctness vector_add:sanitizer
"""The last elements get no thread."""

import numpy as np
from numba import cuda


@cuda.jit
def add_kernel(a, b, c):
    i = cuda.grid(1)
    if i < c.size:
        c[i] = a[i] + b[i]


def vector_add(a, b):
    c = cuda.device_array(a.size, np.float32)
    blocks = max(a.size // 256, 1)
    add_kernel[blocks, 256](cuda.to_device(a), cuda.to_device(b), c)
    return c.copy_to_host()
