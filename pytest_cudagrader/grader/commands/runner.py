"""Builds a submission with the course's command, and runs the course's commands on it."""

import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace

from pytest_cudagrader.grader.course.cases import Case
from pytest_cudagrader.grader.course.exercise import Exercise
from pytest_cudagrader.grader.course.layout import hidden_files
from pytest_cudagrader.grader.sources.submission_reader import Snapshot
from pytest_cudagrader.grader.supervisor.runs import Run
from pytest_cudagrader.grader.supervisor.workspace import MOST_HOST_TIMEOUTS, RunSettings, Workspace
from pytest_cudagrader.records.findings import Finding, our_failure
from pytest_cudagrader.records.pipes.arrays import read_arrays
from pytest_cudagrader.records.pipes.submission_protocol import CommandStep, Import, Outcome
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import GraderError, ProtocolError
from pytest_cudagrader.system.front_ends import COMMANDS
from pytest_cudagrader.system.spawners.output import KEPT_BYTES
from pytest_cudagrader.system.text import cut
from pytest_cudagrader.system.toolkit import toolkit_obstacle

# The name that stands for a whole command, where the others are those of pytest's tests.
WHOLE = ""
MOST_TESTS = 1000
# With this, a run's log holds 256 MiB of the bytes that pass between host and device.
CASE_BYTES = 32 * limits.MIB
# For a test or WHOLE, the fields of `DeviceConfig` that differ from the course's limits.
Changes = Callable[[str], Mapping[str, object]]


@dataclass(frozen=True)
class CommandRun:
    """What came of a whole command, which has an exit `status`, or of a test, which has a `verdict`."""

    run: Run
    status: int | None = None
    verdict: str = ""
    printed: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict)


