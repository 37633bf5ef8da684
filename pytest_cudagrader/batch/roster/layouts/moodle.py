"""Moodle's download: NAME_NUMBER_assignsubmission_PLUGIN, as a folder or before a file's name.

A team's has the group's name and number, and the default group has no number. See
`get_student_prefix` in mod/assign/classes/downloader.php of moodle/moodle.
"""

import re
from collections.abc import Sequence

from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.batch.roster.submissions import Item, Submission

NAME = re.compile(
    r"(?s)(?P<name>.*?)(?:_(?P<id>\d+))?_assignsubmission_(?:file|onlinetext)_?(?P<file>.*)"
)


def fits(item: Item) -> bool:
    found = NAME.fullmatch(item.name)
    return bool(found and (found["file"] or not item.file))


def split(items: Sequence[Item]) -> list[Submission]:
    submissions: dict[tuple[str, str], Submission] = {}
    for item in items:
        found = NAME.fullmatch(item.name)
        assert found
        name, number = found["name"], found["id"] or ""
        person = Person(f"{name}_{number}" if number else name, name, moodle=number)
        # A group and a participant may have one number.
        submission = submissions.setdefault((name, number), Submission(person, item.name))
        submission.add_item(item, found["file"])
    return list(submissions.values())
