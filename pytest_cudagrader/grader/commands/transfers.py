"""Reads a run's log of exchanges: what its kernels computed, and what the host gave them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice

import numpy as np

from pytest_cudagrader.records.exchanges import Exchange, Way, digest
from pytest_cudagrader.records.grouping import grouped
from pytest_cudagrader.records.pipes.fault_injection import Patch
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.records.trace import Trace

WORD, SAMPLED_WORDS = 4, 64
# As any type of number, bytes of this value are large, positive and finite.
WRONG_BYTE = b"\x60"
# Stands for the downloads of all lines together.
EVERY_LINE = Location("", -1)


def words_of(data: bytes) -> np.ndarray:
    return np.frombuffer(data.ljust(WORD, b"\0"), np.uint32, max(len(data) // WORD, 1))


def sample_of(data: bytes, size: int) -> tuple[int, ...]:
    """The words at fixed places in the first `size` bytes. A place past the data gives 0."""
    words = words_of(data)
    places = np.linspace(0, max(size // WORD - 1, 0), SAMPLED_WORDS).astype(int)
    return tuple(np.where(places < words.size, words.take(places, mode="clip"), 0).tolist())


def likeness(one: Sequence[int], other: Sequence[int]) -> float:
    """The share of two samples' words that are equal, or close as floats."""
    first, second = (np.array(sample, np.uint32) for sample in (one, other))
    with np.errstate(all="ignore"):
        close = np.isclose(first.view(np.float32), second.view(np.float32), 0.01, 0)
    return float(np.mean(close | (first == second)))


def changed_share(before: bytes, after: bytes) -> float:
    if len(before) != len(after):
        return 1
    return float(np.mean(words_of(before) != words_of(after)))


@dataclass(frozen=True, eq=False)
class Transfer:
    """One copy, which is several exchanges if it is large or pitched. `index` is its place in the run."""

    index: int
    parts: tuple[Exchange, ...]

    @property
    def first(self) -> Exchange:
        return self.parts[0]

    @property
    def where(self) -> Location:
        return self.first.where or Location()

    @cached_property
    def data(self) -> bytes:
        """Its bytes, with zeros for any that the log had no room for."""
        return b"".join(part.data.ljust(part.size, b"\0") for part in self.parts)

    @cached_property
    def digest(self) -> bytes:
        return digest(b"".join(part.digest for part in self.parts))

    @property
    def is_uniform(self) -> bool:
        words = words_of(self.data)
        return (
            all(part.has_data for part in self.parts)
            and words.size > 1
            and bool((words == words[0]).all())
        )

    @property
    def places(self) -> tuple[tuple[int, int], ...]:
        """Each part's size and occurrence, by which a patch finds it in another run."""
        return tuple((part.size, part.occurrence) for part in self.parts)

    def patches(self, data: bytes) -> Iterator[Patch]:
        return patches_for(self.first.way, self.places, data)


def patches_for(way: Way, places: Iterable[tuple[int, int]], data: bytes) -> Iterator[Patch]:
    """The patches that replace a transfer's bytes. Where `data` runs out, they become wrong."""
    start = 0
    for size, occurrence in places:
        part = data[start : start + size]
        yield Patch(
            way=way,
            size=size,
            occurrence=occurrence,
            new=part.ljust(size, WRONG_BYTE) if part else WRONG_BYTE,
        )
        start += size


@dataclass(frozen=True)
class Slice:
    """Some of the computed bytes that one line downloaded, in the order in which it did."""

    line: Location
    start: int
    size: int


class Transfers:
    """One run's copies. `provided` has the paths of the course's files."""

    def __init__(self, trace: Trace, provided: Collection[str]) -> None:
        self._provided = provided
        grouped: list[list[Exchange]] = []
        for exchange in trace.exchanges:
            if exchange.continues and grouped and grouped[-1][0].way == exchange.way:
                grouped[-1].append(exchange)
            else:
                grouped.append([exchange])
        self.all = [Transfer(index, tuple(parts)) for index, parts in enumerate(grouped)]
        self.uploads = [own for own in self.all if own.first.way == "upload"]
        self.downloads = [own for own in self.all if own.first.way == "download"]
        # The downloads of memory that the student's kernels have filled.
        self.computed = [own for own in self.downloads if own.first.is_computed]
        self._by_line: dict[Location, list[Transfer]] = defaultdict(list)
        for own in self.computed:
            self._by_line[own.where].append(own)
        self._by_line[EVERY_LINE] = self.computed
        self._joined: dict[Location, bytes] = {}

    @property
    def is_complete(self) -> bool:
        return all(part.has_data for own in self.computed for part in own.parts)

    def is_by_course(self, transfer: Transfer) -> bool:
        return transfer.where.file in self._provided

    def data_in(self, wanted: Slice) -> bytes:
        if wanted.line not in self._joined:
            self._joined[wanted.line] = b"".join(own.data for own in self._by_line[wanted.line])
        return self._joined[wanted.line][wanted.start : wanted.start + wanted.size]

    @cached_property
    def _starts(self) -> dict[Location, list[int]]:
        sizes = {line: [len(own.data) for own in same] for line, same in self._by_line.items()}
        return {line: list(accumulate(own, initial=0)) for line, own in sizes.items()}

    def slice_of(self, transfer: Transfer) -> Slice:
        line = transfer.where
        return Slice(
            line, self._starts[line][self._by_line[line].index(transfer)], len(transfer.data)
        )

    def first_of(self, wanted: Slice) -> Transfer:
        """The download in which a slice starts."""
        return self._by_line[wanted.line][bisect_right(self._starts[wanted.line], wanted.start) - 1]

    def last_of(self, wanted: Slice) -> Transfer:
        same = self._by_line[wanted.line]
        return same[
            min(bisect_left(self._starts[wanted.line], wanted.start + wanted.size), len(same)) - 1
        ]

    def slices(self, size: int, used: Mapping[Location, int], by_course: bool) -> Iterator[Slice]:
        """The slices of this size that could be an answer, after the bytes `used` of each line.

        One starts where the last answer ended, or where a download does. If the course's own line
        downloads the answer, no line of the student's can stand in for that.
        """
        for line, same in list(self._by_line.items()):
            if by_course and line.file not in self._provided and (line.file or line == EVERY_LINE):
                continue
            starts, first = self._starts[line], used.get(line, 0)
            later = range(bisect_right(starts, first), len(same))
            large = islice((k for k in later if 2 * len(same[k].data) >= size), 64)
            for start in dict.fromkeys([first, *(starts[k] for k in (*later[:8], *large))]):
                if start < starts[-1]:
                    yield Slice(line, start, size)

    def uploads_holding(self, data: bytes, before: Transfer) -> list[Transfer]:
        """The earlier uploads that hold these bytes, alone or with the others from their line."""
        by_line = grouped(
            self.uploads[: bisect_right(self.uploads, before.index, key=lambda own: own.index)],
            lambda own: own.where,
        )
        holding = (
            same
            for same in by_line
            if data in b"".join(own.data for own in same if own.first.is_used)
        )
        return [
            own for same in holding for own in [one for one in same if data in one.data] or same
        ]
