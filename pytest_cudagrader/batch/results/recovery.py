"""Rebuilds a lost or damaged batch.json from the folder's other files."""

import contextlib
import re
from typing import get_args

from pytest_cudagrader.batch.results.entries import Entry, Index
from pytest_cudagrader.batch.results.folder import (
    BACKUP_INDEX,
    GRADES,
    INDEX,
    BatchFolder,
    DamagedIndex,
)
from pytest_cudagrader.batch.results.outputs import unused_name
from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.batch.roster.tables import Table, read_table, with_columns
from pytest_cudagrader.grader.sources.members import CollectionStatus
from pytest_cudagrader.system.errors import UsageError

TROUBLES: dict[str, CollectionStatus] = {trouble: trouble for trouble in get_args(CollectionStatus)}
PARTLY_REBUILT = (
    "batch.json was rebuilt from the results, which lack the students' IDs and teams. "
    "Run the batch again to bring those back; it regrades nothing that has not changed."
)


def _last_grades(folder: BatchFolder) -> Table | None:
    with contextlib.suppress(UsageError):
        return read_table(folder.path / GRADES, with_columns(["student"], ["status"]), "")
    return None


def _person(label: str, name: str = "") -> Person:
    """The person with this label. A label from Canvas or Moodle is a name and a number."""
    numbered = re.fullmatch(r"(.+)_\d+", label)
    return Person(label, name or (numbered[1] if numbered else ""), (label,))


def _from_results(folder: BatchFolder) -> Index:
    """An index of the students in the last grades.csv, or else of everybody who has a result."""
    index, keys = Index("", "", 0, finished=True, warnings=[PARTLY_REBUILT]), {}
    for path in sorted(folder.path.glob("results/*.json"), key=lambda path: path.stat().st_mtime):
        if result := folder.read_result(path):
            keys[folder.label_in(path)] = result.key
            if result.grade:
                index.assignment = index.title = result.grade.assignment
                index.max_score = result.grade.max_score
    if not index.assignment:
        raise UsageError(f"{folder.path} has no grade to rebuild from; use a new folder")
    if not (table := _last_grades(folder)):
        # When a student leaves or is renamed, their old result stays but their source is removed.
        present = [label for label in keys if folder.source_folder(label).is_dir()] or list(keys)
        index.entries = [Entry(_person(label), keys[label]) for label in sorted(present)]
        return index
    student, status, score, name = map(table.column, ("student", "status", "score", "name"))
    graded = table.column("graderscore")
    for row in table.rows:
        person = _person(row[student], row[name])
        has_result = row[graded] or row[status] == "error" or row[table.column("submissionhash")]
        if has_result and person.label in keys:
            index.entries.append(Entry(person, keys[person.label]))
        else:
            trouble = TROUBLES.get(row[status], "missing")
            index.entries.append(Entry(person, "", trouble, ("no result is stored",)))
        points = table.number(row, score) if row[score] else None
        index.published[person.label] = row[status], points
    return index


def rebuild(folder: BatchFolder) -> None:
    """Writes batch.json again if it cannot be read, and keeps the damaged one beside it."""
    with contextlib.suppress(DamagedIndex):
        folder.read_index()
        return
    try:
        index = folder.read_index(BACKUP_INDEX)
    except DamagedIndex:
        index = None
    index = index or _from_results(folder)
    if (damaged := folder.path / INDEX).exists():
        damaged.replace(unused_name(damaged.with_name(f"{INDEX}.damaged")))
    folder.write_index(index)
