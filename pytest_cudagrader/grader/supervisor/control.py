"""Decides whether a failure is the course's, by a control run with other files in the student's place.

The model solution is tried first if the course has one, since an unfinished starter can make
correct course files fail. Otherwise the control is the starter. No output of a control run is ever
shown.
"""

import ast
import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.metadata import packages_distributions
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_cudagrader.grader.course.exercise import Problem
from pytest_cudagrader.grader.course.layout import CASES_FILE, HIDDEN_FILE, Layout
from pytest_cudagrader.grader.course.serialization import LEFT_OUT
from pytest_cudagrader.grader.sources.snapshot import Files, hash_of, is_junk, sources_among
from pytest_cudagrader.grader.sources.submission_reader import Snapshot, take_snapshot
from pytest_cudagrader.grader.supervisor.runs import Run
from pytest_cudagrader.records.course_failures import course_error, course_failure_in
from pytest_cudagrader.records.findings import OUR_KINDS, Finding
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.system.notebooks import cells_in, without_magics

# Runs other files on a problem. Gives the run, and the top-level statements that failed before it.
Attempt = Callable[[Snapshot, Problem], tuple[Run, Sequence[Finding]]]
DOTTED_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")
# The one file of a control that only tries an import.
IMPORT_FILE = "control_import.py"


def _required_imports(node: ast.AST) -> Iterator[str]:
    """The dotted names that code imports. An import within `try` is optional, and is left out."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and not node.level:
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.Try):
        for child in ast.iter_child_nodes(node):
            yield from _required_imports(child)


def _imported_by(files: Files) -> Iterator[str]:
    texts = (data.decode(errors="replace") for name, data in files.items() if name.endswith(".py"))
    for text in texts:
        for code in cells_in(text).values() or [without_magics(text)]:
            with contextlib.suppress(SyntaxError, ValueError):
                yield from _required_imports(ast.parse(code))


class Control:
    """Turns a submission's failure into an error where the course's files are at fault."""

    def __init__(self, submission: Snapshot, attempt: Attempt) -> None:
        self._submission, self._layout, self._attempt = submission, submission.layout, attempt
        self._verdicts: dict[tuple[Location, str], bool] = {}
        self._lacking: dict[str, bool] = {}

    def _read(self, folder: Path | None) -> Files:
        """The files in one of the course's folders that correspond to a student's own."""
        files = take_snapshot(folder, [self._layout]).files if folder and folder.is_dir() else {}
        return {name: data for name, data in files.items() if self._is_students(name)}

    def _is_students(self, name: str) -> bool:
        """Whether a file in the starter's or the model's folder is one that students write."""
        others = CASES_FILE, HIDDEN_FILE, *LEFT_OUT
        return name.split("/")[0] not in others and not self._layout.is_replaced(name)

    @cached_property
    def _starter(self) -> Files:
        return self._read(self._layout.starter_folder)

    @cached_property
    def _model(self) -> Files:
        return self._read(self._layout.model_folder)

    def _unless_submitted(self, files: Files) -> Files:
        """The files, or none if they are the submission itself, as when a student works in place."""
        sources = sources_among(files)
        submitted = {name: self._submission.files.get(name, b"") for name in sources}
        return {} if hash_of(sources) == hash_of(submitted) else files

    @cached_property
    def _students_modules(self) -> set[str]:
        folders = filter(None, (self._layout.starter_folder, self._layout.model_folder))
        found = (p.relative_to(own).as_posix() for own in folders for p in own.rglob("*.py"))
        visible = (name for name in found if not any(map(is_junk, name.split("/"))))
        names = self._layout.file, *filter(self._is_students, visible)
        return {part for name in names for part in PurePosixPath(name).with_suffix("").parts}

    @property
    def expected_modules(self) -> tuple[str, ...]:
        """The modules that students write, and that the course's files name."""
        sources = sources_among(self._layout.provided).values()
        named = (m for m in self._students_modules if any(m.encode() in text for text in sources))
        return tuple(sorted(named)) if sources else ()

    def _cannot_import(self, module: str, problem: Problem) -> bool:
        """Whether importing a module also fails with none of the student's files there."""
        if module not in self._lacking and DOTTED_NAME.fullmatch(module):
            package, _, name = module.rpartition(".")
            line = f"from {package} import {name}" if package else f"import {name}"
            alone = Snapshot(Layout(IMPORT_FILE), {IMPORT_FILE: line.encode()})
            run, passed_over = self._attempt(alone, problem)
            self._lacking[module] = bool(passed_over or run.error)
        return self._lacking.get(module, False)

    def _course_needs(self, module: str) -> bool:
        """Whether the course lists a module's package, or its starter or its model imports it."""
        listed = {canonicalize_name(Requirement(text).name) for text in self._layout.packages}
        if listed and listed & set(
            map(canonicalize_name, packages_distributions().get(module, ()))
        ):
            return True
        own = self._layout.provided, *map(self._unless_submitted, (self._starter, self._model))
        imported = (name for files in own for name in _imported_by(files))
        return any(f"{name}.".startswith(f"{module}.") for name in imported)

    def _fails_alike(self, files: Files, problem: Problem, failure: Finding) -> bool | None:
        """Whether these files have the same failure, or None if another one got in the way."""
        run, passed_over = self._attempt(Snapshot(self._layout, files), problem)
        if course_failure_in(failure) in map(course_failure_in, (run.failure, *passed_over)):
            return True
        return None if run.failure or run.error else False

    def _is_reproduced(self, failure: Finding, problem: Problem) -> bool:
        model = self._unless_submitted(self._model)
        if model and (verdict := self._fails_alike(model, problem, failure)) is not None:
            return verdict
        # A starter's stubs return results that the course's code cannot use, and an empty file
        # defines no names. So neither is a valid control for that kind of failure.
        doubt = failure.facts.get("doubt")
        starter = {} if doubt == "result" else self._unless_submitted(self._starter)
        empty = {} if doubt == "undefined" else {self._layout.file: b"\n"}
        return any(
            self._fails_alike(files, problem, failure) for files in (starter, empty) if files
        )

    def _course_error(self, failure: Finding | None, problem: Problem) -> Finding | None:
        if not failure or failure.kind in OUR_KINDS:
            return None
        origin = course_failure_in(failure)
        # The starter may never reach an import inside a function, so try the import alone.
        if module := str(failure.facts.get("module", "")):
            if module.rpartition(".")[2] in self._students_modules:
                return None
            if (origin or self._course_needs(module)) and self._cannot_import(module, problem):
                detail = failure.facts.get("summary", "")
                lacking = Finding.of("grader-error", "course-lacks", module=module, detail=detail)
                return lacking.at(origin[0] if origin else failure.where)
        if origin and origin not in self._verdicts:
            self._verdicts[origin] = self._is_reproduced(failure, problem)
        return course_error(*origin) if origin and self._verdicts[origin] else None

    def assign_blame(self, run: Run) -> Run:
        """The run, with an error in place of any failure that is the course's."""
        if error := self._course_error(run.failure, run.problem):
            others = tuple(finding for finding in run.trace.findings if finding != run.failure)
            return replace(
                run, failure=None, error=error, trace=replace(run.trace, findings=others)
            )
        if error := self._course_error(run.likely_cause, run.problem):
            return replace(run, likely_cause=error)
        return run
