"""The public cases, and the oracles that give their right answers."""

import numpy as np

from pytest_cudagrader import Case, Task


def matrix(rows, columns, **options):
    return Case(
        f"{rows}x{columns}", lambda rng: (1 + rng.random((rows, columns), np.float32),), **options
    )


CASES = [matrix(2, 3), matrix(32, 96), matrix(75, 33), matrix(256, 256, efficiency=True)]
TASKS = {"transpose": Task(np.transpose, CASES, entry="launcher")}
