"""Grades what a student sent to a hosted service."""

import tempfile
from dataclasses import replace
from pathlib import Path

from pytest_cudagrader.grader.backends import choose_backend
from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.grading import grade_submission
from pytest_cudagrader.grader.sources.members import NotCollected, folder_members
from pytest_cudagrader.grader.sources.snapshot import write_files
from pytest_cudagrader.grader.sources.submission_files import locate
from pytest_cudagrader.grader.sources.wanted import Wanted
from pytest_cudagrader.grader.supervisor.self_test import self_test
from pytest_cudagrader.records.grade import Grade
from pytest_cudagrader.system.spawners.fresh import Spawner


def grade_upload(
    assignment: Assignment, folder: Path, spawner: Spawner, with_evidence: bool = False
) -> Grade:
    """Find the student's work in an uploaded folder, and grade it on the emulator.

    If the work cannot be found, the folder is graded as it is, so the grade says what is missing.
    """
    with tempfile.TemporaryDirectory(prefix="cudagrader-") as copy:
        try:
            work = locate(folder_members(folder), Wanted.of(assignment))
            write_files(work.files, Path(copy))
            folder, notes = Path(copy), work.notes
        except NotCollected as trouble:
            notes = [str(trouble)] if trouble.status != "missing" else []
            inner = folder / "assignments" / assignment.name
            if inner.is_dir() and inner.resolve().is_relative_to(folder.resolve()):
                folder = inner
        backend = choose_backend("emulator")
        grade = grade_submission(
            assignment.on_backend(backend.name),
            folder,
            backend,
            spawner,
            with_evidence,
            lambda chosen: self_test(chosen, spawner),
        )
    return replace(grade, notes=(*(f"Your upload: {note}." for note in notes), *grade.notes))
