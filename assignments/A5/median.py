"""Median5. README.md has the task."""

import numpy as np

WEIGHTS = np.outer([1, 4, 6, 4, 1], [1, 2, 5, 3, 1]).astype(np.int32)


def median5(image, out):
    """Launch a kernel that writes the median of each pixel and its four neighbours."""
    raise NotImplementedError("median5")


def window(image, out):
    """Launch a kernel that writes the weighted sum of the 5 x 5 pixels around each one."""
    raise NotImplementedError("window")
