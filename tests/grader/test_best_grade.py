"""The best candidate's grade is kept, and stays open while another might do better."""

from dataclasses import replace

import pytest

from pytest_cudagrader.grader.best_grade import best_of
from pytest_cudagrader.grader.course.layout import Layout
from pytest_cudagrader.grader.sources.submission_reader import Snapshot
from pytest_cudagrader.records.grade import Check, Grade
from tests.support.notebooks import notebook
from tests.support.small_course import KERNELS, SOLUTION

SNAPSHOTS = [Snapshot(Layout("a.py"), name=name) for name in ("a.py", "b.py")]


def grade(points, status="failed"):
    check = Check("correctness", status, points, 100, "Why.")
    return Grade("X", "emulator", "T4", (check,), (), {})


@pytest.mark.parametrize(
    ("grades", "kept", "score", "once_accepted"),
    [
        ([grade(40), grade(70)], "b.py", 70, 70),
        ([grade(70), grade(70)], "a.py", 70, 70),
        ([grade(100, "passed")], "a.py", 100, 100),
        ([grade(0, "error"), grade(100, "passed")], "b.py", 100, 100),
        ([grade(100, "review"), grade(100, "passed")], "b.py", 100, 100),
        ([grade(0, "error"), grade(70)], "b.py", None, None),
        ([grade(90, "review"), grade(70)], "a.py", None, 90),
        ([grade(40, "review"), grade(70)], "b.py", None, 70),
        ([grade(90, "review"), grade(0, "error")], "a.py", None, None),
    ],
)
def test_the_best_is_kept(grades, kept, score, once_accepted):
    best = best_of(SNAPSHOTS, grades)
    assert (best.score, best.accepted().score, best.max_score) == (score, once_accepted, 100)
    assert best.notes[0].startswith(f"{kept} was graded")


def test_the_other_files_error_is_named():
    best = best_of(SNAPSHOTS, [grade(0, "error"), grade(70)])
    assert best.checks[-1].message.startswith("a.py") and best.checks[-1].message.endswith("Why.")


def test_a_score_with_hidden_cases_is_told_only_to_the_instructor():
    assert "a.py scores 40" in best_of(SNAPSHOTS, [grade(40), grade(70)]).notes[0]
    best = best_of(SNAPSHOTS, [replace(grade(n), hidden=("correctness",)) for n in (40, 70)])
    assert "40" not in best.notes[0] and "a.py scores 40" in best.instructor_notes[0]


def test_a_right_notebook_beside_a_longer_wrong_file_earns_its_marks(small):
    right, wrong = (f"{SOLUTION}{KERNELS}def f(x): return scaled(x{k})" for k in ("", ", 3"))
    files = {"work/solution.py": wrong, "work/Untitled.ipynb": notebook(right)}
    small.define("Task(lambda x: 2 * x, [ints()])").write(files)
    graded = small.grade()
    assert graded.score == 100
    assert graded.notes[0].startswith("Untitled.ipynb was graded as solution.py")
