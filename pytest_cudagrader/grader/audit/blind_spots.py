"""Warns a course's author about tasks in which the audit cannot detect host work."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pytest_cudagrader.grader.audit import values
from pytest_cudagrader.grader.audit.values import SIGNIFICANT_VALUES, SignatureSet
from pytest_cudagrader.grader.checks.answer_comparison import has_right_values
from pytest_cudagrader.grader.course.answers import parts_of, same_values
from pytest_cudagrader.grader.course.cases import Case
from pytest_cudagrader.grader.course.exercise import Exercise
from pytest_cudagrader.grader.supervisor.calls import elements_in

UNSEEDED = (
    "no array follows the seed, so host work is caught only if the answer itself is uploaded; "
    "add a seeded array, or some seeded noise"
)
RESHAPED = "the arrays' shapes follow the seed, so runs cannot be compared to catch host work"
CONSTANT_ANSWER = "other arrays have the same answer, so a stored answer, or the host's, would pass"
REARRANGED = (
    "the answer's values could all be the inputs' own, rearranged, which a host function may do; "
    'use entry="launcher" to catch host work'
)


def _blind_spot(exercise: Exercise, case: Case) -> str:
    """Why host work in one case cannot be caught, or ""."""
    problems = [exercise.problem(case, f"draw {k}") for k in range(3)]
    first, *others = problems
    if all(same_values(first.arrays, other.arrays) for other in others):
        return UNSEEDED
    if len({tuple(array.shape for array in problem.arrays) for problem in problems}) > 1:
        return RESHAPED
    if all(has_right_values(first, other.expected) for other in others):
        return CONSTANT_ANSWER

    def codes(arrays: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
        """Each column's codes in every draw."""
        draws = ([values.code(c) for a in own for c in values.columns(a)] for own in arrays)
        return [list(column) for column in zip(*draws, strict=False)]

    inputs = SignatureSet(codes([problem.arrays for problem in problems]))
    answers = codes([list(parts_of(problem.expected)) for problem in problems])
    distinctive = sum(values.varying(runs).sum() for runs in answers) >= SIGNIFICANT_VALUES
    copied = all(
        inputs.has(values.signatures(runs))[values.varying(runs)].all() for runs in answers
    )
    return REARRANGED if exercise.task.entry == "host" and distinctive and copied else ""


def blind_spots(exercise: Exercise) -> Iterator[str]:
    """A warning for each reason why host work cannot be caught. A bare kernel has no host code."""
    if exercise.task.entry == "kernel" or exercise.task.host_work == "any":
        return
    cases = defaultdict(list)
    for case in exercise.marked_cases:
        cases[_blind_spot(exercise, case)].append(case)
    # Host work in any one case fails the whole task, so warn only if the largest cannot detect it.
    largest = max(exercise.marked_cases, key=lambda case: elements_in(exercise.problem(case)))
    for reason, own in cases.items() if largest not in cases[""] else ():
        if reason:
            yield f"in {exercise.function} ({', '.join(case.name for case in own)}), {reason}"
