"""What a batch knows of its class, and of each student's result."""

from dataclasses import dataclass, field, replace

from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.batch.roster.submissions import SubmissionInfo
from pytest_cudagrader.grader.sources.members import Trouble
from pytest_cudagrader.records.grade import Grade


@dataclass(frozen=True)
class Entry:
    """One student of the class.

    `key` is set if their work was collected. Otherwise `trouble` says why not. Work that a team
    shares is stored once, under the label `result_label`, and `team` has the names of the whole team.
    """

    person: Person
    key: str = ""
    trouble: Trouble | None = None
    notes: tuple[str, ...] = ()
    submission_info: SubmissionInfo | None = None
    result_label: str = ""
    team: tuple[str, ...] = ()

    @property
    def stored_as(self) -> str:
        return self.result_label or self.person.label

    @property
    def is_absent(self) -> bool:
        """Whether nothing at all was handed in for this student."""
        return not (self.key or self.submission_info) and self.trouble in ("missing", "ambiguous")

    def with_note(self, note: str) -> "Entry":
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, note))))


@dataclass(frozen=True)
class Result:
    """The outcome of grading one student's work: a grade, or the grader's failure.

    `key` stands for all that the grade depends on. A result that is not `is_final` is retried.
    """

    key: str
    grade: Grade | None
    failure: str = ""
    is_final: bool = False
    seconds: float = 0


@dataclass
class Index:
    """A batch's record of its assignment and its class, stored as batch.json.

    `published` has each student's status and score when the reports were last written.
    `remarks` say how the last source was read, and `warnings` what its run put at risk. `names`
    has every name that a student ever had here, with the identities of those who had it.
    """

    assignment: str
    title: str
    max_score: float
    finished: bool = False
    isolation: str = ""
    entries: list[Entry] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    published: dict[str, tuple[str, float | None]] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    names: dict[str, list[str]] = field(default_factory=dict)
