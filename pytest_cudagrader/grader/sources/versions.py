"""Tells the versions of a student's work from their starters, helper modules and tests."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from pytest_cudagrader.grader.sources.code import PYTHON
from pytest_cudagrader.grader.sources.file_names import HEADER
from pytest_cudagrader.grader.sources.imports import imports_module, refers_to
from pytest_cudagrader.grader.sources.source_files import SourceFile
from pytest_cudagrader.grader.sources.wanted import Likeness, Wanted

USES_CUDA = re.compile(r"cuda|__global__|__device__")


def _rank(source: SourceFile) -> tuple[object, ...]:
    """Sorts by place and then by name. Of numbered versions, the highest number comes first."""
    entry, path = source.entry, source.path
    return (
        not entry.is_in_place(source.home + PurePosixPath(entry.file).name),
        not entry.is_in_folder(path),
        (source.notebook or path).count("/"),
        source.likeness,
        bool(source.notebook),
        PurePosixPath(path).name != PurePosixPath(entry.file).name,
        source.latest_first,
        source.entry.language != PYTHON,
        source.name,
    )


def _uses(user: SourceFile, used: SourceFile) -> bool:
    """Whether one source is a part of the other's work, and not another version of it."""
    if user.path == used.path or user.shares_a_function_with(used) or used.is_script:
        return False
    if used.notebook and used.path not in user.writes:
        return False
    is_named = refers_to(user.code, used.path)
    if not used.functions:
        return is_named
    if user.entry is not used.entry:
        return False
    if user.entry.language == PYTHON:
        return imports_module(user.code, used.path, by_name=True)
    # A C++ file beside the student's is linked with it, if it defines what that one lacks.
    is_beside = PurePosixPath(user.path).parent == PurePosixPath(used.path).parent
    # It may be the adapter that calls them, if the tasks are spread over several files.
    shares_tasks = user.functions and user.likeness < used.likeness
    calls = user.words & (used.functions - user.functions)
    return is_named or (is_beside and bool(calls or shares_tasks))


def alternatives_to(source: SourceFile, versions: Sequence[SourceFile]) -> set[str]:
    """The paths of the versions that are no part of this one's work."""
    return {own.path for own in versions if not (own.is_script or _uses(source, own))}


def _is_test(source: SourceFile, sources: Sequence[SourceFile]) -> bool:
    """Whether a source imports the assignment's file, as a test does, and so is no version of it."""
    entry = source.entry
    named = [own for own in sources if entry.is_named(own.path) and not own.is_script]
    return bool(named) and source not in named and refers_to(source.code, entry.file)


def _is_mere_header(source: SourceFile) -> bool:
    return bool(HEADER.search(source.path)) and not HEADER.search(source.entry.file)


def _could_be_work(source: SourceFile, sources: Sequence[SourceFile]) -> bool:
    """Whether a source has the right name, or defines a function that the tasks need."""
    entry = source.entry
    if source.likeness == Likeness.SAME and not source.is_script:
        in_folder = (s for s in sources if entry.is_named(s.path) and entry.is_in_folder(s.path))
        return entry.is_in_folder(source.path) or bool(source.functions) or not any(in_folder)
    if _is_test(source, sources):
        return False
    if source.likeness == Likeness.OTHER:
        return bool(source.functions and USES_CUDA.search(source.code))
    if source.is_script and source.words & entry.functions:  # It may import them.
        return True
    return bool(source.functions) or not (entry.functions or _is_mere_header(source))


def _is_helper(source: SourceFile, users: Sequence[SourceFile]) -> bool:
    return any(
        user.likeness <= source.likeness and _uses(user, source) and not _uses(source, user)
        for user in users
    )


def versions_among(sources: Sequence[SourceFile], wanted: Wanted) -> list[SourceFile]:
    """The sources that could each be the work, with the likeliest first. No starter is among them."""
    sources = sorted(sources, key=_rank)
    changed = [own for own in sources if own.is_changed(wanted)]

    def has_work(source: SourceFile) -> bool:
        # An unchanged starter is still the file to grade if the work is in a module that it imports.
        is_named = source.likeness == Likeness.SAME and not source.is_script
        return source in changed or (is_named and any(_uses(source, own) for own in changed))

    likely = [own for own in sources if has_work(own) and _could_be_work(own, sources)]
    # If the function is misnamed, grade that file and say so, rather than the unfinished starter.
    likely = likely or [
        own
        for own in changed
        if own.likeness < Likeness.OTHER and not (_is_mere_header(own) or _is_test(own, sources))
    ]
    return [own for own in likely if not _is_helper(own, likely)] or likely


def starters_among(sources: Sequence[SourceFile]) -> list[SourceFile]:
    """The files with the wanted name. If none has changed, the first is the one to grade.

    One whose hash is not recorded is preferred: it may be work that was copied from the course's
    folder.
    """
    named = [own for own in sources if own.likeness == Likeness.SAME and not _is_test(own, sources)]
    return sorted(named, key=lambda own: (own.is_recorded, _rank(own)))
