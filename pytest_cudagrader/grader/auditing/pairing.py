"""Lines up the exchanges of runs that had the same scalars and different arrays."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from pytest_cudagrader.grader.auditing import values
from pytest_cudagrader.grader.auditing.values import TELLING_BYTES, Known, Source
from pytest_cudagrader.grader.supervisor.runs import Run
from pytest_cudagrader.records.exchanges import Exchange, Way
from pytest_cudagrader.records.pipes.arrays import bytes_of


def outline(run: Run) -> list[tuple[Way, int]]:
    """The amounts that a run exchanged, in order. Compiled data is sent once, so it is left out."""
    return [(e.way, len(e.data)) for e in run.trace.exchanges if e.way not in ("constants", "code")]


def settings(run: Run) -> list[str]:
    return [e.kernel + e.setting for e in run.trace.exchanges if e.way not in ("constants", "code")]


def is_steered(one: Run, other: Run) -> bool:
    """Whether the host chose other amounts or other settings in two runs."""
    return outline(one) != outline(other) or settings(one) != settings(other)


def downloads(run: Run) -> list[bytes]:
    return [e.data for e in run.trace.exchanges if e.way == "download"]


@dataclass(frozen=True)
class Column:
    """An exchange of the first run, with its partners' bytes after its own, if it has partners.

    Threads take their turns in any order, so its true partner may be any of the second run's
    `twins`, which are of the same size.
    """

    way: Way
    buffers: tuple[bytes, ...]
    twins: tuple[bytes, ...] = ()


def _partners(first: Sequence[Exchange], other: Sequence[Exchange]) -> dict[int, bytes]:
    """For exchanges of `first`, by number: the next of the same size in `other`, or else of any."""
    found: dict[int, bytes] = {}
    left = list(enumerate(other))
    for same_size in (True, False):
        queues = defaultdict(list)
        for number, exchange in reversed(left):
            queues[exchange.way, same_size and len(exchange.data)].append((number, exchange))
        for number, exchange in enumerate(first):
            queue = queues[exchange.way, same_size and len(exchange.data)]
            if number not in found and queue:
                found[number] = queue.pop()[1].data
        left = sorted(pair for queue in queues.values() for pair in queue)
    return found


def line_up(runs: Sequence[Run], from_the_end: bool = False) -> list[Column]:
    """The first run's exchanges, each with its partners in the other runs."""
    step = -1 if from_the_end else 1
    first, *others = (run.trace.exchanges[::step] for run in runs)
    partners = [_partners(first, other) for other in others]
    own, sizes = {e.data for e in first}, defaultdict(list)
    for way, data in dict.fromkeys((e.way, e.data) for e in others[0] if e.data not in own):
        sizes[way, len(data)].append(data)
    twins = {key: tuple(group) for key, group in sizes.items() if len(group) > 1}
    return [
        Column(
            e.way,
            (e.data, *(p[k] for p in partners if all(k in q for q in partners))),
            twins.get((e.way, len(e.data)), ()),
        )
        for k, e in enumerate(first)
    ][::step]


def layouts(array: np.ndarray) -> Iterator[np.ndarray]:
    """Views of an array in the orders in which a host commonly lays it out."""
    orders = permutations(range(array.ndim)) if array.ndim <= 3 else [range(array.ndim)]
    return (array.transpose(tuple(order)) for order in orders)


def windows_in(arrays: Sequence[np.ndarray]) -> Known:
    forms = (form for a in arrays for column in values.columns(a) for form in layouts(column))
    return Known(values.windows(values.code(form)) for form in forms)


class Inputs:
    """The arrays that some runs were given, for recognising them in the first run's exchanges."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._arrays = list(zip(*(run.problem.arrays for run in runs), strict=True))
        self._bytes = [(bytes_of(first), bytes_of(second)) for first, second, *_ in self._arrays]
        self.size = sum(len(first) for first, _ in self._bytes)

    @cached_property
    def codes(self) -> list[list[np.ndarray]]:
        """Each array's codes in every run, and for floats also those of half precision."""
        found = []
        for arrays in self._arrays:
            for column in zip(*map(values.columns, arrays), strict=True):
                found.append([values.code(array) for array in column])
                if column[0].dtype.kind == "f":
                    with np.errstate(over="ignore"):
                        found.append([values.code(array.astype("f2")) for array in column])
        return found

    @cached_property
    def source(self) -> Source:
        return Source(self.codes)

    @cached_property
    def windows(self) -> Known:
        return windows_in([arrays[0] for arrays in self._arrays])

    @cached_property
    def source_of_two(self) -> Source:
        """As `source`, for the first two runs alone."""
        return Source(runs[:2] for runs in self.codes)

    def counterpart(self, data: bytes, whole: bool = False) -> bytes | None:
        """If `data` is an input, or a telling stretch of one: the same of the second run's."""
        for first, second in self._bytes:
            if data == first:
                return second
        for first, second in self._bytes if len(data) >= TELLING_BYTES and not whole else ():
            # A stretch that recurs, such as one of zeros, has no one counterpart.
            if (start := first.find(data)) >= 0 and first.find(data, start + 1) < 0:
                return second[start : start + len(data)]
        return None

    def echoed(self, data: bytes) -> bytes | None:
        """As `counterpart`, for a telling download, which may also be a whole input cast."""
        if len(data) < TELLING_BYTES:
            return None
        for first, second, *_ in self._arrays:
            for dtype in values.DTYPES if first.dtype.kind in "iuf" else ():
                fits = first.size * dtype.itemsize == len(data) and np.can_cast(first.dtype, dtype)
                if fits and first.astype(dtype).tobytes() == data:
                    return bytes(second.astype(dtype).tobytes())
        return self.counterpart(data)
