"""Sorts the uploaded bytes into those that come from an input, and those that nothing explains.

The host may rearrange and cast data, but not compute on it. So each element that it sends must be
the same in every run, or match an element of an input or of an earlier download in every run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np

from pytest_cudagrader.grader.audit import values
from pytest_cudagrader.grader.audit.trace_alignment import AlignedExchange, Inputs, align
from pytest_cudagrader.grader.audit.values import DTYPES, SIGNIFICANT_BYTES, SignatureSet
from pytest_cudagrader.grader.supervisor.runs import Run
from pytest_cudagrader.records.exchanges import CORRUPT_BYTE, Exchange, Way, digest
from pytest_cudagrader.records.pipes.fault_injection import Patch

SENT = "upload", "arguments", "constants"
# The search for an upload's origin stops after this many earlier downloads explain none of it.
MOST_MISSES = 4
# Alternative partners are tried on this many leading bytes, until this many fail in a row.
TRIAL_BYTES, MOST_TRIALS = 1024, 500

# An exchange's codes or signatures, given the dtype to read its elements as.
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

    They may be harmless, like the garbage in a host array that a kernel is about to fill. `mask` is
    None if the exchange's data was not logged, and then all of it is suspect.

    Before this exchange, the host had downloaded `fetched` bytes other than copies of inputs, and
    at most `downloaded` bytes between any two launches. `is_examined` means that this exchange and
    those downloads were all logged, so it is known not to be a rearrangement of them.
    """

    aligned: AlignedExchange
    mask: np.ndarray | None
    downloaded: int = 0
    fetched: int = 0
    is_examined: bool = True

    @property
    def size(self) -> int:
        return self.aligned.exchange.size if self.mask is None else int(self.mask.sum())

    @property
    def is_small(self) -> bool:
        return self.aligned.way == "arguments" or self.aligned.exchange.size <= SIGNIFICANT_BYTES

    @property
    def corruption(self) -> Patch:
        """A patch that corrupts these exact bytes. It never applies to random ones, which change."""
        exchange = self.aligned.exchange
        if self.mask is None:
            return Patch(way=exchange.way, size=exchange.size, old=exchange.digest)
        return patch(exchange.way, exchange.data, bytes([CORRUPT_BYTE]) * exchange.size, self.mask)

    @property
    def corruption_in_place(self) -> Patch:
        """A patch that corrupts whatever a later run sends in the position of these bytes."""
        if self.aligned.way == "constants":  # Another run may load more modules, or fewer.
            return self.corruption
        return self.corruption.model_copy(update={"occurrence": self.aligned.occurrence})

    def recurs(self, run: int, others: Sequence[Exchange]) -> bool:
        """Whether any of `others` has these bytes, as they were in the aligned run with this index."""
        if run > len(self.aligned.partners):
            return False
        own = (self.aligned.exchange, *self.aligned.partners)[run]
        if any(other.digest == own.digest for other in others):
            return True
        if self.mask is None:
            return False
        places = np.flatnonzero(self.mask[: own.size])
        wanted = _as_bytes(own.data)[places]
        return any(
            len(other.data) == own.size and np.array_equal(_as_bytes(other.data)[places], wanted)
            for other in others
        )


def _signatures_of(buffers: Sequence[bytes]) -> Reading:
    """The signatures of one exchange's elements, cached because many sources are tried."""
    return cache(lambda dtype: values.signatures([values.read(data, dtype) for data in buffers]))


