"""The least that grading A3 could cost: import numba.cuda, and compile its kernel to PTX."""

import runpy
from pathlib import Path

from numba import cuda, int32

kernel = runpy.run_path(str(Path(__file__).parents[1] / "reference/A3/rmm.py"))["rmm_kernel"]
cuda.compile_ptx(kernel.py_func, (int32[:, ::1],) * 3, cc=(8, 0))
