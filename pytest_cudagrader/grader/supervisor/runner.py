"""Runs a submission on problems. A crash costs only the problem that caused it."""

import contextlib
import hashlib
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_cudagrader.grader.backends import Backend
from pytest_cudagrader.grader.course.config import Limits
from pytest_cudagrader.grader.course.exercise import Problem
from pytest_cudagrader.grader.sources.snapshot import sources_among, write_files
from pytest_cudagrader.grader.sources.submission_reader import Snapshot
from pytest_cudagrader.grader.supervisor.calls import answer_in, bytes_in, call_for, elements_in
from pytest_cudagrader.grader.supervisor.control import Control
from pytest_cudagrader.grader.supervisor.runs import Run
from pytest_cudagrader.grader.supervisor.session import Aborted, JobLimits, Result, Session
from pytest_cudagrader.grader.supervisor.top_level import TopLevel
from pytest_cudagrader.records.course_failures import in_course_files
from pytest_cudagrader.records.findings import OUR_KINDS, Finding, our_failure
from pytest_cudagrader.records.gpus.device_specs import DeviceSpec
from pytest_cudagrader.records.pipes.device_protocol import DeviceConfig
from pytest_cudagrader.records.pipes.fault_injection import FaultInjection
from pytest_cudagrader.records.pipes.submission_protocol import Import
from pytest_cudagrader.records.places import CELL, Location
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import GraderError, ProtocolError
from pytest_cudagrader.system.spawners.fresh import Spawner
from pytest_cudagrader.system.spawners.output import FAULT_HANDLER

LEAST_INSTRUCTIONS = 20_000_000
# Top-level code may call the functions to test them.
IMPORT_INSTRUCTIONS = 1_000_000_000
# A timeout costs the whole time limit, so after this many a task's other problems are not tried.
MOST_HOST_TIMEOUTS = 2
TRACEBACK_LINE = re.compile(r'File "([^"\n]+)", line (\d+) in ')


@dataclass(frozen=True)
class RunSettings:
    """The GPU, the limits, the back end and the spawner with which a submission is run."""

    gpu: DeviceSpec
    limits: Limits
    backend: Backend
    spawner: Spawner
    warp_synchronous: bool = False


