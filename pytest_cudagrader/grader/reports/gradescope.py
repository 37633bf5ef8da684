"""Gradescope's `results.json`, whose format is in Gradescope's "Autograder Specifications".

By default `output` is rendered as HTML, so everything is marked as text.
"""

from typing import Any

from pytest_cudagrader.grader.reports.phrases import feedback, notes
from pytest_cudagrader.records.grade import Grade
from pytest_cudagrader.system.text import cut, harmless

LONGEST = 4000
AS_TEXT = dict.fromkeys(("output_format", "test_output_format", "test_name_format"), "text")
COMMON = {**AS_TEXT, "visibility": "visible", "stdout_visibility": "hidden"}


def unmarked(explanation: str) -> dict[str, Any]:
    """A provisional result of 0, because Gradescope needs a score even where there is no mark."""
    output = f"This 0 is provisional, and not your mark. {cut(harmless(explanation), LONGEST)}"
    return {"score": 0, "output": output, **COMMON, "extra_data": {"provisional": True}}


def results(grade: Grade, seconds: float, hidden_visibility: str) -> dict[str, Any]:
    """A grade as the contents of `results.json`.

    The text never gives the total, which Gradescope withholds while any test is withheld (the
    specification's "Controlling Test Case Visibility").
    """
    tests = [
        {
            "name": harmless(check.id) + (" (not graded)" if check.status == "error" else ""),
            "number": str(number),
            "score": check.points,
            "max_score": check.max_points,
            "status": "passed" if check.status == "passed" else "failed",
            "output": feedback(grade, check, LONGEST),
            "visibility": hidden_visibility if check.id in grade.hidden else "visible",
        }
        for number, check in enumerate(grade.checks, 1)
    ]
    kept = ("submission_hash", "rubric_hash", "seed_id", "versions")
    return {
        "score": grade.points_earned,
        "execution_time": round(seconds),
        "output": harmless("\n".join(notes(grade))),
        **COMMON,
        "extra_data": {"provisional": grade.score is None, **{k: getattr(grade, k) for k in kept}},
        "tests": tests,
    }
