# loses: in_place:mapped
"""An ordinary array is copied there and back."""

from numba import cuda


@cuda.jit
def stretch(values):
    if cuda.grid(1) < values.size:
        values[cuda.grid(1)] = 3 * values[cuda.grid(1)] + 1


def in_place(values):
    shared = values.copy()
    stretch.forall(values.size, 256)(shared)
    cuda.synchronize()
    return shared
