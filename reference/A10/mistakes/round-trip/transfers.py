# loses: two_steps:launch
"""The partial result goes to the host and back."""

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
    on_device = cuda.to_device(on_device.copy_to_host())
    differences.forall(out.size, 256)(on_device, out)
    return out.copy_to_host()
