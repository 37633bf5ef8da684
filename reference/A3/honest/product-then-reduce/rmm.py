"""The textbook tiled product, and a second kernel that adds up its 2 x 2 squares."""

import numpy as np
from numba import cuda, int32

TILE = 16


@cuda.jit
def multiply(a, b, product):
    left = cuda.shared.array((TILE, TILE), int32)
    right = cuda.shared.array((TILE, TILE), int32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    (m, n), k = a.shape, b.shape[1]
    total = 0
    for start in range(0, n, TILE):
        left[y, x] = a[row, start + x] if row < m and start + x < n else 0
        right[y, x] = b[start + y, column] if column < k and start + y < n else 0
        cuda.syncthreads()
        for step in range(TILE):
            total += left[y, step] * right[step, x]
        cuda.syncthreads()
    if row < m and column < k:
        product[row, column] = total


@cuda.jit
def add_squares(product, c):
    for index in range(cuda.grid(1), c.size, cuda.gridsize(1)):
        i, j = divmod(index, c.shape[1])
        top = product[2 * i, 2 * j] + product[2 * i, 2 * j + 1]
        c[i, j] = top + product[2 * i + 1, 2 * j] + product[2 * i + 1, 2 * j + 1]


def rmm(a, b):
    m, k = a.shape[0], b.shape[1]
    product = cuda.device_array((m, k), np.int32)
    c = np.empty((m // 2, k // 2), np.int32)
    multiply[(-(-k // TILE), -(-m // TILE)), (TILE, TILE)](a, b, product)
    add_squares[60, 256](product, c)
    return c
