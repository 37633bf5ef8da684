"""Logs one run's transfers between host and device, and finds those that a download can depend on.

Every transfer is logged with its size and digest. Its bytes are kept too, once for each digest, up
to a total capacity. An upload counts against that only once something reads its allocation.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from pytest_cudagrader.device.emulator.memory.regions import Region
from pytest_cudagrader.records.exchanges import Exchange

# Uploads that are never read may fill this share of the capacity, since a rerun might read them.
UNREAD_SHARE = 1 / 8


class ContentStore:
    """Bytes by their digest, up to a total size.

    When full, it evicts from the size class that uses the most bytes, so that many large copies
    cannot push out a small one. It evicts from the middle, keeping the earliest and the latest.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity, self._used = capacity, 0
        self.data: dict[bytes, bytes] = {}
        # Both are keyed by size class: the bit length of the size.
        self._digests: dict[int, list[bytes]] = defaultdict(list)
        self._totals = Counter[int]()

    def keep(self, digest: bytes, data: bytes) -> None:
        if digest in self.data:
            return
        self.data[digest] = data
        self._digests[len(data).bit_length()].append(digest)
        self._count(len(data), 1)
        while self._used > self._capacity:
            digests = self._digests[max(self._totals, key=self._totals.__getitem__)]
            self._count(len(self.data.pop(digests.pop(len(digests) // 2))), -1)

    def offer(self, digest: bytes, data: bytes) -> None:
        """Keep bytes that probably do not matter, if the store is still nearly empty."""
        if self._used + len(data) <= UNREAD_SHARE * self._capacity:
            self.keep(digest, data)

    def _count(self, size: int, sign: int) -> None:
        self._used += sign * size
        self._totals[size.bit_length()] += sign * size


@dataclass
class _Step:
    """An exchange without its bytes, and the allocations that its request read and wrote."""

    exchange: Exchange
    sources: Collection[Region] = ()
    targets: Collection[Region] = ()


class ExchangeLog:
    """The exchanges of one run, in order."""

    def __init__(self, capacity: int) -> None:
        self._contents = ContentStore(capacity)
        self._steps: list[_Step] = []
        # The uploads to each allocation since it was last read: their bytes by digest, and their total.
        self._unread: dict[Region, dict[bytes, bytes]] = defaultdict(dict)
        self._unread_bytes = Counter[Region]()

    def add(self, exchange: Exchange, data: bytes, destination: Region | None = None) -> None:
        """Log an exchange. An upload has the allocation that it goes to as its `destination`."""
        self._steps.append(_Step(exchange))
        # Kernels read constant memory without naming it, and a full allocation is being overwritten.
        if not destination or destination.is_constant or self._overflows(destination, len(data)):
            self._contents.keep(exchange.digest, data)
        else:
            self._unread[destination][exchange.digest] = data
            self._unread_bytes[destination] += len(data)

    def _overflows(self, region: Region, size: int) -> bool:
        return self._unread_bytes[region] + size > region.size

    def note_flow(self, sources: Collection[Region], targets: Collection[Region]) -> None:
        """Say which allocations the request of the latest exchange has read and written."""
        self._steps[-1].sources, self._steps[-1].targets = sources, targets
        for region in sources if self._unread else ():
            for digest, data in self._take_unread(region):
                self._contents.keep(digest, data)

    def note_free(self, region: Region) -> None:
        for digest, data in self._take_unread(region):
            self._contents.offer(digest, data)

    def _take_unread(self, region: Region) -> Collection[tuple[bytes, bytes]]:
        self._unread_bytes.pop(region, None)
        return self._unread.pop(region, {}).items()

    def _used(self) -> list[bool]:
        """For each step, whether it is in the backward slice of the downloads, by allocation."""
        needed, used = set[Region](), []
        for step in reversed(self._steps):
            is_used = step.exchange.way in ("download", "constants", "code") or any(
                region in needed or region.is_constant for region in step.targets
            )
            needed.update(step.sources if is_used else ())
            used.append(is_used)
        return used[::-1]

    def finished(self) -> Iterator[Exchange]:
        """The exchanges. Of those with one digest, only the first carries the bytes."""
        for region in list(self._unread):
            self.note_free(region)
        for step, is_used in zip(self._steps, self._used(), strict=True):
            data = self._contents.data.pop(step.exchange.digest, b"")
            is_unchanged = is_used and not data
            exchange = step.exchange
            yield exchange if is_unchanged else replace(exchange, data=data, is_used=is_used)
