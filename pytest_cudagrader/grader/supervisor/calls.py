"""Turns a problem into a call for the submission's process, and its outcome into an answer."""

from math import prod

import numpy as np

from pytest_cudagrader.grader.course.answers import Answer, arrays_in, parts_of, stacked
from pytest_cudagrader.grader.course.exercise import Problem
from pytest_cudagrader.records.pipes.arrays import Argument, Array, bytes_of, read_arrays
from pytest_cudagrader.records.pipes.submission_protocol import Call, Outcome
from pytest_cudagrader.system import limits

# The widest number, a complex128.
WIDEST = 16


def elements_in(problem: Problem) -> int:
    return sum(array.size for array in arrays_in((problem.inputs, problem.expected)))


def bytes_in(problem: Problem) -> int:
    return sum(array.nbytes for array in arrays_in((problem.inputs, problem.expected)))


def call_for(problem: Problem, late: bool) -> tuple[Call, bytes]:
    exercise, arrays = problem.exercise, list[np.ndarray]()
    arguments = tuple(Argument.of(value, arrays) for value in problem.inputs)
    updates, expected = exercise.updated(problem.inputs), parts_of(problem.expected)
    fills = exercise.task.entry != "host" and not updates
    whole = stacked(problem.expected) if fills else None

    def output(array: np.ndarray) -> Array:
        return Array.of(array).model_copy(update={"order": "C"})

    # A result of another length may be right by the course's own comparison.
    result_bytes = sum(a.size * max(a.itemsize, WIDEST) for a in (*expected, *arrays))
    job = Call(
        function=exercise.function,
        entry=exercise.task.entry,
        launch=problem.case.launch,
        arguments=arguments,
        arrays=tuple(map(Array.of, arrays)),
        updates=updates,
        outputs=tuple(map(output, expected)) if fills else (),
        stacked=None if whole is None else output(whole),
        late=late,
        silent=problem.case.efficiency and bool(exercise.rules.efficiency_checks),
        largest_result=limits.MIB + result_bytes,
    )
    return job, b"".join(map(bytes_of, arrays))


def answer_in(outcome: Outcome, payload: bytes, problem: Problem) -> tuple[Answer | None, str]:
    """A call's answer if it has the form that the task asks for, or else a description of it."""
    arrays, expected = outcome.arrays, problem.expected
    if not arrays:
        return None, outcome.returned
    words = outcome.returned or f"an array of shape {arrays[0].shape}"
    if not payload and any(prod(array.shape) for array in arrays):
        return None, words
    parts = tuple(read_arrays(arrays, payload))
    if not outcome.is_tuple and len(parts_of(expected)) == 1:
        return parts[:1] if isinstance(expected, tuple) else parts[0], ""
    if not outcome.is_tuple:
        whole = stacked(expected)
        if whole is not None and whole.ndim == parts[0].ndim:
            return parts[0], ""
        return None, words if parts[0].ndim else "a number"
    fits = isinstance(expected, tuple) and len(expected) == len(parts)
    return (parts, "") if fits or problem.exercise.takes_any_form else (None, words)
