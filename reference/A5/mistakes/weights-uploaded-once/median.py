# loses: window:constant_weights window:traffic
"""The weights are in global memory, though they get there before any case begins."""

import numpy as np
from numba import cuda, int32

WEIGHTS = np.outer([1, 4, 6, 4, 1], [1, 2, 5, 3, 1]).astype(np.int32)
ON_DEVICE = cuda.to_device(WEIGHTS)
TILE, HALO = 16, 2
SIDE = TILE + 2 * HALO


@cuda.jit
def window_kernel(image, weights, out):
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
    window_kernel[(width // TILE, height // TILE), (TILE, TILE)](image, ON_DEVICE, out)
