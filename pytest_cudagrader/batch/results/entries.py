"""A batch's records of its class and of each result. `formats.py` says how they are stored."""

from dataclasses import dataclass, field, replace

from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.batch.roster.submissions import SubmissionInfo
from pytest_cudagrader.grader.sources.members import CollectionStatus
from pytest_cudagrader.records.grade import Grade


@dataclass(frozen=True)
class Entry:
    """One student of the class.

    If their work was collected, `key` is the cache key of its result. Otherwise `trouble` says why
    it was not. `result_label` is the label under which the work and its result are stored, if that
    is not the student's own, as in a team. `team` has the names by which their team is known.
    """

    person: Person
    key: str = ""
    trouble: CollectionStatus | None = None
    notes: tuple[str, ...] = ()
    submission: SubmissionInfo | None = None
    result_label: str = ""
    team: tuple[str, ...] = ()

    @property
    def stored_as(self) -> str:
        return self.result_label or self.person.label

    @property
    def is_absent(self) -> bool:
        """Whether nothing at all was submitted for this student."""
        return not (self.key or self.submission) and self.trouble in ("missing", "ambiguous")

    def with_note(self, note: str) -> "Entry":
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, note))))


@dataclass(frozen=True)
class Result:
    """The outcome of grading one student's work: a grade, or the grader's failure.

    `key` is a hash of everything that the grade depends on. Unless the result `is_final`, the work
    is graded again.
    """

    key: str
    grade: Grade | None
    failure: str = ""
    is_final: bool = False
    seconds: float = 0


@dataclass
class Index:
    """A batch's record of its assignment and its class, stored as batch.json.

    `published` has each student's status and score when the reports were last written. `columns`
    has the gradebook column that `--column` chose. `remarks` say how the last download was read,
    and `warnings` are from that run. `names` maps every name that a student ever had here to the
    `merge.identity` of each student who had it.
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
