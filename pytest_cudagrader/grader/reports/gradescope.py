"""Gradescope's `results.json`, whose format is in Gradescope's "Autograder Specifications".

By default `output` is rendered as HTML, so everything is marked as text. Gradescope withholds the
total while any test is withheld (the specification's "Controlling Test Case Visibility"), so no
text gives the total either.
"""

from collections.abc import Iterator
from typing import Any

from pytest_cudagrader.grader.reports.phrases import certain_checks, feedback, notes
from pytest_cudagrader.records.grade import Grade
from pytest_cudagrader.system.text import cut, harmless, number

Test = dict[str, Any]
LONGEST = 4000
AS_TEXT = dict.fromkeys(("output_format", "test_output_format", "test_name_format"), "text")
COMMON = {**AS_TEXT, "visibility": "visible", "stdout_visibility": "hidden"}
OPEN = {"error": "not graded", "review": "awaits review"}
PUBLIC_ONLY = "These are your results on the public cases. Your mark comes from all of the cases."
UNFINISHED = (
    "Your score is provisional, and not your mark: grading did not finish on the remaining cases. "
    "Tell your instructor."
)


def unmarked(explanation: str) -> dict[str, Any]:
    """A provisional result of 0, because Gradescope needs a score even where there is no mark."""
    output = f"This 0 is provisional, and not your mark. {cut(harmless(explanation), LONGEST)}"
    return {"score": 0, "output": output, **COMMON, "extra_data": {"provisional": True}}


def _tests(grade: Grade | None) -> dict[str, Test]:
    """A test for each check, by its id. One that is still open is neither passed nor failed."""
    if grade is None:
        return {}
    tests = {}
    for check in certain_checks(grade):
        test: Test = {"name": harmless(check.id), "score": check.points}
        test |= {"max_score": check.max_points, "output": feedback(grade, check, LONGEST)}
        if check.status in OPEN:
            # With no status, Gradescope shows a score below the maximum as a failure.
            test["name"] += f" ({OPEN[check.status]}: {number(check.max_points)} points)"
            test["max_score"] = 0
        else:
            test["status"] = "passed" if check.status == "passed" else "failed"
        tests[check.id] = test
    return tests


def _changes(shown: dict[str, Test], official: dict[str, Test]) -> Iterator[Test]:
    """Extra tests that, added to the `shown` ones, give the `official` results and total."""
    for name, test in official.items():
        if (before := shown.get(name)) is None:
            yield test
        elif test != before and not test.get("status") == before.get("status") == "passed":
            change = round(test["score"] - before["score"], 2)
            total = (
                f"So this check earns {number(test['score'])}, and not {number(before['score'])}."
            )
            total = total if change else "Its points stay as they were."
            yield test | {
                "name": f"{test['name']}, on all of the cases",
                "score": change,
                "max_score": max(0, round(test["max_score"] - before["max_score"], 2)),
                "output": f"{test['output']}\n\n{total}",
            }
    for name, test in shown.items():
        if name not in official and test["score"]:
            output = "This check is no part of your mark."
            yield {"name": test["name"], "score": -test["score"], "max_score": 0, "output": output}


def for_the_instructor(grade: Grade) -> str:
    """Why a grade has no score, what to do about it, and any evidence. No student may see it."""
    lines = []
    if grade.score is None:
        lines.append("This submission has no mark yet: its score has only the certain points.")
    if grade.needs_review:
        lines.append(
            "The grader could not tell whether the GPU did the work. Read the source. If it did, "
            f"the work earns {number(grade.points_earned)} of {number(grade.max_score)} points."
        )
    errors = (check for check in grade.checks if check.status == "error" and not check.follows)
    lines += [f"Not graded: {check.id}. {check.message}" for check in errors]
    return "\n".join(cut(harmless(line), LONGEST) for line in (*lines, *grade.instructor_notes))


def _document(output: list[str], *groups: tuple[str, list[Test]]) -> dict[str, Any]:
    """The parts of `results.json` that students can see. Each group of tests has a visibility."""
    tests = [test | {"visibility": visibility} for visibility, own in groups for test in own]
    numbered = [test | {"number": str(k)} for k, test in enumerate(tests, 1)]
    return {"output": harmless("\n".join(output)), **COMMON, "tests": numbered}


def _remark(name: str, text: str) -> Test:
    return {"name": name, "score": 0, "max_score": 0, "output": harmless(text)}


def _public_notes(public: Grade | None) -> list[str]:
    return [PUBLIC_ONLY, *(notes(public) if public else ())]


def unfinished(public: Grade, hidden_visibility: str) -> dict[str, Any]:
    """The provisional results while hidden cases run. Their visible part is that of the final ones."""
    shown, withheld = list(_tests(public).values()), [_remark("No mark yet", UNFINISHED)]
    parts = _document(_public_notes(public), ("visible", shown), (hidden_visibility, withheld))
    return {"score": 0, **parts, "extra_data": {"provisional": True}}


def results(
    grade: Grade, seconds: float, hidden_visibility: str, public: Grade | None = None
) -> dict[str, Any]:
    """A grade as the contents of `results.json`.

    A hidden case can change any check and any note. So while hidden cases are withheld, all that
    is visible comes from `public`, which is the same work's grade on the public cases alone.
    """
    official = _tests(grade)
    if grade.hidden and hidden_visibility != "visible":
        output, shown = _public_notes(public), _tests(public)
        withheld = list(_changes(shown, official))
        if more := [note for note in notes(grade) if note not in output]:
            withheld.insert(0, _remark("Notes on all of the cases", "\n".join(more)))
    else:
        output, shown, withheld = notes(grade), official, []
    # Any test that is never shown also hides the total, so add this one only if there is no score.
    advice = [_remark("For the instructor: no mark yet", for_the_instructor(grade))]
    kept = ("submission_hash", "rubric_hash", "seed_id", "versions")
    return {
        "score": round(sum(test["score"] for test in official.values()), 2),
        "execution_time": round(seconds),
        **_document(
            output,
            ("visible", list(shown.values())),
            (hidden_visibility, withheld),
            ("hidden", advice if grade.score is None else []),
        ),
        "extra_data": {
            "provisional": grade.score is None,
            "needs_review": grade.needs_review,
            **{key: getattr(grade, key) for key in kept},
        },
    }
