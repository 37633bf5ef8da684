# loses: streamed:overlap
"""The copies are from ordinary memory, so each makes the host wait."""

from numba import cuda


@cuda.jit
def stretch(values):
    if cuda.grid(1) < values.size:
        values[cuda.grid(1)] = 3 * values[cuda.grid(1)] + 1


def streamed(values):
    host = values.copy()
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
