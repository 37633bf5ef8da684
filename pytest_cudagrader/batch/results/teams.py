"""Gives each member of a team the team's work."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_cudagrader.batch.results.entries import Entry
from pytest_cudagrader.batch.roster.people import Person, PersonMatcher, team_key
from pytest_cudagrader.batch.roster.students import NEW, NOT_ON_ROSTER

UNLISTED = NOT_ON_ROSTER, NEW


def _with_work(member: Entry, work: Entry, team: tuple[str, ...]) -> Entry:
    """A member's entry with the team's work, or a duplicate if they also submitted other work."""
    if member.key and not work.key:
        return member
    if member.key not in ("", work.key) or member.trouble == "duplicate":
        note = f"has the work of {team[0]}, and other work that differs; remove one"
        return Entry(member.person, "", "duplicate", (note,), member.submission)
    notes = [note for note in work.notes if note not in UNLISTED]
    notes += [note for note in member.notes if note in UNLISTED]
    return replace(
        work, person=member.person, notes=tuple(notes), result_label=work.stored_as, team=team
    )


class _TeamSharing:
    """The entries by label, which its methods update to give members their team's work."""

    def __init__(self, entries: Sequence[Entry], listed: Sequence[Person]) -> None:
        self.entries = {entry.person.label: entry for entry in entries}
        self._matcher = PersonMatcher([entry.person for entry in entries])
        self._teams: dict[str, dict[str, Person]] = defaultdict(dict)
        for person in (*self._matcher.people, *(self._known(p) for p in listed if p.teams)):
            for team in person.teams:
                self._teams[team][person.label] = person

    def _known(self, person: Person) -> Person:
        """The person under the label that the class already has for them, if it has one."""
        found = self._matcher.find(person)
        return self._matcher.people[found[0]].merged_with(person) if len(found) == 1 else person

    def _named_after(self, entry: Entry) -> tuple[str, list[Person]]:
        """The team under whose name an entry's work was submitted, and its members."""
        submission, person = entry.submission, entry.person
        names = submission.names if submission else (person.name,) if entry.key else ()
        is_unlisted = any(note in UNLISTED for note in entry.notes)
        is_unmatched = is_unlisted or bool(person.moodle and not person.teams)
        for name in filter(None, names):
            members = self._teams.get(key := team_key(name), {})
            # Work that was matched to a student stays theirs, unless it is named after their own
            # team. Even then, a bare number is taken to be their student ID.
            is_rostered = not is_unmatched and not members.keys().isdisjoint(self.entries)
            if members and not (is_rostered and (person.label not in members or name.isdigit())):
                first = next(iter(members.values()))
                team = first.team if team_key(first.team) == key else first.group
                return team, list(members.values())
        return "", []

    def share_named(self, entry: Entry, submitters: Sequence[Person]) -> None:
        """Shares work that lists its submitters, or is named after a team."""
        label = entry.submission.names[0] if entry.submission else entry.person.label
        name, members = (label, [*map(self._known, submitters)])
        if not submitters:
            name, members = self._named_after(entry)
        if not members:
            return
        del self.entries[entry.person.label]
        unlisted = tuple(note for note in entry.notes if note in UNLISTED and submitters)
        for person in members:
            member = self.entries.get(person.label) or Entry(person, "", "missing", unlisted)
            team = tuple(dict.fromkeys((name, label)))
            self.entries[person.label] = _with_work(replace(member, person=person), entry, team)

    def share_members(self) -> None:
        """Shares one member's submission with their team, unless another member's differs."""
        teams = defaultdict(list)
        for entry in self.entries.values():
            if entry.person.team:
                teams[team_key(entry.person.team)].append(entry)
        for members in teams.values():
            holders = [entry for entry in members if entry.key]
            if len(members) == 1 or not holders or any(entry.team for entry in members):
                continue
            work, name = holders[0], holders[0].person.team
            names = " and ".join(entry.person.label for entry in holders)
            note = f"{names} handed in different work for {name}"
            for member in members:
                if all(holder.key == work.key for holder in holders):
                    new = replace(_with_work(member, work, (name,)), submission=member.submission)
                elif member.is_absent:
                    new = Entry(member.person, "", "ambiguous", (f"{note}; remove one",))
                else:
                    new = member.with_note(f"{note}; each has the mark for their own")
                self.entries[member.person.label] = new


def share_team_work(
    entries: Sequence[Entry],
    listed: Sequence[Person] = (),
    submitters: Mapping[str, Sequence[Person]] = {},
) -> list[Entry]:
    """An entry for each student, in which every member of a team has the team's work.

    Teams come from the people in the entries, from `listed` people such as those in a worksheet,
    and from the `submitters` that a download gives for a label.
    """
    sharing = _TeamSharing(entries, listed)
    for entry in entries:
        if not sharing.entries.get(entry.person.label, entry).team and not entry.is_absent:
            sharing.share_named(entry, submitters.get(entry.person.label, ()))
    sharing.share_members()
    return sorted(sharing.entries.values(), key=lambda entry: entry.person.label.casefold())


def unshared_groups(entries: Sequence[Entry]) -> list[str]:
    """A warning if the roster's groups look like teams, since one member of each submitted."""
    groups = defaultdict(list)
    for entry in entries:
        if entry.person.group and not entry.team:
            groups[team_key(entry.person.group)].append(entry)
    counts = {sum(not e.is_absent for e in members) for members in groups.values() if members[1:]}
    if counts - {0} != {1}:
        return []
    return [
        "One member of each group handed in, and the others have no mark, since a group may be a "
        "tutorial's. If these are teams, head the roster's column Team."
    ]
