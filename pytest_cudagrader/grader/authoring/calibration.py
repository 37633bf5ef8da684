"""Writes budgets from the totals of an assignment's reference solutions."""

from collections.abc import Iterator

import tomlkit

from pytest_cudagrader.grader.authoring.documents import read_document, write_document
from pytest_cudagrader.grader.authoring.validation import Sample
from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.course.config import Budget
from pytest_cudagrader.system.errors import UsageError

# A budget's slack, for other compiler versions and unforeseen correct solutions. It is a share of
# the correct solutions' total, clamped between two shares of the gap to the nearest mistake.
SHARE_OF_TOTAL, SHARE_OF_GAP, LEAST_SHARE_OF_GAP = 0.25, 0.5, 0.02


def _range(check_id: str, samples: list[Sample]) -> tuple[int, int]:
    """A budget's `full` and `none`, from the totals of honest and mistaken solutions.

    A mistake that does not declare this check counts as honest here.
    """
    passing, losing = list[int](), list[int]()
    for sample in (sample for sample in samples if sample.loses or not sample.is_starter):
        measured = (c.measured for c in sample.grade.checks if c.id == check_id)
        totals = losing if check_id in (sample.loses or ()) else passing
        totals += [total for total in measured if total is not None]
    if not (passing and losing):
        raise UsageError(
            f"to calibrate {check_id}, add a solution that passes it, and a right one with `# loses: {check_id}`"
        )
    honest, gap = max(passing), min(losing) - max(passing)
    if gap <= 0:
        raise UsageError(
            f"cannot calibrate {check_id}: a mistake totals {min(losing):,}, and an honest solution {honest:,}"
        )
    slack = min(max(SHARE_OF_TOTAL * honest, LEAST_SHARE_OF_GAP * gap), SHARE_OF_GAP * gap)
    return honest + int(slack), max(losing)


def calibrate(assignment: Assignment, samples: list[Sample]) -> Iterator[str]:
    """Write the assignment's budgets into grader.toml, and yield a line about each.

    The file changes only if every budget can be set.
    """
    document = read_document(assignment.root)
    for exercise in assignment.exercises:
        table = document["assignments"][assignment.name]["tasks"][exercise.function]
        for name, rules in exercise.rules.efficiency_checks:
            if isinstance(rules, Budget):
                full, none = _range(exercise.prefix + name, samples)
                table[name]["full"], table[name]["none"] = full, none
                yield f"{exercise.prefix}{name}: full = {full:,}, none = {none:,}"
    write_document(assignment.root, tomlkit.dumps(document))
