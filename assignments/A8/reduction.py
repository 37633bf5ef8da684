"""Reduction and histogram. README.md has the task."""


def total(values, out):
    """Launch kernels that leave the sum of the values in out[0]."""
    raise NotImplementedError("total")


def histogram(values, counts):
    """Launch kernels that count how often each value occurs."""
    raise NotImplementedError("histogram")
