"""The grade file, format 1. docs/marks.md describes its keys."""

from typing import Literal, Self

from pytest_cudagrader.records.formats.parts import Stored, StoredFinding, StoredTiming
from pytest_cudagrader.records.grade import Check, Grade


class StoredCheck(Stored):
    id: str
    status: Literal["passed", "failed", "blocked", "error", "review"]
    points: float
    max_points: float
    message: str
    measured: int | None = None
    follows: str = ""

    @classmethod
    def of(cls, check: Check) -> Self:
        return cls(
            id=check.id,
            status=check.status,
            points=check.points,
            max_points=check.max_points,
            message=check.message,
            measured=check.measured,
            follows=check.follows,
        )

    def record(self) -> Check:
        return Check(
            self.id,
            self.status,
            self.points,
            self.max_points,
            self.message,
            self.measured,
            follows=self.follows,
        )


class GradeFile(Stored):
    format: Literal[1] = 1
    assignment: str
    backend: str
    device: str
    score: float | None
    max_score: float
    points_earned: float
    points_ungraded: float
    checks: tuple[StoredCheck, ...]
    findings: tuple[StoredFinding, ...]
    versions: dict[str, str]
    submission_hash: str = ""
    rubric_hash: str = ""
    seed_id: str | None = None
    notes: tuple[str, ...]
    estimate: bool
    not_checked: tuple[str, ...]
    timings: tuple[StoredTiming, ...]

    @classmethod
    def of(cls, grade: Grade) -> Self:
        return cls(
            assignment=grade.assignment,
            backend=grade.backend,
            device=grade.device,
            score=grade.score,
            max_score=grade.max_score,
            points_earned=grade.points_earned,
            points_ungraded=grade.points_ungraded,
            checks=tuple(map(StoredCheck.of, grade.checks)),
            findings=tuple(map(StoredFinding.of, grade.findings)),
            versions=grade.versions,
            submission_hash=grade.submission_hash,
            rubric_hash=grade.rubric_hash,
            seed_id=grade.seed_id,
            notes=grade.notes,
            estimate=grade.is_estimate,
            not_checked=grade.not_checked,
            timings=tuple(map(StoredTiming.of, grade.timings)),
        )

    def record(self) -> Grade:
        return Grade(
            assignment=self.assignment,
            backend=self.backend,
            device=self.device,
            checks=tuple(check.record() for check in self.checks),
            findings=tuple(finding.record() for finding in self.findings),
            versions=self.versions,
            submission_hash=self.submission_hash,
            rubric_hash=self.rubric_hash,
            seed_id=self.seed_id,
            notes=self.notes,
            is_estimate=self.estimate,
            not_checked=self.not_checked,
            timings=tuple(timing.record() for timing in self.timings),
        )
