"""A folder, an archive or a single source file for each student, under any name."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from pytest_cudagrader.batch.roster.file_names import FileNames, stem_of
from pytest_cudagrader.batch.roster.people import Person, PersonMatcher
from pytest_cudagrader.batch.roster.submissions import Item, Submission
from pytest_cudagrader.grader.sources.file_names import COPY_SUFFIX
from pytest_cudagrader.grader.sources.members import ARCHIVE, LINK, UNSUPPORTED_ARCHIVE
from pytest_cudagrader.grader.sources.wanted import Wanted
from pytest_cudagrader.system.notebooks import NOTEBOOK


def fits(item: Item) -> bool:
    """Whether an item is a folder or an archive."""
    if item.file is None or item.file.flaw == LINK:
        return True
    return bool(ARCHIVE.search(item.name) or UNSUPPORTED_ARCHIVE.search(item.name))


def expected_name(item: Item, wanted: Wanted) -> str:
    """The assignment's file that a loose file could be, going by its name or extension, or ""."""
    if fits(item):
        return ""
    files = [PurePosixPath(file) for file in wanted.all_files]
    if NOTEBOOK.search(item.name):
        return f"{files[0].stem}.ipynb"
    name = item.name.casefold().removesuffix(".txt")
    files = [*(PurePosixPath(f) for f in wanted.listed_as(name) if f in wanted.all_files), *files]
    return next((file.name for file in files if name.endswith(file.suffix)), "")


def loose_submissions(
    items: Sequence[Item], wanted: Wanted, known: Sequence[Person], others: int
) -> list[Item]:
    """The loose files that are submissions, given that the download has `others` in other forms.

    If loose files are the minority, each must name its author, or it could be the instructor's
    script.
    """
    loose = [item for item in items if expected_name(item, wanted)]
    if sum(not wanted.named(item.name) for item in loose) >= others:
        return loose
    names, matcher = FileNames([item.name for item in items], wanted), PersonMatcher(known)

    def is_work(name: str) -> bool:
        names_an_author = wanted.is_nearly_named(name) and names.identifying_words(name)
        return bool(names_an_author or matcher.find(names.owner(name)))

    return [item for item in loose if is_work(item.name)]


def _base_name(item: Item) -> str:
    """A folder's name, or an archive's without its extension and a browser's " (1)"."""
    if not item.file:
        return item.name
    # "-1" may be part of a login.
    return stem_of(COPY_SUFFIX.sub("", item.name) if "(" in item.name else item.name)


def _sets_of_files(items: Sequence[Item], wanted: Wanted, names: FileNames) -> list[list[Item]]:
    """The sets of loose files such as ann_a.cu and ann_b.cuh: different listed files of one author."""
    by_author = defaultdict[str, list[Item]](list)
    for item in items if wanted.others else ():
        if expected_name(item, wanted) and (author := names.without_titles(item.name)):
            by_author[author.casefold()].append(item)
    return [
        own
        for own in by_author.values()
        if 1 < len(own) == len({expected_name(item, wanted) for item in own})
    ]


def split(items: Sequence[Item], wanted: Wanted) -> list[Submission]:
    """A submission for each item or set of files. Only a roster can show that two are one student's."""
    names = FileNames([item.name for item in items], wanted)
    uses, submissions, taken = Counter(map(_base_name, items)), [], set[str]()
    for files in _sets_of_files(items, wanted, names):
        first = files[0].name
        submissions.append(
            Submission(replace(names.owner(first), label=names.without_titles(first)), first)
        )
        for item in files:
            submissions[-1].add_item(item, expected_name(item, wanted))
            taken.add(item.name)
    for item in (item for item in items if item.name not in taken):
        if file := expected_name(item, wanted):
            person = names.owner(item.name)
        elif item.file:
            name = _base_name(item)
            label = name if uses[name] == 1 else stem_of(item.name)
            person = Person(label, handles=(name,), mentions=names.mentions(item.name))
        else:
            person = Person(item.name, handles=(item.name,))
        submissions.append(Submission(person, item.name))
        submissions[-1].add_item(item, file)
    return submissions
