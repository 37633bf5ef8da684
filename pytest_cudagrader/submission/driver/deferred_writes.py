"""Hides the device's writes to host memory until the host has waited for them.

The emulator finishes each copy at once, and not every early read by the host can be detected:
`np.array(pinned)` is one example. With the writes deferred, any early read gives a wrong answer.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

# Past this many, the oldest write is delivered, since each request hides and shows them all.
MOST_DEFERRED = 64


@dataclass(frozen=True)
class _Write:
    """The bytes of `memory` that the work with this sequence number changed."""

    memory: np.ndarray
    stream: int
    sequence_number: int
    changed: np.ndarray
    old: np.ndarray
    new: np.ndarray


class DeferredWrites:
    """The writes that the host has not waited for. None is deferred unless this is `active`."""

    def __init__(self) -> None:
        self.active = False
        self._writes: list[_Write] = []
        self._lock, self._depth = threading.RLock(), 0

    @contextmanager
    def visible(self) -> Iterator[None]:
        """Apply all deferred writes for a while, since later work on the device must see them."""
        with self._lock:
            self._depth += 1
            for write in self._writes if self._depth == 1 else ():
                np.copyto(write.memory, write.new, where=write.changed)
            try:
                yield
            finally:
                self._depth -= 1
                for write in reversed(self._writes) if not self._depth else ():
                    np.copyto(write.memory, write.old, where=write.changed)

    def write(self, memory: np.ndarray, new: np.ndarray, stream: int, sequence_number: int) -> None:
        """Have queued work write to host memory. A sequence number of 0 is never deferred."""
        with self.visible():
            if self.active and sequence_number:
                write = _Write(memory, stream, sequence_number, memory != new, memory.copy(), new)
                self._writes = [*self._writes, write][-MOST_DEFERRED:]
            memory[:] = new

    def _deliver(self, is_due: Callable[[_Write], bool]) -> None:
        if self._writes:
            with self.visible():
                self._writes = [write for write in self._writes if not is_due(write)]

    def complete(self, done: Mapping[int, int]) -> None:
        """Deliver the writes up to the sequence number that `done` has for each stream."""
        self._deliver(lambda write: write.sequence_number <= done.get(write.stream, 0))

    def release(self, memory: np.ndarray) -> None:
        self._deliver(lambda write: np.may_share_memory(write.memory, memory))

    def end(self) -> None:
        self._deliver(lambda _: True)
        self.active = False
