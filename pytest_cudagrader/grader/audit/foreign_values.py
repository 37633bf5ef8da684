"""Finds uploads whose values are in no input, for cases whose runs cannot be compared."""

from collections.abc import Iterator

import numpy as np

from pytest_cudagrader.grader.audit import values
from pytest_cudagrader.grader.audit.answers import irregular_windows
from pytest_cudagrader.grader.audit.trace_alignment import occurrences
from pytest_cudagrader.grader.audit.values import SIGNIFICANT_BYTES, SIGNIFICANT_VALUES, HashSet
from pytest_cudagrader.grader.course.answers import parts_of
from pytest_cudagrader.grader.supervisor.runs import Run
from pytest_cudagrader.records.exchanges import Exchange
from pytest_cudagrader.records.pipes.arrays import bytes_of
from pytest_cudagrader.records.pipes.fault_injection import Patch


def _foreign_bytes(data: bytes, dtype: np.dtype, known: HashSet) -> int:
    """The bytes taken by a buffer's distinct unknown values, or 0 if they are evenly spaced."""
    column = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
    codes = np.unique(values.code(column))
    if not (size := int((~known.has(codes)).sum()) * dtype.itemsize):
        return 0
    is_ramp = 2 * irregular_windows(column).size < column.size - values.WINDOW
    return 0 if is_ramp else size


def foreign_uploads(run: Run) -> Iterator[tuple[Patch, int]]:
    """For each upload of values that the host made up: a patch that corrupts it, and their size.

    A value is not made up if an input or an earlier download has it, under some dtype.
    """
    given = [column for array in run.problem.arrays for column in values.columns(array)]
    # Read as 8- or 16-bit numbers, a large buffer holds every value, and would explain any upload.
    dtypes = [d for d in values.DTYPES if d.itemsize >= 4 or any(c.dtype == d for c in given)]
    copies, codes = set(map(bytes_of, run.problem.arrays)), list(map(values.code, given))
    fetched: dict[bytes, bytes] = {}

    def made_up(upload: Exchange) -> int:
        if not upload.has_data:
            return upload.size
        least = upload.size
        for dtype in dtypes:
            known = codes + [values.read(data, dtype) for data in fetched.values()]
            least = least and min(least, _foreign_bytes(upload.data, dtype, HashSet(known)))
        return least

    exchanges = run.trace.exchanges
    for e, occurrence in zip(exchanges, occurrences(exchanges), strict=True):
        if e.way == "download":
            fetched[e.digest] = e.data
        elif e.way == "upload" and e.is_used and e.size > SIGNIFICANT_BYTES:
            is_copy = e.digest in fetched or e.data in copies
            if not is_copy and (size := made_up(e)):
                yield Patch(way=e.way, size=e.size, occurrence=occurrence), size


def could_be_the_answer(run: Run, size: int) -> bool:
    """Whether `size` bytes could hold at least half of the answer's distinct values."""
    columns = [column for part in parts_of(run.result) for column in values.columns(part)]
    distinct = [(np.unique(values.code(column)).size, column.itemsize) for column in columns]
    is_significant = sum(count for count, _ in distinct) >= SIGNIFICANT_VALUES
    return is_significant and 2 * size >= sum(count * min(width, 4) for count, width in distinct)
