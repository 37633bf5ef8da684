"""Diagnoses why a launch's indices are out of bounds, and makes one finding for each cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from pytest_cudagrader.records.findings import Fact, Finding
from pytest_cudagrader.records.places import Element, Location, Thread
from pytest_cudagrader.records.trace import Dim3, Operation

Index = tuple[int, ...]
UNSIGNED_END = 1 << 32


@dataclass(frozen=True)
class Overrun:
    """All of one line's accesses outside one array: the first, and the bounds of their indices.

    Only a checked build knows each index `as_written`. Others are derived from addresses.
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
        """The axis that the first access overruns. A negative index may count from the end."""
        pairs = list(enumerate(zip(self.element.index, self.shape, strict=False)))
        outside = [k for k, (index, side) in pairs if not -side <= index < side]
        return (outside or [k for k, (index, _) in pairs if index < 0] or [0])[0]


class _Launch:
    """A launch's shape, as evidence for what its overruns come from."""

    def __init__(self, grid: Dim3, block: Dim3, overruns: Sequence[Overrun]) -> None:
        self.block = block
        self.threads = [blocks * side for blocks, side in zip(grid, block, strict=True)]
        self.edges = {edge for overrun in overruns for edge in self.edges_passed(overrun)}

    def place(self, thread: Thread) -> list[int]:
        """A thread's global index on each axis."""
        parts = zip_longest(thread.block, self.block, thread.thread, fillvalue=0)
        return [block * side + each for block, side, each in parts]

    def is_swapped(self, overrun: Overrun) -> bool:
        """Whether the indices would exactly cover the transposed shape."""
        axis, transposed = overrun.axis, overrun.shape[::-1]
        if not overrun.as_written or len(transposed) < 2 or min(overrun.lowest) < 0:
            return False
        # If the extents differ by one, an off-by-one index also fits, but is not the thread's own.
        is_thread_index = overrun.element.index[axis] in self.place(overrun.thread)
        fits = all(index < side for index, side in zip(overrun.highest, transposed, strict=True))
        is_clear = is_thread_index or overrun.highest[axis] > overrun.shape[axis]
        return fits and is_clear and overrun.highest[axis] + 1 == transposed[axis]

    def edges_passed(self, overrun: Overrun) -> Iterator[tuple[int, int]]:
        """The grid axes whose last thread's index is out of bounds, each with the array's extent."""
        for highest, side in zip(overrun.highest, overrun.shape, strict=False):
            for axis, threads in enumerate(self.threads):
                if side < threads == highest + 1 and not (
                    overrun.is_shared or self.is_swapped(overrun)
                ):
                    yield axis, side

    def is_past_data(self, overrun: Overrun) -> bool:
        """Whether the thread lies beyond the data, in a grid that is rounded up."""
        return any(self.place(overrun.thread)[axis] >= side for axis, side in self.edges)

    def remedy(self, overrun: Overrun) -> str:
        axis = overrun.axis
        if overrun.element.index[axis] < 0:
            return "index-is-negative"
        if self.is_swapped(overrun):
            return "swap-indices"
        if self.is_past_data(overrun):
            return "guard-spare-threads"
        index, thread = overrun.element.index[axis], overrun.thread
        if overrun.is_shared:
            is_global = (
                index in self.place(thread) and index not in thread.thread and any(thread.block)
            )
            return "index-within-block" if is_global else "enlarge-shared-array"
        if 0 < UNSIGNED_END - index < 1 << 16:
            return "unsigned-wraps"
        is_flattened = len(overrun.shape) == 1 and self.threads[1] > 1
        if is_flattened and overrun.highest[0] > overrun.shape[0]:
            return "check-flat-index"
        return "one-too-far" if overrun.highest[axis] == overrun.shape[axis] else "index-too-far"


def _finding(remedy: str, first: Overrun, *others: Overrun) -> Finding:
    axis = first.axis
    facts: dict[str, Fact] = {"operation": first.operation, "thread": first.thread}
    facts |= {"element": first.element, "array": first.element.array, "shape": first.shape}
    facts |= {"highest": first.highest[axis], "last": first.shape[axis] - 1}
    finding = Finding.of("out-of-bounds", "outside-shape", remedy, **facts)
    finding = finding.at(first.where, *(other.where for other in others))
    return finding.about(*(each.element.array for each in (first, *others)))


def explain(overruns: Sequence[Overrun], grid: Dim3, block: Dim3) -> list[Finding]:
    """A finding for each cause. Where the checked build has reported a line, its diagnosis is used."""
    checked = [each for each in overruns if each.as_written]
    lines = {each.where for each in checked}
    trusted = [each for each in overruns if each.as_written or each.where not in lines]
    launch, causes = _Launch(grid, block, trusted), dict[tuple[str, Thread | None], list[Overrun]]()
    for overrun in overruns:
        source = overrun
        if overrun not in trusted:
            same_line = (each for each in checked if each.where == overrun.where)
            source = min(same_line, key=lambda each: each.element.array != overrun.element.array)
        remedy = launch.remedy(source)
        is_general = remedy in ("guard-spare-threads", "swap-indices", "check-flat-index")
        causes.setdefault((remedy, None if is_general else source.thread), []).append(overrun)
    return [_finding(remedy, *each) for (remedy, _), each in causes.items()]
