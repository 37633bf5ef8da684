"""Runs a block's threads one at a time, in order.

numba's `BlockManager.run` (simulator/kernel.py) lets them all compete while it polls them. That is
slow and nondeterministic, and all threads that reach `breakpoint()` read the keyboard at once.

A CUDA thread needs an OS thread only to keep its stack while it waits. So one OS thread, a
`Carrier`, runs CUDA threads one after another, and wakes another carrier only when one has to wait.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from numba.cuda.simulator.kernelapi import Dim3

from pytest_cudagrader.submission.simulator.lanes import Lane, SyncPoint, schedule

# The usual stack size would soon use up the memory limit.
STACK_BYTES = 512 * 1024


def _held_lock() -> threading.Lock:
    lock = threading.Lock()
    lock.acquire()
    return lock


class Carrier(threading.Thread):
    """An OS thread. numba's `FakeCUDAModule` (simulator/kernelapi.py) reads its `threadIdx`."""

    lane: Lane

    def __init__(self, pool: "CarrierPool") -> None:
        super().__init__(daemon=True)
        self.pool, self.wakeup = pool, _held_lock()

    def run(self) -> None:
        pool = self.pool
        np.seterr(divide="raise" if pool.debug else "ignore", over="ignore", invalid="ignore")
        try:
            while True:
                self._sleep()
                self._run_lanes()
        except BaseException as error:
            if not pool.is_shut_down:
                pool.fail(error)

    def _run_lanes(self) -> None:
        """Run CUDA threads to completion, until the next is one that another carrier has started."""
        pool = self.pool
        lane: Lane | None = self.lane
        while lane and lane not in pool.carriers:
            pool.carriers[lane] = self
            self.lane, self.log, self.thread_id = lane, lane.log, lane.number
            self.threadIdx, self.blockIdx = pool.places[lane.number], pool.block
            pool.kernel()
            lane.is_finished = True
            lane = next(pool.schedule, None)
        pool.idle.append(self)
        pool.wake(lane)

    def _sleep(self) -> None:
        self.wakeup.acquire()
        if self.pool.is_shut_down:
            raise SystemExit

    def pause(self) -> None:
        """Let the others run."""
        self.pool.wake(next(self.pool.schedule))
        self._sleep()

    def wait_at(self, sync_point: SyncPoint, value: Any = None) -> Any:
        """Wait for the other threads of a barrier or a collective, and return its outcome."""
        self.lane.sync_point, self.lane.value = sync_point, value
        self.pause()
        return self.lane.value


current = cast(Callable[[], Carrier], threading.current_thread)


class CarrierPool:
    """The pool of carrier threads for one launch."""

    kernel: Callable[[], None]
    schedule: Iterator[Lane]

    def __init__(self, shape: tuple[int, ...], debug: bool) -> None:
        self.places = [Dim3(*place[::-1]) for place in np.ndindex(*shape[::-1])]
        self.debug, self.is_shut_down = debug, False
        self.carriers: dict[Lane, Carrier] = {}
        self.idle: list[Carrier] = []
        self._all: list[Carrier] = []
        self._done = _held_lock()
        self._error: BaseException | None = None
        self._is_running = False

    def run_block(self, point: tuple[int, ...], kernel: Callable[[], None]) -> list[Lane]:
        """Run the block at `point` to its end, and return its threads."""
        lanes = [Lane(number, place, point) for number, place in enumerate(self.places)]
        self.block, self.kernel = Dim3(*point), kernel
        self.schedule, self.carriers = schedule(lanes), {}
        self.wake(next(self.schedule))
        self._is_running = True
        self._done.acquire()
        self._is_running = False
        if self._error:
            raise self._error
        return lanes

    def wake(self, lane: Lane | None) -> None:
        """Resume a CUDA thread, or the host if `lane` is None."""
        if lane is None:
            self._done.release()
            return
        carrier = self.carriers.get(lane) or (self.idle.pop() if self.idle else self._spawn())
        carrier.lane = lane
        carrier.wakeup.release()

    def _spawn(self) -> Carrier:
        threading.stack_size(STACK_BYTES)
        carrier = Carrier(self)
        carrier.start()
        self._all.append(carrier)
        return carrier

    def fail(self, error: BaseException) -> None:
        self._error = error
        self.wake(None)

    def dismiss(self) -> None:
        """End the carriers, and any CUDA threads that still wait on them."""
        self.is_shut_down = True
        for carrier in self._all:
            if carrier.wakeup.locked():
                carrier.wakeup.release()
            if not self._is_running:  # The host may have been interrupted in an endless kernel.
                carrier.join()
