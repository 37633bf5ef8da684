"""Two streams that share one device array, and ordinary arrays pinned or mapped for a while."""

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
    stream = cuda.stream()
    on_device = cuda.to_device(values, stream=stream)
    out = cuda.device_array(values.size - 1, np.int32)
    stretch.forall(values.size, 128, stream)(on_device)
    differences.forall(out.size, 128, stream)(on_device, out)
    return out.copy_to_host()


def streamed(values):
    host, on_device = values.copy(), cuda.device_array_like(values)
    streams, done = (cuda.stream(), cuda.stream()), cuda.event()
    with cuda.pinned(host):
        for k, start in enumerate(range(0, values.size, 2048)):
            stream, part = streams[k % 2], slice(start, min(start + 2048, values.size))
            on_device[part].copy_to_device(host[part], stream=stream)
            stretch[16, 128, stream](on_device[part])
            on_device[part].copy_to_host(host[part], stream=stream)
        done.record(streams[0])
        done.wait(streams[1])
        streams[1].synchronize()
    return host


def in_place(values):
    host = values.copy()
    with cuda.mapped(host) as on_device:
        stretch.forall(values.size, 128)(on_device)
        cuda.synchronize()
    return host
