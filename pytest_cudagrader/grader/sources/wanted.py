"""The files to look for in a student's work: one for each language of the assignment."""

import re
from collections.abc import Set
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path, PurePosixPath

from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.course.layout import CASES_FILE, HIDDEN_FILE, Layout
from pytest_cudagrader.grader.sources.code import language_by_name, names_defined, without_comments
from pytest_cudagrader.grader.sources.file_names import is_copy, is_near_miss, stem_of
from pytest_cudagrader.grader.sources.snapshot import files_in
from pytest_cudagrader.grader.sources.starters import holds_starters, source_at
from pytest_cudagrader.system.front_ends import SOURCE_SUFFIXES
from pytest_cudagrader.system.notebooks import script_name


class Likeness(IntEnum):
    """How closely a file's name matches rmm.py: rmm (1).py, rmm_final.txt, or solution.py."""

    SAME, NEAR, OTHER = range(3)


@dataclass(frozen=True)
class EntryFile:
    """The student's file in one language.

    `starters` has the recorded hashes, and `starter_code` the present starter, if we have it.
    `functions` are the names that the tasks need from the file, as far as they are known.
    """

    assignment: str
    layout: Layout
    starters: frozenset[str] = frozenset()
    starter_code: str = ""
    functions: frozenset[str] = frozenset()

    @property
    def language(self) -> str:
        return language_by_name(self.file)

    @property
    def file(self) -> str:
        return self.layout.file

    @property
    def folder(self) -> str:
        """The folder in which the file lies, with its last slash, or ""."""
        return self.file[: self.file.rfind("/") + 1]

    def is_named(self, path: str) -> bool:
        """Whether a path has the wanted name, ignoring letter case and suffixes such as " (1)"."""
        return is_copy(PurePosixPath(path).name, self.file)

    def belongs_to_course(self, path: str) -> bool:
        """Whether a path is that of the course's cases, its solutions or a file that it provides."""
        others = *self.layout.provided, *self.layout.foreign, CASES_FILE, HIDDEN_FILE
        name = PurePosixPath(path).name
        is_provided = not self.is_named(path) and any(PurePosixPath(o).name == name for o in others)
        return is_provided or f"/reference/{self.assignment}/" in f"/{path}"

    def is_in_other_assignment(self, path: str) -> bool:
        return bool(
            re.search(rf"(?i)(^|/)assignments/(?!{re.escape(self.assignment)}/)[^/]+/", path)
        )

    def is_nearly_named(self, path: str) -> bool:
        """Whether a path is a near miss, and no file of the course or of another assignment."""
        is_others = self.belongs_to_course(path) or self.is_in_other_assignment(path)
        return not is_others and is_near_miss(PurePosixPath(path).name, self.file)

    def is_in_folder(self, path: str) -> bool:
        return f"/{PurePosixPath(path).parent}/".casefold().endswith(f"/{self.folder}".casefold())

    def is_in_place(self, path: str) -> bool:
        return f"/{path}".endswith(f"/assignments/{self.assignment}/{self.file}")


def _functions(layout: Layout, tasks: Set[str], starter_code: str) -> frozenset[str]:
    """The tasks' own names, or else the names that the adapter takes from the starter."""
    if not layout.adapter:
        return frozenset(tasks)
    adapter = without_comments(layout.provided[layout.adapter], language_by_name(layout.adapter))
    defined = names_defined(starter_code, language_by_name(layout.file))
    return frozenset(defined & set(re.findall(r"\w+", adapter)) - {"main"})


def _code_at(path: Path) -> str:
    return without_comments(source_at(path), language_by_name(path.name))


@dataclass(frozen=True)
class Wanted:
    """The files to look for, of which a student submits one.

    `given` has the code of each source that students get with the assignment, starters included.
    """

    entries: tuple[EntryFile, ...]
    given: frozenset[str] = frozenset()

    @classmethod
    def of(cls, assignment: Assignment, submission: Path | None = None) -> "Wanted":
        """`submission` is the folder to grade, if there is just one."""
        is_untouched = holds_starters(assignment, submission)

        def entry(layout: Layout) -> EntryFile:
            code = _code_at(assignment.folder / layout.file)
            functions = _functions(layout, assignment.config.tasks.keys(), code)
            recorded, starter = frozenset(assignment.starters), code if is_untouched else ""
            return EntryFile(assignment.name, layout, recorded, starter, functions)

        paths = files_in(assignment.folder) if is_untouched else {}
        given = (_code_at(path) for name, path in paths.items() if name.endswith(SOURCE_SUFFIXES))
        return cls(tuple(map(entry, assignment.layouts)), frozenset(given))

    def __str__(self) -> str:
        return " or ".join(self.files)

    @property
    def files(self) -> list[str]:
        return [entry.file for entry in self.entries]

    def file_in(self, folder: Path) -> str:
        """The first of the files that a folder has, or ""."""
        return next((file for file in self.files if (folder / file).is_file()), "")

    def named(self, path: str) -> str:
        """The file whose name a path has, or "". A notebook has that of its script."""
        name = script_name(path)
        file = next((entry.file for entry in self.entries if entry.is_named(name)), "")
        return file.removesuffix(".py") + ".ipynb" if file and name != path else file

    def is_nearly_named(self, path: str) -> bool:
        return any(entry.is_nearly_named(script_name(path)) for entry in self.entries)

    def likeness(self, path: str) -> Likeness:
        """Compares a file's name with the wanted ones. Any extension will do for a near one."""
        if self.named(path):
            return Likeness.SAME
        stem = stem_of(PurePosixPath(path).name)
        is_near = any(
            is_near_miss(stem + entry.language, PurePosixPath(entry.file).name)
            for entry in self.entries
        )
        return Likeness.NEAR if is_near else Likeness.OTHER

    def belongs_to_course(self, path: str) -> bool:
        return any(entry.belongs_to_course(path) for entry in self.entries)
