"""Holds simulated launches to a GPU's limits, and records them as a device would."""

import copy
import inspect
import threading
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.simulator import kernel as simulated
from numba.cuda.simulator.cudadrv import devicearray

from pytest_cudagrader.records.findings import Finding, Refused
from pytest_cudagrader.records.gpus import launch_limits
from pytest_cudagrader.records.gpus.device_specs import DeviceSpec
from pytest_cudagrader.records.pipes.device_protocol import TraceRecord
from pytest_cudagrader.records.trace import Access, Launch, merge_accesses
from pytest_cudagrader.submission.python.blame import AlreadyReported, acts_for_student
from pytest_cudagrader.submission.python.origins import caller
from pytest_cudagrader.submission.python.patches import wraps
from pytest_cudagrader.submission.python.watched_arrays import WATCH
from pytest_cudagrader.submission.simulator import kernel_api, streams
from pytest_cudagrader.submission.simulator.arguments import Arguments
from pytest_cudagrader.submission.simulator.compiler import Compiler
from pytest_cudagrader.submission.simulator.local_device import DEVICE
from pytest_cudagrader.submission.simulator.threads import Carrier, CarrierPool
from pytest_cudagrader.submission.simulator.warp_requests import Counter
from pytest_cudagrader.system.errors import Unsupported
from pytest_cudagrader.system.toolchain import compiler_obstacle

FORALL_THREADS = 256


def _sample(value: Any) -> Any:
    """A small value of the same numba type."""
    value = getattr(value, "value", value) if hasattr(value, "to_device") else value
    value = value._ary if isinstance(value, devicearray.FakeCUDAArray) else value
    if isinstance(value, np.ndarray):
        return np.zeros((2,) * value.ndim, value.dtype, "F" if np.isfortran(value) else "C")
    return tuple(map(_sample, value)) if type(value) is tuple else value


def _outline(sample: Any) -> object:
    """Enough of a sample's type to tell whether a kernel must be compiled again."""
    if type(sample) is tuple:
        return len(sample)
    return type(sample), np.shape(sample), getattr(sample, "dtype", "")


def _is_pythons_own(error: Exception) -> bool:
    """Whether compiled code might not raise this. NumPy refuses to shift a uint64 by an int64."""
    is_refused_mix = isinstance(error, TypeError) and str(error).startswith("ufunc ")
    return is_refused_mix or isinstance(error, ArithmeticError | ValueError)


