"""Packs what a student's function returned, for the grader."""

from typing import Any

import numpy as np

from pytest_cudagrader.records.pipes.arrays import Array, bytes_of
from pytest_cudagrader.records.pipes.submission_protocol import MOST_OUTPUTS, Outcome
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.library_adapter import INSTALLED
from pytest_cudagrader.system.text import as_text


@acts_for_student
def _describe_invalid(value: Any) -> str:
    """Describe a value that is neither a number nor an array of numbers, or else return ""."""
    if value is None:
        return "None"
    if not isinstance(value, np.ndarray | np.generic | int | float | complex):
        descriptions = (library.describe_device_array(value) for library in INSTALLED)
        return next(filter(None, descriptions), f"a {as_text(type(value).__name__, 100)}")
    try:
        Array.of(np.asarray(value))
    except ValueError:
        return as_text(f"an array of {np.asarray(value).dtype}", 100)
    return ""


@acts_for_student
def pack(result: Any, max_bytes: int) -> tuple[Outcome, bytes]:
    """Describe a result, with its data if that is not too large. A list counts as a tuple."""
    if result is None:
        return Outcome(returned="None (is a return statement missing?)"), b""
    is_tuple = isinstance(result, tuple | list) and 0 < len(result) <= MOST_OUTPUTS
    parts = result if is_tuple else [result]
    container = "a list" if isinstance(result, list) else "a tuple"
    for description in filter(None, map(_describe_invalid, parts)):
        returned = f"{container} that holds {description}" if is_tuple else description
        return Outcome(returned=returned), b""
    arrays = [np.asarray(part) for part in parts]
    fits = sum(array.nbytes for array in arrays) <= max_bytes
    outcome = Outcome(
        arrays=tuple(map(Array.of, arrays)),
        is_tuple=is_tuple,
        returned=f"{container} of {len(arrays)}" if is_tuple else "",
    )
    return outcome, b"".join(map(bytes_of, arrays)) if fits else b""