def _clear_explained(
    suspect: np.ndarray, read: Reading, explain: Callable[..., np.ndarray]
) -> np.ndarray:
    """Clear the flags of the elements that `explain` selects under any dtype, and return those."""
    before = suspect.copy()
    for dtype in DTYPES:
        if not suspect.any():
            break
        width = dtype.itemsize
        flags = suspect[: suspect.size // width * width].view(f"u{width}")
        flags[explain(read(dtype), flags != 0)] = 0
    return np.asarray(before & ~suspect)


def _sources_in(download: Sequence[bytes]) -> list[SignatureSet]:
    """A download's signatures under each dtype, for the host may send it back rearranged."""
    return [SignatureSet([runs]) for runs in values.readings(download)] if download[1:] else []


class Uploads:
    """Classifies what the first of some runs sent to the device.

    `swaps` are patches that give the device the second run's inputs instead, and `echoes` are
    patches that restore the first run's when the host downloads them again. The swaps are
    `complete` unless some input was sent in a form that they miss. `ambiguous` means that some data
    may match the inputs by chance, which more runs can settle. `guessed` has such data that was
    paired out of order, where more runs do not help. `fetched` is the size of the distinct
    downloads that are not inputs.
    """

    def __init__(self, runs: Sequence[Run], may_rearrange: bool) -> None:
        self.inputs, self._may_rearrange = Inputs(runs), may_rearrange
        self._trials_left = MOST_TRIALS
        self.swaps: list[Patch] = []
        self.echoes: list[Patch] = []
        self.suspects: list[Suspect] = []
        self.guessed: list[Suspect] = []
        self.complete, self.ambiguous = True, False
        self._in_second = {(e.way, e.digest) for e in runs[1].trace.exchanges}
        # The downloads so far, by digest, and whether all that vary were logged with their data.
        self._downloads: dict[bytes, AlignedExchange] = {}
        self._has_all_downloads = True
        self._sources_in = lru_cache(2 * MOST_MISSES)(_sources_in)
        self.fetched = self._sent = self._most_between_launches = since_launch = 0
        for aligned in align(runs):
            size = aligned.exchange.size
            if aligned.way == "download":
                since_launch += size
                self._most_between_launches = max(self._most_between_launches, since_launch)
                self._note_download(aligned)
            elif aligned.way in SENT:
                if aligned.way == "arguments":
                    since_launch = 0
                elif aligned.way == "upload":
                    self._sent += size
                self._examine(aligned)

    def _note_download(self, aligned: AlignedExchange) -> None:
        exchange = aligned.exchange
        if exchange.digest not in self._downloads:
            if (other := self.inputs.echoed(exchange.data)) is None:
                self.fetched += exchange.size * aligned.varies
            elif other != exchange.data:
                self.echoes.append(patch("download", other, exchange.data))
        self._has_all_downloads &= aligned.has_data or not aligned.varies
        self._downloads[exchange.digest] = aligned

    def _swap(self, swap: Patch) -> None:
        if swap not in self.swaps[-64:]:
            self.swaps.append(swap)

    def _suspect(self, aligned: AlignedExchange, mask: np.ndarray | None) -> None:
        is_examined = mask is not None and self._has_all_downloads
        before = self._most_between_launches, self.fetched
        self.suspects.append(Suspect(aligned, mask, *before, is_examined))

    def _examine(self, aligned: AlignedExchange) -> None:
        way, exchange, data = aligned.way, aligned.exchange, aligned.exchange.data
        if not aligned.varies:
            return
        # The grader uploads a launcher's inputs, and rearranging them is often the task itself.
        as_given = self._sent <= self.inputs.size and way == "upload"
        free = self._may_rearrange or way == "arguments"
        other = self.inputs.counterpart(data, whole=not (free or as_given)) if data else None
        if other is not None:
            self._swap(patch(way, data, other))
            return
        if not any(e.is_used for e in (exchange, *aligned.partners)):
            return
        if exchange.digest in self._downloads or (exchange.has_data and not data.strip(b"\0")):
            return
        is_in_second = (way, exchange.digest) in self._in_second
        if not aligned.has_data:
            if not is_in_second:
                self.complete = False
                self._suspect(aligned, None)
            return
        suspect, hashes = np.ones(len(data), bool), _signatures_of(aligned.buffers)
        if aligned.partners:
            differs = values.varying([_as_bytes(buffer) for buffer in aligned.buffers])
            suspect[: differs.size], suspect[differs.size :] = differs, False
        if free:
            self._clear_inputs(aligned, hashes, suspect)
        if self._may_rearrange:
            self._clear_downloads(aligned, hashes, suspect)
        if not suspect.any() or is_in_second:
            return
        if not (free and any(self._is_true_partner(aligned, own) for own in aligned.alternatives)):
            self._suspect(aligned, suspect)

    def _is_true_partner(self, aligned: AlignedExchange, alternative: bytes) -> bool:
        """Whether an exchange matches the inputs when paired with this one. If so, add the swap."""
        data, source = aligned.buffers[0], self.inputs.source_of_two
        self._trials_left -= 1
        if self._trials_left < 0:
            return False
        for size in (TRIAL_BYTES, len(data)):
            pair = data[:size], alternative[:size]
            differs = values.varying([_as_bytes(buffer) for buffer in pair])
            found = _clear_explained(differs, _signatures_of(pair), source.explains)
            if differs.any():
                return False
        self._swap(patch(aligned.way, data, alternative, found))
        self._trials_left = MOST_TRIALS
        if source.is_ambiguous(int(found.sum())):
            self._clear_windows(data, found)
        if source.is_ambiguous(int(found.sum())):
            self.guessed.append(Suspect(aligned, found))
        return True

    def _clear_windows(self, data: bytes, flags: np.ndarray) -> np.ndarray:
        """Clear the flags of the bytes that lie in a window of an input, and return those."""
        covers = self.inputs.windows.covers
        return _clear_explained(flags, partial(values.read, data), lambda codes, _: covers(codes))

    def _clear_inputs(self, aligned: AlignedExchange, hashes: Reading, suspect: np.ndarray) -> None:
        inputs, buffers = self.inputs, aligned.buffers
        if (
            buffers[1:]
            and (found := _clear_explained(suspect, hashes, inputs.source.explains)).any()
        ):
            self._swap(patch(aligned.way, buffers[0], buffers[1], found))
            if inputs.source.is_ambiguous(int(found.sum())):
                self._clear_windows(buffers[0], found)
                self.ambiguous |= inputs.source.is_ambiguous(int(found.sum()))
        if suspect.size >= values.WINDOW and suspect.any():
            # An upload can be paired wrongly, as when host threads run in another order.
            before = suspect.copy()
            if self._clear_windows(buffers[0], suspect).sum() > before.sum() // 2:
                self.complete = False
            else:
                suspect[:] = before

    def _clear_downloads(
        self, aligned: AlignedExchange, hashes: Reading, suspect: np.ndarray
    ) -> None:
        data, misses = aligned.buffers[0], 0
        for buffers in (c.buffers for c in reversed(self._downloads.values()) if c.has_data):
            if misses >= MOST_MISSES or not suspect.any():
                return
            if len(data) >= SIGNIFICANT_BYTES and data in buffers[0]:
                suspect[:] = False
            # A downloaded scalar cannot explain an array, so it does not count as a miss.
            elif len(buffers[0]) > SIGNIFICANT_BYTES or suspect.sum() <= SIGNIFICANT_BYTES:
                before = suspect.sum()
                for source in self._sources_in(buffers) if aligned.buffers[1:] else ():
                    _clear_explained(suspect, hashes, source.explains)
                if 100 * suspect.sum() > 99 * before:
                    misses += 1
