"""Runs a submission on an assignment's problems. A crash costs only the problem that caused it."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pytest_cudagrader import limits
from pytest_cudagrader.backends import Backend
from pytest_cudagrader.course.assignment import Assignment, Problem
from pytest_cudagrader.devices.protocol import Allowance
from pytest_cudagrader.errors import GraderError, ProtocolError, Refused
from pytest_cudagrader.host.protocol import Array, Call, Import
from pytest_cudagrader.records import Finding, Location, Trace
from pytest_cudagrader.running.session import Confinement, Ended, Result, Session
from pytest_cudagrader.running.snapshot import take_snapshot

LEAST_INSTRUCTIONS = 20_000_000
# Each costs the whole time limit, so after this many the remaining problems are not tried.
MOST_HOST_TIMEOUTS = 2
TRACEBACK_LINE = re.compile(r'File "([^"\n]+)", line (\d+) in ')
FAULT_HANDLER = "Fatal Python error"


@dataclass(frozen=True)
class Run:
    """What came of one problem. `failure` is why there is no result; `error` is our own fault."""

    problem: Problem
    trace: Trace = field(default_factory=Trace)
    result: np.ndarray | None = None
    returned: str = ""
    changed: tuple[str, ...] = ()
    failure: Finding | None = None
    error: Finding | None = None
    attempted: bool = True
    output: str = ""


def run_problems(
    assignment: Assignment,
    folder: Path,
    problems: Sequence[Problem],
    backend: Backend,
    interactive: bool = False,
) -> list[Run]:
    """An `interactive` submission has the terminal, for `breakpoint()`."""
    with tempfile.TemporaryDirectory(prefix="cudagrader-", ignore_cleanup_errors=True) as scratch:
        runner = _Runner(assignment, Path(scratch).resolve(), backend, interactive)
        try:
            runner.files = take_snapshot(folder, assignment.config.file, runner.folder)
            while len(runner.runs) < len(problems):
                runner.run_while_alive(problems[len(runner.runs) :])
        except Refused as refusal:
            failure = Finding(refusal.kind, "", (), str(refusal))
            return [Run(p, failure=failure, attempted=not k) for k, p in enumerate(problems)]
        except (GraderError, OSError) as fault:
            error = Finding("grader-error", "", (), f"The grader failed: {fault}")
            runner.runs += [Run(p, error=error) for p in problems[len(runner.runs) :]]
        return runner.runs


class _Runner:
    def __init__(
        self, assignment: Assignment, folder: Path, backend: Backend, interactive: bool
    ) -> None:
        self.backend, self.interactive = backend, interactive
        self.assignment, self.folder, self.limits = assignment, folder, assignment.course.limits
        self.files: list[str] = []
        self.runs: list[Run] = []
        self.timeouts = 0

    def allowance(self, problem: Problem) -> Allowance:
        elements = sum(np.size(value) for value in (*problem.inputs, problem.expected))
        return Allowance(
            profile=self.backend.target(self.assignment.gpu),
            device=self.backend.name,
            gpu_seconds=self.limits.gpu_seconds,
            memory_bytes=self.limits.device_memory_mib * limits.MIB,
            instructions=max(elements * self.limits.instructions_per_element, LEAST_INSTRUCTIONS),
            launches=self.limits.launches,
            poison=True,
        )

    def run_while_alive(self, problems: Sequence[Problem]) -> None:
        config, bounds = self.assignment.config, self.limits
        confinement = Confinement(
            self.folder,
            bounds.simulator_seconds if self.backend.name == "simulator" else bounds.seconds,
            bounds.memory_mib * limits.MIB,
            bounds.output_mib * limits.MIB,
            self.interactive,
        )
        # Code at the top of the file may try the function on inputs of any of these sizes.
        generous = max(map(self.allowance, problems), key=lambda a: a.instructions or 0)
        with Session(generous, confinement) as session:
            job = Import(path=str(self.folder / config.file), function=config.function)
            run = self.interpret(problems[0], session.run(job))
            if run.failure or run.error:
                self.give_up(run, problems[1:])
                return
            for k, problem in enumerate(problems):
                result = session.run(*_call(problem), self.allowance(problem))
                run = self.interpret(problem, result)
                self.timeouts += (
                    isinstance(result.outcome, Ended) and result.outcome.kind == "timeout"
                )
                if self.timeouts == MOST_HOST_TIMEOUTS:
                    self.give_up(run, problems[k + 1 :])
                    return
                self.runs.append(run)
                if not session.alive:
                    return

    def give_up(self, run: Run, rest: Sequence[Problem]) -> None:
        self.runs.append(run)
        self.runs += [Run(p, failure=run.failure, error=run.error, attempted=False) for p in rest]

    def relative(self, finding: Finding) -> Finding:
        """The same finding on every machine: without the snapshot's folder."""
        file = finding.file.replace("\\", "/").removeprefix(self.folder.as_posix() + "/")
        message = finding.message.replace(str(self.folder), ".")
        return replace(
            finding, file=file if file in self.files else Location(file).file_name, message=message
        )

    def last_place(self, dump: str) -> Location:
        """The innermost line of the submission in the fault handler's traceback."""
        frames = (Location(file, int(line)) for file, line in TRACEBACK_LINE.findall(dump))
        own = (f for f in frames if f"{self.folder.name}/" in f.file.replace("\\", "/"))
        where = next(own, None)
        if where is None:
            return Location(self.assignment.config.file)
        return replace(
            where, file=where.file.replace("\\", "/").partition(self.folder.name + "/")[2]
        )

    def interpret(self, problem: Problem, result: Result) -> Run:
        findings = tuple(map(self.relative, result.trace.findings))
        copies = tuple(
            replace(c, unwritten=c.unwritten and self.relative(c.unwritten))
            for c in result.trace.copies
        )
        trace = replace(result.trace, findings=findings, copies=copies)
        output, _, dump = result.output.partition(FAULT_HANDLER)
        run, outcome = Run(problem, trace, output=output), result.outcome
        if result.errors:
            return replace(run, error=self.relative(result.errors[0]))
        if isinstance(outcome, Ended):
            return replace(
                run, failure=Finding.at(outcome.kind, outcome.message, self.last_place(dump))
            )
        if outcome.failed:
            unexplained = Finding("crash", "", (), "The program stopped without a result.")
            own = tuple(map(self.relative, outcome.findings))
            return replace(run, failure=(unexplained, *findings, *own[-1:])[-1])
        run = replace(run, returned=outcome.returned, changed=outcome.changed)
        if outcome.array and outcome.array.shape != problem.expected.shape and not result.payload:
            return replace(run, returned=f"an array of shape {outcome.array.shape}")
        try:
            return replace(
                run, result=outcome.array.read(result.payload) if outcome.array else None
            )
        except ProtocolError as error:
            return replace(
                run, failure=Finding("crash", "", (), f"The program's answer is broken: {error}.")
            )


def _call(problem: Problem) -> tuple[Call, bytes]:
    arrays = [np.asarray(value) for value in problem.inputs]
    job = Call(
        arguments=tuple(map(Array.of, arrays)),
        scalars=tuple(k for k, v in enumerate(problem.inputs) if not isinstance(v, np.ndarray)),
        largest_result=16 * problem.expected.size,
    )
    return job, b"".join(array.tobytes() for array in arrays)
