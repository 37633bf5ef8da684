"""Gradescope's results keep the hidden cases secret, and leave a mark under review open."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from pytest_cudagrader.grader.reports import classroom50
from pytest_cudagrader.grader.reports.gradescope import results, unfinished
from pytest_cudagrader.hosted import gradescope
from pytest_cudagrader.records.grade import AWAITS_REVIEW, Check, Grade
from pytest_cudagrader.system import cgroups
from pytest_cudagrader.system.errors import GraderError
from pytest_cudagrader.system.spawners.warm import WarmSpawner
from tests.support.classroom50 import RUNNER
from tests.support.small_course import KERNELS, SOLUTION
from tests.support.warm import shared_spawner

LATER = "after_published"
EVIDENCE = "It uploads 70 MB that may hold the answer."
RIGHT = Check("f:correctness[1]", "passed", 20, 20, "The answer is right.")
HIDDEN = replace(RIGHT, id="f:correctness[hidden-1]")
CLEAN = Check("f:sanitizer", "passed", 10, 10, "The sanitizer found nothing.")
OTHER_TASK = Check("g:correctness[1]", "passed", 50, 50, "The answer is right.")


def grade_of(*checks, **facts):
    hidden = tuple(check.id for check in checks if "hidden" in check.id)
    return Grade("X", "emulator", "T4", checks, (), {}, hidden=hidden, **facts)


def lost(check, status="failed"):
    return replace(check, status=status, points=0, message="Something went wrong.")


def under_review(check):
    return replace(check, status="review", message=check.message + AWAITS_REVIEW)


def visible(document):
    """What a student sees. Some test must be withheld, or that would include the total."""
    assert any(test["visibility"] != "visible" for test in document["tests"])
    return document["output"], [t for t in document["tests"] if t["visibility"] == "visible"]


PUBLIC = grade_of(RIGHT, CLEAN, OTHER_TASK)
OUTCOMES = {
    "right": (grade_of(RIGHT, HIDDEN, CLEAN, OTHER_TASK), 100),
    "wrong": (grade_of(RIGHT, lost(HIDDEN), CLEAN, OTHER_TASK), 80),
    "finding": (grade_of(RIGHT, HIDDEN, lost(CLEAN), OTHER_TASK), 90),
    "host work": (grade_of(lost(RIGHT), lost(HIDDEN), lost(CLEAN, "blocked"), OTHER_TASK), 50),
    "error": (grade_of(RIGHT, lost(HIDDEN, "error"), lost(CLEAN, "error"), OTHER_TASK), 70),
    "review": (grade_of(RIGHT, under_review(HIDDEN), CLEAN, OTHER_TASK), 50),
    "note": (grade_of(RIGHT, HIDDEN, CLEAN, OTHER_TASK, notes=("b.py was graded.",)), 100),
}


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_what_is_visible_is_the_same_whatever_the_hidden_cases_do(outcome):
    grade, score = OUTCOMES[outcome]
    document = results(grade, 0, LATER, PUBLIC)
    assert visible(document) == visible(unfinished(PUBLIC, LATER))
    assert "hidden" not in json.dumps(visible(document))
    assert document["score"] == sum(test["score"] for test in document["tests"]) == score
    later = " ".join(test["output"] for test in document["tests"] if test["visibility"] == LATER)
    assert ("provisional" in later) == document["extra_data"]["provisional"] == (not grade.score)
    assert all(note in later for note in grade.notes)


def test_with_no_grade_on_public_cases_every_test_is_withheld():
    assert visible(results(OUTCOMES["finding"][0], 0, LATER))[1] == []


def test_work_under_review_has_only_its_certain_points_and_is_no_failure():
    grade = grade_of(under_review(RIGHT), CLEAN, OTHER_TASK, instructor_notes=(EVIDENCE,))
    document = results(grade, 0, LATER)
    *shown, advice = document["tests"]
    assert (document["score"], document["extra_data"]["needs_review"]) == (50, True)
    assert [(test["name"], test["max_score"], test.get("status")) for test in shown] == [
        ("f:correctness[1] (awaits review: 20 points)", 0, None),
        ("f:sanitizer (awaits review: 10 points)", 0, None),
        ("g:correctness[1]", 50, "passed"),
    ]
    assert "provisional" in document["output"] and EVIDENCE not in json.dumps(visible(document))
    assert advice["visibility"] == "hidden"
    assert EVIDENCE in advice["output"] and "earns 80 of 80" in advice["output"]
    other = classroom50.result(grade, RUNNER, datetime.now(UTC))
    assert (other["score"], other["max-score"]) == (50, 80) and EVIDENCE not in json.dumps(other)
    assert {t["visibility"] for t in results(grade.accepted(), 0, LATER)["tests"]} == {"visible"}


def submit(small, body, folder="work"):
    small.write({f"{folder}/solution.py": f"import os\n{SOLUTION}def f(x):\n    {body}\n{KERNELS}"})
    return small.folder / folder


@pytest.fixture
def secret(small):
    small.define("Task(lambda x: 2 * x, [ints(3, weight=3)])", rubric="sanitizer = { points = 10 }")
    small.write({"reference/X/hidden.py": "from cases import ints\nHIDDEN = {'f': [ints(7)]}"})
    return small


def test_a_finding_in_a_hidden_case_changes_nothing_that_is_visible(secret):
    race = "x.size == 7 and scale[1, 32](x, 2, cuda.device_array(9, 'i4')); return scaled(x)"
    documents = []
    for body in ("return scaled(x)", race):
        work = submit(secret, body)
        documents += gradescope.results_in_stages(secret.load(), work, shared_spawner(), LATER)
    assert all(visible(document) == visible(documents[0]) for document in documents)
    assert [test["max_score"] for test in visible(documents[0])[1]] == [75, 10]
    assert [document["score"] for document in documents[:3]] == [0, 110, 0]
    assert documents[3]["score"] <= 100 and "out-of-bounds" in json.dumps(documents[3])


def test_checks_that_only_hidden_cases_measure_are_not_shown(secret):
    secret.define("Task(abs, [ints(3)])", rubric="traffic = { points = 5, full = 1, none = 9 }")
    secret.write(
        {"reference/X/hidden.py": "from cases import *\nHIDDEN = {'f': [ints(efficiency=True)]}"}
    )
    (exercise,) = gradescope.without_hidden_cases(secret.load()).exercises
    assert [case.name for case in exercise.task.cases] == ["3"]
    assert not list(exercise.rules.efficiency_checks)


def test_a_failure_on_the_hidden_cases_leaves_the_public_results(tmp_path, monkeypatch):
    def stages(_):
        yield unfinished(PUBLIC, LATER)
        raise GraderError("a hidden case's oracle failed")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gradescope, "_results", stages)
    (tmp_path / "results").mkdir()
    with pytest.raises(GraderError):
        gradescope.main()
    assert json.loads((tmp_path / "results/results.json").read_text()) == unfinished(PUBLIC, LATER)


class TestMemory:
    """The kernel ends a process that fills its container with signal 9. Here it sends that itself."""

    KILLED = "os.kill(os.getpid(), 9)"

    @pytest.fixture
    def graded(self, small, monkeypatch):
        def graded(model, free_mib=400, top=""):
            monkeypatch.setattr(cgroups, "free_memory", lambda: free_mib and free_mib << 20)
            small.define("Task(lambda x: 2 * x, [ints(3)])", top=top)
            submit(small, model, "reference/X")
            work = submit(small, self.KILLED)
            with WarmSpawner(precompile=False) as spawner:
                return gradescope.grade_in_container(small.load(), work, spawner)

        return graded

    def test_the_containers_limit_is_the_students(self, graded):
        grade = graded("return scaled(x)")
        assert grade.score == 0 and "more than the 400 MiB" in grade.checks[0].message

    @pytest.mark.thorough
    def test_unless_the_model_does_not_fit_either(self, graded):
        with pytest.raises(GraderError, match="give the autograder more memory"):
            graded(self.KILLED)

    @pytest.mark.thorough
    @pytest.mark.parametrize("settings", [{"top": "[limits]\nmemory_mib = 2048"}, {"free_mib": 50}])
    def test_or_the_container_is_smaller_than_it_should_be(self, graded, settings):
        assert graded("return scaled(x)", **settings).has_error
