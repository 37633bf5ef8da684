"""Times work on the GPU with CUDA events, and gives up on work that does not end."""

import ctypes
import time
from collections.abc import Callable

from pytest_cudagrader.records.findings import Refused
from pytest_cudagrader.system.libcuda import NOT_READY, Driver, DriverError

REPEATS = 9
# Repeating stops early once it has taken this long.
ENOUGH_MILLISECONDS = 500


class Clock:
    """A stopwatch for the default stream, which waits at most `timeout_seconds` for any work."""

    def __init__(self, driver: Driver, timeout_seconds: float) -> None:
        self._driver, self._timeout = driver, timeout_seconds
        self._start, self._end = (
            driver.fetch("cuEventCreate", ctypes.c_uint64, 0) for _ in range(2)
        )

    def milliseconds(self, work: Callable[[], None]) -> float:
        self._driver.call("cuEventRecord", self._start, 0)
        work()
        self._driver.call("cuEventRecord", self._end, 0)
        begun = time.monotonic()
        while not self._finished():
            if (waited := time.monotonic() - begun) > self._timeout:
                raise Refused("timeout", "gpu-hang", seconds=self._timeout)
            time.sleep(min(waited / 10, 0.01))
        return float(
            self._driver.fetch("cuEventElapsedTime", ctypes.c_float, self._start, self._end)
        )

    def _finished(self) -> bool:
        try:
            self._driver.call("cuEventQuery", self._end)
        except DriverError as error:
            if error.code != NOT_READY:
                raise
            return False
        return True

    def repeatedly(self, work: Callable[[], None], undo: Callable[[], None]) -> list[float]:
        """Time `work` several times after a warm-up, calling `undo` before each repeat.

        The last run's effects stay.
        """
        spent, times = self.milliseconds(work), list[float]()
        while not times or (len(times) < REPEATS and spent < ENOUGH_MILLISECONDS):
            undo()
            times.append(self.milliseconds(work))
            spent += times[-1]
        return times
