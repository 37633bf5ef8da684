"""Says which launches and copies are ordered, and which a GPU would be free to overlap."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

from pytest_cudagrader.records.trace import StreamPosition


class Timeline:
    """The happens-before order of one run's launches and copies."""

    def __init__(
        self,
        operations: Iterable[StreamPosition] = (),
        before_events: Iterable[tuple[int, int, int]] = (),
    ) -> None:
        """The arguments are a trace's stream positions, in order, and its `before_events`."""
        # For each stream, the sequence numbers of the operations that an event was recorded after.
        self._before_events: dict[int, set[int]] = defaultdict(set)
        reached: dict[int, int] = defaultdict(int)
        for stream, first, last in before_events:
            self._before_events[stream].update(range(max(first, reached[stream]), last + 1))
            reached[stream] = max(reached[stream], last)
        # For each operation's number, that of the first one issued after the host waited for it.
        self._settled: dict[int, int] = {}
        running: dict[int, deque[StreamPosition]] = defaultdict(deque)
        for operation in operations:
            for stream, sequence_number in operation.awaited:
                while running[stream] and running[stream][0].sequence_number <= sequence_number:
                    self._settled[running[stream].popleft().number] = operation.number
            running[operation.stream].append(operation)

    def has_event(self, operation: StreamPosition) -> bool:
        return operation.sequence_number in self._before_events[operation.stream]

    def are_ordered(self, one: StreamPosition | None, other: StreamPosition | None) -> bool:
        """Whether one must end before the other starts. An operation in no stream overlaps nothing."""
        if one is None or other is None or one.stream == other.stream:
            return True
        first, second = sorted((one, other), key=lambda operation: operation.number)
        by_the_host = self._settled.get(first.number, math.inf) <= second.number
        return by_the_host or dict(second.follows).get(first.stream, 0) >= first.sequence_number
