# loses: scale_ten:coalescing
"""Each thread takes ten neighbouring elements."""

from numba import cuda


@cuda.jit
def scale_ten(values, out):
    start = cuda.blockIdx.x * cuda.blockDim.x * 10
    for k in range(10):
        i = start + 10 * cuda.threadIdx.x + k
        if i < values.size:
            out[i] = 2 * values[i] + 1
