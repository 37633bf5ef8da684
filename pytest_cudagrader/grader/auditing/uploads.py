"""Sorts the bytes that the host sent into those that follow an input, and those that nothing explains.

The host may rearrange and cast data, but not compute on it. So each element that it sends must be
the same in every run, or follow an input or an earlier download.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np

from pytest_cudagrader.grader.auditing import values
from pytest_cudagrader.grader.auditing.pairing import Column, Inputs, line_up
from pytest_cudagrader.grader.auditing.values import DTYPES, TELLING_BYTES, Source
from pytest_cudagrader.grader.supervisor.runs import Run
from pytest_cudagrader.records.exchanges import SPOILT, Way, digest
from pytest_cudagrader.records.pipes.tampering import Patch

SENT = "upload", "arguments", "constants"
# The search for an upload's origin goes back until this many downloads have explained none of it.
MOST_MISSES = 4
# Other partners are tried on the first bytes, and no longer once so many in a row have failed.
TRIAL_BYTES, MOST_TRIALS = 1024, 500

# What an exchange holds, if its elements are of the given dtype.
Reading = Callable[[np.dtype], np.ndarray]


def _as_bytes(data: bytes) -> np.ndarray:
    return np.frombuffer(data, np.uint8)


def patch(way: Way, old: bytes, new: bytes, mask: np.ndarray | None = None) -> Patch:
    """The patch that turns the masked bytes of `old`, or all of them, into those of `new`."""
    mask = np.ones(len(old), bool) if mask is None else mask
    places = np.flatnonzero(mask)
    return Patch(
        way=way,
        size=len(old),
        mask=np.packbits(mask).tobytes(),
        old=digest(_as_bytes(old)[places].tobytes()),
        new=_as_bytes(new)[places].tobytes(),
    )


@dataclass(frozen=True, eq=False)
class Suspect:
    """The bytes of one exchange that nothing explains.

    They may be harmless, like the garbage in a host array that a kernel is about to fill.
    `downloaded` is the most that the host had fetched between any two launches before.
    """

    column: Column
    mask: np.ndarray
    downloaded: int

    @property
    def is_small(self) -> bool:
        return self.column.way == "arguments" or self.mask.size <= TELLING_BYTES

    @property
    def spoiling(self) -> Patch:
        data = self.column.buffers[0]
        return patch(self.column.way, data, bytes([SPOILT]) * len(data), self.mask)

    def recurs(self, run: int, others: Sequence[bytes]) -> bool:
        """Whether these bytes, as they were in one of the lined-up runs, are in any of `others`."""
        if run >= len(self.column.buffers):
            return False
        data = self.column.buffers[run]
        places = np.flatnonzero(self.mask[: len(data)])
        wanted = _as_bytes(data)[places]
        return data in others or any(
            len(other) == len(data) and np.array_equal(_as_bytes(other)[places], wanted)
            for other in others
        )


def _signed(buffers: Sequence[bytes]) -> Reading:
    """The signatures of one exchange's elements. Many sources are tried, so they are kept."""
    return cache(lambda dtype: values.signatures([values.read(data, dtype) for data in buffers]))


