"""Finds mistakes in a course's own code, and names their lines. None of them is a student's."""

import math
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from pytest_cudagrader.grader.course.cases import Case, Task, is_for_simulator
from pytest_cudagrader.grader.course.config import Budget, TaskConfig
from pytest_cudagrader.grader.course.config_file import FILE_NAME
from pytest_cudagrader.records.findings import Refused
from pytest_cudagrader.records.gpus import launch_limits
from pytest_cudagrader.records.gpus.device_specs import DeviceSpec
from pytest_cudagrader.records.metrics import NEEDING_A_DEVICE
from pytest_cudagrader.records.trace import as_dim3
from pytest_cudagrader.system.errors import UsageError


@contextmanager
def course_code(path: Path, otherwise: str = "") -> Iterator[None]:
    """Turn an exception in the course's own code into a usage error that names its line.

    `otherwise` is the place to name if no line of the course's was running.
    """
    try:
        yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        # An assignment's public and hidden files lie in two folders of the same name.
        folders = path.parent, path.parent.parent.parent / "reference" / path.parent.name
        own = [f"{file}:{line}" for file, line in places if Path(file).parent in folders]
        where = own[-1] if own else otherwise or path
        raise UsageError(f"{where}: {type(error).__name__}: {error}") from None


def _is_launch(launch: Any) -> bool:
    """Whether this is a grid and a block that a GPU would accept."""
    try:
        grid, block = map(as_dim3, launch)
        launch_limits.check_shape("", grid, block)
    except (TypeError, ValueError, Refused):
        return False
    return all(isinstance(side, Integral) for side in (*grid, *block))


def _mistake_in_case(case: Case, task: Task) -> str:
    if not isinstance(case.name, str) or not callable(case.inputs):
        return "a Case takes a name, and a function that draws its inputs"
    if case.only not in (None, "gpu", "simulator"):
        return 'only must be "gpu" or "simulator"'
    if not (isinstance(case.weight, Real) and 0 < case.weight < math.inf):
        return "weight must be a number above 0"
    if (case.launch is None) == (task.entry == "kernel"):
        return "every case of a bare kernel, and no other, needs launch=(grid, block)"
    if case.launch is not None and not _is_launch(case.launch):
        return f"no GPU accepts launch={case.launch!r}"
    return ""


def _mistake_in_task(task: Task) -> str:
    cases = task.cases
    if task.entry not in ("host", "launcher", "kernel"):
        return 'entry must be "host", "launcher" or "kernel"'
    if task.host_work not in ("none", "finish", "prepare", "any"):
        return 'host_work must be "none", "finish", "prepare" or "any"'
    if not all(map(callable, (task.oracle, task.compare or task.oracle, *task.checks.values()))):
        return "its oracle, compare and checks must be functions"
    if not all(isinstance(case, Case) for case in cases) or all(case.only for case in cases):
        return "needs a list of Case, of which at least one is for every back end"
    if len({case.name for case in cases}) < len(cases):
        return "gives two cases the same name"
    if task.updates is not None and task.entry == "host":
        return "a host function returns its answer, so it takes no updates"
    return ""


def _inconsistency(task: Task, rules: TaskConfig, gpu: DeviceSpec) -> str:
    """How a task and its rubric are inconsistent, or ""."""
    if odd := set(task.checks) ^ set(rules.custom):
        return f"the check {min(odd)} must be both in its checks and under custom in {FILE_NAME}"
    measured = [name for name, _ in rules.efficiency_checks]
    if measured and not any(case.efficiency and not case.only for case in task.cases):
        return f"needs a case with efficiency=True for {', '.join(measured)}"
    if rules.occupancy and (rules.occupancy.min_sms or 0) > gpu.sms:
        return f"occupancy.min_sms in {FILE_NAME} is more than the {gpu.sms} SMs of {gpu.name}"
    for name, budget in rules.efficiency_checks if any(map(is_for_simulator, task.cases)) else ():
        is_estimated = isinstance(budget, Budget) and name not in NEEDING_A_DEVICE
        if is_estimated and not getattr(rules.simulator, name):
            return f"its simulator case needs simulator.{name} in {FILE_NAME}"
    return ""


def check_definition(function: str, task: Task, rules: TaskConfig, gpu: DeviceSpec) -> None:
    """Raise a usage error for the first mistake in a task, its cases or its rubric."""
    if mistake := _mistake_in_task(task):
        raise UsageError(f"{task.defined_at}: task {function}: {mistake}")
    for case in task.cases:
        if mistake := _mistake_in_case(case, task):
            raise UsageError(f"{case.defined_at}: task {function}, case {case.name}: {mistake}")
    if mistake := _inconsistency(task, rules, gpu):
        raise UsageError(f"{task.defined_at}: task {function}: {mistake}")
