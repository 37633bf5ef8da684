"""The public cases, and the oracles that give their right answers."""

import numpy as np

from pytest_cudagrader import Case, Task


def tens(size, threads, **options):
    launch = -(-size // (10 * threads)), threads
    return Case(
        str(size), lambda rng: (rng.integers(1, 10**6, size, np.int32),), launch=launch, **options
    )


def picks(size, count, **options):
    """The indices are scattered, but the same for every seed."""
    indices = (np.arange(count) * 7919 + 13) % size

    def inputs(rng):
        return rng.integers(10**5, 10**6, size, np.int32), indices.astype(np.int32)

    return Case(f"{count} of {size}", inputs, **options)


TASKS = {
    "scale_ten": Task(
        lambda values: 2 * values + 1,
        [tens(7, 32), tens(1999, 64), tens(40_960, 128, efficiency=True)],
        entry="kernel",
    ),
    "gather": Task(
        np.take,
        [picks(5, 1), picks(100, 1001), picks(32_768, 32_768, efficiency=True)],
        entry="launcher",
    ),
}
