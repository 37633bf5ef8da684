"""The arrays that a simulated kernel sees. Each access is added to its thread's log."""

import operator
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Element
from pytest_cudagrader.records.trace import Operation
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.origins import caller
from pytest_cudagrader.submission.python.watched_arrays import WATCH
from pytest_cudagrader.submission.simulator.integers import WIDENED
from pytest_cudagrader.submission.simulator.logs import Storage, expression_at
from pytest_cudagrader.submission.simulator.threads import current

INTEGERS = int, np.integer


@acts_for_student
class TracedArray:
    """An array inside a simulated kernel, which checks and logs each access to an element."""

    def __init__(self, array: np.ndarray, storage: Storage) -> None:
        start = array.ctypes.data - storage.origin
        self._array, self._storage, self._start = array, storage, start
        self._widen = WIDENED.get(array.itemsize) if array.dtype.kind in "iu" else None
        self.shape, self.strides, self.size = array.shape, array.strides, array.size
        self._rank = None if array.dtype.names else array.ndim

    def _offset(self, key: Any) -> int | None:
        """The byte offset of the element that `key` selects, or None if it is not one element.

        Raises IndexError outside the array.
        """
        indices = key if type(key) is tuple else (key,)
        if len(indices) != self._rank:
            return None
        offset = 0
        for index, size, stride in zip(indices, self.shape, self.strides, strict=False):
            if not isinstance(index, INTEGERS):
                return None
            if not -size <= (index := operator.index(index)) < size:
                raise IndexError
            offset += index % size * stride
        return offset

    def visit(self, key: Any, operation: Operation) -> bool:
        """Log an access by the caller's caller, and return whether it is in bounds.

        As on the emulator, an access out of bounds is reported and skipped.
        """
        try:
            offset = self._offset(key)
        except IndexError:
            self._report(key, operation)
            return False
        if offset is not None:
            frame, log = sys._getframe(2), current().log
            # For a device function, this is its caller, beyond the simulator's two wrappers.
            line = sys._getframe(5).f_lineno
            site = expression_at(frame), line, operation, self._storage, self._array.itemsize
            log.addresses.setdefault((site, log.barriers), []).append(self._start + offset)
        return True

    def _report(self, key: Any, operation: Operation) -> None:
        name, indices = self._storage.label.name, key if type(key) is tuple else (key,)
        index = tuple(int(k) for k in indices if isinstance(k, INTEGERS))
        finding = Finding.of(
            "out-of-bounds",
            "outside-shape",
            "guard-each-index",
            operation=operation,
            element=Element(name, index),
            thread=current().lane.thread,
            array=name,
            shape=self._array.shape,
        )
        WATCH.note(finding.at(caller()))

    def _wrapped(self, value: Any) -> Any:
        if isinstance(value, np.void):
            return value.view(np.dtype((np.record, value.dtype)))
        if isinstance(value, np.ndarray):
            return TracedArray(value, self._storage)
        return self._widen(value) if self._widen else value

    def __getitem__(self, key: Any) -> Any:
        return self._wrapped(
            self._array[key] if self.visit(key, "load") else self._array.dtype.type(0)
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.visit(key, "store"):
            try:
                self._array[key] = value
            except OverflowError:
                self._array[key] = np.asarray(value).astype(self._array.dtype)

    def __getattr__(self, name: str) -> Any:
        if name in (self._array.dtype.names or ()):
            return self._wrapped(self._array[name])
        value = getattr(self._array, name)
        if name in ("reshape", "view", "ravel", "transpose"):
            return lambda *arguments: self._wrapped(value(*arguments))
        return self._wrapped(value) if isinstance(value, np.ndarray) else value

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __array__(self, *_: object, **__: object) -> Any:
        return self._array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Run a ufunc on the plain arrays, without logging it (NumPy's NEP 13)."""
        options |= {"out": tuple(map(np.asarray, options["out"]))} if "out" in options else {}
        return getattr(ufunc, method)(*map(np.asarray, inputs), **options)

    def __repr__(self) -> str:
        return repr(self._array)
