"""Imports the student's modules a statement at a time, and passes over those that fail."""

import gc
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes.submission_protocol import (
    MOST_PASSED_OVER,
    Import,
    PassedOver,
    Starting,
)
from pytest_cudagrader.submission.python import origins
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.diagnosis import finding_for
from pytest_cudagrader.submission.python.needs import Statement, names_needed
from pytest_cudagrader.submission.python.shadowing import Shadows
from pytest_cudagrader.submission.python.statements import BrokenCell, statements_of
from pytest_cudagrader.system import limits


class Importer:
    """Finds and runs the student's modules. It says when each statement starts, until it `is_done`."""

    def __init__(
        self,
        job: Import,
        shadows: Shadows,
        tell: Callable[[Starting], None],
        catch_up: Callable[[], None],
    ) -> None:
        self._job, self._folder, self._shadows = job, Path(job.folder), shadows
        self._tell, self._catch_up = tell, catch_up
        self._stopped = {finding.where: finding for finding in job.stopped}
        self._running, self._spare = Starting(statement=None), 0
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
        """As the usual finder, which comes after this one on `sys.meta_path`."""
        spec = PathFinder.find_spec(name, path or self._shadows.search_path(name))
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = self.loader(name, spec.loader.path)
        return spec

    def loader(self, name: str, file: str) -> SourceFileLoader:
        is_in_folder = Path(file).is_relative_to(self._folder)
        return _Loader(name, file, self) if is_in_folder else SourceFileLoader(name, file)

    def _roots(self, file: Path) -> set[str]:
        """The graded functions' names, and every word of the other sources that name this one."""
        name = file.parent.name if file.stem == "__init__" else file.stem
        others = (p for p in self._folder.rglob("*.py") if p != file and p.name != "cases.py")
        naming = re.compile(rf"(?m)^.*\b(import|open|with_name)\b.*\b{re.escape(name)}\b")
        texts = filter(naming.search, (path.read_text(errors="replace") for path in others))
        return {*self._job.functions, *re.findall(r"\w+", " ".join(texts))}

    @contextmanager
    def _started(self, running: Starting) -> Iterator[None]:
        outer, self._running = self._running, running
        self._announce()
        try:
            yield
        finally:
            self._running = outer
            self._announce()

    @acts_for_student
    def _execute_code(self, statement: Statement, module: ModuleType) -> None:
        """A refusal of the statement's last launch must fail this statement, and not a later one."""
        try:
            exec(statement.code, vars(module))
        finally:
            self._catch_up()

    def _announce(self) -> None:
        if not self.is_done:
            self._tell(self._running)

    def _pass_over(self, module: str, finding: Finding, names: set[str], is_needed: bool) -> None:
        own = PassedOver(finding=finding, names=tuple(sorted(names)[:100]), is_needed=is_needed)
        self._passed_over.append((module, own))

    def _make_good(self, module: str, names: set[str]) -> None:
        """Forget the statements whose names a later one has defined, as when a cell is rewritten."""
        self._passed_over = [
            (home, own)
            for home, own in self._passed_over
            if not (home == module and own.is_needed and own.names and names >= set(own.names))
        ]

    @acts_for_student
    def _run(self, statement: Statement, module: ModuleType, is_needed: bool) -> None:
        is_spare = not (is_needed or statement.is_definition)
        self._spare += is_spare
        most = self._job.most_spare
        finding = self._stopped.get(statement.where)
        if not finding and not (is_spare and most is not None and self._spare > most):
            running = Starting(statement=statement.where, spare=self._spare if is_spare else 0)
            try:
                with self._started(running):
                    self._execute_code(statement, module)
                self._make_good(module.__name__, statement.binds)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                finding = finding_for(error, statement.where)
        if finding:
            self._pass_over(module.__name__, finding, statement.binds, is_needed)

    @acts_for_student
    def execute(self, module: ModuleType, text: str, file: str) -> None:
        parts = statements_of(text, file)
        statements = [part for part in parts if isinstance(part, Statement)]
        self._shadows.redirect_imports(module, [statement.node for statement in statements])
        if origins.is_provided(file):
            for statement in statements:
                self._execute_code(statement, module)
            return
        names, needed = names_needed(statements, self._roots(Path(file)))
        for part in parts:
            if isinstance(part, BrokenCell):
                finding = finding_for(part.error, origins.location(file, 0))
                self._pass_over(module.__name__, finding, part.binds, bool(part.binds & names))
            else:
                self._run(part, module, part in needed)
        _drop_large(vars(module), names.union(*(s.reads for s in statements if s.is_definition)))


def _drop_large(variables: dict[str, Any], kept: set[str]) -> None:
    """Free the arrays of leftovers, which would take up the graded functions' memory."""
    sizes = {
        name: getattr(value, "nbytes", 0)
        for name, value in variables.items()
        if hasattr(type(value), "nbytes")
    }
    large = [
        name
        for name, size in sizes.items()
        if isinstance(size, int) and size > limits.MIB and name not in kept
    ]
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
        except (ImportError, SyntaxError, UnicodeError):  # The usual way has the usual error.
            return super().exec_module(module)
        self._importer.execute(module, text, self.path)


def install(importer: Importer) -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), importer)
