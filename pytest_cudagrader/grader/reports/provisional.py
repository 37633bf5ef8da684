"""The points to give in a format that needs a number, even for a grade that has no score."""

from dataclasses import replace

from pytest_cudagrader.records.grade import Check, Grade

WAITS_TOO = " Its points count once an instructor has reviewed this task."


def _task(check: Check) -> str:
    return check.family.rpartition(":")[0]


def certain_checks(grade: Grade) -> list[Check]:
    """The checks, with only the points that no review can take away.

    If the instructor finds that the host did a task's work, all of that task's points are lost. So
    each of its checks that has points awaits the review too.
    """
    doubted = {_task(c) for c in grade.checks if c.status == "review" and c.points}

    def certain(check: Check) -> Check:
        if _task(check) not in doubted or not check.points:
            return check
        message = check.message + ("" if check.status == "review" else WAITS_TOO)
        return replace(check, status="review", points=0, message=message)

    return list(map(certain, grade.checks))
