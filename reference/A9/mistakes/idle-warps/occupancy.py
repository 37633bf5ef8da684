# loses: invert:occupancy
"""Blocks of 256 threads look full, but only one warp in each has work."""

from numba import cuda


@cuda.jit
def invert_kernel(image, out):
    x, y = 32 * cuda.blockIdx.x + cuda.threadIdx.x, cuda.blockIdx.y
    if cuda.threadIdx.x < 32:
        out[y, x] = 65_535 - image[y, x]


def invert(image, out):
    invert_kernel[(2, image.shape[0]), 256](image, out)
