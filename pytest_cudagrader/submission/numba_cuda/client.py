"""The device's client for numba, which raises numba's errors and watches NumPy's arrays."""

import sys
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from cuda.bindings.driver import CUresult
from cuda.core._utils.cuda_utils import CUDAError
from numba.cuda.cudadrv.driver import CudaAPIError
from numba.cuda.cudadrv.error import CudaDriverError

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.submission.link import client
from pytest_cudagrader.submission.link.host_memory import Queued
from pytest_cudagrader.submission.python.blame import AlreadyReported, students_mistake
from pytest_cudagrader.submission.python.origins import caller
from pytest_cudagrader.submission.python.watched_arrays import WATCH

CODES = {
    "out-of-memory": CUresult.CUDA_ERROR_OUT_OF_MEMORY,
    "timeout": CUresult.CUDA_ERROR_LAUNCH_TIMEOUT,
    "deadlock": CUresult.CUDA_ERROR_LAUNCH_TIMEOUT,
    "crash": CUresult.CUDA_ERROR_LAUNCH_FAILED,
    "unsupported": CUresult.CUDA_ERROR_NOT_SUPPORTED,
}


class DeviceRefusal(CudaAPIError, CUDAError, AlreadyReported):  # type: ignore[misc]
    """A request that the device turned down, and has already reported to the grader.

    numba raises `CudaAPIError` from some calls and `CUDAError` from others, so this is both.
    """


class Client(client.Client):
    """See the base class for each method."""

    # Whether the device runs checked builds.
    checks_axes = True

    def caller(self) -> Location:
        return caller()

    def refusal(self, finding: Finding | None) -> Exception:
        if finding is None:
            return DeviceRefusal(CUresult.CUDA_ERROR_DEVICE_UNAVAILABLE, "the device is gone")
        code = CODES.get(finding.kind, CUresult.CUDA_ERROR_INVALID_VALUE)
        refusal = DeviceRefusal(code, str(finding))
        refusal.finding = finding
        return refusal

    def note_queued(self, work: Queued) -> None:
        WATCH.queued.append(work)

    def note_done(self, done: dict[int, int]) -> None:
        WATCH.settle(done)

    def show(self, printed: bytes) -> None:
        if hasattr(sys.stdout, "set_parent"):  # A notebook's cell shows only this stream.
            sys.stdout.write(printed.decode(errors="replace"))
            return
        with open(1, "wb", closefd=False) as output:
            output.write(printed)

    def _own_turn(self) -> AbstractContextManager[Any]:
        """Refuse a fork before it waits for the lock, whose holder may not have been forked."""
        # numba-cuda raises the same error in `Driver._detect_fork` (cudadrv/driver.py).
        if self.is_forked:
            raise students_mistake(CudaDriverError("CUDA initialized before forking"))
        return self._turn

    def release(self, pointer: int) -> None:
        memory = self.pinned[pointer]
        WATCH.queued = [w for w in WATCH.queued if not np.may_share_memory(w.memory, memory)]
        super().release(pointer)
