"""Statistics of the whole class, accumulated one grade at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from textwrap import shorten

from pytest_cudagrader.batch.results.marks import PENDING, Mark
from pytest_cudagrader.records.grade import Grade

BANDS = 10


@dataclass
class CheckTally:
    """One check's points and statuses, summed over the class."""

    max_points: float
    points: float = 0
    statuses: Counter[str] = field(default_factory=Counter)

    @property
    def graded(self) -> int:
        return self.statuses.total() - sum(self.statuses[status] for status in PENDING)


@dataclass
class Overview:
    """How the class did on each check, and which kinds of finding came up.

    For each kind, `findings` counts students, and `examples` has the first one's label and message.
    """

    checks: dict[str, CheckTally] = field(default_factory=dict)
    findings: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)

    def add(self, label: str, grade: Grade) -> None:
        for check in grade.checks:
            tally = self.checks.setdefault(check.id, CheckTally(check.max_points))
            tally.points += 0 if check.status in PENDING else check.points
            tally.statuses[check.status] += 1
        self.findings.update({finding.kind: 1 for finding in grade.findings})
        for finding in grade.findings:
            self.examples.setdefault(finding.kind, (label, shorten(str(finding), 240)))


def distribution(marks: Sequence[Mark]) -> list[int]:
    """How many scores lie in each tenth of the range. The last includes full marks."""
    shares = (m.score / (m.max_score or 1) for m in marks if m.score is not None)
    bands = Counter(min(int(share * BANDS + 1e-9), BANDS - 1) for share in shares)
    return [bands[band] for band in range(BANDS)]
