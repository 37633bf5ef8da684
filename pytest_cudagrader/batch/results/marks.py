"""Each student's final mark: the grader's, with the instructor's adjustments."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_cudagrader.batch.results.adjustments import Adjustment
from pytest_cudagrader.batch.results.entries import Entry, Index, Result
from pytest_cudagrader.batch.results.student_lookup import AddressBook
from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.records.grade import Check, Grade
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.text import cut, number

# The statuses that wait for the instructor, in the order in which they are listed before all others.
# Either may hide a zero that a student is dodging.
URGENT = ("review", "error")
OTHER_WORK = "an earlier acceptance was for other work, so it does not count"


@dataclass(frozen=True)
class Mark:
    """One student's final mark, with its status, notes and adjustments.

    `score` is None unless the status is "graded". `own_score` is the grader's, unadjusted. If the
    grader failed on some checks, `so_far` has the points of the others.
    """

    person: Person
    status: str
    score: float | None
    max_score: float
    own_score: float | None
    notes: tuple[str, ...]
    adjustments: tuple[Adjustment, ...]
    so_far: float | None = None
    team: str = ""

    @property
    def remarks(self) -> str:
        return cut("; ".join(self.notes), 600)

    @property
    def rank(self) -> int:
        return URGENT.index(self.status) if self.status in URGENT else len(URGENT)


def _too_much(override: Adjustment, most: float) -> UsageError:
    what = f"{override.check or 'the score'} for {override.student}"
    return UsageError(f"the override of {what} is more than its {number(most)} points")


def _overridden(check: Check, adjustment: Adjustment) -> Check:
    if adjustment.points > check.max_points:
        raise _too_much(adjustment, check.max_points)
    message = f"Set by the instructor: {adjustment.reason}\nThe grader said: {check.message}"
    passed = adjustment.points == check.max_points
    return replace(
        check, status="passed" if passed else "failed", points=adjustment.points, message=message
    )


def _with_overrides(grade: Grade, adjustments: Iterable[Adjustment]) -> Grade:
    overrides = {a.check.casefold(): a for a in adjustments if a.kind == "override" and a.check}
    checks = tuple(
        _overridden(check, override)
        if (override := overrides.pop(check.id.casefold(), None))
        else check
        for check in grade.checks
    )
    for stray in overrides.values():
        raise UsageError(f"the override for {stray.student} names {stray.check}, which is no check")
    return replace(grade, checks=checks)


def _notes_on(entry: Entry, result: Result | None, grade: Grade | None) -> list[str]:
    """What the instructor should know of the grading: our doubts, and our first failure."""
    if grade:
        if grade.needs_review and not grade.has_error:
            earned = f"{number(grade.points_earned)} of {number(grade.max_score)} points"
            doubt = f"the grader cannot tell whether the GPU computed it, and would give {earned}"
            return [doubt, *grade.instructor_notes]
        causes = [check.message for check in grade.checks if check.status == "error"]
        if not causes:
            return list(grade.instructor_notes)
        earned, open_ = number(grade.points_earned), number(grade.points_ungraded)
        so_far = f"{earned} of {number(grade.max_score)} points so far, and {open_} not graded"
        return [f"{so_far}: {causes[0]}", *grade.instructor_notes]
    if entry.key:
        return [f"the grader failed: {result.failure if result else 'its result is lost'}"]
    return []


class Marker:
    """Applies the instructor's adjustments to the grader's results.

    If several adjust one thing, the last counts, but a student's own goes before their team's.
    `unused` lists the adjustments that fit nobody.
    """

    def __init__(self, index: Index, adjustments: Sequence[Adjustment]) -> None:
        self._own: dict[str, dict[tuple[str, str], Adjustment]] = {}
        self.addresses = AddressBook(index)
        addressed = [(*self.addresses.find(a.student), a) for a in adjustments]
        self.unused = [adjustment for entries, _, adjustment in addressed if not entries]
        for entries, _, adjustment in sorted(addressed, key=lambda found: not found[1]):
            for entry in entries:
                own = self._own.setdefault(entry.person.label, {})
                own[adjustment.subject] = adjustment
        self._parts: dict[str, float] = {}
        for key, mark in (item for own in self._own.values() for item in own.items()):
            if (
                mark.out_of is not None
                and self._parts.setdefault(key[1], mark.out_of) != mark.out_of
            ):
                raise UsageError(f"the manual mark {mark.check} has more than one out_of")
        for own in self._own.values():
            if (whole := own.get(("override", ""))) and whole.points > index.max_score:
                raise _too_much(whole, index.max_score)
        self.max_score = round(index.max_score + sum(self._parts.values()), 2)

    def shared_mark(
        self, team: Sequence[Entry], result: Result | None
    ) -> tuple[Mark, Grade | None]:
        """A team's mark and grade, without what was adjusted for only some of its members."""
        first, *others = (self._own.get(entry.person.label, {}) for entry in team)
        shared = {key: a for key, a in first.items() if all(o.get(key) == a for o in others)}
        return self._mark(replace(team[0], person=Person(team[0].team[0])), result, shared)

    def mark(self, entry: Entry, result: Result | None) -> tuple[Mark, Grade | None]:
        """A student's final mark, and their grade with any acceptance and overrides applied."""
        return self._mark(entry, result, self._own.get(entry.person.label, {}))

    def _mark(
        self, entry: Entry, result: Result | None, own: dict[tuple[str, str], Adjustment]
    ) -> tuple[Mark, Grade | None]:
        given = result.grade if result else None
        acceptance = given and given.needs_review and own.get(("accept", given.submission_hash))
        used = tuple(a for a in own.values() if a.kind != "accept" or a is acceptance)
        grade = given and _with_overrides(given.accepted() if acceptance else given, used)
        notes = [*_notes_on(entry, result, grade), *entry.notes]
        score = grade.score if grade else None
        if whole := own.get(("override", "")):
            score = whole.points
        status: str = "graded"
        if score is None and grade and not grade.has_error:
            status = "review"
            if len(used) < len(own):
                notes.insert(1, OTHER_WORK)
        elif score is None:
            status = entry.trouble or "error"
        elif lacking := [part for part in self._parts if ("manual", part) not in own]:
            status, score = "unmarked", None
            notes.append(f"needs a manual mark for {', '.join(lacking)}")
        else:
            manual = sum(a.points for a in own.values() if a.kind == "manual")
            score = max(round(score + manual, 2), 0)
        mark = Mark(
            entry.person,
            status,
            score,
            self.max_score,
            own_score=given.score if given else None,
            notes=tuple(notes),
            adjustments=used,
            so_far=grade.points_earned if grade and status == "error" else None,
            team=entry.team[0] if entry.team else "",
        )
        return mark, grade
