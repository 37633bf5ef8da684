"""Brings a batch folder that an earlier release wrote up to date, as it is read.

A key that was only added needs nothing here: its model gives it a default.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

INSTRUCTOR_NOTE_PREFIX = "For the instructor"
# The releases that kept no manifest wrote these files, and others for each student.
WRITTEN_BEFORE_MANIFEST = (
    *("grades.csv", "index.html", "junit.xml", "canvas.csv", "moodle.csv"),
    *("canvas-feedback.zip", "moodle-feedback.zip", "exports/canvas.csv", "exports/moodle.csv"),
)


def migrate_result(content: dict[str, Any]) -> None:
    """Updates the parsed JSON of a file in results/, in place. Damage is left for validation."""
    if not isinstance(grade := content.get("grade"), dict):
        return
    # Before there was `instructor_notes`, they were in `notes`, which students now get to see.
    if isinstance(notes := grade.get("notes"), list):
        private = [note for note in notes if str(note).startswith(INSTRUCTOR_NOTE_PREFIX)]
        grade["notes"] = [note for note in notes if note not in private]
        grade["instructor_notes"] = grade.get("instructor_notes", []) + private
    # Before there was `language`, all work was in numba.cuda.
    if isinstance(evidence := grade.get("evidence"), dict):
        evidence.setdefault("language", "numba_cuda")


def outputs_before_manifest(folder: Path) -> Iterator[Path]:
    """The paths at which a release that kept no manifest may have written reports and copies."""
    yield from (folder / name for name in WRITTEN_BEFORE_MANIFEST)
    yield from folder.glob("similarity/base/**/*")
    for result in folder.glob("results/*.json"):
        yield folder / "reports" / f"{result.stem}.html"
        yield from (folder / "similarity/submissions" / result.stem).rglob("*")
