"""The kernels that the benchmarks launch. Run as a script, it prints seconds per launch as JSON.

kernels.py REPEATS NAME:SIZE...
"""

import json
import sys
import time

import numpy as np
from numba import cuda, float32

TILE = 16


@cuda.jit
def add(a, b, c):
    i = cuda.grid(1)
    if i < c.size:
        c[i] = a[i] + b[i]


@cuda.jit
def plain(a, b, c):
    column, row = cuda.grid(2)
    total = float32(0)
    for k in range(a.shape[1]):
        total += a[row, k] * b[k, column]
    c[row, column] = total


@cuda.jit
def tiled(a, b, c):
    left = cuda.shared.array((TILE, TILE), float32)
    right = cuda.shared.array((TILE, TILE), float32)
    column, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        left[y, x] = a[row, start + x]
        right[y, x] = b[start + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    c[row, column] = total


def seconds(name, size, repeats):
    """The quickest of some launches, after one that compiles if there are several."""
    shape = (size,) if name == "add" else (size, size)
    a, b = np.random.default_rng(0).integers(0, 9, (2, *shape)).astype(np.float32)
    arrays = cuda.to_device(a), cuda.to_device(b), cuda.device_array(shape, np.float32)
    if name == "add":
        kernel = add[-(-size // 256), 256]
    else:
        kernel = {"plain": plain, "tiled": tiled}[name][(size // TILE,) * 2, (TILE, TILE)]
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        kernel(*arrays)
        cuda.synchronize()
        times.append(time.perf_counter() - start)
    assert np.array_equal(arrays[2].copy_to_host(), a + b if name == "add" else a @ b)
    return min(times)


if __name__ == "__main__":
    jobs = [job.split(":") for job in sys.argv[2:]]
    print(json.dumps([seconds(name, int(size), int(sys.argv[1])) for name, size in jobs]))
