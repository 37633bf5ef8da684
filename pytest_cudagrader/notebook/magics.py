"""`%emulate`, `%%profile` and `%grade`. docs/notebooks.md describes them."""

import html
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from IPython.core import error, magic
from IPython.core.magic_arguments import MagicArgumentParser

from pytest_cudagrader.grader.backends import choose_backend
from pytest_cudagrader.grader.course.assignment import load_assignment
from pytest_cudagrader.grader.course.devices import DEFAULT_DEVICE, choose_device_spec
from pytest_cudagrader.grader.grading import grade_submission
from pytest_cudagrader.grader.reports import profile as profile_report
from pytest_cudagrader.grader.reports import terminal
from pytest_cudagrader.grader.reports.html import pages
from pytest_cudagrader.grader.supervisor.command_profile import in_language_of
from pytest_cudagrader.grader.supervisor.scripts import Profiled, evidence_for
from pytest_cudagrader.notebook.cell_submission import write_submission
from pytest_cudagrader.notebook.cuda_cells import run_cuda_cell
from pytest_cudagrader.notebook.emulation import Emulation
from pytest_cudagrader.notebook.history import History
from pytest_cudagrader.records.findings import Refused
from pytest_cudagrader.records.pipes.device_control import Observed
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.spawners.fresh import Spawner
from pytest_cudagrader.system.text import paragraphs
from pytest_cudagrader.system.toolchain import compiler_obstacle

WIDTH = 100
# The page runs no script, and its styles cannot reach the notebook's.
FRAME = (
    '<iframe title="cudagrader" sandbox="allow-same-origin" srcdoc="{page}" '
    'style="width:100%;height:40em;border:0" '
    "onload=\"this.style.height=this.contentDocument.documentElement.scrollHeight+20+'px'\">"
    "</iframe>"
)


@contextmanager
def _as_ipython_errors() -> Iterator[None]:
    try:
        yield
    except (UsageError, Refused) as problem:
        raise error.UsageError(str(problem)) from None


def _options(name: str, line: str, *keys: str) -> Any:
    parser = MagicArgumentParser(prog=name)  # type: ignore[no-untyped-call]
    for key in keys:
        parser.add_argument(key)
    return parser.parse_args(shlex.split(line, comments=True))


@magic.magics_class
class CudaMagics(magic.Magics):
    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._history = History(shell)
        self._emulation: Emulation | None = None
        self._is_profiling = False
        shell.events.register("pre_run_cell", self._history.begin)
        shell.events.register("post_run_cell", self._after_cell)

    def _show(self, page: str, lines: Iterable[str]) -> None:
        forms = {"text/html": FRAME.format(page=html.escape(page)), "text/plain": "\n".join(lines)}
        self.shell.display_pub.publish(forms)

    def _start(self, device: str | None) -> Emulation:
        if not self._emulation:
            backend = choose_backend("auto" if compiler_obstacle() else "emulator")
            self._emulation = Emulation(choose_device_spec(device or DEFAULT_DEVICE), backend)
            print(f"numba.cuda now runs on the {backend.name}, as {self._emulation.gpu.name}.")
            if not backend.is_estimate:
                print(
                    "Times from cuda.event are predicted for that GPU. Other clocks time the emulator."
                )
                self._offer_cuda_cells()
        elif device and choose_device_spec(device) != self._emulation.gpu:
            raise UsageError(f"the GPU is {self._emulation.gpu.name} until the kernel is restarted")
        return self._emulation

    def _offer_cuda_cells(self) -> None:
        """Define `%%cuda` and `%%cu`, unless another extension has. Its cells then use our nvcc."""

        def cuda(line: str, cell: str) -> None:
            """%%cuda [-c FLAGS]: build the cell with nvcc, and run it."""
            run_cuda_cell(self._history.current_cell, line, cell)

        for name in ("cuda", "cu"):
            if not self.shell.find_cell_magic(name):
                self.shell.register_magic_function(cuda, "cell", name)

    def _profiled(self, emulation: Emulation, seen: Observed) -> Profiled:
        """What was observed, with each cell under the name that the student knows it by."""
        name_of, trace = self._history.name_of, seen.trace
        trace = replace(
            trace,
            launches=tuple(launch.with_paths(name_of) for launch in trace.launches),
            findings=tuple(finding.with_paths(name_of) for finding in trace.findings),
            notes=tuple(note.with_paths(name_of) for note in trace.notes),
        )
        errors = tuple(finding.with_paths(name_of) for finding in seen.errors.values())
        named = {self._history.current_cell, *(finding.file for finding in trace.findings)}
        named |= {access.where.file for launch in trace.launches for access in launch.accesses}
        gpu, backend = emulation.gpu, in_language_of(seen, emulation.backend)
        evidence = evidence_for(trace, gpu, backend, self._history.texts(named), "", str)
        return Profiled(backend, gpu, trace, errors, False, evidence)

    def _after_cell(self, result: Any) -> None:
        if result is not None and not result.success:
            self._history.mark_failed()
        if self._emulation and not self._is_profiling:
            seen = self._emulation.collect(result and result.error_in_exec)
            seen.launches.clear()
            profiled = self._profiled(self._emulation, seen)
            findings = (f"{finding.kind}: {finding}" for finding in profiled.findings)
            for text in (*findings, *map(profiled.backend.language.note, profiled.trace.notes)):
                print(*paragraphs(text, WIDTH), sep="\n", file=sys.stderr)

    @magic.line_magic
    def emulate(self, line: str) -> None:
        """%emulate [--device NAME]: make numba.cuda and nvcc work, with no GPU, in the cells that follow."""
        with _as_ipython_errors():
            self._start(_options("%emulate", line, "--device").device)

    @magic.cell_magic
    def profile(self, line: str, cell: str) -> None:
        """%%profile [--device NAME]: run the cell, and show its kernels' costs and bugs."""
        with _as_ipython_errors():
            emulation = self._start(_options("%%profile", line, "--device").device)
        self._is_profiling = True
        try:
            # The comment stands for this magic's line, so that the others keep their numbers.
            result = self.shell.run_cell(f"# %%profile\n{cell}")
        finally:
            self._is_profiling = False
        profiled = self._profiled(emulation, emulation.collect(result.error_in_exec))
        page = pages.profile_page(profiled, f"Profile of {self._history.current_cell}", "")
        self._show(page, profile_report.render(profiled, WIDTH))

    @magic.line_magic
    def grade(self, line: str) -> None:
        """%grade NAME [--backend NAME] [--case NAME]: grade the code that this notebook has run."""
        options = _options("%grade", line, "name", "--backend", "--case")
        spawner = Spawner(keeps_all_output=bool(options.case))
        with _as_ipython_errors(), tempfile.TemporaryDirectory() as folder, spawner:
            backend = choose_backend(options.backend or "auto")
            assignment = load_assignment(Path.cwd(), options.name).on_backend(backend.name)
            assignment = assignment.with_only_case(options.case) if options.case else assignment
            write_submission(self._history.effective_runs(), assignment, Path(folder))
            grade = grade_submission(assignment, Path(folder), backend, spawner, True)
        lines = (text for text, _ in terminal.render(grade, WIDTH))
        if grade.is_one_case:
            print(*lines, sep="\n")
        else:
            self._show(pages.grade_page(grade, assignment.heading, ""), lines)
