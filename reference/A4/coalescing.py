"""The model solution."""

from numba import cuda


@cuda.jit
def scale_ten(values, out):
    start = cuda.blockIdx.x * cuda.blockDim.x * 10
    for k in range(10):
        i = start + k * cuda.blockDim.x + cuda.threadIdx.x
        if i < values.size:
            out[i] = 2 * values[i] + 1


@cuda.jit
def gather_kernel(prev, indices, new):
    i = cuda.grid(1)
    if i < new.size:
        new[i] = prev[indices[i]]


def gather(prev, indices, new):
    gather_kernel[(new.size + 127) // 128, 128](prev, indices, new)
