# loses: total:sanitizer
"""Warps add their sums with a plain +=."""

from numba import cuda


@cuda.jit
def total_kernel(values, out):
    partial = 0
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        partial += values[i]
    for distance in (16, 8, 4, 2, 1):
        partial += cuda.shfl_down_sync(0xFFFFFFFF, partial, distance)
    if cuda.laneid == 0:
        out[0] += partial


def total(values, out):
    total_kernel[30, 256](values, out)
