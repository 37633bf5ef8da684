"""One helper for both numberings, and a one-dimensional launch."""

from numba import cuda


@cuda.jit(device=True)
def number(place, box):
    return (place.z * box.y + place.y) * box.x + place.x


@cuda.jit
def thread_id(ids):
    x, y, z = cuda.grid(3)
    per_block = cuda.blockDim.x * cuda.blockDim.y * cuda.blockDim.z
    ids[z, y, x] = number(cuda.blockIdx, cuda.gridDim) * per_block + number(
        cuda.threadIdx, cuda.blockDim
    )


@cuda.jit
def increment_kernel(values):
    if cuda.grid(1) < values.size:
        values[cuda.grid(1)] += 1


def increment(matrix):
    increment_kernel.forall(matrix.size, 128)(matrix.ravel())
