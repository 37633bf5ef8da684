"""The model solution."""

from numba import cuda


@cuda.jit
def thread_id(ids):
    grid, size = cuda.gridDim, cuda.blockDim
    block = cuda.blockIdx.x + grid.x * (cuda.blockIdx.y + grid.y * cuda.blockIdx.z)
    thread = cuda.threadIdx.x + size.x * (cuda.threadIdx.y + size.y * cuda.threadIdx.z)
    number = block * (size.x * size.y * size.z) + thread
    x, y, z = cuda.grid(3)
    ids[z, y, x] = number


@cuda.jit
def increment_kernel(matrix):
    column, row = cuda.grid(2)
    if row < matrix.shape[0] and column < matrix.shape[1]:
        matrix[row, column] += 1


def increment(matrix):
    rows, columns = matrix.shape
    increment_kernel[((columns + 31) // 32, (rows + 7) // 8), (32, 8)](matrix)
