"""Merges a run's entries with the previous run's, through renames and late submissions."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_cudagrader.batch.results.entries import Entry, Index
from pytest_cudagrader.batch.roster.people import Person, PersonMatcher
from pytest_cudagrader.batch.roster.students import NEW


def as_roster(entries: Sequence[Entry]) -> list[Person]:
    """A class's people, each of whom can also be found by their label."""
    return [e.person.merged_with(Person("", handles=(e.person.label,))) for e in entries]


def _could_be(one: Person, other: Person) -> bool:
    return all(other.numbers.get(system, n) == n for system, n in one.numbers.items())


def previous_entries(old: Sequence[Entry], new: Sequence[Entry]) -> dict[str, Entry]:
    """For each new entry's label, the old entry of the same student, where there is one."""
    unmatched, found = {entry.person.label: entry for entry in old}, {}
    for person in (entry.person for entry in new):
        if (same := unmatched.get(person.label)) and _could_be(person, same.person):
            found[person.label] = unmatched.pop(person.label)
    matcher = PersonMatcher(as_roster(list(unmatched.values())))
    for person in as_roster([entry for entry in new if entry.person.label not in found]):
        labels = [matcher.people[k].label for k in matcher.find(person)]
        if len(labels) == 1 and labels[0] in unmatched:
            found[person.label] = unmatched.pop(labels[0])
    return found


def merge_added(old: Sequence[Entry], new: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The entries after `--add`: those from the new source, and those carried over.

    A later submission replaces an earlier one, unless it could not be collected.
    """
    before, fresh, carried = previous_entries(old, new), [], []
    for entry in new:
        earlier = before.get(entry.person.label)
        if earlier is None:
            fresh.append(entry)
            continue
        person = entry.person.merged_with(earlier.person)
        if entry.key or not (earlier.key or (entry.is_absent and not earlier.is_absent)):
            fresh.append(replace(entry, person=person))
            continue
        kept = replace(earlier, person=person, result_label=earlier.stored_as)
        if entry.submission or entry.trouble != "missing":
            kept = kept.with_note(f"the earlier work stands, since in the later {entry.notes[0]}")
        carried.append(kept)
    replaced = {entry.person.label for entry in before.values()}
    labels = {entry.person.label for entry in new}
    for entry in (entry for entry in old if entry.person.label not in replaced):
        if entry.person.label in labels:  # Another student now has this label.
            person = replace(entry.person, label=f"{entry.person.label} (earlier)")
            entry = replace(entry, person=person, result_label=entry.stored_as)
        carried.append(entry)
    return fresh, [replace(e, notes=tuple(n for n in e.notes if n != NEW)) for e in carried]


def dropped(old: Sequence[Entry], new: Sequence[Entry]) -> list[str]:
    """The labels of those whose work was graded before, and is not in the new source."""
    present = [entry for entry in new if not entry.is_absent]
    stayed = {entry.person.label for entry in previous_entries(old, present).values()}
    stayed |= {name for entry in present for name in entry.team}
    return [e.person.label for e in old if e.key and e.person.label not in stayed]


def identity(person: Person) -> str:
    """The most stable id of a person: their number in an LMS, or else their label."""
    return next((f"{s}:{n}" for s, n in person.numbers.items()), f"label:{person.label}")


def with_entries(index: Index, entries: Sequence[Entry]) -> Index:
    """The index with these entries. Published marks and former names follow renamed students."""
    before = previous_entries(index.entries, entries)
    labels = {earlier.person.label: label for label, earlier in before.items()}
    by_label = {entry.person.label: entry.person for entry in entries}
    renamed = {identity(e.person): identity(by_label[label]) for label, e in before.items()}
    names = {name: {renamed.get(who, who) for who in ids} for name, ids in index.names.items()}
    known = [(e, renamed.get(identity(e.person), identity(e.person))) for e in index.entries]
    for entry, who in [*known, *((entry, identity(entry.person)) for entry in entries)]:
        submitted_as = entry.submission.names[:1] if entry.submission and not entry.team else ()
        for name in filter(None, (entry.person.label, entry.person.name, *submitted_as)):
            names.setdefault(name, set()).add(who)
    return replace(
        index,
        entries=sorted(entries, key=lambda entry: entry.person.label.casefold()),
        published={labels.get(label, label): state for label, state in index.published.items()},
        names={name: sorted(ids) for name, ids in names.items()},
    )
