"""First kernels. README.md has the task."""

from numba import cuda


@cuda.jit
def add_numbers(a, b, out):
    """Store a + b in out[0]."""


@cuda.jit
def fill(array, value):
    """Set every element of array to value."""


@cuda.jit
def label(array):
    """Store 1000 * (the block's number) + (the thread's number in its block)."""


def vector_add(a, b):
    """Return a + b, computed by a kernel."""
    raise NotImplementedError("vector_add")
