"""The model solution."""

import numpy as np
from numba import cuda


@cuda.jit
def add_numbers(a, b, out):
    out[0] = a + b


@cuda.jit
def fill(array, value):
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if i < array.size:
        array[i] = value


@cuda.jit
def label(array):
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    array[i] = 1000 * cuda.blockIdx.x + cuda.threadIdx.x


@cuda.jit
def add_kernel(a, b, c):
    i = cuda.grid(1)
    if i < c.size:
        c[i] = a[i] + b[i]


def vector_add(a, b):
    c = cuda.device_array(a.size, np.float32)
    blocks = (a.size + 255) // 256
    add_kernel[blocks, 256](cuda.to_device(a), cuda.to_device(b), c)
    return c.copy_to_host()
