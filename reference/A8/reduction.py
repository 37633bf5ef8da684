"""The model solution."""

from numba import cuda, int32

BINS = 64


@cuda.jit
def histogram_kernel(values, counts):
    own = cuda.shared.array(BINS, int32)
    t = cuda.threadIdx.x
    if t < BINS:
        own[t] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(own, values[i], 1)
    cuda.syncthreads()
    if t < BINS:
        cuda.atomic.add(counts, t, own[t])


def histogram(values, counts):
    histogram_kernel[30, 256](values, counts)


@cuda.jit
def total_kernel(values, out):
    partial = 0
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        partial += values[i]
    for distance in (16, 8, 4, 2, 1):
        partial += cuda.shfl_down_sync(0xFFFFFFFF, partial, distance)
    if cuda.laneid == 0:
        cuda.atomic.add(out, 0, partial)


def total(values, out):
    total_kernel[30, 256](values, out)
