"""Gradescope's export: a folder for each submission, and one file that names their submitters.

The vendor does not document the format. This follows what open-source tools read.
"""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.batch.roster.submissions import Item, Submission
from pytest_cudagrader.grader.sources.members import Member
from pytest_cudagrader.system.decoding import decode
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.limits import MIB

METADATA = "submission_metadata.yml"
FOLDER = re.compile(r"submission_\d+")
# The file can be large: it holds every result that the autograder ever gave.
METADATA_BYTES = 512 * MIB
YAML_NULLS = ("~", "null")


def fits(item: Item) -> bool:
    return item.name == METADATA if item.file else bool(FOLDER.fullmatch(item.name))


def _field(mapping: Any, name: str) -> Any:
    """The value under a key, which Ruby writes as a symbol with a colon before it."""
    value = mapping.get(f":{name}", mapping.get(name)) if isinstance(mapping, dict) else None
    return None if value in YAML_NULLS else value


def _person(submitter: Any) -> Person:
    name, sid, email = (str(_field(submitter, k) or "").strip() for k in ("name", "sid", "email"))
    return Person(email or sid or name, name, tuple(filter(None, (sid, email))))


def _submitters(file: Member) -> dict[str, list[Person]]:
    """Each submission's folder, with its submitters."""
    if file.flaw:
        raise UsageError(f"{METADATA} {file.flaw}")
    try:
        # This loader leaves every value as text: it builds no object, and keeps an ID's zeros.
        content = yaml.load(decode(file.read(METADATA_BYTES), METADATA), yaml.CBaseLoader)
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace('"<unicode string>", ', "").split())
        raise UsageError(f"{METADATA} is damaged ({reason}); export again") from None
    found = {}
    for folder, about in content.items() if isinstance(content, dict) else ():
        if isinstance(listed := _field(about, "submitters"), list):
            found[folder] = [person for person in map(_person, listed) if person.label]
    if not any(found.values()):
        raise UsageError(f"{METADATA} names no submitters; export again")
    return found


def split(items: Sequence[Item]) -> list[Submission]:
    submitters = _submitters(next(item.file for item in items if item.file))
    folders = {item.name: item for item in items if not item.file}
    submissions = []
    for name in dict.fromkeys([*submitters, *folders]):
        people = submitters.get(name, [])
        submission = Submission(people[0] if len(people) == 1 else Person(name), name)
        if len(people) > 1:
            submission.submitters = tuple(people)
        if not people:
            submission.notes.append(f"{METADATA} names no submitter")
        submission.add_item(folders.get(name, Item(name)))
        submissions.append(submission)
    return submissions
