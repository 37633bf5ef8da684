"""Records a real GPU's results for every instruction form, for tests/device/test_instructions.py.

python -m tools.record_instructions tests/data/h100/instructions.npz
"""

import ctypes
import sys

import numpy as np
from cuda.bindings import driver

from tests.support.instructions import FAMILIES, Form, padded


def call(function, *arguments):
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{function.__name__}: {status.name}")
    return results[0] if results else None


def record(form: Form) -> np.ndarray:
    rows = padded(form.inputs)
    out = np.zeros(len(rows), np.uint64)
    module = call(driver.cuModuleLoadData, form.ptx().encode() + b"\0")
    kernel = call(driver.cuModuleGetFunction, module, b"apply")
    source, target = (call(driver.cuMemAlloc, array.nbytes) for array in (rows, out))
    call(driver.cuMemcpyHtoD, source, rows.ctypes.data, rows.nbytes)
    values = (int(source), int(target), len(rows), 0, 0, 0, 0)
    types = (ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint32, *[ctypes.c_uint64] * 4)
    call(driver.cuLaunchKernel, kernel, len(rows) // 32, 1, 1, 32, 1, 1, 0, 0, (values, types), 0)
    call(driver.cuMemcpyDtoH, out.ctypes.data, target, out.nbytes)
    return out


if __name__ == "__main__":
    call(driver.cuInit, 0)
    call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, 0))
    recorded = {name: np.concatenate([*map(record, forms)]) for name, forms in FAMILIES.items()}
    np.savez_compressed(sys.argv[1], **recorded)
