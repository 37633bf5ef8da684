# expect: clean
"""Threads that use several neighbouring words of shared memory, which the assembler may merge."""

import numpy as np
from numba import cuda, float32, float64, int32


def row_per_thread(columns, element):
    @cuda.jit
    def rows(a, out):
        tile = cuda.shared.array((64, columns), element)
        t = cuda.threadIdx.x
        for k in range(columns):
            tile[t, k] = a[t + 64 * k]
        cuda.syncthreads()
        total = element(0)
        for k in range(columns):
            total += tile[63 - t, k]
        out[t] = total

    return rows


@cuda.jit
def pair_sums(a, out):
    tile = cuda.shared.array(128, float32)
    t = cuda.threadIdx.x
    tile[t] = a[t]
    tile[t + 64] = a[t + 64]
    cuda.syncthreads()
    out[t] = tile[2 * t] + tile[2 * t + 1]


@cuda.jit
def three_point(a, out):
    tile = cuda.shared.array(66, float32)
    t = cuda.threadIdx.x
    tile[t + 1] = a[t + 1]
    if t < 2:
        tile[65 * t] = a[65 * t]
    cuda.syncthreads()
    out[t] = tile[t] + tile[t + 1] + tile[t + 2]


def product_with(side, pad, element, swapped):
    width = side + pad

    @cuda.jit
    def product(a, out):
        left = cuda.shared.array((side, width), element)
        right = cuda.shared.array((side, width), element)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        if swapped:
            tx, ty = ty, tx
        left[ty, tx] = a[ty * side + tx]
        right[ty, tx] = a[ty * side + tx + 7]
        cuda.syncthreads()
        total = element(0)
        for k in range(side):
            total += left[ty, k] * right[k, tx]
        out[ty * side + tx] = total

    return product


a = cuda.to_device((np.arange(4096) % 11).astype(np.float32))
launches = [(row_per_thread(n, float32), 64) for n in (2, 3, 4, 6, 8, 32)]
launches += [(row_per_thread(2, float64), 64), (row_per_thread(4, int32), 64)]
launches += [(pair_sums, 64), (three_point, 64)]
for side, pad, element, swapped in (
    (16, 0, float32, True),
    (16, 1, float32, True),
    (32, 0, float32, False),
    (32, 0, float32, True),
    (16, 0, float64, False),
    (8, 0, int32, True),
):
    launches.append((product_with(side, pad, element, swapped), (side, side)))
sums = []
for kernel, block in launches:
    out = cuda.to_device(np.zeros(1024, np.float32))
    kernel[1, block](a, out)
    sums.append(int(out.copy_to_host().astype(np.int64).sum()))
print("RESULT", sums)
