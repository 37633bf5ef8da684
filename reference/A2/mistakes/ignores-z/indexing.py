# loses: thread_id:correctness
"""The block's size leaves out its depth."""

from numba import cuda


@cuda.jit
def thread_id(ids):
    grid, size = cuda.gridDim, cuda.blockDim
    block = cuda.blockIdx.x + grid.x * (cuda.blockIdx.y + grid.y * cuda.blockIdx.z)
    thread = cuda.threadIdx.x + size.x * (cuda.threadIdx.y + size.y * cuda.threadIdx.z)
    number = block * (size.x * size.y) + thread
    x, y, z = cuda.grid(3)
    ids[z, y, x] = number
