"""The models of batch.json and of each file in results/, format 1.

docs/grading-a-class.md describes them, and the rules of `records.formats` hold here too.
"""

from dataclasses import replace
from typing import Literal, Self

from pydantic import Field

from pytest_cudagrader.batch.results.entries import Entry, Index, Result
from pytest_cudagrader.batch.roster.parts import HandIn
from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.records.formats.evidence import StoredEvidence
from pytest_cudagrader.records.formats.grade_file import GradeFile
from pytest_cudagrader.records.formats.parts import Stored
from pytest_cudagrader.records.grade import Grade

FORMAT = 1
# The prefix of the instructor's notes in `notes`, for a result without `instructor_notes`.
MINGLED_NOTE = "For the instructor"


class StoredPerson(Stored):
    """A `Person` in batch.json."""

    label: str
    name: str
    handles: tuple[str, ...]
    canvas: str
    moodle: str
    team: str = ""
    group: str = ""
    mentions: tuple[str, ...] = ()

    @classmethod
    def of(cls, person: Person) -> Self:
        return cls(
            label=person.label,
            name=person.name,
            handles=person.handles,
            canvas=person.canvas,
            moodle=person.moodle,
            team=person.team,
            group=person.group,
            mentions=person.mentions,
        )

    def record(self) -> Person:
        numbers, teams = (self.canvas, self.moodle), (self.team, self.group)
        return Person(self.label, self.name, self.handles, *numbers, *teams, self.mentions)


class StoredHandIn(Stored):
    """A `HandIn` in batch.json."""

    names: tuple[str, ...]
    system: str
    number: str
    attachment: str

    @classmethod
    def of(cls, own: HandIn) -> Self:
        return cls(names=own.names, system=own.system, number=own.number, attachment=own.attachment)

    def record(self) -> HandIn:
        return HandIn(self.names, self.system, self.number, self.attachment)


class StoredEntry(Stored):
    """An `Entry` in batch.json."""

    person: StoredPerson
    key: str
    trouble: Literal["missing", "refused", "ambiguous", "duplicate"] | None
    notes: tuple[str, ...]
    hand_in: StoredHandIn | None = None
    work: str = ""
    team: tuple[str, ...] = ()

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(
            person=StoredPerson.of(entry.person),
            key=entry.key,
            trouble=entry.trouble,
            notes=entry.notes,
            hand_in=StoredHandIn.of(entry.hand_in) if entry.hand_in else None,
            work=entry.work,
            team=entry.team,
        )

    def record(self) -> Entry:
        hand_in = self.hand_in.record() if self.hand_in else None
        person = self.person.record()
        return Entry(person, self.key, self.trouble, self.notes, hand_in, self.work, self.team)


class IndexFile(Stored):
    """The whole of batch.json: a stored `Index`."""

    format: Literal[1] = 1
    assignment: str
    title: str
    max_score: float
    finished: bool
    isolation: str
    entries: list[StoredEntry]
    ignored: list[str]
    published: dict[str, tuple[str, float | None]]
    columns: dict[str, str]
    remarks: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    names: dict[str, list[str]] = Field(default_factory=dict)

    @classmethod
    def of(cls, index: Index) -> Self:
        return cls(
            assignment=index.assignment,
            title=index.title,
            max_score=index.max_score,
            finished=index.finished,
            isolation=index.isolation,
            ignored=index.ignored,
            published=index.published,
            columns=index.columns,
            remarks=index.remarks,
            warnings=index.warnings,
            names=index.names,
            entries=list(map(StoredEntry.of, index.entries)),
        )

    def record(self) -> Index:
        return Index(
            assignment=self.assignment,
            title=self.title,
            max_score=self.max_score,
            finished=self.finished,
            isolation=self.isolation,
            ignored=self.ignored,
            published=self.published,
            columns=self.columns,
            remarks=self.remarks,
            warnings=self.warnings,
            names=self.names,
            entries=[entry.record() for entry in self.entries],
        )


class StoredGrade(GradeFile):
    """The grade file, and what else the class's reports need."""

    instructor_notes: tuple[str, ...] = ()
    output: dict[str, str] = Field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    timed_out: bool = False
    evidence: StoredEvidence | None = None

    @classmethod
    def of(cls, grade: Grade) -> Self:
        return cls(
            **dict(GradeFile.of(grade)),
            instructor_notes=grade.instructor_notes,
            output=grade.output,
            hidden=grade.hidden,
            timed_out=grade.timed_out,
            evidence=StoredEvidence.of(grade.evidence) if grade.evidence else None,
        )

    def record(self) -> Grade:
        mingled = tuple(note for note in self.notes if note.startswith(MINGLED_NOTE))
        return replace(
            super().record(),
            notes=tuple(note for note in self.notes if note not in mingled),
            instructor_notes=self.instructor_notes + mingled,
            output=self.output,
            hidden=self.hidden,
            timed_out=self.timed_out,
            evidence=self.evidence.record() if self.evidence else None,
        )


class ResultFile(Stored):
    """One student's file in results/: a stored `Result`."""

    format: Literal[1] = 1
    student: str
    key: str
    grade: StoredGrade | None
    failure: str
    settled: bool
    seconds: float

    @classmethod
    def of(cls, label: str, result: Result) -> Self:
        return cls(
            student=label,
            key=result.key,
            grade=StoredGrade.of(result.grade) if result.grade else None,
            failure=result.failure,
            settled=result.settled,
            seconds=result.seconds,
        )

    def record(self) -> Result:
        grade = self.grade.record() if self.grade else None
        return Result(self.key, grade, self.failure, self.settled, self.seconds)
