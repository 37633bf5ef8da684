"""Runs any command with an emulated GPU and a toolkit, with its input and output passed through."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_cudagrader.grader.backends import Backend
from pytest_cudagrader.grader.sources.snapshot import named_sources
from pytest_cudagrader.grader.supervisor.device_pool import DevicePool
from pytest_cudagrader.grader.supervisor.scripts import INTERRUPTED, Profiled, evidence_for
from pytest_cudagrader.records.findings import distinct
from pytest_cudagrader.records.gpus.device_specs import DeviceSpec
from pytest_cudagrader.records.pipes.device_control import Observed
from pytest_cudagrader.records.places import CELL
from pytest_cudagrader.records.trace import Trace
from pytest_cudagrader.system import processes
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.front_ends import front_end_for

# How long a command may take to end by itself after Ctrl-C.
GRACE_SECONDS = 2


def _local(file: str) -> str:
    return file.removeprefix(os.getcwd() + os.sep).replace(os.sep, "/")


def in_language_of(seen: Observed, backend: Backend) -> Backend:
    """The back end whose messages are for C++ if any of the kernels or findings are, and else for Python."""
    places = [own.where for own in (seen.findings | seen.errors).values()]
    places += [launch.where for launch in seen.launches]
    cpp = front_end_for("emulator", ".cu")
    # A Python cell's file is not named after the cell, as a C++ cell's is.
    is_cpp = any(
        p.file.endswith((cpp.suffix, *cpp.other_suffixes)) or CELL.search(p.file) for p in places
    )
    return backend.for_file(cpp.suffix) if is_cpp and not backend.is_estimate else backend


def profile_of(seen: Observed, gpu: DeviceSpec, with_source: bool = False) -> Profiled:
    """What a command's processes did, with paths from the current folder."""
    trace = replace(
        seen.trace,
        findings=distinct(finding.with_paths(_local) for finding in seen.findings.values()),
        notes=distinct(note.with_paths(_local) for note in seen.notes.values()),
    )
    errors = distinct(error.with_paths(_local) for error in seen.errors.values())
    backend, files = in_language_of(seen, Backend("emulator")), {own.file for own in trace.findings}
    files |= {access.where.file for launch in trace.launches for access in launch.accesses}
    texts = named_sources(Path.cwd(), map(_local, files)) if with_source else {}
    evidence = evidence_for(trace if with_source else Trace(), gpu, backend, texts, "", _local)
    return Profiled(backend, gpu, trace, errors, False, evidence)


def _start(command: Sequence[str], settings: dict[str, str]) -> "subprocess.Popen[bytes]":
    environment = os.environ | settings
    # The environment's `python` and `pytest` are found even if it has not been activated.
    environment["PATH"] += os.pathsep + os.path.dirname(sys.executable)
    # /usr/local/cuda exists only for the command's processes, of which `env` is then the first.
    is_in_toolkit = os.path.isabs(command[0]) and "/cuda" in command[0] and "LD_PRELOAD" in settings
    through = ["/usr/bin/env"] if is_in_toolkit and "=" not in command[0] else []
    try:
        return subprocess.Popen([*through, *command], env=environment)
    except OSError as error:
        hint = f"; for a script, run python {command[0]}" if command[0].endswith(".py") else ""
        hint = "; for a shell's line, run sh -c 'LINE'" if " " in command[0] else hint
        raise UsageError(f"cannot run {command[0]}: {error.strerror}{hint}") from None


def run_command(command: Sequence[str], pool: DevicePool) -> tuple[int, list[str]]:
    """Returns the exit status, as a shell gives it, and any remarks on how the command ended."""
    processes.adopt_orphans()
    child, remarks = _start(command, pool.environment), []
    try:
        status = child.wait()
    except KeyboardInterrupt:
        status, remarks = INTERRUPTED, ["Interrupted: this is what had run until then."]
        with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            child.wait(GRACE_SECONDS)
        processes.kill_descendants(spared=pool.process_ids)
    pool.stop_devices()
    if pool.has_cut_a_launch_short:
        remarks.append("A launch was still running when its process ended, and is left out.")
    return processes.shell_status(status), remarks
