"""Keeps the device's writes to host memory out of sight until the host has waited for them.

The emulator finishes each copy at once. `Watched` arrays report an early read, but NumPy has ways
round them, such as `np.array(pinned)`. With the data withheld, any early read gives a wrong answer.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

# Past this many, the oldest write is delivered, since each request hides and shows them all.
MOST_WITHHELD = 64


@dataclass(frozen=True)
class _Write:
    """The bytes of `memory` that the work with this ticket changed."""

    memory: np.ndarray
    stream: int
    sequence_number: int
    changed: np.ndarray
    old: np.ndarray
    new: np.ndarray


class Withheld:
    """The writes that the host has not waited for. Nothing is withheld unless it is `active`."""

    def __init__(self) -> None:
        self.active = False
        self._writes: list[_Write] = []
        self._turn, self._depth = threading.RLock(), 0

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Let the host's memory hold all that the device wrote, as further device work needs."""
        with self._turn:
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
        """Have queued work write to host memory. With no ticket, the write is never withheld."""
        with self.shown():
            if self.active and sequence_number:
                write = _Write(memory, stream, sequence_number, memory != new, memory.copy(), new)
                self._writes = [*self._writes, write][-MOST_WITHHELD:]
            memory[:] = new

    def _deliver(self, is_due: Callable[[_Write], bool]) -> None:
        if self._writes:
            with self.shown():
                self._writes = [write for write in self._writes if not is_due(write)]

    def settle(self, done: Mapping[int, int]) -> None:
        """Deliver the writes that the host has waited for. `done` has each stream's last ticket."""
        self._deliver(lambda write: write.sequence_number <= done.get(write.stream, 0))

    def release(self, memory: np.ndarray) -> None:
        self._deliver(lambda write: np.may_share_memory(write.memory, memory))

    def end(self) -> None:
        self._deliver(lambda _: True)
        self.active = False
