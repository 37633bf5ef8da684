"""One vector sum, with launch shapes from far too few threads to enough."""

import numpy as np
from numba import cuda

N = 1 << 22


@cuda.jit
def add(a, b, out):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = a[i] + b[i]


a, b = (cuda.to_device(np.ones(N, np.float32)) for _ in range(2))
out = cuda.device_array(N, np.float32)
for blocks, threads in (
    (1, 1024),
    (16, 256),
    (132, 256),
    (N // 8, 8),
    (N // 32, 32),
    (N // 256, 256),
):
    add[blocks, threads](a, b, out)
print("RESULT", [float(out.copy_to_host().sum())])
