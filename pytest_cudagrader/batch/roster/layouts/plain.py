"""A folder or an archive for each student, under any name."""

import re

from pytest_cudagrader.batch.roster.parts import Item, Part
from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.grader.sources.members import ARCHIVE, CLOSED_ARCHIVE, LINK
from pytest_cudagrader.grader.sources.naming import COPY_SUFFIX

_YEAR, _MONTH, _DAY = r"20\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
# A date with its parts set apart, in any usual order, and perhaps a time after it.
SPELT_DATE = re.compile(
    rf"(?<![^\W_])(?:{_YEAR}[-_.]{_MONTH}|{_DAY}[-_.]{_DAY}[-_.]{_YEAR})(?:[-_.T]\d{{1,6}})*(?![^\W_])"
)
PACKED_DATE = re.compile(
    rf"(?<![^\W_]){_YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:[-_T]\d{{1,6}})?(?![^\W_])"
)


def fits(item: Item) -> bool:
    if item.file is None or item.file.flaw == LINK:
        return True
    return bool(ARCHIVE.search(item.name) or CLOSED_ARCHIVE.search(item.name))


def part_of(item: Item) -> Part:
    name = item.name
    if item.file:
        # A browser's " (1)" marks a second download, but "-1" may be part of a login.
        name = COPY_SUFFIX.sub("", name) if "(" in name else name
        name = CLOSED_ARCHIVE.sub("", ARCHIVE.sub("", name))
    part = Part(Person(name, handles=(name,)), item.name)
    part.take(item)
    return part
