"""Imports a submission's modules one top-level statement at a time, and skips those that fail.

The course's modules run in the same way, so that one broken student file does not stop the course's
adapter from defining the tasks that do not need that file.
"""

import gc
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_cudagrader.records.course_failures import course_failure_in
from pytest_cudagrader.records.findings import OUR_KINDS, Finding
from pytest_cudagrader.records.missing_names import cause_among
from pytest_cudagrader.records.pipes import submission_protocol
from pytest_cudagrader.records.pipes.submission_protocol import MOST_PASSED_OVER, Import, PassedOver
from pytest_cudagrader.submission.progress import PROGRESS
from pytest_cudagrader.submission.python import origins
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.diagnosis import finding_for
from pytest_cudagrader.submission.python.shadowed_modules import ShadowedModules
from pytest_cudagrader.submission.python.statements import (
    BrokenCell,
    Statement,
    names_needed,
    statements_of,
)
from pytest_cudagrader.system import limits

# The names that a function depends on, and the statements that define or change them.
Needs = tuple[set[str], set[Statement]]


class Importer:
    """Finds and runs the student's modules. Reports each statement's start until `is_done`."""

    def __init__(
        self, job: Import, shadows: ShadowedModules, synchronize: Callable[[], None]
    ) -> None:
        self._job, self._folder, self._shadows = job, Path(job.folder), shadows
        self._synchronize = synchronize
        self._stopped = {finding.where: finding for finding in job.stopped}
        self._running, self._unused_count = submission_protocol.StatementStarted(statement=None), 0
        self._passed_over: list[tuple[str, PassedOver]] = []
        self.is_done = False

    @property
    def passed_over(self) -> tuple[PassedOver, ...]:
        found = [own for _, own in self._passed_over]
        kept = [p for k, p in enumerate(found) if p.is_needed or k < MOST_PASSED_OVER // 2]
        return tuple(kept[:MOST_PASSED_OVER])

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, _: object = None
    ) -> ModuleSpec | None:
        """Find a module as `PathFinder` would, but use our loader for the submission's files."""
        spec = PathFinder.find_spec(name, path or self._shadows.search_path(name))
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = self.loader(name, spec.loader.path)
        return spec

    def loader(self, name: str, file: str) -> SourceFileLoader:
        is_in_folder = Path(file).is_relative_to(self._folder)
        return _Loader(name, file, self) if is_in_folder else SourceFileLoader(name, file)

    def _names_in_importers(self, file: Path) -> set[str]:
        """Every word in the other source files that seem to import this one."""
        name = file.parent.name if file.stem == "__init__" else file.stem
        others = (p for p in self._folder.rglob("*.py") if p != file and p.name != "cases.py")
        naming = re.compile(
            rf"(?m)^.*\b(import|import_module|open|with_name)\b.*\b{re.escape(name)}\b"
        )
        texts = filter(naming.search, (path.read_text(errors="replace") for path in others))
        return set(re.findall(r"\w+", " ".join(texts)))

    def _needs_in(self, file: str, statements: Sequence[Statement]) -> dict[str, Needs]:
        """For each graded function, what it needs of a file."""
        words = self._names_in_importers(Path(file))
        return {name: names_needed(statements, {name, *words}) for name in self._job.functions}

    @contextmanager
    def _running_statement(self, running: submission_protocol.StatementStarted) -> Iterator[None]:
        outer, self._running = self._running, running
        self._report_statement()
        try:
            yield
        finally:
            self._running = outer
            self._report_statement()

    @acts_for_student
    def _execute_code(self, statement: Statement, module: ModuleType) -> None:
        """Run a statement and wait, so that a failed launch fails this statement, not the next."""
        try:
            exec(statement.code, vars(module))
        finally:
            self._synchronize()

    def _report_statement(self) -> None:
        if not self.is_done:
            PROGRESS.report(self._running)

    def _record_failure(
        self, module: ModuleType, finding: Finding, names: set[str], needed_by: Sequence[str]
    ) -> None:
        own = PassedOver(
            finding=finding,
            names=tuple(sorted(names)[:100]),
            is_needed=bool(needed_by),
            not_needed_by=tuple(name for name in self._job.functions if name not in needed_by),
        )
        self._passed_over.append((module.__name__, own))

    def _forget_redefined(self, module: str, names: set[str]) -> None:
        """Forget failed statements whose names were defined later, as when a cell is rewritten."""
        self._passed_over = [
            (owner, own)
            for owner, own in self._passed_over
            if not (owner == module and own.is_needed and own.names and names >= set(own.names))
        ]

    @acts_for_student
    def _run(self, statement: Statement, module: ModuleType, needed_by: Sequence[str]) -> None:
        is_unused = not (needed_by or statement.is_definition)
        self._unused_count += is_unused
        limit = self._job.most_unused
        finding = self._stopped.get(statement.where)
        if not finding and not (is_unused and limit is not None and self._unused_count > limit):
            running = submission_protocol.StatementStarted(
                statement=statement.where, unused_number=self._unused_count if is_unused else 0
            )
            try:
                with self._running_statement(running):
                    self._execute_code(statement, module)
                self._forget_redefined(module.__name__, statement.binds)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                finding = finding_for(error, statement.where)
        if finding:
            self._record_failure(module, finding, statement.provides, needed_by)

    def _may_be_students(self, error: BaseException, finding: Finding, inputs: list[Any]) -> bool:
        """Whether the student's files may have made one of the course's statements fail."""
        absent = str(error.name) if isinstance(error, ModuleNotFoundError) else ""
        if absent.rpartition(".")[2] in self._job.expected:
            return True
        arose_with_student = finding.kind not in OUR_KINDS and not course_failure_in(finding)
        earlier = [own for _, own in self._passed_over]
        follows = cause_among(earlier, finding) is not None
        return arose_with_student or follows or any(map(_comes_from_student, inputs))

    @acts_for_student
    def _execute_provided(self, module: ModuleType, statements: list[Statement], file: str) -> None:
        """Run one of the course's files. A failure that the student did not cause is raised."""
        for statement in statements:
            try:
                self._execute_code(statement, module)
            except Exception as error:
                finding = finding_for(error, statement.where)
                inputs = [vars(module).get(name) for name in statement.reads]
                if not self._may_be_students(error, finding, inputs):
                    raise
                # A statement that defines nothing is there for its effect, which any task may need.
                needed_by = [
                    function
                    for function, (_, needed) in self._needs_in(file, statements).items()
                    if statement in needed or not statement.provides
                ]
                self._record_failure(module, finding, statement.provides, needed_by)

    @acts_for_student
    def execute(self, module: ModuleType, text: str, file: str) -> None:
        parts = statements_of(text, file)
        statements = [part for part in parts if isinstance(part, Statement)]
        self._shadows.redirect_imports(module, [statement.node for statement in statements])
        if origins.is_provided(file):
            return self._execute_provided(module, statements, file)
        needs = self._needs_in(file, statements)
        for part in parts:
            if isinstance(part, BrokenCell):
                finding = finding_for(part.error, origins.location(file, 0))
                needed_by = [task for task, (names, _) in needs.items() if part.binds & names]
                self._record_failure(module, finding, part.binds, needed_by)
            else:
                self._run(part, module, [task for task, (_, own) in needs.items() if part in own])
        kept = [names for names, _ in needs.values()]
        kept += [statement.reads for statement in statements if statement.is_definition]
        _free_large_arrays(vars(module), set().union(*kept))


def _comes_from_student(value: object) -> bool:
    """Whether a value is one of the student's modules, or a function or class from one."""
    is_module = isinstance(value, ModuleType)
    owner = value if is_module else sys.modules.get(str(getattr(value, "__module__", "")))
    return origins.is_students(getattr(owner, "__dict__", {}).get("__file__") or "<")


def _free_large_arrays(variables: dict[str, Any], kept: set[str]) -> None:
    """Free large arrays that no graded function needs, since they count against its memory."""

    def is_large(value: object) -> bool:
        size = getattr(value, "nbytes", 0) if hasattr(type(value), "nbytes") else 0
        return isinstance(size, int) and size > limits.MIB

    large = [name for name, value in variables.items() if is_large(value) and name not in kept]
    for name in large:
        del variables[name]
    if large:
        gc.collect()


class _Loader(SourceFileLoader):
    def __init__(self, name: str, file: str, importer: Importer) -> None:
        super().__init__(name, file)
        self._importer = importer

    @acts_for_student
    def exec_module(self, module: ModuleType) -> None:
        try:
            text = self.get_source(self.name) or ""
        except (ImportError, SyntaxError, UnicodeError):  # Let Python raise its usual error.
            return super().exec_module(module)
        self._importer.execute(module, text, self.path)
