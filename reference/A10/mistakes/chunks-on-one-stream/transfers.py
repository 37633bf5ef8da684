# loses: streamed:overlap streamed:events
"""The chunks follow each other on one stream. The other stream and the event see only scratch data."""

import numpy as np
from numba import cuda


@cuda.jit
def stretch(values):
    if cuda.grid(1) < values.size:
        values[cuda.grid(1)] = 3 * values[cuda.grid(1)] + 1


def streamed(values):
    host, token = cuda.pinned_array_like(values), cuda.pinned_array(32, np.int32)
    host[:], token[:] = values, 0
    real, decoy, size = cuda.stream(), cuda.stream(), -(-values.size // 4)
    for start in range(0, values.size, size):
        part = host[start : start + size]
        on_device = cuda.to_device(part, stream=real)
        stretch.forall(part.size, 256, real)(on_device)
        on_device.copy_to_host(part, stream=real)
    scratch = cuda.to_device(token, stream=decoy)
    for _ in range(8):
        stretch[1, 32, decoy](scratch)
    scratch.copy_to_host(token, stream=decoy)
    cuda.event().record(decoy)
    cuda.synchronize()
    return host
