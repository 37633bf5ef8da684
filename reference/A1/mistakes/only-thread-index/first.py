# loses: fill:correctness
"""Every block fills the same few elements."""

from numba import cuda


@cuda.jit
def fill(array, value):
    i = cuda.threadIdx.x
    if i < array.size:
        array[i] = value
