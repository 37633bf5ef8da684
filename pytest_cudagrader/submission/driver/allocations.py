"""Which allocation a pointer lies in."""

from bisect import bisect_right, insort
from dataclasses import dataclass
from typing import Literal

from pytest_cudagrader.records.places import Location

# The host's own memory is "registered" if the program pinned it, and "lent" if we gave it.
Kind = Literal["device", "symbol", "freed", "managed", "pinned", "registered", "lent"]
VISIBLE_TO_BOTH = ("managed", "pinned", "registered")


@dataclass
class Allocation:
    """A block of memory. `itemsize` is that of the last kernel parameter that pointed into it."""

    start: int
    size: int
    kind: Kind
    where: Location
    itemsize: int = 0

    @property
    def is_on_device(self) -> bool:
        return self.kind in ("device", "symbol", "freed")


class Allocations:
    """The allocations by address. A pointer just past one's end still belongs to it."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._by_start: dict[int, Allocation] = {}

    def add(self, allocation: Allocation) -> Allocation:
        """Adds an allocation, in place of any freed ones inside it: a GPU uses addresses again."""
        first, last = (
            bisect_right(self._starts, allocation.start + k) for k in (0, allocation.size)
        )
        for start in self._starts[first:last]:
            if self._by_start[start].kind == "freed":
                self.remove(self._by_start[start])
        if allocation.start not in self._by_start:
            insort(self._starts, allocation.start)
        self._by_start[allocation.start] = allocation
        return allocation

    def remove(self, allocation: Allocation) -> None:
        del self._by_start[allocation.start]
        self._starts.remove(allocation.start)

    def find(self, pointer: int) -> Allocation | None:
        position = bisect_right(self._starts, pointer)
        found = self._by_start[self._starts[position - 1]] if position else None
        return found if found and pointer < found.start + found.size + found.is_on_device else None

    def of_kind(self, *kinds: Kind) -> list[Allocation]:
        return [allocation for allocation in self._by_start.values() if allocation.kind in kinds]
