"""The instructor's changes to marks. They are kept in adjustments.csv, so a regrade keeps them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from pytest_cudagrader.batch.roster import tables
from pytest_cudagrader.system import files
from pytest_cudagrader.system.text import number

Kind = Literal["override", "manual", "accept"]
KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}
COLUMNS = ("student", "kind", "check", "points", "out_of", "reason", "submission_hash")
REQUIRED = ("student", "kind", "points", "reason")


@dataclass(frozen=True)
class Adjustment:
    """One change that an instructor makes to a student's mark.

    An override replaces the points of `check`, or the grader's whole score if `check` is empty. A
    manual mark is added to the score; with `out_of`, it is a part of the assignment for which every
    student needs a mark. An acceptance ends the review of the submission that has this
    `submission_hash`, and of no other.
    """

    student: str
    kind: Kind
    check: str
    points: float
    out_of: float | None
    reason: str
    submission_hash: str = ""

    @property
    def subject(self) -> tuple[str, str]:
        """What is adjusted. Of one student's adjustments with the same subject, the last counts."""
        return self.kind, (self.submission_hash if self.kind == "accept" else self.check).casefold()

    def __str__(self) -> str:
        if self.kind == "accept":
            return f"accepted after review ({self.reason})"
        if self.kind == "override":
            return f"{self.check or 'score'} set to {number(self.points)} ({self.reason})"
        out_of = "" if self.out_of is None else f" / {number(self.out_of)}"
        sign = "+" if self.out_of is None and self.points >= 0 else ""
        return f"{self.check} {sign}{number(self.points)}{out_of} ({self.reason})"

    @property
    def problem(self) -> str:
        """Why the adjustment is invalid, or "" if it is valid."""
        if not self.student or not self.reason.strip():
            return "it needs a student and a reason"
        if not abs(self.points) <= 1e6 or not 0 <= (self.out_of or 0) <= 1e6:
            return "the points are out of range"
        if self.kind == "accept" and (self.check or self.points or self.out_of is not None):
            return "an acceptance has no check and no points; add an override to change them"
        if self.kind == "manual" and not self.check:
            return "a manual mark needs a name"
        if self.kind == "override" and self.out_of is not None:
            return "only a manual mark has out_of"
        if (self.kind == "override" or self.out_of is not None) and self.points < 0:
            return "only a manual mark without out_of can be negative"
        if self.out_of is not None and self.points > self.out_of:
            return f"{number(self.points)} is more than {number(self.out_of)}"
        return ""


def _table(path: Path) -> tables.Table:
    is_header = tables.with_columns(*([name] for name in REQUIRED))
    return tables.read_table(path, is_header, f"the columns {', '.join(REQUIRED)}")


def read_adjustments(path: Path) -> list[Adjustment]:
    if not path.exists():
        return []
    table, found = _table(path), []
    student, kind, check, points, out_of, reason, submission_hash = (
        table.column(tables.normalised(c)) for c in COLUMNS
    )
    for row in table.rows:
        if row[kind].lower() not in KINDS:
            raise table.error_at(row, f"kind must be override, manual or accept, not {row[kind]!r}")
        is_acceptance = row[kind].lower() == "accept"
        if is_acceptance and not row[submission_hash]:
            raise table.error_at(row, "an acceptance needs the submission_hash from grades.csv")
        adjustment = Adjustment(
            row[student],
            KINDS[row[kind].lower()],
            row[check],
            0 if is_acceptance and not row[points] else table.number(row, points),
            table.number(row, out_of) if row[out_of] else None,
            row[reason],
            row[submission_hash],
        )
        if adjustment.problem:
            raise table.error_at(row, adjustment.problem)
        found.append(adjustment)
    return found


def add_adjustment(path: Path, new: Adjustment) -> None:
    """Appends an adjustment to the table, keeping the instructor's own rows and columns."""
    titles, header, rows = [], list(COLUMNS), []
    if path.exists():
        table = _table(path)
        # Excel's `sep=;` line would be untrue of the table that we write.
        titles = [row.cells for row in table.titles if not row[0].startswith("sep=")]
        absent = [name for name in COLUMNS if table.column(tables.normalised(name)) is None]
        header, rows = table.header + absent, [row.cells + [""] * len(absent) for row in table.rows]
    out_of = "" if new.out_of is None else number(new.out_of)
    points = "" if new.kind == "accept" else number(new.points)
    values = new.student, new.kind, new.check, points, out_of, new.reason, new.submission_hash
    by_name = dict(zip(map(tables.normalised, COLUMNS), values, strict=True))
    rows.append([by_name.get(tables.normalised(heading), "") for heading in header])
    files.write_text(path, tables.as_csv([*titles, header, *rows]))