def _strike_out(
    suspect: np.ndarray, read: Reading, explain: Callable[..., np.ndarray]
) -> np.ndarray:
    """Clear the flags of the elements, of any dtype, that `explain` picks. Returns those cleared."""
    before = suspect.copy()
    for dtype in DTYPES:
        if not suspect.any():
            break
        width = dtype.itemsize
        flags = suspect[: suspect.size // width * width].view(f"u{width}")
        flags[explain(read(dtype), flags != 0)] = 0
    return np.asarray(before & ~suspect)


def _sources_in(download: Sequence[bytes]) -> list[Source]:
    """A download's signatures under each dtype, for the host may send it back rearranged."""
    return [Source([runs]) for runs in values.readings(download)] if download[1:] else []


class Uploads:
    """What the first of some runs sent to the device.

    `swaps` would give the device the second run's inputs instead, and `echoes` would still show the
    host the first's. The swaps are `complete` unless some input was sent in a form that they miss.
    `blurred` says that some data only follows the inputs as well as chance would.
    """

    def __init__(self, runs: Sequence[Run], may_rearrange: bool) -> None:
        self.inputs, self._may_rearrange = Inputs(runs), may_rearrange
        self._trials_left = MOST_TRIALS
        self.swaps: list[Patch] = []
        self.echoes: list[Patch] = []
        self.suspects: list[Suspect] = []
        self.complete, self.blurred = True, False
        self._in_second = {(e.way, e.data) for e in runs[1].trace.exchanges}
        self._downloads: dict[bytes, tuple[bytes, ...]] = {}
        self._sources_in = lru_cache(2 * MOST_MISSES)(_sources_in)
        self._sent = self._most_fetched = fetched = 0
        for column in line_up(runs):
            data = column.buffers[0]
            if column.way == "download":
                fetched += len(data)
                self._most_fetched = max(self._most_fetched, fetched)
                self._note_download(column)
            elif column.way in SENT:
                if column.way == "arguments":
                    fetched = 0
                elif column.way == "upload":
                    self._sent += len(data)
                self._examine(column)

    def _note_download(self, column: Column) -> None:
        data = column.buffers[0]
        if data not in self._downloads and (other := self.inputs.echoed(data)) not in (None, data):
            self.echoes.append(patch("download", other or b"", data))
        self._downloads[data] = column.buffers

    def _swap(self, swap: Patch) -> None:
        if swap not in self.swaps[-64:]:
            self.swaps.append(swap)

    def _examine(self, column: Column) -> None:
        way, (data, *partners) = column.way, column.buffers
        if partners and data == partners[0]:
            return
        # A launcher's inputs are uploaded for it, and rearranging them is often its very task.
        as_given = self._sent <= self.inputs.size and way == "upload"
        free = self._may_rearrange or way == "arguments"
        if (other := self.inputs.counterpart(data, whole=not (free or as_given))) is not None:
            self._swap(patch(way, data, other))
            return
        if data in self._downloads or not data.strip(b"\0"):
            return
        suspect, signed = np.ones(len(data), bool), _signed(column.buffers)
        if partners:
            differs = values.varying([_as_bytes(buffer) for buffer in column.buffers])
            suspect[: differs.size], suspect[differs.size :] = differs, False
        if free:
            self._strike_inputs(column, signed, suspect)
        if self._may_rearrange:
            self._strike_downloads(column, signed, suspect)
        if not suspect.any() or (way, data) in self._in_second:
            return
        if not (free and any(self._is_true_partner(column, twin) for twin in column.twins)):
            self.suspects.append(Suspect(column, suspect, self._most_fetched))

    def _is_true_partner(self, column: Column, twin: bytes) -> bool:
        """Whether an exchange follows the inputs when paired with this twin, and if so swap them."""
        data, source = column.buffers[0], self.inputs.source_of_two
        self._trials_left -= 1
        if self._trials_left < 0:
            return False
        for size in (TRIAL_BYTES, len(data)):
            pair = data[:size], twin[:size]
            differs = values.varying([_as_bytes(buffer) for buffer in pair])
            found = _strike_out(differs, _signed(pair), source.explains)
            if differs.any():
                return False
        self._swap(patch(column.way, data, twin, found))
        self._trials_left = MOST_TRIALS
        self.blurred |= source.is_blurred(int(found.sum()))
        return True

    def _strike_inputs(self, column: Column, signed: Reading, suspect: np.ndarray) -> None:
        inputs, buffers = self.inputs, column.buffers

        def in_windows(flags: np.ndarray) -> np.ndarray:
            read = partial(values.read, buffers[0])
            return _strike_out(flags, read, lambda codes, _: inputs.windows.covers(codes))

        if buffers[1:] and (found := _strike_out(suspect, signed, inputs.source.explains)).any():
            self._swap(patch(column.way, buffers[0], buffers[1], found))
            if inputs.source.is_blurred(int(found.sum())):
                in_windows(found)
                self.blurred |= inputs.source.is_blurred(int(found.sum()))
        if suspect.size >= values.WINDOW and suspect.any():
            # An upload can lose its partner, as when threads take turns in another order.
            before = suspect.copy()
            if in_windows(suspect).sum() > before.sum() // 2:
                self.complete = False
            else:
                suspect[:] = before

    def _strike_downloads(self, column: Column, signed: Reading, suspect: np.ndarray) -> None:
        data, misses = column.buffers[0], 0
        for buffers in reversed(self._downloads.values()):
            if misses >= MOST_MISSES or not suspect.any():
                return
            if len(data) >= TELLING_BYTES and data in buffers[0]:
                suspect[:] = False
            # The few bytes of a scalar explain no array, and are no sign that nothing will.
            elif len(buffers[0]) > TELLING_BYTES or suspect.sum() <= TELLING_BYTES:
                before = suspect.sum()
                for source in self._sources_in(buffers) if column.buffers[1:] else ():
                    _strike_out(suspect, signed, source.explains)
                if 100 * suspect.sum() > 99 * before:
                    misses += 1
