"""The public cases of A3, and the oracle that gives their right answers."""

import numpy as np

from pytest_cudagrader import Case, Task


def oracle(a, b):
    product = a.astype(np.float64) @ b  # Exact at these sizes, and much faster than integers.
    rows, columns = product.shape
    return product.reshape(rows // 2, 2, columns // 2, 2).sum(axis=(1, 3)).astype(np.int32)


def matrices(m, n, k, lowest=0, **options):
    def inputs(rng):
        return tuple(rng.integers(lowest, 1000, shape, np.int32) for shape in ((m, n), (n, k)))

    return Case(f"{m}x{n}x{k}", inputs, **options)


CASES = [
    matrices(2, 2, 2),
    matrices(64, 32, 192),
    matrices(134, 70, 38),
    # The longest sums of the largest values only just fit in an int32.
    matrices(6, 512, 74, lowest=900),
    matrices(512, 64, 512, efficiency=True),
    matrices(128, 32, 128, efficiency=True, only="simulator"),
    matrices(4096, 512, 4096, only="gpu"),
]
TASKS = {"rmm": Task(oracle, CASES)}
