"""Finds the student or team that an adjustment names, under any name that they have had."""

import re
from collections import defaultdict

from pytest_cudagrader.batch.results.entries import Entry, Index
from pytest_cudagrader.batch.results.merge import identity
from pytest_cudagrader.batch.roster.people import Person, PersonMatcher, handle_key, team_key


class StudentLookup:
    """A class's students and teams, by the names that an instructor may type."""

    def __init__(self, index: Index) -> None:
        self._entries = index.entries
        self._labels = {entry.person.label.casefold(): entry for entry in index.entries}
        self._current = PersonMatcher([entry.person for entry in index.entries])
        self._all_names = PersonMatcher([Person(name, name, (name,)) for name in index.names])
        self._owners = index.names
        self._identities = {identity(entry.person): entry for entry in index.entries}
        self._teams: dict[str, list[Entry]] = defaultdict(list)
        for entry in index.entries:
            for key in set(map(team_key, entry.team)):
                self._teams[key].append(entry)

    def _by_former_name(self, name: str) -> list[Entry]:
        found = self._all_names.find(Person(name, handles=(name,)))
        owners = {who for k in found for who in self._owners[self._all_names.people[k].label]}
        return [
            self._identities[who] for who in owners & self._identities.keys() if len(owners) == 1
        ]

    def _by_number(self, label: str) -> list[Entry]:
        """The entries submitted under an LMS's number, given alone or as in name_101."""
        numbered = re.fullmatch(r"(?:(.+)_)?(\d+)", label)
        if not numbered or (numbered[1] and self._current.find(Person(numbered[1], numbered[1]))):
            return []
        number = handle_key(numbered[2])
        return [e for e in self._entries if e.submission and e.submission.number == number]

    def find(self, name: str) -> tuple[list[Entry], bool]:
        """The entry of the named student, or those of the named team, and whether it is a team."""
        if entry := self._labels.get(name.casefold()):
            return [entry], False
        found = [self._entries[k] for k in self._current.find(Person(name, handles=(name,)))]
        team = self._teams.get(team_key(name), [])
        # A bare number that matches both a student and a team means the student.
        if team and not (found and name.isdigit()):
            return team, True
        found = found or self._by_former_name(name) or self._by_number(name)
        if len(found) > 1 and all(entry.team == found[0].team != () for entry in found):
            is_whole = not self._current.find(Person(name, handles=(name,)))
            return (found, True) if is_whole else ([], False)
        return (found if len(found) == 1 else []), False

    def stable_name(self, name: str) -> str:
        """The name to store for a typed one: one with the student's number, or else their label."""
        found, is_team = self.find(name)
        if is_team or not found:
            return name
        (entry,) = found
        by_name_alone = entry.person.label == entry.person.name
        if by_name_alone and entry.submission and entry.submission.number and not entry.team:
            return entry.submission.names[0]
        return entry.person.label
