"""Recognises values in raw bytes, whatever the dtype to which the host has cast them.

A value's code is its canonical bit pattern. An element's signature is a hash of its codes in
several runs, so it survives any rearrangement that is the same in each run. A window is a hash of a
few consecutive codes, which recognises an array from one run alone. Features are codes and windows.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

DTYPES = tuple(map(np.dtype, ("i4", "f4", "i8", "f8", "u1", "i2", "u2", "f2", "i1", "u4", "u8")))
MIXER = 0x9E3779B97F4A7C15
# Long enough that even a row of zeros and ones seldom recurs by chance.
WINDOW = 24
# Fewer matching values, or bytes, than these could be chance.
SIGNIFICANT_VALUES, SIGNIFICANT_BYTES = 16, 64
MOST_FILTER_BITS = 24
NOTHING = np.zeros(0, np.uint64)


def columns(array: np.ndarray) -> list[np.ndarray]:
    """A plain array as it is, or a structured one as an array for each field."""
    names = array.dtype.names
    return [part for name in names for part in columns(array[name])] if names else [array]


def code(values: np.ndarray) -> np.ndarray:
    """Each value's code: its bits as a float32, which are equal after any sensible cast.

    A double outside float32's range keeps its own bits. Integers that are misread as doubles are
    such values, and must not all compare equal to 0.
    """
    flat = np.ascontiguousarray(values).ravel()
    flat = flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat
    with np.errstate(all="ignore"):
        single: np.ndarray = flat.astype("f4") + 0
        if flat.dtype != np.float64:
            return single.view("u4").astype("u8")
        kept = (single == flat) | ((single != 0) & np.isfinite(single))
    return np.where(kept, single.view("u4"), flat.view("u8"))


def read(data: bytes, dtype: np.dtype) -> np.ndarray:
    """The codes of a buffer's elements, if they are of this dtype."""
    return code(np.frombuffer(data, dtype, len(data) // dtype.itemsize))


def _mixed(values: np.ndarray) -> np.ndarray:
    product = values * np.uint64(MIXER)
    return np.asarray(product ^ product >> np.uint64(29))


def signatures(runs: Sequence[np.ndarray]) -> np.ndarray:
    """For each element that all the runs have, a hash of its codes in them."""
    length = min(codes.size for codes in runs)
    total = np.zeros(length, np.uint64)
    for codes in runs:
        total = _mixed(total ^ codes[:length])
    return total


def varying(runs: Sequence[np.ndarray]) -> np.ndarray:
    """A mask of the elements, of those that all the runs have, that differ in the first two."""
    length = min(codes.size for codes in runs)
    return np.asarray(runs[0][:length] != runs[1][:length])


def windows(codes: np.ndarray) -> np.ndarray:
    """A polynomial rolling hash of each WINDOW consecutive codes, computed from prefix sums."""
    if codes.size < WINDOW:
        return NOTHING
    powers, inverses = (
        np.cumprod(np.full(codes.size, base, np.uint64))
        for base in (MIXER, pow(MIXER, -1, 1 << 64))
    )
    sums = np.cumsum(np.concatenate([np.zeros(1, np.uint64), _mixed(codes) * powers]))
    return np.asarray((sums[WINDOW:] - sums[:-WINDOW]) * inverses[: codes.size - WINDOW + 1])


def features(codes: np.ndarray) -> np.ndarray:
    """Everything by which an array can be recognised: its codes and its windows."""
    return np.concatenate([codes, windows(codes)])


def readings(buffers: Sequence[bytes]) -> Iterator[list[np.ndarray]]:
    """For each dtype, the codes of each buffer."""
    return ([read(data, dtype) for data in buffers] for dtype in DTYPES)


class HashSet:
    """A set of hashes."""

    def __init__(self, parts: Iterable[np.ndarray]) -> None:
        self._sorted = np.sort(np.concatenate([NOTHING, *parts]))
        # A one-hash Bloom filter. Most lookups miss, and it answers those without a binary search.
        self._bits = min(self._sorted.size.bit_length() + 4, MOST_FILTER_BITS)
        self._filter = np.zeros(1 << self._bits, bool)
        self._filter[self._slots(self._sorted)] = True

    def _slots(self, hashes: np.ndarray) -> np.ndarray:
        return np.asarray(hashes * np.uint64(MIXER) >> np.uint64(64 - self._bits)).view(np.int64)

    def has(self, hashes: np.ndarray) -> np.ndarray:
        found: np.ndarray = self._filter[self._slots(hashes)]
        candidates = hashes[found]
        places = np.searchsorted(self._sorted, candidates)
        found[found] = self._sorted.take(places, mode="clip") == candidates
        return found

    def covers(self, codes: np.ndarray) -> np.ndarray:
        """A mask of the elements that lie in a known window."""
        if not (found := self.has(windows(codes))).any():
            return np.zeros(codes.size, bool)
        return np.asarray(np.convolve(found, np.ones(WINDOW, bool)))


class SignatureSet(HashSet):
    """The signatures of some arrays, each given as its codes in every run.

    `chance` estimates how often an unrelated element would match. It is high for arrays that are
    large and have few distinct values.
    """

    def __init__(self, arrays: Iterable[Sequence[np.ndarray]]) -> None:
        own, shuffled = [], [NOTHING]
        for runs in arrays:
            changed = np.flatnonzero(varying(runs))
            own.append(signatures(runs))
            if changed.size >= SIGNIFICANT_VALUES:
                sample = changed[:: changed.size // 1024 + 1]
                shuffled.append(signatures([np.roll(r[sample], k) for k, r in enumerate(runs)]))
        super().__init__(own)
        trials = self.has(np.concatenate(shuffled))
        self.chance = float(trials.mean()) if trials.size else 0.0

    def explains(self, hashes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """A mask of the `wanted` elements whose signatures are in this set.

        If chance matches are likely, either all of them match or none counts.
        """
        found = np.zeros(wanted.size, bool)
        places = np.flatnonzero(wanted[: hashes.size])
        hits = self.has(hashes[places])
        found[places] = hits if self.chance < 0.05 else hits.all()
        return found

    def is_ambiguous(self, matches: int) -> bool:
        """Whether this is a significant number of matches, and yet they could all be chance."""
        return matches >= SIGNIFICANT_VALUES and self.chance**matches > 0.01
