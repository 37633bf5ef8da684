"""Classroom 50's `result.json`, in which every score is a whole number.

The schema is `schemas/result-v1.schema.json` in foundation50/classroom50.
"""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from typing import Any

from pytest_cudagrader.grader.reports.phrases import certain_checks, feedback, name_as_test
from pytest_cudagrader.records.grade import Check, Grade

LONGEST = 2000
FROM_ENVIRONMENT = {
    "classroom": "CLASSROOM",
    "assignment": "ASSIGNMENT",
    "submission": "SUBMISSION_TAG",
    "commit": "COMMIT_URL",
    "release": "RELEASE_URL",
}


def _nearest(points: float) -> int:
    return math.floor(round(points, 2) + 0.5)


def whole_points(checks: Sequence[Check]) -> list[tuple[int, int]]:
    """Each check's score and maximum, adding up to the nearest whole totals that they can.

    A passed check keeps all of its points, one that earned nothing gets nothing, and a miss is
    never rounded up to full marks.
    """
    bounds = map(_nearest, accumulate((check.max_points for check in checks), initial=0.0))
    most = [high - low for low, high in pairwise(bounds)]
    exact = [
        c.points / c.max_points * m if c.points else 0 for c, m in zip(checks, most, strict=True)
    ]
    scores = [math.floor(points + 1e-9) for points in exact]
    missed = any(check.points < check.max_points for check in checks)
    wanted = min(_nearest(sum(check.points for check in checks)), sum(most) - missed)
    for k in sorted(range(len(checks)), key=lambda k: scores[k] - exact[k]):
        if sum(scores) < wanted and scores[k] < exact[k]:
            scores[k] += 1
    return list(zip(scores, most, strict=True))


def result(grade: Grade, environment: Mapping[str, str], now: datetime) -> dict[str, Any]:
    checks = certain_checks(grade)
    points = whole_points(checks)
    tests = [
        {
            "test-name": name_as_test(check),
            "passed": check.status == "passed",
            "score": score,
            "max-score": most,
            "exact-score": check.points,
            "message": feedback(grade, check, LONGEST),
        }
        for check, (score, most) in zip(checks, points, strict=True)
    ]
    return {
        "schema": "classroom50/result/v1",
        **{field: environment[name] for field, name in FROM_ENVIRONMENT.items()},
        "review": environment.get("REVIEW_URL") or environment["COMMIT_URL"],
        "datetime": f"{now.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "score": sum(score for score, _ in points),
        "max-score": sum(most for _, most in points),
        "tests": tests,
    }
