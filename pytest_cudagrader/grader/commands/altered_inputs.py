"""Makes a run in which the kernels see other inputs, while the host sees what it saw before.

The host then uploads the same data again. An answer that the device works out from the inputs
changes, and one that the host has worked out, however it is disguised, does not.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import compress

import numpy as np

from pytest_cudagrader.grader.commands.transfers import WORD, Transfer, Transfers, words_of
from pytest_cudagrader.records.grouping import grouped
from pytest_cudagrader.records.pipes.fault_injection import FaultInjection

# A multiple of the sizes of numbers, vectors and most structs.
ELEMENT_BYTES = 48
NEARLY_ALL, MOST = 0.99, 0.8


def _altered(data: bytes) -> bytes:
    """The first half becomes a copy of the second. Indices stay valid, and sums and orders change."""
    if len(data) >= 4 * ELEMENT_BYTES:
        step = ELEMENT_BYTES
    elif len(data) >= 4 * WORD:
        step = 2 * WORD
    else:
        step = WORD
    half = len(data) // 2 // step * step
    return data[half : 2 * half] + data[half:]


def with_altered(inputs: Iterable[Transfer], run: Transfers) -> FaultInjection:
    patches = [patch for own in inputs for patch in own.patches(_altered(own.data))]
    patches += [patch for own in run.downloads for patch in own.patches(own.data)]
    return FaultInjection(patches=tuple(patches))


def _share_among(values: np.ndarray, known: np.ndarray) -> float:
    values = values[values != 0]
    return float(np.isin(values, known).mean()) if values.size else 0


def carrying_inputs(
    uploads: Sequence[Transfer], run: Transfers, digests: Collection[bytes], values: Sequence[int]
) -> list[Transfer]:
    """The uploads that hold inputs: the model's own, or their values in another arrangement.

    `digests` and `values` describe the model's inputs. Earlier results that return to the device count too.
    """
    same = [own for own in uploads if own.digest in digests]
    others = [own for own in uploads if own.digest not in digests]
    if not same:  # They may have been padded, or sent in parts.
        groups = grouped(others, lambda own: own.where)
        joined = (words_of(b"".join(own.data for own in group)) for group in groups)
        holding = (_share_among(np.array(values, np.uint32), words) >= MOST for words in joined)
        same = [own for group in compress(groups, holding) for own in group]
    last = max((own.index for own in uploads), default=0)
    sources = [*same, *(own for own in run.computed if own.index < last)]
    known = np.unique(
        words_of(b"".join(own.data[: len(own.data) // WORD * WORD] for own in sources))
    )
    return [
        own
        for own in uploads
        if own in same or _share_among(words_of(own.data), known) >= NEARLY_ALL
    ]
