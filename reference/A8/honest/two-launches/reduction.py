"""A tree in shared memory, and partial results that a second launch adds up."""

import numpy as np
from numba import cuda, int32

BLOCKS, THREADS = 32, 128


@cuda.jit
def block_sums(values, sums):
    tree = cuda.shared.array(THREADS, np.int64)
    t = cuda.threadIdx.x
    tree[t] = 0
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        tree[t] += values[i]
    step = THREADS // 2
    while step > 0:
        cuda.syncthreads()
        if t < step:
            tree[t] += tree[t + step]
        step //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = tree[0]


def total(values, out):
    sums = cuda.device_array(BLOCKS, np.int64)
    block_sums[BLOCKS, THREADS](values, sums)
    block_sums[1, THREADS](sums, out)


@cuda.jit
def block_counts(values, table):
    own = cuda.shared.array(64, int32)
    own[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(own, values[i], 1)
    cuda.syncthreads()
    table[cuda.blockIdx.x, cuda.threadIdx.x] = own[cuda.threadIdx.x]


@cuda.jit
def add_rows(table, counts):
    for row in range(table.shape[0]):
        counts[cuda.threadIdx.x] += table[row, cuda.threadIdx.x]


def histogram(values, counts):
    table = cuda.device_array((BLOCKS, 64), np.int32)
    block_counts[BLOCKS, 64](values, table)
    add_rows[1, 64](table, counts)