class Simulator:
    """Patches numba's simulator, to run and record each launch."""

    def __init__(self, gpu: DeviceSpec) -> None:
        self._gpu = gpu
        self._compiler = None if compiler_obstacle() else Compiler()
        self._compiles: dict[object, Finding | bool] = {}
        self._counter = Counter()
        self._blocks: list[list[Access]] = []
        self._static_bytes = self._dynamic_bytes = 0
        self._crew: CarrierPool
        # The modules in which `cuda` has its meaning in a kernel, until the launch ends.
        self._swapped: set[int] = set()
        # This launch's arguments, and the functions whose own arrays are among them.
        self._given: Arguments
        self._entered: set[object] = set()
        self._cleanup = ExitStack()
        self._watch_kernels()
        # Here numba's random.py is compiled for the host, with a warning that no student can act on.
        warnings.filterwarnings("ignore", module=r".*numba.cuda.random")

    def _check_compiles(self, function: Any, arguments: tuple[Any, ...]) -> bool:
        """Whether the kernel is known to compile. A compile error is reported, and raises."""
        if self._compiler is None:
            return False
        samples = list(map(_sample, arguments))
        key = function, str(list(map(_outline, samples)))
        if key not in self._compiles:
            self._compiles[key] = self._compiler.check(
                function, samples, self._gpu.compute_capability
            )
        if isinstance(verdict := self._compiles[key], Finding):
            WATCH.note(verdict if verdict.file else verdict.at(caller()))
            raise AlreadyReported
        return verdict

    def _launch(self, run: Any, kernel: Any, arguments: tuple[Any, ...]) -> None:
        name, self._dynamic_bytes = kernel.fn.__name__, int(kernel.dynshared_size)
        grid, block = simulated.normalize_kernel_dimensions(kernel.grid_dim, kernel.block_dim)
        grid, block = tuple(map(int, grid)), tuple(map(int, block))
        launch_limits.check_shape(name, grid, block)
        launch_limits.check_shared_memory(name, self._gpu, 0, self._dynamic_bytes)
        compiles = self._check_compiles(kernel.fn, arguments)
        self._blocks, self._static_bytes = [], 0
        handle, given = streams.handle_of(kernel.stream), Arguments(kernel.stream)
        stream = DEVICE.wait_for_callbacks(handle)
        names = [*inspect.getargs(kernel.fn.__code__).args, *["array"] * len(arguments)]
        prepared = list(map(given.prepare, names, arguments))
        position = DEVICE.enqueue(handle)
        self._crew, self._swapped = CarrierPool(block, kernel._debug), {id(kernel.fn.__globals__)}
        self._given, self._entered = given, set()
        try:
            with self._cleanup:
                given.capture(kernel.fn, self._cleanup)
                self._cleanup.callback(self._crew.dismiss)
                run(kernel, *prepared)
        except (Refused, Unsupported):
            raise
        except Exception as error:
            if not kernel._debug and (compiles or _is_pythons_own(error)):
                detail = f"{type(error).__name__} ({error})"
                raise Unsupported(
                    f"the simulator raises {detail} where a GPU carries on"
                ) from error
            raise
        sectors = (sum(a.cost for a in block_ if a.space == "global") for block_ in self._blocks)
        busy = list(filter(None, sectors))
        per_sm = tuple(
            sum(busy[sm :: self._gpu.sms]) for sm in range(min(self._gpu.sms, len(busy)))
        )
        accesses = merge_accesses(access for block_ in self._blocks for access in block_)
        shared = self._static_bytes, self._dynamic_bytes
        position = replace(position, spans=given.spans(accesses))
        launch = Launch(
            name, caller(), grid, block, 0, *shared, 0, accesses, per_sm, stream, position
        )
        DEVICE.records.append(TraceRecord(launch=launch))
        given.finish(accesses, position)

    def _run_block(self, manager: Any, point: Any, *arguments: Any) -> None:
        """Run one block and count its accesses, in place of `BlockManager.run`."""
        shared = kernel_api.SharedMemory(self._dynamic_bytes)
        simulated._get_kernel_context().shared = shared
        lanes = self._crew.run_block(point, partial(manager._f, *arguments))
        self._static_bytes = max(self._static_bytes, shared.static_bytes)
        launch_limits.check_shared_memory(
            manager._f.__name__, self._gpu, self._static_bytes, self._dynamic_bytes
        )
        self._blocks.append(self._counter.block([lane.log for lane in lanes]))

    def _watch_kernels(self) -> None:
        """Patch `FakeCUDAKernel` and `BlockManager` (simulator/kernel.py), and `cuda.jit`."""
        kernels = simulated.FakeCUDAKernel

        @wraps(kernels, "__call__")
        def call(original: Any, kernel: Any, *arguments: Any) -> Any:
            """Launch a kernel from the host, or call a device function from a simulated thread."""
            if not isinstance(threading.current_thread(), Carrier):
                return self._launch(original, kernel, arguments)
            if (module := id(kernel.fn.__globals__)) not in self._swapped:
                self._swapped.add(module)
                inside = simulated._get_kernel_context()
                self._cleanup.enter_context(simulated.swapped_cuda_module(kernel.fn, inside))
            if kernel.fn not in self._entered:
                self._entered.add(kernel.fn)
                self._given.capture(kernel.fn, self._cleanup)
            return kernel.fn(*arguments)

        @wraps(kernels, "__getitem__")
        def configure(original: Any, kernel: Any, configuration: Any) -> Any:
            """Configure a copy, since numba keeps the launch's shape on the kernel itself."""
            configured = original(copy.copy(kernel), configuration)
            configured.stream = configuration[2] if len(configuration) > 2 else 0
            return configured

        @acts_for_student
        def forall(
            kernel: Any, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0
        ) -> Any:
            """Launch blocks of many threads, where numba's simulator gives each block one."""
            if not ntasks:
                return lambda *_: None
            threads = tpb or FORALL_THREADS
            return kernel[-(-ntasks // threads), threads, stream, sharedmem]

        kernels.forall = forall

        @wraps(cuda, "jit")
        def jit(original: Any, *arguments: Any, **options: Any) -> Any:
            """Call `jit` (simulator/api.py) without the options that only steer the compiler."""
            if options.get("link"):
                raise Unsupported("linking other code on the simulator")
            return original(
                *arguments, **{k: v for k, v in options.items() if k in ("device", "debug")}
            )

        simulated.BlockManager.run = lambda *arguments: self._run_block(*arguments)
