"""Indexing. README.md has the task."""

from numba import cuda


@cuda.jit
def thread_id(ids):
    """Store this thread's ID in ids[z, y, x]."""


def increment(matrix):
    """Launch a kernel that adds 1 to every element of the device array."""
    raise NotImplementedError("increment")
