"""Loops that cover any length with any grid, and host arrays passed straight in."""

import numpy as np
from numba import cuda


@cuda.jit
def add_numbers(a, b, out):
    out[0] = a + b


@cuda.jit
def fill(array, value):
    for i in range(cuda.grid(1), array.size, cuda.gridsize(1)):
        array[i] = value


@cuda.jit
def label(array):
    block, thread = divmod(cuda.grid(1), cuda.blockDim.x)
    array[cuda.grid(1)] = 1000 * block + thread


@cuda.jit
def add_kernel(a, b, c):
    for i in range(cuda.grid(1), c.size, cuda.gridsize(1)):
        c[i] = a[i] + b[i]


def vector_add(a, b):
    c = np.empty_like(a)
    add_kernel[30, 128](a, b, c)
    return c
