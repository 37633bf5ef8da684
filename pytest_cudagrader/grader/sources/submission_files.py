"""Collects one student's candidates into one set of files, which can be stored and graded later.

The likeliest candidate is at the top level, where the assignment expects it. Any others are in
numbered folders, beside a list of the names that the student gave them all.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from pydantic import TypeAdapter, ValidationError

from pytest_cudagrader.grader.sources.candidates import MOST_CANDIDATES, Candidate, find_candidates
from pytest_cudagrader.grader.sources.code import language_by_name, without_comments
from pytest_cudagrader.grader.sources.imports import refers_to
from pytest_cudagrader.grader.sources.members import Member, OverLimit
from pytest_cudagrader.grader.sources.snapshot import MOST_BYTES, MOST_FILES, Files, sources_among
from pytest_cudagrader.grader.sources.wanted import Wanted
from pytest_cudagrader.system.notebooks import script_name

OTHERS = "other-candidates/"
NAMES = f"{OTHERS}names.json"


@dataclass(frozen=True)
class Work:
    """A student's collected source files, with notes for the instructor on each choice made."""

    files: Files
    notes: list[str] = field(default_factory=list)


def _folder(number: int) -> str:
    return f"{OTHERS}{number}/" if number > 1 else ""


def _own_files(candidate: Candidate, wanted: Wanted) -> Files:
    """The files without unused starters and copies, which a plagiarism check would flag."""
    listed = [name for name in candidate.layout.students_files if name in candidate.files]
    code = "".join(without_comments(candidate.files[n], language_by_name(n)) for n in listed)
    home = PurePosixPath(candidate.layout.file).parent

    def is_unused(name: str) -> bool:
        is_copy = wanted.main_named(name) and (
            name in wanted.files or home in PurePosixPath(name).parents
        )
        return name.startswith(OTHERS) or bool(is_copy and not refers_to(code, name))

    return {
        name: data
        for name, data in candidate.files.items()
        if name in listed or not is_unused(name)
    }


def locate(given: Iterable[Member], wanted: Wanted) -> Work:
    """Collect each candidate and what it needs, or raise `NotCollected`."""
    found = find_candidates(given, wanted)
    first, *others = found.candidates
    files = {
        _folder(number) + name: data
        for number, candidate in enumerate(found.candidates, 1)
        for name, data in _own_files(candidate, wanted).items()
    }
    sources = sources_among(files)
    if len(sources) > MOST_FILES or sum(map(len, sources.values())) > MOST_BYTES:
        raise OverLimit("its versions together have too much source code")
    if others:
        files[NAMES] = json.dumps([own.name for own in found.candidates]).encode()
        return Work(files, found.notes)
    is_named = script_name(wanted.main_named(first.name)) == first.layout.file
    renamed = [] if is_named else [f"graded {first.name} as {first.layout.file}"]
    return Work(files, renamed + found.notes)


def collected_candidates(files: Files, wanted: Wanted) -> list[Candidate]:
    """The candidates that `locate` put together, or none if these files are not such a set."""
    try:
        names = TypeAdapter(list[str]).validate_json(files.get(NAMES, b"[]"))
    except ValidationError:
        return []
    candidates = []
    for number, name in enumerate(names[:MOST_CANDIDATES], 1):
        folder = _folder(number)
        own = {n.removeprefix(folder): data for n, data in files.items() if n.startswith(folder)}
        own = {n: data for n, data in own.items() if not n.startswith(OTHERS)}
        for layout in [entry.layout for entry in wanted.entries if entry.file in own][:1]:
            kept = {n: data for n, data in own.items() if not layout.is_replaced(n)}
            candidates.append(Candidate(name, layout, kept))
    return candidates
