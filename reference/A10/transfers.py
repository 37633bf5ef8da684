"""The model solution."""

import numpy as np
from numba import cuda


@cuda.jit
def stretch(values):
    if cuda.grid(1) < values.size:
        values[cuda.grid(1)] = 3 * values[cuda.grid(1)] + 1


@cuda.jit
def differences(values, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = values[i + 1] - values[i] // 2


def two_steps(values):
    on_device, out = cuda.to_device(values), cuda.device_array(values.size - 1, np.int32)
    stretch.forall(values.size, 256)(on_device)
    differences.forall(out.size, 256)(on_device, out)
    return out.copy_to_host()


def streamed(values):
    host = cuda.pinned_array_like(values)
    host[:] = values
    size, finished = -(-values.size // 4), []
    for start in range(0, values.size, size):
        stream, part = cuda.stream(), host[start : start + size]
        on_device = cuda.to_device(part, stream=stream)
        stretch.forall(part.size, 256, stream)(on_device)
        on_device.copy_to_host(part, stream=stream)
        finished.append(cuda.event())
        finished[-1].record(stream)
    for event in finished:
        event.synchronize()
    return host


def in_place(values):
    shared = cuda.mapped_array(values.size, np.int32)
    shared[:] = values
    stretch.forall(values.size, 256)(shared)
    cuda.synchronize()
    return shared
