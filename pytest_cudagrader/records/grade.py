"""A submission's grade, and its checks. `formats/grade_file.py` says how it is stored."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_cudagrader.records.evidence import Evidence
from pytest_cudagrader.records.findings import WordedFinding
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.records.speed import Speed

Status = Literal["passed", "failed", "blocked", "error"]


@dataclass(frozen=True)
class Remark:
    """A line of a check's message, with the line of source that it is about."""

    where: Location
    text: str


@dataclass(frozen=True)
class Check:
    """The result of one check of the rubric.

    `blocked` means that another check's failure left nothing to measure; `error`, that we failed.
    """

    id: str
    status: Status
    points: float
    max_points: float
    message: str
    # The total that a budget was held against.
    measured: int | None = None
    remarks: tuple[Remark, ...] = ()
    # The message says nothing that the grade's findings do not.
    repeats_findings: bool = False
    # The id of the check whose failure this one's follows from.
    follows: str = ""

    @property
    def family(self) -> str:
        """The id without its case: all of a task's cases count as one check, `correctness`."""
        return self.id.partition("[")[0]


@dataclass(frozen=True)
class Grade:
    """All that came of grading one submission.

    `files` names its sources, and `output` has what it printed, by check. `hidden` has the ids of
    the hidden cases. `timed_out` says that a limit in seconds was reached.
    """

    assignment: str
    backend: str
    device: str
    checks: tuple[Check, ...]
    findings: tuple[WordedFinding, ...]
    versions: dict[str, str]
    notes: tuple[str, ...] = ()
    # For the class page and grades.csv. No report that a student gets has them.
    instructor_notes: tuple[str, ...] = ()
    is_estimate: bool = False
    not_checked: tuple[str, ...] = ()
    timings: tuple[Speed, ...] = ()
    submission_hash: str = ""
    rubric_hash: str = ""
    seed_id: str | None = None
    files: tuple[str, ...] = ()
    output: dict[str, str] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    timed_out: bool = False
    # Only one case was run, to show all that it prints.
    is_one_case: bool = False
    evidence: Evidence | None = None

    @property
    def max_score(self) -> float:
        return round(sum(check.max_points for check in self.checks), 2)

    @property
    def points_earned(self) -> float:
        return round(sum(check.points for check in self.checks), 2)

    @property
    def points_ungraded(self) -> float:
        return round(sum(check.max_points for check in self.checks if check.status == "error"), 2)

    @property
    def score(self) -> float | None:
        """The points earned, or None if we failed to grade some part.

        An incomplete mark must not pass for a low one.
        """
        return None if any(c.status == "error" for c in self.checks) else self.points_earned
