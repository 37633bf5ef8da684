"""Reads an export of Canvas's gradebook (lib/gradebook_exporter.rb in instructure/canvas-lms)."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_cudagrader.batch.results.gradebooks.import_table import Gradebook, MaxPoints
from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.batch.roster.rosters import is_totals, people_in
from pytest_cudagrader.batch.roster.tables import Table, normalised, read_table, with_columns
from pytest_cudagrader.system.errors import UsageError

# The columns that identify a student, in the order that lib/gradebook_importer.rb needs. Canvas
# imports every cell that differs from the live grade, so other assignments' columns are left out.
IDENTITY = (
    *("student", "lastname", "firstname", "id", "sisuserid", "sisloginid", "integrationid"),
    *("rootaccount", "section"),
)
# Points in any locale: with or without a thousands separator, and with up to two decimals.
POINTS = re.compile(
    r"(?P<whole>\d+|\d{1,3}(?P<apart>[,.'\u2019\s])\d{3}(?:(?P=apart)\d{3})*)"
    r"(?:(?!(?P=apart))(?P<separator>[.,])(?P<decimals>\d{1,2}))?"
)
ADVICE = (
    "Import canvas.csv in Canvas's gradebook. It changes only this assignment, and only for the "
    "students who have a score."
)


def _table(path: Path) -> Table:
    needs = "the columns Student, ID and Section; export it from Canvas's gradebook"
    table = read_table(path, with_columns(["student", "lastname"], ["id"], ["section"]), needs)
    # A row of totals that a spreadsheet added must not be mistaken for the points possible.
    return replace(table, rows=[row for row in table.rows if not is_totals(row)])


def people_in_export(path: Path) -> list[Person]:
    return [person for _, person in people_in(_table(path))]


def _column(table: Table, titles: Sequence[str], chosen: str | None) -> int:
    """Finds the assignment's column, by the `chosen` heading or else by one of the titles.

    A heading is a title and then a number in brackets.
    """
    headings = dict(enumerate(table.header))
    found = {k: m[1] for k, h in headings.items() if (m := re.fullmatch(r"(.*?)\s*\(\d+\)\s*", h))}
    if chosen:
        names = {k: (normalised(h), normalised(found.get(k, h))) for k, h in headings.items()}
        matches = [
            k for k in names if normalised(chosen) in names[k] and names[k][0] not in IDENTITY
        ]
    else:
        matches = [k for k in found if normalised(found[k]) in map(normalised, titles)] or [
            k for k in found if re.search(rf"(?i)\b{re.escape(titles[0])}\b", found[k])
        ]
    if len(matches) != 1:
        choices = ", ".join(headings[k] for k in matches or found)
        raise UsageError(
            f"{table.name}: give --column, to say which assignment to fill "
            f"({choices or 'none: create it in Canvas first'})"
        )
    return matches[0]


def _max_points(table: Table, column: int) -> MaxPoints | None:
    """The points possible. Their row is found by its empty ID, since its label is translated."""
    rows = (row for row in table.rows if not row[table.column("id")])
    for row in (row for row in rows if re.match(r"\d", row[column])):
        found = POINTS.fullmatch(row[column])
        if not found or (found["apart"] == "." and not found["separator"]):
            raise table.error_at(row, f"cannot tell how many points {row[column]} is; export again")
        whole = re.sub(r"\D", "", found["whole"])
        return MaxPoints(float(f"{whole}.{found['decimals'] or 0}"), found["separator"] or ".")
    return None


def read_canvas(path: Path, titles: Sequence[str], chosen: str | None) -> Gradebook:
    """Reads an export. `titles` are the assignment's possible names, and `chosen` is `--column`."""
    table = _table(path)
    column = _column(table, titles, chosen)
    written = [*(k for k in map(table.column, IDENTITY) if k is not None), column]
    max_points, people = _max_points(table, column), people_in(table)
    return Gradebook(table, column, written, max_points, people, ADVICE, blank_erases=True)