class Runner(contextlib.ExitStack):
    """Runs a snapshot of a submission on problems, and restarts any process that is lost."""

    def __init__(
        self, snapshot: Snapshot, settings: RunSettings, functions: tuple[str, ...] = ()
    ) -> None:
        """`functions` are all those that will be called. The default is each problem's own."""
        super().__init__()
        self._layout, self._settings, self._functions = snapshot.layout, settings, functions
        scratch = tempfile.TemporaryDirectory(prefix="cudagrader-", ignore_cleanup_errors=True)
        self._folder = Path(self.enter_context(scratch)).resolve()
        self._sessions = self.enter_context(contextlib.ExitStack())
        self._session: Session | None = None
        self.files, self.top_level = sources_among(snapshot.files), TopLevel()
        self._control = Control(snapshot, self._run_control)
        # The build that the first load returned, so that a restarted process need not recompile.
        self._built = b""
        self._timeouts: dict[str, list[Finding]] = {}
        # Whether a limit in seconds was reached, which a busy machine can cause.
        self.timed_out = False
        # Once set, why nothing can be run: the submission's failure, or our error.
        self._fatal: tuple[Finding | None, Finding | None] | None = None
        if snapshot.failure or snapshot.error:
            self._fatal = snapshot.failure, snapshot.error
        try:
            write_files(
                {**self._layout.defaults, **snapshot.files, **self._layout.provided}, self._folder
            )
        except OSError as fault:
            self._fatal = None, our_failure(fault)
        contents = b"\0".join(self.files.values())
        self.digest = hashlib.sha256(contents.replace(b"\r\n", b"\n")).hexdigest()

    def _device_config(self, instructions: int) -> DeviceConfig:
        settings = self._settings
        return DeviceConfig(
            profile=settings.backend.target(settings.gpu),
            device=settings.backend.name,
            gpu_seconds=settings.limits.gpu_seconds,
            memory_bytes=settings.limits.device_memory_mib * limits.MIB,
            instructions=max(instructions, LEAST_INSTRUCTIONS),
            launches=settings.limits.launches,
            grading=True,
            warp_synchronous=settings.warp_synchronous,
        )

    def _import(self, problem: Problem) -> Run:
        """Start a new session, and import the submission in it."""
        bounds, front_end = self._settings.limits, self._settings.backend.front_end
        confinement = JobLimits(
            self._folder,
            bounds.seconds_for(front_end),
            bounds.memory_mib * limits.MIB,
            bounds.output_mib * limits.MIB,
            bounds.compile_seconds,
        )
        self._sessions.close()
        try:
            device_config = self._device_config(IMPORT_INSTRUCTIONS)
            session = Session(front_end, device_config, self._settings.spawner, confinement)
            self._session = self._sessions.enter_context(session)
        except (GraderError, OSError) as fault:
            return Run(problem, self._settings.backend, error=our_failure(fault))
        layout = self._layout
        job = Import(
            folder=str(self._folder),
            file=layout.file,
            adapter=layout.adapter,
            provided=tuple(layout.provided),
            flags=layout.flags,
            functions=self._functions or (problem.exercise.function,),
            expected=self._control.expected_modules,
            stopped=self.top_level.stopped,
            most_unused=self.top_level.most_unused,
        )
        result = session.run(job, self._built)
        self._built = self._built or result.payload
        if isinstance(outcome := result.outcome, Aborted):
            self.timed_out |= session.ran_out_of_time and not session.running.spare
            is_ours = any(error.kind == "grader-error" for error in result.errors)
            if not is_ours and self.top_level.stop(session.running, outcome.finding):
                return self._import(problem)
            if layout.adapter and not session.running.statement:
                # No statement of the student's was running, so it may be the adapter that ended.
                error = self._settings.backend.language.word(outcome.finding).message
                finding = in_course_files(outcome.finding, Location(layout.adapter), error)
                result = replace(result, outcome=Aborted(finding))
        else:
            self.top_level.record_skipped(outcome.passed_over, self._relative)
            # The launches and findings of top-level code are discarded.
            if session.alive and not outcome.failed:
                return Run(problem, self._settings.backend)
        return self.top_level.explained(self._interpret(problem, result))

    def _call(self, problem: Problem, late: bool = False, **changes: object) -> tuple[Run, bool]:
        """Run a problem, with `changes` to its DeviceConfig. Also says whether time ran out."""
        if self._fatal:
            failure, error = self._fatal
            return Run(problem, self._settings.backend, failure=failure, error=error), False
        if not (self._session and self._session.alive):
            imported = self._import(problem)
            if imported.failure or imported.error:
                self._fatal = imported.failure, imported.error
                return imported, self._session is not None and self._session.ran_out_of_time
        assert self._session
        instructions = elements_in(problem) * self._settings.limits.instructions_per_element
        changes["case_bytes"] = bytes_in(problem)
        device_config = self._device_config(instructions).model_copy(update=changes)
        result = self._session.run(*call_for(problem, late), device_config)
        run = self.top_level.explained(self._interpret(problem, result))
        return run, self._session.ran_out_of_time

    def run(self, problem: Problem, late: bool = False) -> Run:
        """Call the submission on one problem, importing it first if need be. See `Call.late`."""
        timeouts = self._timeouts.setdefault(problem.exercise.function, [])
        if len(timeouts) >= MOST_HOST_TIMEOUTS:
            return Run(problem, self._settings.backend, failure=timeouts[-1])
        run, ran_out_of_time = self._call(problem, late)
        self.timed_out |= ran_out_of_time
        if ran_out_of_time and run.failure:
            timeouts.append(run.failure)
        return self._control.assign_blame(run)

    def _run_control(self, snapshot: Snapshot, problem: Problem) -> tuple[Run, list[Finding]]:
        """Run other files in the student's place. The student's process ends before they exist."""
        self.restart()
        with Runner(snapshot, self._settings, self._functions) as control:
            run, _ = control._call(problem)
            return run, [own.finding for own in control.top_level.passed_over or ()]

    def probe(self, problem: Problem, fault_injection: FaultInjection, launches: int) -> Run:
        """Run a problem with fault injection. A timeout here is our error, and is not counted."""
        launches = min(launches, self._settings.limits.launches)
        run, ran_out_of_time = self._call(
            problem, False, fault_injection=fault_injection, launches=launches
        )
        return replace(run, error=run.error or run.failure) if ran_out_of_time else run

    def restart(self) -> None:
        """Have the next run start in a new process, which remembers nothing."""
        self._sessions.close()
        self._session = None

    def relative_path(self, path: str) -> str:
        """A path relative to the snapshot, or just the name of a file outside it."""
        file = path.replace("\\", "/").removeprefix(self._folder.as_posix() + "/")
        known = file in self.files or file in self._layout.provided
        known |= bool(CELL.search(file)) and not Path(file).is_absolute()
        return file if known else Location(file).file_name

    def _relative(self, finding: Finding) -> Finding:
        """The finding without the snapshot's folder, so that it reads the same on every machine."""
        facts = {
            name: fact.replace(str(self._folder), ".") if isinstance(fact, str) else fact
            for name, fact in finding.facts.items()
        }
        return self._at_students_line(replace(finding, facts=facts).with_paths(self.relative_path))

    def _at_students_line(self, finding: Finding) -> Finding:
        """Move a finding from a provided file to a line of the student's that it involves."""
        places = (fact for fact in finding.facts.values() if isinstance(fact, Location))
        own = next(
            (place for place in places if place.file in self.files or CELL.search(place.file)), None
        )
        return finding.at(own) if own and finding.file in self._layout.provided else finding

    def _last_place(self, dump: str) -> Location:
        """The innermost line of the submission in the fault handler's traceback."""
        for file, line in TRACEBACK_LINE.findall(dump):
            inside = file.replace("\\", "/").partition(self._folder.name + "/")[2]
            if inside and inside not in self._layout.provided:
                return Location(inside, int(line))
        return Location(self._layout.file)

    def _interpret(self, problem: Problem, result: Result) -> Run:
        """Turn a session's raw result into a `Run`."""
        findings = tuple(map(self._relative, result.trace.findings))
        copies = tuple(
            replace(
                c,
                unwritten=c.unwritten and self._relative(c.unwritten),
                undefined=c.undefined and self._relative(c.undefined),
            )
            for c in result.trace.copies
        )
        output, _, dump = result.output.partition(FAULT_HANDLER)
        notes, outcome = tuple(map(self._relative, result.trace.notes)), result.outcome
        trace = replace(result.trace, findings=findings, copies=copies, notes=notes)
        run = Run(
            problem, self._settings.backend, trace, likely_cause=result.limit_reached, output=output
        )
        if result.errors:
            return replace(run, error=self._relative(result.errors[0]))
        if isinstance(outcome, Aborted):
            ending = outcome.finding.at(self._last_place(dump))
            is_ours = ending.kind in OUR_KINDS
            return replace(run, error=ending) if is_ours else replace(run, failure=ending)
        if outcome.failed:
            unexplained = Finding.of("crash", "no-result")
            return replace(
                run, failure=(unexplained, *findings, *map(self._relative, outcome.findings))[-1]
            )
        try:
            answer, returned = answer_in(outcome, result.payload, problem)
            hints = tuple(map(self._relative, outcome.hints))
            return replace(
                run, result=answer, returned=returned, changed=outcome.changed, hints=hints
            )
        except ProtocolError as error:
            return replace(run, failure=Finding.of("crash", "broken-answer", detail=str(error)))
