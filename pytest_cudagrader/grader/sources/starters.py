"""Recognises a starter, so that it is not taken for a student's work."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.course.fingerprint import starter_hash
from pytest_cudagrader.grader.sources.code import language_by_name, without_comments
from pytest_cudagrader.grader.sources.encoding import for_python


def source_at(path: Path) -> bytes:
    """A file of the course, or nothing if there is none."""
    return for_python(path.read_bytes()) if path.is_file() else b""


def hashes_of(text: bytes, code: str) -> tuple[str, str]:
    """The hashes by which a starter is recorded: of its whole text, and of its code alone."""
    return starter_hash(text), starter_hash(code.encode())


def _present_hashes(assignment: Assignment) -> Iterator[tuple[str, str]]:
    for file in (file for layout in assignment.layouts for file in layout.students_files):
        if text := source_at(assignment.folder / file):
            yield hashes_of(text, without_comments(text, language_by_name(file)))


def starter_hashes(assignment: Assignment) -> list[str]:
    """The recorded hashes, and those of the present starters."""
    return list(dict.fromkeys(chain(assignment.starters, *_present_hashes(assignment))))


def has_unrecorded_starter(assignment: Assignment) -> bool:
    return any(set(own).isdisjoint(assignment.starters) for own in _present_hashes(assignment))


def holds_starters(assignment: Assignment, submission: Path | None) -> bool:
    """Whether the files in the assignment's own folder are as the students got them.

    A student writes in that folder, and may copy their work out of it. So in a released course,
    which has no solutions, only the recorded hashes are trusted.
    """
    is_in_place = submission is not None and submission.resolve() == assignment.folder.resolve()
    return not is_in_place and (assignment.reference.is_dir() or not assignment.starters)
