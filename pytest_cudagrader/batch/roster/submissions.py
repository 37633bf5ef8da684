"""The files that a download holds for one student or team."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.grader.sources.members import (
    Member,
    NotCollected,
    commit_members,
    folder_members,
)
from pytest_cudagrader.grader.sources.submission_files import Work, locate
from pytest_cudagrader.grader.sources.wanted import Wanted


@dataclass
class Item:
    """A file or folder at the top of a download.

    A `folder` on disk is listed only when it is needed. A folder in a zip file has `members`.
    """

    name: str
    file: Member | None = None
    folder: Path | None = None
    members: list[Member] = field(default_factory=list)


@dataclass(frozen=True)
class SubmissionInfo:
    """How a download identifies one submission.

    `names` may be a student's or a team's, and the first is the label. The feedback zips need the
    rest: the LMS (`system`), the author's `number` in it, and Canvas's `attachment` id.
    """

    names: tuple[str, ...]
    system: str = ""
    number: str = ""
    attachment: str = ""


@dataclass
class Submission:
    """The files that a download holds under one name.

    `origin` is its name in the download. `submitters` are a team's members, where the download
    lists them. `earlier` has the attempts before this one, latest first.
    """

    person: Person
    origin: str
    members: list[Member] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    attachment: str = ""
    submitters: tuple[Person, ...] = ()
    earlier: list["Submission"] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.person = replace(self.person, label=unicodedata.normalize("NFC", self.person.label))

    @property
    def info(self) -> SubmissionInfo:
        person = self.person
        names = tuple(dict.fromkeys(filter(None, (person.label, person.name, *person.handles))))
        if person.canvas:
            return SubmissionInfo(names, "canvas", person.canvas, self.attachment)
        return SubmissionInfo(names, "moodle" if person.moodle else "", person.moodle)

    def add_item(self, item: Item, name: str = "") -> None:
        """Adds a folder's contents, or a file under `name` if that is given."""
        if item.file:
            self.members.append(replace(item.file, path=name or item.name))
        if item.folder:
            self.folders.append(item.folder)
        self.members += item.members

    def _listed(self, commit: str | None) -> Iterator[Member]:
        if commit is not None:
            if not self.folders:
                raise NotCollected("refused", "a commit is listed, but this is no git clone")
            yield from commit_members(self.folders[0], commit)
            return
        yield from self.members
        for folder in self.folders:
            yield from folder_members(folder)

    def work(self, wanted: Wanted, commit: str | None) -> Work:
        """Finds the assignment's files in this submission, as of `commit` if one is given."""
        try:
            found = locate(self._listed(commit), wanted)
        except NotCollected as trouble:
            if trouble.status != "missing" or not self.earlier:
                raise
            note = f"{self.origin} has no {wanted}, so {self.earlier[0].origin} was graded"
            before = replace(self.earlier[0], earlier=self.earlier[1:], notes=[note])
            return before.work(wanted, commit)
        return Work(found.files, self.notes + found.notes)
