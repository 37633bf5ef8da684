"""Works out why a launch's indices leave their arrays, and makes one finding of each cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import prod

from pytest_cudagrader.records.findings import Fact, Finding
from pytest_cudagrader.records.places import Element, Location, Thread
from pytest_cudagrader.records.trace import Dim3, Operation

Index = tuple[int, ...]


@dataclass(frozen=True)
class Overrun:
    """All of one line's accesses outside one array: the first, and the bounds of their indices.

    Only a checked build knows each index `as_written`. Otherwise they are worked out from addresses.
    """

    where: Location
    operation: Operation
    thread: Thread
    element: Element
    shape: Index
    lowest: Index
    highest: Index
    is_shared: bool
    as_written: bool = False

    @property
    def axis(self) -> int:
        """The axis that the first access leaves. A negative index may count from the end."""
        pairs = list(enumerate(zip(self.element.index, self.shape, strict=False)))
        outside = [k for k, (index, side) in pairs if not -side <= index < side]
        return (outside or [k for k, (index, _) in pairs if index < 0] or [0])[0]

    @property
    def is_swapped(self) -> bool:
        """Whether the indices fit, and just fit, the other way round."""
        if not self.as_written or len(self.shape) < 2 or min(self.lowest) < 0:
            return False
        fits = all(i < side for i, side in zip(self.highest, self.shape[::-1], strict=True))
        return fits and self.highest[self.axis] + 1 == self.shape[::-1][self.axis]


class _Launch:
    """A launch's shape, as evidence for what its overruns come from."""

    def __init__(self, grid: Dim3, block: Dim3, overruns: Sequence[Overrun]) -> None:
        self.block = block
        self.threads = [blocks * side for blocks, side in zip(grid, block, strict=True)]
        self.edges = {edge for overrun in overruns for edge in self.edges_passed(overrun)}

    def edges_passed(self, overrun: Overrun) -> Iterator[tuple[int, int]]:
        """The launch's axes along which an index runs to the last thread, each with its extent."""
        for highest, side in zip(overrun.highest, overrun.shape, strict=False):
            for axis, threads in enumerate(self.threads):
                if side < threads == highest + 1 and not (overrun.is_shared or overrun.is_swapped):
                    yield axis, side

    def is_spare(self, overrun: Overrun) -> bool:
        """Whether the thread lies beyond the data, in a grid that is rounded up."""
        parts = zip_longest(overrun.thread.block, self.block, overrun.thread.thread, fillvalue=0)
        place = [block * side + thread for block, side, thread in parts]
        if any(place[axis] >= side for axis, side in self.edges):
            return True
        # A flat array does not show its rows, so its size has to tell.
        short = prod(max(n - side, 1) for n, side in zip(self.threads, self.block, strict=True))
        is_flat = len(overrun.shape) == 1 and self.threads[1] > 1 and not overrun.is_shared
        rounded = short < overrun.shape[0] < prod(self.threads)
        return is_flat and rounded and overrun.highest[0] > overrun.shape[0]

    def remedy(self, overrun: Overrun) -> str:
        axis = overrun.axis
        if overrun.element.index[axis] < 0:
            return "index-is-negative"
        if overrun.is_swapped:
            return "swap-indices"
        if self.is_spare(overrun):
            return "guard-spare-threads"
        if overrun.is_shared:
            return "enlarge-shared-array"
        return "one-too-far" if overrun.highest[axis] == overrun.shape[axis] else "index-too-far"


def _finding(remedy: str, first: Overrun, *others: Overrun) -> Finding:
    axis = first.axis
    facts: dict[str, Fact] = {"operation": first.operation, "thread": first.thread}
    facts |= {"element": first.element, "array": first.element.array, "shape": first.shape}
    facts |= {"highest": first.highest[axis], "last": first.shape[axis] - 1}
    finding = Finding.of("out-of-bounds", "outside-shape", remedy, **facts)
    finding = finding.at(first.where, *(other.where for other in others))
    return finding.about(*(own.element.array for own in (first, *others)))


def explain(overruns: Sequence[Overrun], grid: Dim3, block: Dim3) -> list[Finding]:
    """A finding for each cause. On a line that the checked build has seen, its account holds."""
    checked = {own.where: own for own in reversed(overruns) if own.as_written}
    told = [own for own in overruns if own.as_written or own.where not in checked]
    launch, causes = _Launch(grid, block, told), dict[tuple[str, object], list[Overrun]]()
    cause_at: dict[Location, tuple[str, object]] = {}
    for overrun in overruns:
        if overrun in told:
            remedy = launch.remedy(overrun)
            is_general = remedy in ("guard-spare-threads", "swap-indices")
            cause = remedy, None if is_general else overrun.thread
        else:
            cause = cause_at[overrun.where]
        cause_at.setdefault(overrun.where, cause)
        causes.setdefault(cause, []).append(overrun)
    return [_finding(remedy, *own) for (remedy, _), own in causes.items()]
