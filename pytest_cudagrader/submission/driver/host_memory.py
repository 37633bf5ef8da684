"""The host's memory as the device uses it."""

import ctypes
from dataclasses import dataclass

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Location


def host_bytes(address: int, size: int) -> np.ndarray:
    """A view of `size` bytes of this process's memory."""
    return np.asarray((ctypes.c_uint8 * size).from_address(address))


@dataclass(frozen=True)
class Queued:
    """Work on a stream that reads or writes host memory."""

    memory: np.ndarray
    writes: bool
    stream: int
    sequence_number: int
    where: Location


@dataclass(frozen=True)
class Unwritten:
    """The bytes of a download that nothing wrote, and the finding to report if one is used.

    `flags` has an entry for each byte of the host's buffer, which starts at `address`.
    """

    address: int
    flags: np.ndarray
    finding: Finding

    def flags_for(self, array: np.ndarray) -> np.ndarray | None:
        """A view of the flags, one for each element, or None if `array` is not in the buffer."""
        low, high = byte_bounds(array)
        if not array.size or low < self.address or high > self.address + self.flags.size:
            return None
        return np.ndarray(
            array.shape, bool, self.flags, array.ctypes.data - self.address, array.strides
        )
