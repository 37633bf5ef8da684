"""A launch's arguments, on their way to the kernel and back."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.simulator.cudadrv import devicearray

from pytest_cudagrader.records.trace import Access, Span, StreamPosition
from pytest_cudagrader.submission.simulator import host_arrays
from pytest_cudagrader.submission.simulator.arrays import TracedArray
from pytest_cudagrader.submission.simulator.logs import Storage


class Arguments:
    """Puts arguments on the device, with copies on the launch's stream, and traces the arrays."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._copies_back: list[Callable[[], object]] = []
        self._arrays: dict[str, np.ndarray] = {}
        self._mapped: dict[str, host_arrays.MappedPages] = {}

    def prepare(self, name: str, value: Any) -> Any:
        """An argument as the kernel sees it."""
        if isinstance(value, tuple):
            items = [self.prepare(f"{name}[{k}]", item) for k, item in enumerate(value)]
            return getattr(value, "_make", tuple)(items)
        is_hint = isinstance(value, cuda.In | cuda.Out | cuda.InOut)
        if isinstance(inner := value.value if is_hint else value, host_arrays.Mapped):
            value = inner.on_device
        elif is_hint or (isinstance(value, np.ndarray) and value.ndim):
            hint = value if is_hint else cuda.InOut(value)
            value = hint.to_device(self._copies_back, self._stream)
        if not (isinstance(value, devicearray.FakeCUDAArray) and value.ndim):
            return value
        array = self._arrays[name] = value._ary
        if pages := host_arrays.mapped_pages_of(array):
            self._mapped[name] = pages
            pages.before_launch()
        return TracedArray(array, Storage.of(name, array, "global"))

    def capture(self, function: Any, until: ExitStack) -> None:
        """Trace the device arrays that a function takes from its module or its closure."""
        code, module = function.__code__, function.__globals__
        for name in code.co_names:
            if isinstance(array := module.get(name), devicearray.FakeCUDAArray):
                until.callback(module.__setitem__, name, array)
                module[name] = self.prepare(name, array)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The cell is empty.
                if isinstance(array := cell.cell_contents, devicearray.FakeCUDAArray):
                    until.callback(setattr, cell, "cell_contents", array)
                    cell.cell_contents = self.prepare(name, array)

    def _uses(self, accesses: Iterable[Access]) -> list[tuple[str, bool]]:
        """The name of each argument that was read or written, and which of the two."""
        uses = {(a.array.name, a.operation != "load") for a in accesses if a.space == "global"}
        return sorted(use for use in uses if use[0] in self._arrays)

    def spans(self, accesses: Iterable[Access]) -> tuple[Span, ...]:
        return tuple(
            host_arrays.span_of(self._arrays[name], writes) for name, writes in self._uses(accesses)
        )

    def finish(self, accesses: Iterable[Access], position: StreamPosition) -> None:
        """Note what the launch did to mapped memory, and copy the host's arrays back."""
        by_allocation: dict[host_arrays.MappedPages, list[tuple[np.ndarray, bool]]] = {}
        for name, writes in self._uses(accesses):
            if name in self._mapped:
                array = self._arrays[name]
                host_arrays.note_use(array, writes, position)
                by_allocation.setdefault(self._mapped[name], []).append((array, writes))
        for pages, uses in by_allocation.items():
            pages.after_launch(uses, position.stream)
        for copy_back in self._copies_back:
            copy_back()
