"""A submission's process and its device, from start to end. The grader outlives both."""

import contextlib
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pytest_cudagrader import limits, system
from pytest_cudagrader.devices.protocol import Allowance, Event
from pytest_cudagrader.errors import GraderError, ProtocolError
from pytest_cudagrader.host.protocol import ARRAY_BYTES, Leave, Outcome, Setup
from pytest_cudagrader.records import Copy, Finding, Launch, Trace, distinct
from pytest_cudagrader.running.output import Output
from pytest_cudagrader.wire import Channel, Message

START_SECONDS = 600
DEVICE_SECONDS = 600
PARTING_SECONDS = 60
POLL_SECONDS = 0.05
# A program that only waits uses no processor, so it is stopped by the clock, with this much slack.
WALL_CLOCK_FACTOR = 3
# The user's own settings must not change a mark.
CLEARED_SETTINGS = ("NUMBA_", "PYTHONWARNINGS", "PYTHONOPTIMIZE", "PYTHONINSPECT")
GRADING_SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONBREAKPOINT": "0",
    "NUMBA_DISABLE_PERFORMANCE_WARNINGS": "1",
    "MPLBACKEND": "agg",
}


@dataclass(frozen=True)
class Confinement:
    """Bounds on the submission's process for each job. Its output is captured."""

    folder: Path
    seconds: float
    memory_bytes: int
    output_bytes: int


@dataclass(frozen=True)
class Ended:
    """The submission's process did not finish its job. `message` reads on from a subject."""

    kind: str
    message: str


@dataclass(frozen=True)
class Result:
    """`errors` are our own failures and limits. The payload belongs to the outcome."""

    outcome: Outcome | Ended
    payload: bytes
    trace: Trace
    errors: tuple[Finding, ...]
    output: str


@dataclass
class Observed:
    launches: list[Launch] = field(default_factory=list)
    copies: list[Copy] = field(default_factory=list)
    findings: dict[object, Finding] = field(default_factory=dict)
    errors: dict[object, Finding] = field(default_factory=dict)

    def add(self, event: Event) -> None:
        self.launches += filter(None, [event.launch])
        self.copies += filter(None, [event.transfer])
        for finding in event.findings:
            self.findings.setdefault(finding.identity, finding)
        if event.error:
            self.errors.setdefault(event.error.identity, event.error)
        if event.notice:
            print(event.notice, file=sys.stderr, flush=True)


