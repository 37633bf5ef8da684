"""A small, correct program that shows whether a back end or a sandbox works."""

import warnings
from functools import cache

import numpy as np
from numba import cuda

from pytest_cudagrader.submission.python.blame import AlreadyReported


def double(values: np.ndarray) -> None:
    values[cuda.grid(1)] *= 2


@cache
def toolchain_problem() -> str:
    """Why a correct kernel cannot be compiled and loaded in this process, or ""."""
    try:
        cuda.jit("void(int32[::1])")(double)
    except (AlreadyReported, MemoryError):
        pass
    except Exception as error:
        return f"{type(error).__name__}: {error}".strip().partition("\n")[0].rstrip(".")
    return ""


def doubles_correctly() -> bool:
    warnings.simplefilter("ignore")
    numbers = np.arange(64, dtype=np.int32)
    cuda.jit(double)[2, 32](numbers)
    return bool(numbers.tolist() == list(range(0, 128, 2)))
