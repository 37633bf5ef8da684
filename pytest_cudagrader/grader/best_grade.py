"""Chooses among the grades of a submission's candidates, and says which was kept."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_cudagrader.grader.sources.submission_reader import Snapshot
from pytest_cudagrader.records.grade import Check, Grade
from pytest_cudagrader.system.notebooks import script_name
from pytest_cudagrader.system.text import number

# The id of a zero-point check that withholds the score while another candidate has none.
OTHER_FILES = "other_files"


def has_full_marks(grade: Grade) -> bool:
    return grade.score == grade.max_score


def _as_entry_file(snapshot: Snapshot) -> str:
    """Words that give the name under which a file was graded, if that is not its own."""
    is_renamed = snapshot.name and script_name(snapshot.name) != snapshot.layout.file
    return f" as {snapshot.layout.file}" if is_renamed else ""


def _outcome(grade: Grade) -> str:
    if grade.score is not None:
        return f"scores {number(grade.score)}"
    return "could not be graded" if grade.has_error else "awaits review"


def _open_check(others: Sequence[tuple[Snapshot, Grade]], best: Grade) -> list[Check]:
    """The check that withholds the score, if a candidate without a score might still do better."""
    for snapshot, grade in others:
        if grade.has_error and not best.has_error:
            shown = (c for c in grade.checks if c.status == "error" and c.id not in grade.hidden)
            cause = next((check.message for check in shown), "")
            failed = f"could not be graded{_as_entry_file(snapshot)}"
            message = f"{snapshot.name} could be your work too, but it {failed}. {cause}"
            return [Check(OTHER_FILES, "error", 0, 0, message.strip())]
    for snapshot, grade in others:
        if grade.needs_review and best.score is not None:
            message = f"{snapshot.name} could be your work too, and an instructor must look at it."
            return [Check(OTHER_FILES, "review", 0, 0, message)]
    return []


def best_of(snapshots: Sequence[Snapshot], grades: Sequence[Grade]) -> Grade:
    """The grade with the most points. Of equal ones, the first that has a final score wins.

    `grades` is shorter than `snapshots` if grading stopped at one with full marks.
    """
    graded = list(zip(snapshots, grades, strict=False))
    kept, best = max(graded, key=lambda own: (own[1].points_earned, own[1].score is not None))
    said = f"{kept.name} was graded{_as_entry_file(kept)}"
    if not snapshots[1:]:
        return replace(best, notes=(f"{said}.", *best.notes)) if _as_entry_file(kept) else best
    others = [(snapshot, grade) for snapshot, grade in graded if snapshot is not kept]
    names = "; ".join(snapshot.name for snapshot in snapshots if snapshot is not kept)
    outcomes = "; ".join(f"{snapshot.name} {_outcome(grade)}" for snapshot, grade in others)
    is_full = has_full_marks(best)
    said += f", since it does best of the {len(snapshots)} files that could be the work."
    brief = f"{said} Also found: {names}."
    full_account = brief if is_full else f"{said} Otherwise, {outcomes}."
    # The others' scores would tell a student how they did on the hidden cases.
    note = brief if best.hidden or best.is_one_case else full_account
    doubts = (f"{own.name}: {text}" for own, grade in others for text in grade.instructor_notes)
    return replace(
        best,
        checks=best.checks if is_full else (*best.checks, *_open_check(others, best)),
        notes=(note, *best.notes),
        instructor_notes=(*best.instructor_notes, *(() if is_full else doubts), full_account),
        timed_out=best.timed_out or (not is_full and any(grade.timed_out for grade in grades)),
    )
