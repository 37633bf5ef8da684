"""Runs stream callbacks on a thread of their own, as CUDA does.

Later work on a stream must wait for a callback, and the callback may itself wait for a lock that the
program holds. Such work is therefore queued behind the callback, and the same thread issues it.
"""

import threading
import warnings
from collections import deque
from collections.abc import Callable

from pytest_cudagrader.records.pipes.device_protocol import DEFAULT_STREAM

# Most callbacks end at once. A short wait for one lets the next call be issued in the usual way.
SHORT_WAIT_SECONDS = 0.1
# How long a callback may still run, once the program's own code has ended.
LAST_CALLBACK_SECONDS = 1


class CallbackThread:
    """A queue of callbacks and of the work behind them. Its callers hold the context's lock."""

    def __init__(self, lock: "threading.RLock") -> None:
        self._emptied = threading.Condition(lock)
        # Each function, and whether it is the program's callback, which runs without the lock.
        self._queue: deque[tuple[Callable[[], object], bool]] = deque()
        self._streams: set[int] = set()
        self._thread: threading.Thread | None = None
        # Host memory that was freed while queued work may still use it.
        self.kept_alive: list[object] = []

    @property
    def is_busy(self) -> bool:
        return bool(self._queue)

    @property
    def is_current(self) -> bool:
        return bool(self._thread and self._thread.ident == threading.get_ident())

    def blocks(self, stream: int) -> bool:
        """Whether new work on this stream must wait for something in the queue."""
        if not self._queue or self.is_current:
            return False
        if stream != DEFAULT_STREAM and self._streams.isdisjoint((stream, DEFAULT_STREAM)):
            return False
        return len(self._queue) > 1 or not self.wait(SHORT_WAIT_SECONDS)

    def wait(self, seconds: float | None = None) -> bool:
        """Wait until the queue is empty, and return whether it is."""
        return self.is_current or self._emptied.wait_for(lambda: not self._queue, seconds)

    def add(self, stream: int, function: Callable[[], object], is_callback: bool = False) -> None:
        self._queue.append((function, is_callback))
        self._streams.add(stream)
        if not self._thread:
            self._thread = threading.Thread(target=self._run, name="CUDA callbacks", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        with self._emptied:
            while self._queue:
                function, is_callback = self._queue[0]
                if is_callback:
                    self._call_unlocked(function)
                else:
                    function()
                self._queue.popleft()
            self._thread, self._streams, self.kept_alive = None, set(), []
            self._emptied.notify_all()

    def _call_unlocked(self, callback: Callable[[], object]) -> None:
        self._emptied.release()
        try:
            callback()
        except BaseException as error:  # numba also warns, since there is no caller to raise to.
            warnings.warn(f"Exception in stream callback: {error}", stacklevel=1)
        finally:
            self._emptied.acquire()
