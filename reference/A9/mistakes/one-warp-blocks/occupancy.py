# loses: invert:occupancy
"""Sixteen blocks fill a quarter of an SM."""

from numba import cuda


@cuda.jit
def invert_kernel(image, out):
    x, y = cuda.grid(2)
    if y < image.shape[0] and x < image.shape[1]:
        out[y, x] = 65_535 - image[y, x]


def invert(image, out):
    invert_kernel[(2, image.shape[0]), (32, 1)](image, out)
