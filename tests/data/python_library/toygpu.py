"""A toy GPU library. Kernels are written in PTX, and their parameters are arrays' addresses."""

from dataclasses import dataclass

import numpy as np

# There is no real driver. The library adapter supplies one.
driver = None


class ToyError(Exception):
    pass


@dataclass
class Buffer:
    address: int
    shape: tuple
    dtype: np.dtype


class Kernel:
    def __init__(self, name, ptx):
        self.name, self.ptx = name, ptx

    def __call__(self, *buffers, blocks=1, threads=1):
        if not isinstance(threads, int):
            raise ToyError(f"E42 {threads}")
        driver.run(self, blocks, threads, buffers)
