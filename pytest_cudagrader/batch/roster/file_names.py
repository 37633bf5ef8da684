"""Finds the parts of a file name that may identify its author, as in lab1_2310001_rmm.py."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from pytest_cudagrader.batch.roster.people import Person, words_of
from pytest_cudagrader.grader.sources.members import ARCHIVE, UNSUPPORTED_ARCHIVE
from pytest_cudagrader.grader.sources.wanted import Wanted

_YEAR, _MONTH, _DAY = r"20\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
# A date with separators, in any usual order, and perhaps a time after it.
SEPARATED_DATE = re.compile(
    rf"(?<![^\W_])(?:{_YEAR}[-_.]{_MONTH}|{_DAY}[-_.]{_DAY}[-_.]{_YEAR})(?:[-_.T]\d{{1,6}})*(?![^\W_])"
)
COMPACT_DATE = re.compile(
    rf"(?<![^\W_]){_YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:[-_T]\d{{1,6}})?(?![^\W_])"
)
# Words that describe the work and not its author, with or without a number after them.
DESCRIPTIVE = re.compile(
    r"(?:lab|hw|homework|assignment|task|exercise|ex|problem|part|project|submission|solution|sol"
    r"|student|final|late|draft|old|new|fixed|updated|backup|copy|v|version|my|work|code|src"
    r"|kernels?|cuda|gpu|naive|tiled|optimi[sz]ed)\d*"
)
# A short number may be that of an exercise or a version. A long one is an ID, even within a word.
SHORT_NUMBER, LONG_NUMBER = re.compile(r"\d{1,2}"), re.compile(r"\d{5,}")
BROWSER_COPY_SUFFIX = re.compile(r" ?\(\d{1,3}\)$")
EXTENSIONS = re.compile(r"(?i)(?:\.(?:py|cu|ipynb|json|txt))+$")
MAX_MENTION_WORDS = 6


def stem_of(name: str) -> str:
    return EXTENSIONS.sub("", UNSUPPORTED_ARCHIVE.sub("", ARCHIVE.sub("", name)))


def _words(stem: str) -> list[str]:
    return words_of(SEPARATED_DATE.sub(" ", BROWSER_COPY_SUFFIX.sub("", stem)))


def _runs(words: list[str]) -> list[str]:
    """Each run of two or more neighbouring words."""
    lengths = range(2, MAX_MENTION_WORDS + 1)
    return [" ".join(words[k : k + n]) for n in lengths for k in range(len(words) - n + 1)]


class FileNames:
    """Parses the names in one folder together: a word that is in all of them identifies nobody."""

    def __init__(self, names: Collection[str], wanted: Wanted) -> None:
        self._wanted = wanted
        self._titles = [
            wanted.entries[0].assignment,
            *(PurePosixPath(f).stem for f in wanted.all_files),
        ]
        distinct = {frozenset(_words(self._stem(name))) for name in names}
        self._shared = frozenset.intersection(*distinct) if len(distinct) > 1 else frozenset()

    def _stem(self, name: str) -> str:
        """A name without its extensions. Only a listed file's counts, since ann.c may be a login."""
        suffixes = (re.escape(PurePosixPath(file).suffix) for file in self._wanted.all_files)
        return re.sub(f"(?i)({'|'.join(suffixes)})$", "", stem_of(name))

    def identifying_words(self, name: str) -> list[str]:
        """The words of a name that could each be part of a student's name, login or ID."""
        if self._wanted.named(name):
            return []
        distinctive = [word for word in _words(self._stem(name)) if word not in self._shared]
        if self._shared and len(distinctive) == 1 and SHORT_NUMBER.fullmatch(distinctive[0]):
            return distinctive  # The names differ only in this number.
        titles = {word for title in self._titles for word in words_of(title)}
        generic = DESCRIPTIVE.fullmatch, SHORT_NUMBER.fullmatch, titles.__contains__
        return [word for word in distinctive if not any(test(word) for test in generic)]

    def without_titles(self, name: str) -> str:
        """A name without the assignment's or its file's. Empty if just a short number is left."""
        titles = "|".join(map(re.escape, sorted(self._titles, key=len, reverse=True)))
        stem = self._stem(name)
        rest = re.sub(
            rf"(?i)(?:^|[-_. ]+)(?:{titles})(?![^\W_])", "", BROWSER_COPY_SUFFIX.sub("", stem)
        )
        return "" if re.fullmatch(r"[\W_]*\d{0,2}", rest) else rest.strip("-_. ")

    def mentions(self, name: str) -> tuple[str, ...]:
        """Each word, run of words and long number in a file name that could identify a student."""
        identifying = self.identifying_words(name)
        numbers = [number for word in identifying for number in LONG_NUMBER.findall(word)]
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", stem := self._stem(name))
        runs = [*_runs(_words(stem)), *_runs(_words(spaced))]
        return tuple(dict.fromkeys([*identifying, *numbers, *runs]))

    def owner(self, name: str) -> Person:
        """The person that a source file's name describes."""
        stem = self._stem(name)
        rest = "" if self._wanted.named(name) else self.without_titles(name)
        handles = tuple(dict.fromkeys(filter(None, (stem, rest))))
        return Person(stem or name, handles=handles, mentions=self.mentions(name))
