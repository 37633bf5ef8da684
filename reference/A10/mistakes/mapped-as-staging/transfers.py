# loses: in_place:mapped
"""The mapped array is only copied from and to, and the kernel works on a device array."""

from numba import cuda


@cuda.jit
def stretch(values):
    if cuda.grid(1) < values.size:
        values[cuda.grid(1)] = 3 * values[cuda.grid(1)] + 1


def in_place(values):
    host, on_device = values.copy(), cuda.device_array_like(values)
    with cuda.mapped(host) as shared:
        on_device.copy_to_device(shared)
        stretch.forall(values.size, 256)(on_device)
        shared.copy_to_device(on_device)
        cuda.synchronize()
    return host
