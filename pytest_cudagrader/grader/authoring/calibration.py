"""Writes budgets from the totals of an assignment's reference solutions."""

import math
from collections.abc import Iterator
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from pytest_cudagrader.grader.authoring.documents import read_document, write_document
from pytest_cudagrader.grader.authoring.validation import Sample
from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.course.config import Budget
from pytest_cudagrader.records.grade import Check
from pytest_cudagrader.system.errors import UsageError

# A budget's slack, for other compiler versions and unforeseen correct solutions. It is a share of
# the correct solutions' total, clamped between two shares of the gap to the nearest mistake.
SHARE_OF_TOTAL, SHARE_OF_GAP, LEAST_SHARE_OF_GAP = 0.25, 0.5, 0.02
# Without a mistake to compare with, a budget's ends are these multiples of the solutions' total.
FULL_FACTOR, NONE_FACTOR = 1.25, 4


def _totals(check_id: str, samples: list[Sample]) -> tuple[int, list[int]]:
    """The worst total of the solutions that should pass a check, and the totals of its mistakes.

    A mistake that does not declare this check counts as honest here.
    """
    passing, losing = list[int](), list[int]()
    for sample in (sample for sample in samples if sample.loses or not sample.is_starter):
        measured = (c.measured for c in sample.grade.checks if c.id == check_id)
        totals = losing if check_id in (sample.loses or ()) else passing
        totals += [total for total in measured if total is not None]
    # Only the model and the honest solutions can vouch for a total.
    honest = [sample for sample in samples if sample.loses is None and not sample.is_starter]
    if all(c.measured is None for s in honest for c in s.grade.checks if c.id == check_id):
        lost = (f"{s.name} loses {c.id}: {c.message}" for s in honest for c in _lost(s))
        raise UsageError(f"cannot calibrate {check_id}: {next(lost, 'no solution has a total')}")
    return max(passing), losing


def _lost(sample: Sample) -> list[Check]:
    return [check for check in sample.grade.checks if check.status != "passed"]


def _between(check_id: str, honest: int, losing: list[int]) -> tuple[int, int]:
    if (gap := min(losing) - honest) <= 0:
        raise UsageError(
            f"cannot calibrate {check_id}: a mistake totals {min(losing):,}, and an honest solution {honest:,}"
        )
    slack = min(max(SHARE_OF_TOTAL * honest, LEAST_SHARE_OF_GAP * gap), SHARE_OF_GAP * gap)
    return honest + int(slack), max(losing)


def budget_range(check_id: str, budget: Budget, samples: list[Sample]) -> tuple[int, int, str]:
    """A budget's `full` and `none`, and how they were chosen if no mistake declares the check."""
    honest, losing = _totals(check_id, samples)
    if losing:
        return *_between(check_id, honest, losing), ""
    if budget.full is not None and budget.none is not None and honest <= budget.full:
        kept = f"kept, since no mistake loses it and the solutions total at most {honest:,}"
        return budget.full, budget.none, f"{kept}; delete both to calibrate them"
    if not honest:
        return 0, 1, f"all or nothing; for partial marks, add a mistake that loses {check_id}"
    basis = f"{FULL_FACTOR} and {NONE_FACTOR} times {honest:,}, since no mistake loses it"
    return math.ceil(FULL_FACTOR * honest), NONE_FACTOR * honest, basis


def calibrate(assignment: Assignment, samples: list[Sample]) -> Iterator[str]:
    """Write the assignment's budgets into grader.toml, and yield a line about each.

    The file changes only if every budget can be set.
    """
    document = read_document(assignment.root)
    for exercise in assignment.exercises:
        table = document["assignments"][assignment.name]["tasks"][exercise.function]
        for name, budget in exercise.rules.budgets.items():
            full, none, basis = budget_range(exercise.prefix + name, budget, samples)
            if (full, none) != (budget.full, budget.none):
                _write_range(table, name, full, none)
            line = f"{exercise.prefix}{name}: full = {full:,}, none = {none:,}"
            yield f"{line} ({basis})" if basis else line
    write_document(assignment.root, tomlkit.dumps(document))


def _write_range(task: Any, name: str, full: int, none: int) -> None:
    budget = task[name]
    if isinstance(budget, InlineTable) and "full" not in budget:
        # tomlkit would put the new keys after the space that pads the closing brace.
        given = budget.as_string().removesuffix("}").rstrip().removesuffix(",")
        task[name] = tomlkit.value(f"{given}, full = {full}, none = {none} }}")
    else:
        budget["full"], budget["none"] = full, none
