"""Counts the cost of copies that can do a kernel's work, so that budgets include them.

A copy counts as a kernel that moves 4 bytes in each thread, and takes the time that DRAM needs.
Each row of a pitched copy counts as a separate copy, so a loop of small copies costs the same.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pytest_cudagrader.records.gpus.device_specs import DeviceSpec
from pytest_cudagrader.records.gpus.timing import streaming_ns
from pytest_cudagrader.records.metrics import Metric, OverAccesses, Predicted
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.records.trace import (
    SECTOR_BYTES,
    WARP_SIZE,
    Access,
    ArrayLabel,
    Operation,
    Trace,
)

LANE_BYTES = 4
REQUEST_BYTES = WARP_SIZE * LANE_BYTES
# A smaller copy would fill less than half of a warp, which is what makes a request sparse.
NARROW_BYTES = REQUEST_BYTES // 2
# Narrow copies between host and device count only if they use more addresses than this. Fewer are
# taken to be the flags and totals that a host loop sets or reads.
MOST_SCALARS = 32
OPERATIONS: dict[str, tuple[Operation, ...]] = {
    "copy": ("load", "store"),
    "fill": ("store",),
    "upload": ("store",),
    "download": ("load",),
}


@dataclass(frozen=True)
class CopyLine:
    """All copies of one kind that one source line made. `kind` is a key of OPERATIONS.

    `sizes` has pairs of a row size and the number of rows that had it.
    """

    where: Location
    kind: str
    sizes: tuple[tuple[int, int], ...]

    def _pieces(self, piece: int) -> int:
        """The number of pieces of this many bytes that it takes to move all the rows."""
        return sum(rows * -(-size // piece) for size, rows in self.sizes)

    @property
    def accesses(self) -> list[Access]:
        return [
            Access(
                self.where,
                ArrayLabel(f"<{self.kind}>"),
                "global",
                operation,
                LANE_BYTES,
                requests=self._pieces(REQUEST_BYTES),
                sparse_requests=sum(rows for size, rows in self.sizes if size < NARROW_BYTES),
                lanes=self._pieces(LANE_BYTES),
                cost=self._pieces(SECTOR_BYTES),
                needed=-(-self._pieces(1) // SECTOR_BYTES),
                worst=(),
            )
            for operation in OPERATIONS[self.kind]
        ]

    @property
    def sparse_requests(self) -> int:
        return sum(access.sparse_requests for access in self.accesses)

    def share(self, metric: Metric, gpu: DeviceSpec) -> int:
        """What these copies add to a metric's total. They run no instructions."""
        if isinstance(count := metric.count, OverAccesses):
            return sum(map(count.share, filter(count.includes, self.accesses)))
        if isinstance(count, Predicted):
            return round(streaming_ns(SECTOR_BYTES * sum(a.cost for a in self.accesses), gpu))
        return 0

    def __str__(self) -> str:
        verb = "sets" if self.kind == "fill" else "copies"
        place = {"upload": "to", "download": "from", "copy": "within", "fill": "on"}[self.kind]
        count, size = sum(rows for _, rows in self.sizes), self._pieces(1)
        pieces = f", in {count:,} pieces of about {size // count:,}" if count > 1 else ""
        return f"{self.where} {verb} {size:,} bytes {place} the device{pieces}".strip()


def _counted_copies(trace: Trace) -> Iterator[tuple[Location, str, int, int]]:
    """The line, kind, row size and number of rows of each copy that counts in budgets."""
    yield from (
        (copy.where, copy.kind, copy.size, copy.rows) for copy in trace.device_copies if copy.size
    )
    narrow = [copy for copy in trace.copies if copy.position and 0 < copy.size < NARROW_BYTES]
    addresses = {span.start for copy in narrow if copy.position for span in copy.position.spans}
    if len(addresses) > MOST_SCALARS:
        yield from ((copy.where, copy.direction, copy.size, 1) for copy in narrow)


def copy_lines(traces: Iterable[Trace]) -> list[CopyLine]:
    """The copies that count in budgets, by source line."""
    sizes: dict[tuple[Location, str], Counter[int]] = defaultdict(Counter)
    for trace in traces:
        for where, kind, size, rows in _counted_copies(trace):
            sizes[where, kind][size] += rows
    return [CopyLine(where, kind, tuple(own.items())) for (where, kind), own in sizes.items()]