class Session:
    def __init__(
        self,
        allowance: Allowance,
        confinement: Confinement | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self._allowance, self._confinement, self._settings = allowance, confinement, settings or {}
        self._observed = Observed()
        self._levels: queue.Queue[bool] = queue.Queue()
        self._outcomes: queue.Queue[tuple[Outcome, bytes] | Exception] = queue.Queue(2)
        self._stack = contextlib.ExitStack()
        self.alive = True

    def __enter__(self) -> "Session":
        try:
            self._start()
        except BaseException:
            self._stack.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _spawn(
        self, package: str, link: Connection, captured: bool, **options: Any
    ) -> tuple[Any, Connection, Output | None]:
        ours, theirs = Pipe()
        output = self._stack.enter_context(contextlib.closing(Output())) if captured else None
        if output:
            options.update(
                stdin=subprocess.DEVNULL, stdout=output.descriptor, stderr=output.descriptor
            )
        process = system.start(f"pytest_cudagrader.{package}", [theirs, link], captured, **options)
        self._stack.callback(system.stop, process)
        return process, ours, output

    def _start(self) -> None:
        host_end, device_end = Pipe()
        confined, environment = self._confinement, {**os.environ, **self._settings}
        environment.pop("NUMBA_ENABLE_CUDASIM", None)
        if confined:
            environment = {
                k: v for k, v in environment.items() if not k.startswith(CLEARED_SETTINGS)
            }
            environment |= GRADING_SETTINGS
        folder = confined.folder if confined else None
        self._host, to_host, self._output = self._spawn(
            "host", host_end, bool(confined), env=environment, cwd=folder
        )
        self._device, to_device, self._device_output = self._spawn(
            "devices", device_end, True, env=environment | {"OPENBLAS_NUM_THREADS": "1"}
        )
        self._to_host: Channel[Outcome] = Channel(to_host, Outcome, ARRAY_BYTES)
        self._to_device: Channel[Event] = Channel(to_device, Event, 1024 * limits.MIB)
        threading.Thread(target=self._hear_device, daemon=True).start()
        threading.Thread(target=self._hear_host, daemon=True).start()

        allowance = self._allowance
        memory = confined.memory_bytes if confined else 0
        self._tell_host(
            Setup(
                profile=allowance.profile,
                device_bytes=allowance.memory_bytes,
                memory_bytes=memory,
                grading=allowance.poison,
            )
        )
        if failure := self._level(START_SECONDS):
            raise GraderError(failure.message)
        try:
            ready = self._outcomes.get(timeout=START_SECONDS)
        except queue.Empty:
            raise GraderError(f"numba did not start within {START_SECONDS} seconds") from None
        if isinstance(ready, Exception):
            raise GraderError(f"numba could not be started: {_last_line(self._output)}")
        self._take_output()

    def _hear_device(self) -> None:
        with contextlib.suppress(EOFError, ProtocolError):
            while True:
                event, _ = self._to_device.receive()
                self._observed.add(event)
                if event.level:
                    self._levels.put(True)
        self._levels.put(False)

    def _hear_host(self) -> None:
        try:
            while True:
                self._outcomes.put(self._to_host.receive(), timeout=DEVICE_SECONDS)
        except (EOFError, ProtocolError, queue.Full) as error:
            with contextlib.suppress(queue.Full):
                self._outcomes.put(error, timeout=1)

    def _tell_host(self, job: Message, payload: bytes = b"") -> None:
        """From a thread, because a process that never reads would block the writer."""

        def send() -> None:
            with contextlib.suppress(OSError):
                self._to_host.send(job, payload)

        threading.Thread(target=send, daemon=True).start()

    def _level(self, seconds: float) -> Finding | None:
        """Renew the allowance, and hear all that the device has to tell. Returns its failure."""
        with contextlib.suppress(OSError):
            self._to_device.send(self._allowance)
        try:
            if self._levels.get(timeout=seconds):
                return None
            self._levels.put(False)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._device.wait(2)
            ending = system.describe_exit(self._device.returncode or 0)
            problem = f"ended with {ending}. {_last_line(self._device_output)}"
        except queue.Empty:
            problem = "stopped answering."
        self.alive = False
        return Finding("grader-error", "", (), f"The emulator's process {problem}".strip())

    def _take_output(self) -> str:
        return self._output.take() if self._output else ""

    def run(self, job: Message, payload: bytes = b"", allowance: Allowance | None = None) -> Result:
        self._allowance = allowance or self._allowance
        failure = self._level(PARTING_SECONDS)
        outcome: Outcome | Ended = Outcome(failed=True)
        if not failure:
            self._tell_host(job, payload)
            outcome, payload = self._await_outcome()
            if isinstance(outcome, Ended):
                self.alive = False
                system.stop(self._host, with_traceback=bool(self._confinement))
            failure = self._level(PARTING_SECONDS)
        seen, self._observed = self._observed, Observed()
        findings, errors = [*seen.findings.values()], [*seen.errors.values(), failure]
        if isinstance(outcome, Outcome):
            findings += outcome.findings
            errors.append(outcome.error)
        trace = Trace(tuple(seen.launches), tuple(seen.copies), distinct(findings))
        return Result(outcome, payload, trace, distinct(filter(None, errors)), self._take_output())

    def finish(self) -> None:
        """Let a script's process end in its own time, as it would without us."""
        self._to_host.send(Leave())
        self._host.wait()

    def _await_outcome(self) -> tuple[Outcome | Ended, bytes]:
        started = time.monotonic(), system.usage(self._host)[0], system.usage(self._device)[0]
        while True:
            exited = self._host.poll() is not None
            heard: tuple[Outcome, bytes] | Exception | None
            try:
                heard = self._outcomes.get(timeout=POLL_SECONDS * (10 if exited else 1))
            except queue.Empty:
                heard = EOFError() if exited else None
            if isinstance(heard, tuple):
                return heard
            if isinstance(heard, ProtocolError):
                return Ended(
                    "crash", f"sent the grader a message that breaks its protocol ({heard})."
                ), b""
            if heard:
                return self._exit_report(), b""
            if self._confinement and (excess := self._excess(self._confinement, *started)):
                return excess, b""

    def _exit_report(self) -> Ended:
        try:
            code = self._host.wait(5)
        except subprocess.TimeoutExpired:
            return Ended("crash", "closed its connection to the grader.")
        advice = "Return the result: do not call os._exit."
        if code < 0:
            advice = "Look for ctypes, raw pointers or runaway recursion in the host code."
        return Ended(
            "crash", f"ended the whole process with {system.describe_exit(code)}. {advice}"
        )

    def _excess(
        self, bounds: Confinement, clock: float, host: float, device: float
    ) -> Ended | None:
        seconds, memory = system.usage(self._host)
        emulating = system.usage(self._device)[0] - device
        waited = time.monotonic() - clock - WALL_CLOCK_FACTOR * emulating
        if emulating > DEVICE_SECONDS:
            message = f"The emulator needed more than {DEVICE_SECONDS} seconds for one input."
            self._observed.add(Event(error=Finding("grader-error", "", (), message)))
            system.stop(self._device)
            return Ended("timeout", "was stopped.")
        if self._output and self._output.size > bounds.output_bytes:
            most = bounds.output_bytes // limits.MIB
            return Ended(
                "crash", f"printed more than {most} MiB of output. Take print out of loops."
            )
        if memory > bounds.memory_bytes + 512 * limits.MIB:
            return Ended(
                "crash", f"used more than {bounds.memory_bytes // limits.MIB:,} MiB of memory."
            )
        if seconds - host > bounds.seconds or waited > WALL_CLOCK_FACTOR * bounds.seconds:
            message = (
                f"was still running at the time limit of {bounds.seconds:g} seconds for host code."
            )
            return Ended("timeout", message + " Look for a loop that never ends, or a wait.")
        return None


def _last_line(output: Output | None) -> str:
    if output is None:
        return "see the error above."
    return output.take().strip().rpartition("\n")[2][:500]