class CommandRunner(Workspace):
    """`build_failure` is why the build failed, if it did. The commands are tried all the same."""

    def __init__(self, snapshot: Snapshot, settings: RunSettings) -> None:
        super().__init__(snapshot, settings, "work")
        self.build_failure: Finding | None = None
        self._timeouts: dict[str, list[Finding]] = {}
        for name, data in self._layout.provided.items() if not self._fatal else ():
            # Anything that the course has built from a starter must look out of date.
            os.utime(path := self._folder / name, (written := path.stat().st_mtime - 2, written))
            path.chmod(0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644)

    def _changes(self, own: Mapping[str, object]) -> dict[str, object]:
        provided = tuple(str(self._folder / name) for name in self._layout.provided)
        return {"provided": provided, "for_commands": True, "case_bytes": CASE_BYTES, **own}

    def build(self) -> tuple[Finding | None, Finding | None]:
        """Build, unless that has been done in the present process. Returns a failure and an error."""
        if self._fatal or (self._session and self._session.alive):
            return self._fatal or (None, None)
        layout = self._layout
        job = Import(
            folder=str(self._folder),
            file=layout.file,
            provided=tuple(layout.provided),
            build=layout.build,
        )
        try:
            if layout.has_cpp and (obstacle := toolkit_obstacle()):
                self._fatal = None, Finding.of("grader-error", "no-compiler", **asdict(obstacle))
                return self._fatal
            result = self._start_session(COMMANDS, self._device_config(0, self._changes({}))).run(
                job
            )
        except (GraderError, OSError) as fault:
            self._fatal = None, our_failure(fault)
            return self._fatal
        failure, error = self._ending(result)
        if failure or error:
            self._fatal = failure, error
        elif isinstance(result.outcome, Outcome) and result.outcome.hints:
            self.build_failure = self._relative(result.outcome.hints[0])
        return failure, error

    def _step(
        self, blank: Run, job: CommandStep, changes: Mapping[str, object]
    ) -> tuple[CommandRun, Outcome]:
        assert self._session
        result = self._session.run(job, b"", self._device_config(0, self._changes(changes)))
        self.timed_out |= self._session.ran_out_of_time
        failure, error = self._ending(result)
        run = self._observed(blank, result)
        exchanges = (
            replace(own, where=own.where.with_path(self.relative_path)) if own.where else own
            for own in run.trace.exchanges
        )
        run = replace(
            run, trace=replace(run.trace, exchanges=tuple(exchanges)), failure=failure, error=error
        )
        outcome = result.outcome if isinstance(result.outcome, Outcome) else Outcome()
        try:
            printed, *files = [
                part.tobytes() for part in read_arrays(outcome.arrays, result.payload)
            ] or [b""]
        except ProtocolError as breach:
            return CommandRun(
                replace(run, failure=Finding.of("crash", "broken-answer", detail=str(breach)))
            ), Outcome()
        text = printed.decode(errors="replace").replace(str(self._folder), ".")
        if outcome.status is None:  # pytest has captured it.
            run = replace(run, output=cut(run.output + text, 2 * KEPT_BYTES))
        run = replace(run, output=run.output.replace(str(self._folder), "."))
        named = dict(zip(job.output_files, files, strict=False))
        return CommandRun(run, outcome.status, outcome.verdict, text, named), outcome

    def _attempt(
        self, blank: Run, start: CommandStep, changes: Changes, done: dict[str, CommandRun]
    ) -> tuple[CommandRun, bool]:
        """Run the command, and add the tests that are not `done` yet.

        Returns the command's own run, and whether a test ended it, so that others may remain.
        """
        if any(ending := self.build()):
            return CommandRun(replace(blank, failure=ending[0], error=ending[1])), False
        own, outcome = self._step(blank, start, changes(WHOLE))
        if outcome.tests is None:
            return own, False
        # What pytest printed while collecting says why a test is missing.
        collection, go_on = own, start.model_copy(update={"line": ""})
        while outcome.tests is not None:
            for test in (test for test in outcome.tests[:MOST_TESTS] if test not in done):
                job = go_on.model_copy(update={"test": test})
                done[test], _ = self._step(blank, job, changes(test))
                if not done[test].verdict or not (self._session and self._session.alive):
                    self._note_timeout(done[test])
                    return collection, True
            _, outcome = self._step(blank, go_on, changes(WHOLE))
        return collection, False

    def _note_timeout(self, own: CommandRun) -> None:
        if self._session and self._session.ran_out_of_time and own.run.failure:
            self._timeouts[own.run.problem.exercise.function].append(own.run.failure)

    def run(self, exercise: Exercise, case: Case, changes: Changes) -> dict[str, CommandRun]:
        """Run a case's command. The result has WHOLE, and each test if the command runs pytest."""
        blank, rules = Run(exercise.problem(case), self._settings.backend), exercise.rules
        start = CommandStep(
            line=exercise.commands[case.name],
            output_files=tuple(rules.output_files),
            silent=case.efficiency and bool(rules.efficiency_checks) and not rules.output,
        )
        timeouts, tests = self._timeouts.setdefault(exercise.function, []), dict[str, CommandRun]()
        while len(timeouts) < MOST_HOST_TIMEOUTS:
            whole, has_more = self._attempt(blank, start, changes, tests)
            if not has_more:
                self._note_timeout(whole)
                return {WHOLE: whole, **tests}
        return {WHOLE: CommandRun(replace(blank, failure=timeouts[-1])), **tests}

    def probe(self, exercise: Exercise, case: Case, changes: Changes) -> dict[str, CommandRun]:
        """Run a command with fault injection. A timeout then says nothing about the work."""
        before = self.timed_out, self._timeouts
        self._timeouts = {}
        runs = self.run(exercise, case, changes)
        self.timed_out, self._timeouts = before
        return runs


class Runners(contextlib.ExitStack):
    """One submission's runner for public commands, and for hidden ones, which may have more files."""

    def __init__(self, snapshot: Snapshot, settings: RunSettings) -> None:
        super().__init__()
        self._snapshot, self._settings = snapshot, settings
        self.public = self.enter_context(CommandRunner(snapshot, settings))
        self._hidden: CommandRunner | None = None

    def for_case(self, exercise: Exercise, case: Case) -> CommandRunner:
        if case.name not in exercise.hidden:
            return self.public
        if not self._hidden:
            layout, self._hidden = self._snapshot.layout, self.public
            if more := hidden_files(layout):
                self.public.restart()
                with_more = replace(
                    self._snapshot, layout=replace(layout, provided={**layout.provided, **more})
                )
                self._hidden = self.enter_context(CommandRunner(with_more, self._settings))
        return self._hidden

    @property
    def timed_out(self) -> bool:
        return self.public.timed_out or bool(self._hidden and self._hidden.timed_out)

    def stop(self) -> None:
        """End the submission's processes, before a solution is run."""
        for runner in filter(None, (self.public, self._hidden)):
            runner.restart()
