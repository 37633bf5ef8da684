"""Compares a whole answer with the oracle's: part by part, or by the course's own function."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from pytest_cudagrader.grader.checks import outputs
from pytest_cudagrader.grader.checks.wrong_answers import Clues, describe_difference
from pytest_cudagrader.grader.course.answers import Answer, parts_of
from pytest_cudagrader.grader.course.exercise import Problem
from pytest_cudagrader.grader.course.mistakes import course_code
from pytest_cudagrader.grader.wording.language import Language
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.text import as_text

LONGEST_COMPLAINT = 2000


def paired(problem: Problem, result: Answer) -> Iterator[tuple[np.ndarray, np.ndarray, str]]:
    """Each array of a result, the oracle's, and words that say which output it is, of several."""
    pairs = list(zip(parts_of(result), parts_of(problem.expected_like(result)), strict=True))
    for number, (got, wanted) in enumerate(pairs, 1):
        yield got, wanted, f", in output {number} of {len(pairs)}," if pairs[1:] else ""


def tolerance_of(problem: Problem) -> outputs.Tolerance:
    """The task's tolerances. If the answer has floats too, its integers are counts and must be exact."""
    rules = problem.exercise.rules.correctness
    floats = any(outputs.has_floats(part.dtype) for part in parts_of(problem.expected))
    return outputs.Tolerance(rules.rtol, rules.atol, bool(rules.rtol or rules.atol) and not floats)


def _ask_course(problem: Problem, result: Answer) -> str:
    """The complaint from the task's `compare`, which gets copies, and scalars for 0-d arrays."""
    task = problem.exercise.task
    assert task.compare

    def given(answer: Answer) -> Any:
        return tuple(map(given, answer)) if isinstance(answer, tuple) else answer.copy()[()]

    with course_code(problem.exercise.source, task.defined_at):
        expected = problem.expected_like(result)
        complaint = task.compare(given(result), given(expected), *deepcopy(problem.inputs))
        if not isinstance(complaint, str | None):
            raise TypeError("compare must return a complaint as text, or None")
    return as_text(complaint or "", LONGEST_COMPLAINT)


def _courses_complaint(problem: Problem, result: Answer) -> str | None:
    """The course's complaint, or None if its function fails on a result that it did not foresee.

    A function that fails on a right result, or on the oracle's own, is the course's mistake.
    """
    try:
        return _ask_course(problem, result)
    except UsageError:
        _ask_course(problem, problem.expected)
        if _differs(problem, result):
            return None
        raise


def _differs(problem: Problem, result: Answer) -> bool:
    tolerance = tolerance_of(problem)
    return any(
        not outputs.same_form(got, wanted) or outputs.wrong_elements(got, wanted, tolerance).any()
        for got, wanted, _ in paired(problem, result)
    )


def has_right_values(problem: Problem, result: Answer | None) -> bool:
    """Whether a result answers a problem, its dtype aside."""
    if result is None:
        return False
    if problem.exercise.task.compare:
        return _courses_complaint(problem, result) == ""
    return not _differs(problem, result)


def wrong_values(problem: Problem, result: Answer, language: Language, clues: Clues | None) -> str:
    """How a result's values are wrong, as text to follow the function's name directly, or ""."""
    own = _courses_complaint(problem, result) if problem.exercise.task.compare else None
    if own is not None:
        return own and f" gives a wrong answer. {own}"
    tolerance = tolerance_of(problem)
    for got, wanted, title in paired(problem, result):
        if difference := describe_difference(got, wanted, tolerance, language, clues):
            return f"{title} {difference}"
    return ""


def wrong_dtype(problem: Problem, result: Answer, language: Language) -> str:
    """As `wrong_values`, for the dtype. A task that has its own `compare` accepts any."""
    for got, wanted, title in () if problem.exercise.task.compare else paired(problem, result):
        if mismatch := outputs.describe_dtype(got, wanted, language):
            return f"{title} {mismatch}"
    return ""


def wrong_parts(problem: Problem, result: Answer) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each array of the right form with wrong elements: masks of those, and of unwritten ones."""
    for got, wanted, _ in paired(problem, result):
        if outputs.same_form(got, wanted) and outputs.same_dtype(got.dtype, wanted.dtype):
            wrong = outputs.wrong_elements(got, wanted, tolerance_of(problem))
            if wrong.any():
                yield wrong, outputs.unwritten_elements(got)
