"""Threads step through the arrays by the size of the whole grid."""

from numba import cuda


@cuda.jit
def scale_ten(values, out):
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        out[i] = 2 * values[i] + 1


@cuda.jit
def gather_kernel(prev, indices, new):
    for i in range(cuda.grid(1), new.size, cuda.gridsize(1)):
        new[i] = prev[indices[i]]


def gather(prev, indices, new):
    gather_kernel[15, 256](prev, indices, new)
