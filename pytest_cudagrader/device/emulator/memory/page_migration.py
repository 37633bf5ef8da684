"""Counts the bytes of mapped and managed memory that would cross the bus.

The host and the device each keep a whole copy of such memory, and sync the two around device work.
A GPU moves only the pages that are used: those of mapped memory in each launch, and those of managed
memory when the other side last wrote them.

The host's reads cannot be seen. It is taken to read the managed pages that it changes, and those
that kernels wrote and nothing on the device read afterwards, which are the program's results.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

PAGE_BYTES = 4096
Flags = NDArray[np.bool_]
Crossing = tuple[Literal["upload", "download"], int]


class Pages:
    """One allocation that both sides can see. Its methods return what crosses, and which way."""

    def __init__(self, size: int, is_managed: bool) -> None:
        self.is_managed = is_managed
        self._sizes = np.diff([*range(0, size, PAGE_BYTES), size])
        # The pages that each side has written since the other last used them, and those of the
        # device's that it has not read since.
        self._on_host, self._on_device, self._results = np.zeros((3, self._sizes.size), bool)

    def holding(self, start: int, stop: int, flags: Flags | None = None) -> Flags:
        """A flag for each page: whether it holds any byte from `start` to `stop` that is flagged."""
        pages, first = np.zeros(self._sizes.size, bool), start // PAGE_BYTES
        if start < stop:
            edges = np.maximum(np.arange(first * PAGE_BYTES, stop, PAGE_BYTES) - start, 0)
            used = True if flags is None else np.logical_or.reduceat(flags, edges)
            within = pages[first : first + edges.size]
            within[:] = np.broadcast_to(used, edges.shape)[: within.size]
        return pages

    def _crossing(self, up: Flags | None = None, down: Flags | None = None) -> list[Crossing]:
        ways: list[tuple[Literal["upload", "download"], Flags | None]]
        ways = [("upload", up), ("download", down)]
        return [(way, int(self._sizes[p].sum())) for way, p in ways if p is not None and p.any()]

    def host_wrote(self, pages: Flags) -> list[Crossing]:
        fetched = self._on_device & pages
        self._on_host |= pages
        self._on_device &= ~pages
        self._results &= ~pages
        return self._crossing(down=fetched)

    def device_used(self, uses: Iterable[tuple[Flags, bool]]) -> list[Crossing]:
        """Note a launch or a copy within the device, with its pages and whether it wrote them."""
        read, written = np.zeros((2, self._sizes.size), bool)
        for pages, is_written in uses:
            (written if is_written else read)[pages] = True
        if not self.is_managed:
            return self._crossing(read, written)
        fetched = self._on_host & (read | written)
        self._on_host &= ~fetched
        self._on_device |= written
        self._results = self._results & ~read | written
        return self._crossing(up=fetched)

    def note_copy(self, pages: Flags) -> None:
        """Note a fill, or a copy to or from the host. That is counted itself, so no page moves."""
        self._on_host &= ~pages
        self._results &= ~pages

    def finish(self) -> list[Crossing]:
        """Note that the memory is freed, or that the run has ended."""
        results, self._results = self._results, np.zeros_like(self._results)
        self._on_device &= ~results
        return self._crossing(down=results)
