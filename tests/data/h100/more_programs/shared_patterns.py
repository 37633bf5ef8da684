# expect: clean
"""Shared loads and stores of 2, 8 and 16 bytes, through a table of lane patterns."""

import numpy as np
from numba import complex128, cuda, float64, int16


def kernels_for(element):
    @cuda.jit
    def load(index, out):
        table = cuda.shared.array(1024, element)
        t = cuda.threadIdx.x
        for i in range(t, 1024, 32):
            table[i] = i
        cuda.syncthreads()
        if index[t] >= 0:
            out[t] = table[index[t]]

    @cuda.jit
    def store(index, out):
        table = cuda.shared.array(1024, element)
        t = cuda.threadIdx.x
        table[t] = 1
        cuda.syncthreads()
        if index[t] >= 0:
            table[index[t]] = 1
        cuda.syncthreads()
        out[t] = table[t]

    return load, store


t = np.arange(32)
patterns = [t * 0, t // 2, t % 2, t % 16, t // 16 * 16, t // 2 * 2, t // 4 * 16, t % 8 * 16, t % 8]
patterns += [t * 37 % 64, t * t % 1024, t // 16, t // 8, t % 16 * 2, t // 2 * 16, t % 2 * 16]
patterns += [np.where(keep, t * step, -1) for keep in (t < 16, t % 2 == 0, t % 16 == 0, t < 5) for step in (1, 16)]
total = 0
for element, dtype in ((int16, np.int16), (float64, np.float64), (complex128, np.complex128)):
    for kernel in kernels_for(element):
        for pattern in patterns:
            out = cuda.to_device(np.zeros(32, dtype))
            kernel[1, 32](cuda.to_device(pattern.astype(np.int32)), out)
            total += int(out.copy_to_host().real.astype(np.int64).sum())
print("RESULT", [total])
