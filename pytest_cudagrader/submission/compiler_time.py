"""Tells the grader when the compiler is running, so that its time is not charged to the program."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_cudagrader.records.pipes.submission_protocol import Compiling
from pytest_cudagrader.submission.progress import PROGRESS

# Most objects that a compiler creates stay alive, so garbage is collected rarely while it runs.
GC_THRESHOLD = 100_000


class CompilerTime:
    """Counts the compilations under way, and reports when the first starts or the last ends."""

    def __init__(self) -> None:
        self._depth, self._lock = 0, threading.RLock()
        self._saved_threshold = gc.get_threshold()

    def start(self) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._saved_threshold = gc.get_threshold()
                gc.set_threshold(GC_THRESHOLD)
                PROGRESS.report(Compiling(started=True))

    def end(self) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                gc.set_threshold(*self._saved_threshold)
                PROGRESS.report(Compiling(started=False))

    @contextmanager
    def running(self) -> Iterator[None]:
        self.start()
        try:
            yield
        finally:
            self.end()


COMPILER_TIME = CompilerTime()
