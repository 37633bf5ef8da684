"""A small sort for the median, square blocks, and a wide tile loaded row by row."""

import numpy as np
from numba import cuda, int32

WEIGHTS = np.outer([1, 4, 6, 4, 1], [1, 2, 5, 3, 1]).astype(np.int32)


@cuda.jit
def median_kernel(image, out):
    x, y = cuda.grid(2)
    height, width = image.shape
    a, b, c = image[y, x], image[y, max(x - 1, 0)], image[y, min(x + 1, width - 1)]
    d, e = image[max(y - 1, 0), x], image[min(y + 1, height - 1), x]
    for _ in range(3):
        a, b = min(a, b), max(a, b)
        b, c = min(b, c), max(b, c)
        c, d = min(c, d), max(c, d)
        d, e = min(d, e), max(d, e)
    out[y, x] = c


def median5(image, out):
    median_kernel[(image.shape[1] // 8, image.shape[0] // 8), (8, 8)](image, out)


@cuda.jit
def window_kernel(image, out):
    weights = cuda.const.array_like(WEIGHTS)
    tile = cuda.shared.array((8, 36), int32)
    x, y = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    for i in range(ty, 8, 4):
        for j in range(tx, 36, 32):
            row, column = y - ty + i - 2, x - tx + j - 2
            inside = 0 <= row < image.shape[0] and 0 <= column < image.shape[1]
            tile[i, j] = image[row, column] if inside else 0
    cuda.syncthreads()
    total = 0
    for k in range(25):
        total += weights[k // 5, k % 5] * tile[ty + k // 5, tx + k % 5]
    out[y, x] = total


def window(image, out):
    window_kernel[(image.shape[1] // 32, image.shape[0] // 4), (32, 4)](image, out)
