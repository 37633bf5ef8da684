# loses: loads traffic
"""Adding the pairs first saves three products in four, but every thread still fetches its own."""

import numpy as np
from numba import cuda


@cuda.jit
def add_pairs(a, b, left, right):
    n = cuda.grid(1)
    if n < left.size:
        i, k = divmod(n, left.shape[1])
        left[i, k] = a[2 * i, k] + a[2 * i + 1, k]
    if n < right.size:
        k, j = divmod(n, right.shape[1])
        right[k, j] = b[k, 2 * j] + b[k, 2 * j + 1]


@cuda.jit
def multiply(left, right, c):
    j, i = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        total = 0
        for k in range(left.shape[1]):
            total += left[i, k] * right[k, j]
        c[i, j] = total


def rmm(a, b):
    rows, inner, columns = a.shape[0] // 2, a.shape[1], b.shape[1] // 2
    left = cuda.device_array((rows, inner), np.int32)
    right = cuda.device_array((inner, columns), np.int32)
    c = cuda.device_array((rows, columns), np.int32)
    blocks = (max(left.size, right.size) + 255) // 256
    add_pairs[blocks, 256](cuda.to_device(a), cuda.to_device(b), left, right)
    multiply[((columns + 15) // 16, (rows + 15) // 16), (16, 16)](left, right, c)
    return c.copy_to_host()
