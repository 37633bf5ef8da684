"""Tells the instructor what became of the files that they changed in a batch folder."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path

from pytest_cudagrader.batch.results.entries import Index
from pytest_cudagrader.batch.results.folder import GRADES, BatchFolder
from pytest_cudagrader.batch.results.outputs import KEPT
from pytest_cudagrader.batch.roster.tables import read_table, with_columns
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.text import first_few, number_or_blank, visible

# The tables into which an instructor might type a mark.
MARK_TABLES = (GRADES, "canvas.csv", "moodle.csv")


def _typed_scores(path: Path, index: Index) -> list[str]:
    """Each student and score in an edited grades.csv that differs from the score we published."""
    published = {visible(label): score for label, (_, score) in index.published.items()}
    with contextlib.suppress(UsageError):
        table = read_table(path, with_columns(["student"], ["score"]), "")
        cells = ((row[table.column("student")], row[table.column("score")]) for row in table.rows)
        return [
            f"{label} {score}"
            for label, score in cells
            if score and score.replace(",", ".") != number_or_blank(published.get(label))
        ]
    return []


def kept_files(folder: BatchFolder, index: Index) -> Iterator[str]:
    """Messages about the edited files that this command kept. `index` has the previous marks."""
    outputs, out = folder.outputs, shlex.quote(str(folder.path))

    for path, place in outputs.moved.items():
        name = outputs.name_of(path)
        typed = _typed_scores(place, index) if name == GRADES else []
        if path in outputs.moved_unrecorded and not typed:
            continue
        message = (
            f"{name} was not as the grader wrote it, so yours is now {outputs.name_of(place)}."
        )
        if name in MARK_TABLES:
            message += (
                f" A mark typed there{f' ({first_few(typed)})' if typed else ''} is not in the new "
                "grades.csv, the gradebook files or the reports until you give it with "
                f"`cudagrader mark`, or with `cudagrader override {out} STUDENT --points N "
                "--reason TEXT` for a whole score."
            )
        yield message
    if outputs.left_in_place:
        edited = first_few(list(map(outputs.name_of, outputs.left_in_place)))
        yield f"Your edits to {edited} are left in place. The feedback zips have the pages without them."
    if unrecorded := len(outputs.moved_unrecorded):
        yield (
            "This folder had no record of which files the grader wrote, as older releases kept "
            f"none. In case you edited any, the {unrecorded} that were replaced are in {KEPT}/."
        )
