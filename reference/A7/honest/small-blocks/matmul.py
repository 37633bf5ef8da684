"""Blocks of 8 x 8, and sums in double precision."""

from numba import cuda, float32

TILE = 8


@cuda.jit
def tiled_kernel(a, b, c):
    left = cuda.shared.array((TILE, TILE), float32)
    right = cuda.shared.array((TILE, TILE), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    (m, n), k = a.shape, b.shape[1]
    total = 0.0
    for start in range(0, n, TILE):
        left[y, x] = a[row, start + x] if row < m and start + x < n else 0
        right[y, x] = b[start + y, column] if start + y < n and column < k else 0
        cuda.syncthreads()
        for step in range(TILE):
            total += left[y, step] * right[step, x]
        cuda.syncthreads()
    if row < m and column < k:
        c[row, column] = total


def tiled(a, b, c):
    rows, columns = c.shape
    tiled_kernel[(-(-columns // TILE), -(-rows // TILE)), (TILE, TILE)](a, b, c)


@cuda.jit
def plain_kernel(a, b, c):
    column, row = cuda.grid(2)
    if row < c.shape[0] and column < c.shape[1]:
        total = 0.0
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        c[row, column] = total


def plain(a, b, c):
    rows, columns = c.shape
    plain_kernel[(-(-columns // 8), -(-rows // 8)), (8, 8)](a, b, c)
