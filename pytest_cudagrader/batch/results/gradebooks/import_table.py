"""Matches marks to the rows of an export, and writes the table to import."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_cudagrader.batch.results.marks import Mark
from pytest_cudagrader.batch.roster.people import Person, PersonMatcher, shares_a_name
from pytest_cudagrader.batch.roster.tables import Row, Table, as_csv
from pytest_cudagrader.system.text import number

# The cell of an excused student, in Canvas's lib/gradebook_exporter.rb.
EXCUSED = "EX"


@dataclass(frozen=True)
class MaxPoints:
    """What the assignment is worth in the gradebook, and the decimal separator used there."""

    points: float
    separator: str = "."


@dataclass(frozen=True)
class Gradebook:
    """An export, with the `column` for the marks, and the columns that are `written` for import.

    `advice` tells the instructor how to import. If `is_capped`, the LMS skips a mark above the
    maximum. It also skips the rows whose line numbers are in `locked`. If `blank_erases`, importing
    an empty cell deletes a mark, so only the rows of students with a score are written.
    """

    table: Table
    column: int
    written: Sequence[int]
    max_points: MaxPoints | None
    people: list[tuple[Row, Person]]
    advice: str
    is_capped: bool = False
    locked: set[int] = field(default_factory=set)
    blank_erases: bool = False

    def marks_by_row(self, marks: Sequence[Mark]) -> tuple[dict[int, Mark], list[str]]:
        """The mark for each index into `people`, and warnings about marks that have no one row."""
        matcher, problems = PersonMatcher([person for _, person in self.people]), []
        by_row: dict[int, list[Mark]] = defaultdict(list)
        for mark in (mark for mark in marks if mark.score is not None):
            if len(found := matcher.find(mark.person)) == 1:
                by_row[found[0]].append(mark)
            else:
                rows = "several rows" if found else "no row"
                problems.append(f"{mark.person.label} matches {rows}")
        for same in (same for same in by_row.values() if len(same) > 1):
            problems.append(f"{' and '.join(m.person.label for m in same)} match the same row")
        return {k: same[0] for k, same in by_row.items() if len(same) == 1}, problems

    def filled(self, marks: Sequence[Mark]) -> tuple[str, list[str]]:
        """The CSV text to import, and warnings about it.

        An excused student's cell stays as it is, and so does any other that gets no score.
        """
        matched, problems = self.marks_by_row(marks)
        if self.max_points is None:
            problems.append("the export gives no maximum, so the marks are not scaled")
        elif not self.max_points.points:
            problems.append(
                "the assignment is worth 0 points there, so the marks are not scaled, and would "
                "not count as you expect; give it its points, and export again"
            )
        rows = {row.line: list(row.cells) for row in self.table.rows}
        for k, mark in matched.items():
            row, person = self.people[k]
            if row[self.column].upper() != EXCUSED:
                rows[row.line][self.column] = self._cell(mark, problems)
            if row.line in self.locked:
                problems.append(f"the grade of {mark.person.label} is locked, and will be skipped")
            if mark.person.moodle and not shares_a_name(person, mark.person.name):
                problems.append(f"{mark.person.label} went by number to the row of {person.name}")
        left_out = [pair for k, pair in enumerate(self.people) if k not in matched]
        if self.blank_erases and left_out:
            for row, _ in left_out:
                del rows[row.line]
            names = "; ".join(person.name or person.label for _, person in left_out)
            problems.append(
                f"these have no score and are left out, so their marks stay as they are: {names}"
            )
        table = [self.table.header, *rows.values()]
        return as_csv([cells[k] for k in self.written] for cells in table), problems

    def _cell(self, mark: Mark, problems: list[str]) -> str:
        """The mark out of the export's maximum, with the export's decimal separator."""
        max_points = self.max_points or MaxPoints(0)
        maximum = max_points.points or mark.max_score
        points = round((mark.score or 0) * maximum / (mark.max_score or 1), 2)
        if self.is_capped and points > maximum:
            problems.append(
                f"the {number(points)} of {mark.person.label} is cut to {number(maximum)}, since a "
                "grade above the maximum would be skipped"
            )
            points = maximum
        return number(points).replace(".", max_points.separator)
