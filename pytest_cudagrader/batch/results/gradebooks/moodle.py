"""Reads a Moodle grading worksheet, in any language.

Its columns are laid out in mod/assign/gradingtable.php of moodle/moodle, and its import is
`process_import_grades` in mod/assign/feedback/offline/locallib.php.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from pytest_cudagrader.batch.results.gradebooks.import_table import Gradebook, MaxPoints
from pytest_cudagrader.batch.roster import rosters, tables
from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.text import first_few

# Moodle writes up to five decimals, and no thousands separator.
POINTS = re.compile(r"\d+([.,]\d{1,5})?")
ADVICE = (
    "Upload moodle.csv as the assignment's grading worksheet. Moodle silently skips each row whose "
    "grade has changed since the worksheet was downloaded, and so every changed mark in a second "
    'import. Before importing again, give a new worksheet with --moodle, or tick "Allow updating '
    'records that have been modified more recently in Moodle than in the spreadsheet".'
)


def _table(path: Path) -> tables.Table:
    needs = (
        "Identifier and Grade, or in another language Moodle's own columns in their order; "
        "download the assignment's grading worksheet from Moodle"
    )
    is_english = tables.with_columns(["identifier"], ["grade"])
    table = tables.read_table(
        path, lambda *rows: is_english(*rows) or rosters.is_worksheet_header(*rows), needs
    )
    if not table.rows:
        raise UsageError(f"{path} lists nobody")
    if rosters.participant_column(table) is None:
        identifier = table.column("identifier") or 0
        for row in (r for r in table.rows if not rosters.PARTICIPANT.fullmatch(r[identifier])):
            raise table.error_at(row, "is no participant's row; remove it")
        raise tables.NoHeader(path, needs)
    return table


def _constant_value(table: tables.Table, column: int) -> str:
    """The text that every row has in a column, or "" if they differ."""
    values = {row[column] for row in table.rows}
    return values.pop() if len(values) == 1 else ""


def _grade_by_shape(table: tables.Table) -> int:
    """Finds the grade's column by its contents, for a worksheet with translated headings.

    It holds numbers or nothing. The next column is the maximum, which is the same in every row, and
    the one after that holds a word.
    """

    def fits(k: int) -> bool:
        grades = all(not row[k] or POINTS.fullmatch(row[k]) for row in table.rows)
        words = all(row[k + 2] and not POINTS.fullmatch(row[k + 2]) for row in table.rows)
        return bool(grades and POINTS.fullmatch(_constant_value(table, k + 1)) and words)

    found = list(filter(fits, range(2, len(table.header) - 2)))
    found = [k for k in found if not _constant_value(table, k + 1).isdigit()] or found
    if len(found) != 1:
        raise UsageError(
            f"{table.name}: cannot tell which column is the grade, which comes before one with "
            "the maximum; set the grade type to Point, or download the worksheet in English"
        )
    return found[0]


def _is_on_a_scale(table: tables.Table) -> bool:
    """Whether a column lists a scale's values, a line each, where the maximum would be."""
    listing = (k for k in range(len(table.header) - 3) if "\n" in _constant_value(table, k))
    return table.column("scale") is not None or any(listing)


def read_moodle(path: Path, authors: Sequence[Person] = ()) -> Gradebook:
    """Reads a worksheet. The names of the `authors` identify a translated column of groups."""
    table = _table(path)
    is_english = table.column("identifier") is not None and table.column("grade") is not None
    column, maximum = table.column("grade"), table.column("maximumgrade")
    if maximum is None and _is_on_a_scale(table):
        raise UsageError(f"{path} is graded on a scale; set the assignment's grade type to Point")
    if column is None or not is_english:
        column = _grade_by_shape(table)
        maximum = column + 1
    max_points = None
    if maximum is not None:
        if not POINTS.fullmatch(text := _constant_value(table, maximum)):
            heading = table.header[maximum]
            values = first_few(list(dict.fromkeys(repr(row[maximum]) for row in table.rows)))
            raise UsageError(
                f"{path}: {heading} must be the same number in every row, not {values}"
            )
        max_points = MaxPoints(float(text.replace(",", ".")), "," if "," in text else ".")
    # Leave out each later column that would need escaping, since Moodle would store the added
    # apostrophe in a feedback comment. Moodle does not change a column that is absent.
    written = [
        k
        for k in range(len(table.header))
        if k <= column
        or all(tables.escape_formula(row.cells[k]) == row.cells[k] for row in table.rows)
    ]
    can_change = table.column("gradecanbechanged")
    locked = {row.line for row in table.rows if row[can_change].casefold() == "no"}
    people = rosters.people_in(table, authors)
    return Gradebook(table, column, written, max_points, people, ADVICE, bool(max_points), locked)
