# loses: bank_conflicts
"""A tile's column lies in one bank."""

from numba import cuda, float32

TILE, ROWS = 32, 8


@cuda.jit
def transpose_kernel(matrix, out):
    tile = cuda.shared.array((TILE, TILE), float32)
    x, left, top = cuda.threadIdx.x, cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
    for y in range(cuda.threadIdx.y, TILE, ROWS):
        if top + y < matrix.shape[0] and left + x < matrix.shape[1]:
            tile[y, x] = matrix[top + y, left + x]
    cuda.syncthreads()
    for y in range(cuda.threadIdx.y, TILE, ROWS):
        if left + y < out.shape[0] and top + x < out.shape[1]:
            out[left + y, top + x] = tile[x, y]


def transpose(matrix, out):
    rows, columns = matrix.shape
    transpose_kernel[(-(-columns // TILE), -(-rows // TILE)), (TILE, ROWS)](matrix, out)
