"""Coalescing. README.md has the task."""

from numba import cuda


@cuda.jit
def scale_ten(values, out):
    """Set out[i] = 2 * values[i] + 1 for ten values of i."""


def gather(prev, indices, new):
    """Launch a kernel that sets new[i] = prev[indices[i]]."""
    raise NotImplementedError("gather")
