"""Runs a kernel that is known to be right, so that a broken installation never costs a student marks."""

import tempfile
from pathlib import Path

from pytest_cudagrader.grader.backends import Backend
from pytest_cudagrader.grader.supervisor.session import START_SECONDS, Aborted, JobLimits, Session
from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.gpus.device_specs import DEVICE_SPECS
from pytest_cudagrader.records.pipes.device_protocol import DeviceConfig
from pytest_cudagrader.records.pipes.submission_protocol import SelfTest
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import GraderError
from pytest_cudagrader.system.spawners.fresh import Spawner

MEMORY_BYTES = 2048 * limits.MIB


def self_test(backend: Backend, spawner: Spawner) -> None:
    device_config = DeviceConfig(
        profile=backend.target(DEVICE_SPECS["T4"]), memory_bytes=MEMORY_BYTES, device=backend.name
    )
    with (
        tempfile.TemporaryDirectory(prefix="cudagrader-", ignore_cleanup_errors=True) as folder,
        Session(
            backend.front_end,
            device_config,
            spawner,
            JobLimits(Path(folder), START_SECONDS, MEMORY_BYTES, MEMORY_BYTES),
        ) as session,
    ):
        result = session.run(SelfTest())
    problems = [*result.errors, *result.trace.findings]
    if isinstance(result.outcome, Aborted):
        problems.append(result.outcome.finding)
    elif result.outcome.failed:
        problems.append(Finding.of("crash", "no-result"))
    if problems:
        raise GraderError(f"a test kernel failed: {backend.language.word(problems[0]).message}")
