"""Blackboard's download: TITLE_USERNAME_attempt_TIME_FILE, and a .txt receipt for each attempt.

The vendor does not document the format. This follows what open-source tools read.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate, takewhile

from pytest_cudagrader.batch.roster.people import Person, PersonMatcher
from pytest_cudagrader.batch.roster.submissions import Item, Submission
from pytest_cudagrader.grader.sources.members import NotCollected
from pytest_cudagrader.system.decoding import NotText, decode
from pytest_cudagrader.system.limits import MIB

NAME = re.compile(
    r"(?s)(?P<head>.+?_.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})(?:_(?P<file>.+)|\.txt)"
)
# A receipt's first line is "Name: FULL NAME (USERNAME)", with the first word in any language.
RECEIPT = re.compile(r"[^:\n]*: *(?P<name>.*?) *\((?P<username>[^()\n]+)\)\s*$", re.M)


def fits(item: Item) -> bool:
    return bool(item.file and NAME.fullmatch(item.name))


def _named_by(receipt: Item, head: str) -> Person | None:
    """The student whom a receipt names, if that agrees with its file's name."""
    with contextlib.suppress(NotCollected, NotText):
        if receipt.file and not receipt.file.flaw:
            found = RECEIPT.match(decode(receipt.file.read(MIB)))
            if found and head.casefold().endswith(f"_{found['username']}".casefold()):
                return Person(found["username"], found["name"], (found["username"],))
    return None


def _title(heads: Collection[str], named: dict[str, Person], known: PersonMatcher) -> str:
    """The assignment's title and the underscore after it. Titles and usernames may contain more.

    A receipt settles where the title ends. Without one, it ends where that makes the most usernames
    `known`, or else as late as possible.
    """
    for head, person in named.items():
        return head[: -len(person.label)]
    columns = zip(*(head.split("_")[:-1] for head in heads), strict=False)
    shared = takewhile(lambda words: len(set(words)) == 1, columns)
    titles = list(accumulate(f"{words[0]}_" for words in shared)) or [""]

    def matches(title: str) -> int:
        usernames = (head.removeprefix(title) for head in heads)
        return sum(bool(known.find(Person(name, handles=(name,)))) for name in usernames)

    return best if matches(best := max(titles, key=matches)) else titles[-1]


def split(items: Sequence[Item], known: Sequence[Person]) -> list[Submission]:
    """A submission for each student's latest attempt."""
    attempts: dict[str, dict[str, list[tuple[Item, str]]]] = defaultdict(lambda: defaultdict(list))
    named: dict[str, Person] = {}
    for item in items:
        found = NAME.fullmatch(item.name)
        assert found
        files = attempts[found["head"]][found["time"]]
        if found["file"]:
            files.append((item, found["file"]))
        elif person := _named_by(item, found["head"]):
            named[found["head"]] = person
    title, submissions = _title(attempts, named, PersonMatcher(known)), []
    for head, by_time in attempts.items():
        username = head.removeprefix(title)
        person = named.get(head) or Person(username, handles=(username,))
        newest_first = []
        for time, files in sorted(by_time.items(), reverse=True):
            newest_first.append(Submission(person, f"{head}_attempt_{time}"))
            for item, name in files:
                newest_first[-1].add_item(item, name)
        latest, *latest.earlier = newest_first
        if latest.earlier:
            latest.notes.append(f"took the latest of {len(newest_first)} attempts, {max(by_time)}")
        submissions.append(latest)
    return submissions
