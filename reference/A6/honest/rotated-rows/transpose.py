"""No padding: each row of the tile is rotated instead. One element per thread."""

from numba import cuda, float32


@cuda.jit
def transpose_kernel(matrix, out):
    tile = cuda.shared.array((32, 32), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * 32, cuda.blockIdx.y * 32
    if top + y < matrix.shape[0] and left + x < matrix.shape[1]:
        tile[y, (x + y) % 32] = matrix[top + y, left + x]
    cuda.syncthreads()
    if left + y < out.shape[0] and top + x < out.shape[1]:
        out[left + y, top + x] = tile[x, (x + y) % 32]


def transpose(matrix, out):
    rows, columns = matrix.shape
    transpose_kernel[(-(-columns // 32), -(-rows // 32)), (32, 32)](matrix, out)
