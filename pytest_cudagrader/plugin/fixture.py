"""Runs one function on the emulator, for the `cuda_run` fixture."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from pytest_cudagrader.grader.backends import choose_backend
from pytest_cudagrader.grader.course.cases import Case, Shape, Task
from pytest_cudagrader.grader.course.config import Correctness, Limits, TaskConfig
from pytest_cudagrader.grader.course.devices import choose_device_spec
from pytest_cudagrader.grader.course.exercise import Exercise
from pytest_cudagrader.grader.course.layout import Layout
from pytest_cudagrader.grader.course.observation import Observation, observe
from pytest_cudagrader.grader.sources.submission_reader import take_snapshot
from pytest_cudagrader.grader.supervisor.runner import Runner
from pytest_cudagrader.grader.supervisor.workspace import RunSettings
from pytest_cudagrader.system.notebooks import script_name
from pytest_cudagrader.system.spawners.fresh import Spawner

# A host function's result has no known size, so up to this many elements are accepted.
LARGEST_RESULT = 1 << 22


def run_function(
    folder: Path,
    file: str | Path,
    function: str,
    *arguments: Any,
    launch: tuple[Shape, Shape] | None = None,
    device: str | None = None,
) -> Observation:
    """Call a host function, or, with `launch`, a kernel whose last argument is its result."""
    path, case = folder / file, Case("test", lambda _: arguments, launch=launch)
    if launch:
        task = Task(lambda *given: given[-1], [case], entry="kernel", updates=-1)
    else:
        task = Task(lambda *_: np.broadcast_to(0, LARGEST_RESULT), [case])
    rules = TaskConfig(correctness=Correctness(points=0))
    problem = Exercise(function, "", task, rules, path, takes_any_form=True).problem(case)
    bounds = Limits(instructions_per_element=1000)
    gpu, backend = choose_device_spec(device), choose_backend("emulator").for_file(path.name)
    settings = RunSettings(gpu, bounds, backend, Spawner())
    with Runner(take_snapshot(path.parent, [Layout(script_name(path.name))]), settings) as runner:
        run = runner.run(problem)
    print(run.output, end="")
    if cause := run.error or run.failure:
        pytest.fail(str(backend.language.word(cause)), pytrace=False)
    return observe(run.result, run.trace, gpu, backend.language)
