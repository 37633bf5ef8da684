"""The device's client for C++. It guards the host memory that queued work is using."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

import numpy as np

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.submission.cuda_cpp.runtime.addresses import Allocations
from pytest_cudagrader.submission.cuda_cpp.runtime.errors import (
    REFUSALS,
    STICKY,
    Code,
    CudaError,
    Stop,
)
from pytest_cudagrader.submission.cuda_cpp.stub import MOST_GUARDS, Guard, Stub
from pytest_cudagrader.submission.link import client
from pytest_cudagrader.submission.link.host_memory import Queued

PAGE = mmap.PAGESIZE
# The kinds of refusal that a program is told of by an error code, and may survive.
SURVIVED = ("invalid-launch", "out-of-memory", "out-of-bounds", "use-after-free")


class KernelFault(Exception):
    """A kernel stopped at a fault, which CUDA reports only at the next wait."""

    def __init__(self, code: Code) -> None:
        super().__init__(code.name)
        self.code = code


def _swapped(data: np.ndarray, moves: list[tuple[int, int, int]]) -> np.ndarray:
    """The bytes, with each aligned word in a (start, size, target) moved to its target."""
    if not moves or data.size < 8:
        return data
    starts, sizes, targets = np.array(sorted(moves)).T
    words = np.frombuffer(data.data, np.int64, data.size // 8)
    places = np.flatnonzero((words >= starts[0]) & (words <= starts[-1] + sizes[-1]))
    own = np.searchsorted(starts, words[places], "right") - 1
    inside = words[places] <= starts[own] + sizes[own]
    if not inside.any():
        return data
    data = data.copy()
    data[: words.size * 8].view(np.int64)[places[inside]] += (targets - starts)[own[inside]]
    return data


class Client(client.Client):
    """Memory that both sides can see has one address on each, so pointers are swapped in transit.

    `printed` has what kernels printed, which a GPU shows only once the host waits.
    """

    def __init__(
        self, to_device: Connection, caller: Callable[[], Location], known: Allocations
    ) -> None:
        super().__init__(lambda: to_device)
        self._caller, self._allocations = caller, known
        self.queued: list[Queued] = []
        self._guarded: list[Queued] = []
        self.printed = bytearray()

    def caller(self) -> Location:
        return self._caller()

    def refusal(self, finding: Finding | None) -> Exception:
        if finding and finding.symptom in STICKY:
            return KernelFault(STICKY[finding.symptom])
        if finding and finding.kind in SURVIVED:
            return CudaError(REFUSALS.get(finding.symptom, Code.INVALID_VALUE))
        return Stop()

    def note_queued(self, work: Queued) -> None:
        self.queued = [*self.queued, work][-MOST_GUARDS:]

    def note_done(self, done: dict[int, int]) -> None:
        self.queued = [
            work for work in self.queued if work.sequence_number > done.get(work.stream, 0)
        ]

    def show(self, printed: bytes) -> None:
        self.printed += printed

    def for_device(self, data: np.ndarray) -> np.ndarray:
        return _swapped(data, [(start, m.host.size, m.address) for start, m in self.mapped.items()])

    def for_host(self, data: np.ndarray) -> np.ndarray:
        return _swapped(data, [(m.address, m.host.size, start) for start, m in self.mapped.items()])

    def release(self, pointer: int) -> None:
        memory = self.pinned[pointer]
        self.queued = [w for w in self.queued if not np.may_share_memory(w.memory, memory)]
        super().release(pointer)

    def _guard_for(self, work: Queued) -> Guard:
        """Memory that was only registered shares its outer pages with the heap, so those stay open."""
        start = work.memory.ctypes.data
        stop, allocation = start + work.memory.size, self._allocations.find(start)
        low, high = start // PAGE * PAGE, -(-stop // PAGE) * PAGE
        if not allocation or allocation.kind == "registered":
            low, high = -(-start // PAGE) * PAGE, stop // PAGE * PAGE
        return Guard(start, stop, low, max(low, high), work.writes)

    def trespass(self, stub: Stub) -> Queued | None:
        """The work whose memory the host has touched since it was last asked, if any."""
        if not stub.trespass.depth:
            return None
        work: Queued = self._guarded[stub.trespass.status]
        self.queued = [other for other in self.queued if other.where != work.where]
        return work

    @contextmanager
    def unguarded(self, stub: Stub) -> Iterator[None]:
        """Opens all host memory for our own use, and afterwards guards what is then in use."""
        if self._guarded:
            stub.call("guard", 0)
            stub.guard_count.value = 0
        try:
            yield
        finally:
            self._guarded = self.queued
            if self.queued:
                stub.guards[: len(self.queued)] = list(map(self._guard_for, self.queued))
                stub.guard_count.value = len(self.queued)
                stub.call("guard", 1)
