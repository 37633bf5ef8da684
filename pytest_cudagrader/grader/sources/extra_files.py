"""Chooses which of a student's unlisted files the course's own build and commands get to see.

Build tools and test runners pick files up by their names, as make does a GNUmakefile or a program
that looks up to date, and pytest a conftest.py.
"""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from pytest_cudagrader.grader.course.layout import (
    BUILD_FOLDER_MARKS,
    BUILT_STARTS,
    BUILT_SUFFIXES,
    MODEL_RESULTS,
    Layout,
)
from pytest_cudagrader.grader.sources.code import (
    CPP,
    PYTHON,
    difference,
    language_by_name,
    without_comments,
)
from pytest_cudagrader.grader.sources.file_names import HEADER
from pytest_cudagrader.grader.sources.imports import refers_to
from pytest_cudagrader.grader.sources.members import Member
from pytest_cudagrader.grader.sources.snapshot import Files, sources_among

PACKAGE_FILE = "__init__.py"


def _target(name: str) -> str:
    """A file's path, or that of the object file that it compiles to."""
    is_compiled = language_by_name(name) == CPP and not HEADER.search(name)
    return str(PurePosixPath(name).with_suffix(".o")) if is_compiled else name


def _competes(name: str, sources: Files, provided: Files) -> bool:
    """Whether a build could take a file for a provided one: as x.c for x.cpp, or as a stray copy."""
    namesakes = (own for own in provided if PurePosixPath(own).name == PurePosixPath(name).name)
    codes = ((_code(sources, [name]), _code(provided, [own])) for own in namesakes)
    is_copy = name in sources and any(difference(*both) < min(map(len, both)) for both in codes)
    return is_copy or _target(name) in map(_target, provided)


def _is_built(name: str, member: Member) -> bool:
    """Whether a build may have made this file. One without a suffix is a program or a makefile."""
    path = PurePosixPath(name)
    if path.suffix in ("", *BUILT_SUFFIXES) or path.name in (*BUILD_FOLDER_MARKS, MODEL_RESULTS):
        return True
    return member.start().startswith(BUILT_STARTS)


def _code(files: Files, names: Iterable[str]) -> str:
    return "".join(without_comments(files[n], language_by_name(n)) for n in names if n in files)


def needed_by_commands(members: Mapping[str, Member], sources: Files, layout: Layout) -> list[str]:
    """The listed files, the C++ sources, and the modules and data that these import or name.

    `sources` has the text of those `members` that are source.
    """
    kept = [name for name in layout.students_files if name in members]
    rest = [
        name
        for name in members
        if name not in kept and not _competes(name, sources, layout.provided)
    ]
    provided = sources_among({**layout.defaults, **layout.provided})
    given = _code(provided, provided)
    kept += [n for n in rest if n in sources and (not n.endswith(PYTHON) or refers_to(given, n))]
    latest = kept
    while latest:
        code, rest = _code(sources, latest), [name for name in rest if name not in kept]
        packages = {
            f"{parent}/{PACKAGE_FILE}" for n in latest for parent in PurePosixPath(n).parents
        }
        named = (name for name in rest if name in packages or refers_to(code, name))
        latest = [name for name in named if name in sources or not _is_built(name, members[name])]
        kept = kept + latest
    return kept
