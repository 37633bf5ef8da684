"""Sets numba up in a submission's process, so that the program's own settings change no mark."""

from types import ModuleType
from typing import Any

from numba.core import config, event

from pytest_cudagrader.records.places import CELL
from pytest_cudagrader.submission.compiler_time import COMPILER_TIME
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.patches import wraps


class _Listener(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        COMPILER_TIME.start()

    def on_end(self, _: Any) -> None:
        COMPILER_TIME.end()


def report_compiling() -> None:
    """Time all that numba does under its compiler's lock, for the CPU or the GPU."""
    event.register("numba:compiler_lock", _Listener())


def pin_simulator_switch() -> None:
    """Freeze `ENABLE_CUDASIM`, since numba.cuda has already been imported with this value.

    A property overrides the module's own variable, which numba sets again from the environment.
    """
    value = config.ENABLE_CUDASIM
    pinned = property(lambda _: value, lambda *_: None)
    config.__class__ = type("Config", (ModuleType,), {"ENABLE_CUDASIM": pinned})


def keep_cells_uncached(dispatcher: type) -> None:
    """Ignore `cache=True` in a notebook's cell, which has no file that numba could cache beside."""

    @wraps(dispatcher, "enable_caching")
    @acts_for_student
    def unless_in_a_cell(original: Any, function: Any) -> None:
        if not CELL.search(function.py_func.__code__.co_filename):
            original(function)
