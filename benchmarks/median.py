"""Runs Median5 on a square image, and prints the bytes that the device holds beyond the two arrays.

cudagrader profile median.py SIDE
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import psutil
from numba import cuda

median5 = runpy.run_path(str(Path(__file__).parents[1] / "reference/A5/median.py"))["median5"]
side = int(sys.argv[1])
# Both are filled from the host, so that the device need not note which bytes are unwritten.
image, out = (cuda.to_device(np.ones((side, side), np.int32)) for _ in range(2))
median5(image, out)
cuda.synchronize()
siblings = psutil.Process().parent().children()
(device,) = (own for own in siblings if "pytest_cudagrader.device." in " ".join(own.cmdline()))
print(device.memory_info().rss - image.nbytes - out.nbytes)
