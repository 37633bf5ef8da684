"""The forms that inputs and answers take: arrays, numbers, and tuples of them."""

from typing import Any

import numpy as np

from pytest_cudagrader.records.pipes.arrays import Argument, Array
from pytest_cudagrader.records.pipes.submission_protocol import MOST_OUTPUTS

# A number is an array with no axes.
Answer = np.ndarray | tuple[np.ndarray, ...]


def parts_of(answer: Answer | None) -> tuple[np.ndarray, ...]:
    if answer is None:
        return ()
    return answer if isinstance(answer, tuple) else (answer,)


def stacked(answer: Answer) -> np.ndarray | None:
    """A tuple of arrays with the same shape, stacked into one array. That form is also accepted."""
    if not isinstance(answer, tuple) or any(part.dtype.names for part in answer):
        return None
    return np.stack(answer) if len({part.shape for part in answer}) == 1 else None


def arrays_in(value: Any) -> list[np.ndarray]:
    """The data of a value, with an array for each array or number in it."""
    arrays: list[np.ndarray] = []
    Argument.of(value, arrays)
    return arrays


def require_sendable(value: Any, what: str) -> None:
    """Raise TypeError unless all of a value can be sent to a submission."""
    try:
        for array in arrays_in(value):
            Array.of(array)
    except ValueError:
        raise TypeError(
            f"{what} must be a NumPy array of numbers or of records, or a number"
        ) from None


def as_answer(returned: Any) -> Answer:
    """What an oracle returned, as arrays. A list, or a tuple over MOST_OUTPUTS, becomes one array."""
    several = isinstance(returned, tuple) and 1 <= len(returned) <= MOST_OUTPUTS
    answer = tuple(map(np.asarray, returned)) if several else np.asarray(returned)
    require_sendable(answer, "what the oracle returns")
    return answer


def same_values(one: Any, other: Any) -> bool:
    """Whether two inputs or answers have the same form and the same bytes."""

    def contents(value: Any) -> object:
        arrays: list[np.ndarray] = []
        form = Argument.of(value, arrays)
        return form, [(array.dtype, array.shape, array.tobytes()) for array in arrays]

    return contents(one) == contents(other)
