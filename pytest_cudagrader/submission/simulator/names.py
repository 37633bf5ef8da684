"""The names of numba.cuda that the simulator's module lacks.

numba gives a kernel its own `cuda` by swapping a global of that module. That misses a name that is
imported on its own, `numba.cuda.NAME`, and a `cuda` that is local to a function.
"""

import re
import threading
from contextlib import nullcontext
from typing import Any

from numba import cuda
from numba.cuda.simulator import kernel as simulated
from numba.cuda.simulator import kernelapi
from numba.cuda.simulator.cudadrv import devicearray

from pytest_cudagrader.submission.python.blame import acts_for_student, students_mistake
from pytest_cudagrader.submission.simulator.streams import publish
from pytest_cudagrader.submission.simulator.threads import Carrier
from pytest_cudagrader.system.errors import Unsupported

# What numba-cuda has and the simulator does not. Any other unknown name is the student's mistake.
NOT_SIMULATED = re.compile(
    r"libdevice|bf16|bfloat16|(ld(ca|cg|cs|cv|lu)|st(cg|cs|wb|wt))|(gu)?vectorize|external_stream"
    r"|as_cuda_array|from_cuda_array_interface|open_ipc_array|set_memory_manager|compile_all"
    r"|is_\w+_supported|is_supported_version|(PTX|CU)Source|Cubin|Fatbin|Archive|Object|LTOIR"
    r"|LinkableCode|CudaSupportError|KernelRuntimeError|driver"
)
COMPILED_ONLY = re.compile(
    r"inspect_\w+|get_\w+_per_(thread|block)|get_const_mem_size|compile|signatures|specializ\w+"
)


def _exists_in_kernels(name: str) -> bool:
    is_public = not name.startswith("_")
    return is_public and (
        hasattr(kernelapi.FakeCUDAModule, name) or name in ("gridDim", "blockDim")
    )


@acts_for_student
class LateBound:
    """A name such as `syncthreads` that the host has imported, for a kernel to use later."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _resolve(self) -> Any:
        if not isinstance(threading.current_thread(), Carrier):
            raise AttributeError(f"cuda.{self._name} can be used only in a kernel")
        return getattr(simulated._get_kernel_context(), self._name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._resolve(), name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._resolve()(*arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle as the real attribute in the compiler's process."""
        return getattr, (cuda, self._name)


def _missing(name: str) -> Any:
    if NOT_SIMULATED.fullmatch(name):
        raise Unsupported(f"cuda.{name} on the simulator")
    if isinstance(scalar := getattr(kernelapi.types, name, None), kernelapi.types.Number):
        return scalar
    raise students_mistake(AttributeError(f"module 'numba.cuda' has no attribute {name!r}"))


def _missing_on_kernel(kernel: Any, name: str) -> Any:
    if isinstance(kernel, simulated.FakeOverload) or COMPILED_ONLY.fullmatch(name):
        raise Unsupported(f"a compiled kernel's {name} on the simulator")
    raise students_mistake(AttributeError(f"a kernel has no attribute {name!r}"))


def _from_module(name: str) -> Any:
    if not _exists_in_kernels(name):
        return _missing(name)
    if isinstance(threading.current_thread(), Carrier):
        return getattr(simulated._get_kernel_context(), name)
    return LateBound(name)


@acts_for_student
def install() -> None:
    """Give `numba.cuda`, and the `FakeCUDAModule` that kernels see, the names that they lack."""
    cuda.__getattr__ = _from_module
    kernelapi.FakeCUDAModule.__getattr__ = lambda _, name: _missing(name)
    kernelapi.FakeCUDAModule.literal_unroll = staticmethod(lambda container: container)
    kernelapi.FakeCUDAModule.types = kernelapi.types
    simulated.FakeCUDAKernel.__getattr__ = simulated.FakeOverload.__getattr__ = _missing_on_kernel
    publish(
        types=kernelapi.types,
        is_cuda_array=devicearray.is_cuda_ndarray,
        profiling=nullcontext,
        profile_start=lambda: None,
        profile_stop=lambda: None,
    )
