"""The model solution."""

import numpy as np
from numba import cuda, int32

WEIGHTS = np.outer([1, 4, 6, 4, 1], [1, 2, 5, 3, 1]).astype(np.int32)
TILE, HALO = 16, 2
SIDE = TILE + 2 * HALO


@cuda.jit
def window_kernel(image, out):
    weights = cuda.const.array_like(WEIGHTS)
    tile = cuda.shared.array((SIDE, SIDE), int32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * TILE - HALO, cuda.blockIdx.y * TILE - HALO
    for k in range(ty * TILE + tx, SIDE * SIDE, TILE * TILE):
        y, x = top + k // SIDE, left + k % SIDE
        inside = 0 <= y < image.shape[0] and 0 <= x < image.shape[1]
        tile[k // SIDE, k % SIDE] = image[y, x] if inside else 0
    cuda.syncthreads()
    total = 0
    for i in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            total += weights[i, j] * tile[ty + i, tx + j]
    out[top + HALO + ty, left + HALO + tx] = total


def window(image, out):
    height, width = image.shape
    window_kernel[(width // TILE, height // TILE), (TILE, TILE)](image, out)


@cuda.jit(device=True)
def median_of_five(a, b, c, d, e):
    # The least and the greatest of four values cannot be the median of five.
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), e))


@cuda.jit
def median_kernel(image, out):
    x, y = cuda.grid(2)
    height, width = image.shape
    left, right = image[y, max(x - 1, 0)], image[y, min(x + 1, width - 1)]
    up, down = image[max(y - 1, 0), x], image[min(y + 1, height - 1), x]
    out[y, x] = median_of_five(left, right, up, down, image[y, x])


def median5(image, out):
    height, width = image.shape
    median_kernel[(width // 64, height), (64, 1)](image, out)
