"""Latencies, in a single warp or block: of each level of memory, of barriers and of shuffles."""

import numpy as np
from numba import cuda, int32


@cuda.jit
def nothing():
    pass


@cuda.jit
def chase(links, out, steps):
    at = int32(0)
    for _ in range(steps):
        at = links[at]
    out[0] = at


@cuda.jit
def chase_shared(out, steps):
    links, at = cuda.shared.array(32, int32), cuda.threadIdx.x
    links[at] = (at + 1) & 31
    cuda.syncthreads()
    for _ in range(steps):
        at = links[at]
    out[0] = at > 40


@cuda.jit
def meet(out, steps):
    for _ in range(steps):
        cuda.syncthreads()


@cuda.jit
def pass_on(out, steps):
    value = int32(cuda.laneid)
    for _ in range(steps):
        value = int32(cuda.shfl_xor_sync(0xFFFFFFFF, value, 1) + 1)
    out[cuda.grid(1)] = value


@cuda.jit
def add_up(values, out):
    for i in range(values.size):
        out[0] += values[i]


@cuda.jit
def take_tickets(out, steps):
    at = int32(0)
    for _ in range(steps):
        at = cuda.atomic.add(out, at >> 30, 1)


out = cuda.to_device(np.zeros(1024, np.int32))
for blocks, threads in ((1, 1), (132, 1024), (8192, 1024), (32768, 64)):
    nothing[blocks, threads]()
for size, stride in ((64, 1), (1 << 14, 16), (1 << 20, 256)):
    chase[1, 1](cuda.to_device((np.arange(size, dtype=np.int32) + stride) % size), out, 2000)
chase_shared[1, 32](out, 2000)
for threads in (64, 1024):
    meet[1, threads](out, 1000)
pass_on[1, 32](out, 1000)
add_up[1, 1](cuda.to_device(np.ones(2000, np.int32)), out)
take_tickets[1, 1](out, 200)
