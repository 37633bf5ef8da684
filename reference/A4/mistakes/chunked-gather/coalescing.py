# loses: gather:coalescing
"""The indices and the results are scattered too."""

from numba import cuda


@cuda.jit
def gather_kernel(prev, indices, new):
    for i in range(8 * cuda.grid(1), min(8 * cuda.grid(1) + 8, new.size)):
        new[i] = prev[indices[i]]


def gather(prev, indices, new):
    gather_kernel[(new.size + 1023) // 1024, 128](prev, indices, new)
