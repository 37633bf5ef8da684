"""Compiles and links a kernel, so that forks find numba's tables and NVIDIA's libraries loaded."""

from typing import Any

from numba import cuda, float32, int32
from numba.cuda.cudadrv import driver

from pytest_cudagrader.submission.compiler_time import COMPILER_TIME

CAPABILITY = 8, 0


def _kernel(a: Any, b: Any) -> None:
    tile = cuda.shared.array((16, 16), int32)
    x, y = cuda.grid(2)
    total = 0
    for k in range(0, a.shape[1], 16):
        if x < a.shape[0] and y + k < len(b):
            tile[cuda.threadIdx.y, cuda.threadIdx.x] = a[2 * x, y + k]
        cuda.syncthreads()
        total += tile[x % 16, y // 16] * min(k, b.size)
    cuda.atomic.add(b, cuda.blockIdx.x * cuda.blockDim.x, total)


@COMPILER_TIME.running()
def compile_sample_kernel() -> None:
    signature = int32[:, ::1], float32[::1]
    code, _ = cuda.compile(
        _kernel, signature, device=False, lineinfo=True, abi="numba", cc=CAPABILITY, output="ltoir"
    )
    linker = driver._Linker(0, cc=CAPABILITY, lto=True)
    linker.add_ltoir(code)
    linker.get_linked_ptx()
