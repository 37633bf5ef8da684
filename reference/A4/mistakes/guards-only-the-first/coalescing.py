# loses: scale_ten:sanitizer
"""Later rounds run past the end."""

from numba import cuda


@cuda.jit
def scale_ten(values, out):
    start = cuda.blockIdx.x * cuda.blockDim.x * 10
    for k in range(10):
        i = start + k * cuda.blockDim.x + cuda.threadIdx.x
        if start + cuda.threadIdx.x < values.size:
            out[i] = 2 * values[i] + 1
