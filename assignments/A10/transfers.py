"""Transfers. README.md has the task."""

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
    """Return the result of stretch and then differences."""
    raise NotImplementedError("two_steps")


def streamed(values):
    """Return the result of stretch, computed in chunks on several streams."""
    raise NotImplementedError("streamed")


def in_place(values):
    """Return the result of stretch, computed in mapped memory."""
    raise NotImplementedError("in_place")
