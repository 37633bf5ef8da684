# loses: window:traffic
"""Every thread fetches its 25 pixels from global memory."""

import numpy as np
from numba import cuda

WEIGHTS = np.outer([1, 4, 6, 4, 1], [1, 2, 5, 3, 1]).astype(np.int32)


@cuda.jit
def window_kernel(image, out):
    weights = cuda.const.array_like(WEIGHTS)
    x, y = cuda.grid(2)
    total = 0
    for i in range(5):
        for j in range(5):
            if 0 <= y + i - 2 < image.shape[0] and 0 <= x + j - 2 < image.shape[1]:
                total += weights[i, j] * image[y + i - 2, x + j - 2]
    out[y, x] = total


def window(image, out):
    window_kernel[(image.shape[1] // 32, image.shape[0] // 8), (32, 8)](image, out)
