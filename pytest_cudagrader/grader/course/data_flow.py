"""Follows data through one run's launches and copies, by the device addresses that each used."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator

from pytest_cudagrader.records.trace import Span, StreamPosition, Trace


class _Writers:
    """An interval map from one allocation's addresses to the operation that wrote them last."""

    def __init__(self) -> None:
        self._starts: list[int] = [0, 1 << 65]
        self._operations: list[int | None] = [None, None]

    def write(self, span: Span, op: int) -> None:
        first, end = bisect_left(self._starts, span.start), bisect_right(self._starts, span.stop)
        self._starts[first:end] = span.start, span.stop
        self._operations[first:end] = op, self._operations[end - 1]

    def read(self, span: Span) -> Iterator[tuple[int, int]]:
        """Each operation that wrote part of a span, with the number of those bytes."""
        starts = self._starts
        for k in range(bisect_right(starts, span.start) - 1, bisect_left(starts, span.stop)):
            if (op := self._operations[k]) is not None:
                yield op, min(starts[k + 1], span.stop) - max(starts[k], span.start)


class DataFlow:
    """What each operation of a run, a launch or a copy, does with the data that the host uploaded.

    Both tables are keyed by `StreamPosition.number`. `payload_bytes` has how much the operation
    carries on the way from an upload to a download. `origins` has an entry for each allocation that
    it only reads: the number of the first upload that the contents derive from, or None.
    """

    def __init__(self, trace: Trace) -> None:
        operations = trace.positions
        sizes = {
            way: {
                c.position.number: c.size for c in trace.copies if c.position and c.direction == way
            }
            for way in ("upload", "download")
        }
        links = list(_links(operations))
        arrived, leaving = Counter(sizes["upload"]), Counter(sizes["download"])
        for writer, reader, size in links:
            arrived[reader] += min(size, arrived[writer])
        for writer, reader, size in reversed(links):
            leaving[writer] += min(size, leaving[reader])
        self.payload_bytes = arrived & leaving
        self.origins = dict(_origins(operations, set(sizes["upload"])))


def _links(operations: list[StreamPosition]) -> Iterator[tuple[int, int, int]]:
    """The read-after-write dependencies, each as a writer, a reader and a number of bytes."""
    writers: dict[int, _Writers] = defaultdict(_Writers)
    for op in operations:
        for span in sorted(op.spans, key=lambda span: span.is_written):
            if not span.is_written:
                yield from ((w, op.number, n) for w, n in writers[span.allocation].read(span))
            elif span.start < span.stop:
                writers[span.allocation].write(span, op.number)


def _origins(
    operations: list[StreamPosition], uploads: set[int]
) -> Iterator[tuple[int, list[int | None]]]:
    first_upload: dict[int, int] = {}
    for op in operations:
        read = {span.allocation for span in op.spans if not span.is_written}
        written = {span.allocation for span in op.spans if span.is_written}
        yield (op.number, [first_upload.get(allocation) for allocation in sorted(read - written)])
        sources = [first_upload[allocation] for allocation in read if allocation in first_upload]
        sources += [op.number] if op.number in uploads else []
        for allocation in written if sources else ():
            first_upload[allocation] = min(*sources, first_upload.get(allocation, op.number))
