"""An assignment, ready to grade: its rubric from grader.toml, and its cases from cases.py."""

import hashlib
import runpy
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pytest_cudagrader.course.cases import Case
from pytest_cudagrader.course.config import AssignmentConfig, Budget, CourseConfig
from pytest_cudagrader.course.reading import FILE_NAME, find_course, read_config
from pytest_cudagrader.errors import UsageError
from pytest_cudagrader.hardware.profiles import Profile, find_profile

CASES_FILE = "cases.py"


@dataclass(frozen=True)
class Problem:
    """A case with its inputs drawn and its answer worked out."""

    name: str
    efficiency: bool
    inputs: tuple[Any, ...]
    expected: np.ndarray


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f":{frame.lineno}" for frame in frames if frame.filename == str(path)][-1:])
        raise UsageError(f"{path}{line}: {type(error).__name__}: {error}") from None


def _numeric(value: Any, what: str) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biufc" or not array.dtype.isnative:
        raise TypeError(f"{what} must be a NumPy array of numbers, or a number")
    return array


@dataclass(frozen=True)
class Assignment:
    name: str
    folder: Path
    course: CourseConfig
    config: AssignmentConfig
    gpu: Profile
    cases: tuple[Case, ...]
    oracle: Callable[..., Any]

    def on_backend(self, backend: str) -> "Assignment":
        """With the cases, and the budgets, that apply there."""
        cases = tuple(case for case in self.cases if case.only in (None, backend))
        if not any(case.only == "simulator" and case.efficiency for case in cases):
            return replace(self, cases=cases)
        for name, rules in self.config.checks:
            if isinstance(rules, Budget) and not getattr(self.config.simulator, name):
                key = f"assignments.{self.name}.simulator.{name}"
                raise UsageError(
                    f"{FILE_NAME}: {key} is missing; the simulator's case needs budgets of its own"
                )
        smaller = tuple(case for case in cases if case.only or not case.efficiency)
        return replace(self, cases=smaller, config=self.config.on_simulator())

    @property
    def marked_cases(self) -> list[Case]:
        return [case for case in self.cases if case.only != "gpu"]

    def problem(self, case: Case) -> Problem:
        seed = hashlib.sha256(f"{self.name}/{case.name}".encode()).digest()
        with _blaming(self.folder / CASES_FILE):
            inputs = case.inputs(np.random.default_rng(list(seed)))
            if not isinstance(inputs, tuple):
                raise TypeError(f"the inputs of case {case.name} must be a tuple")
            for value in inputs:
                _numeric(value, f"each input of case {case.name}")
            copies = [value.copy() if isinstance(value, np.ndarray) else value for value in inputs]
            expected = _numeric(self.oracle(*copies), "what oracle returns")
        return Problem(case.name, case.efficiency, inputs, expected)


def load_assignment(start: Path, name: str) -> Assignment:
    if (root := find_course(start)) is None:
        raise UsageError(f"no {FILE_NAME} in {start} or above it; run this in the course folder")
    course = read_config(root)
    matches = [known for known in course.assignments if known.casefold() == name.casefold()]
    if name not in matches and len(matches) != 1:
        choices = ", ".join(course.assignments) or f"those added to {FILE_NAME} (it has none)"
        raise UsageError(f"unknown assignment {name!r}; choose from {choices}")
    name = name if name in matches else matches[0]
    config, folder = course.assignments[name], root / "assignments" / name
    path = folder / CASES_FILE
    if not path.is_file():
        raise UsageError(f"{path} is missing; it defines the assignment's CASES and oracle")
    with _blaming(path):
        names = runpy.run_path(str(path))
        cases, oracle = tuple(names.get("CASES", ())), names.get("oracle")
    if not cases or not all(isinstance(case, Case) for case in cases) or not callable(oracle):
        raise UsageError(f"{path} must define CASES, a list of Case, and a function oracle")
    if any(case.only not in (None, "gpu", "simulator") for case in cases) or all(
        case.only for case in cases
    ):
        raise UsageError(
            f'{path}: only must be "gpu" or "simulator", and some case must be for all'
        )
    if len({case.name for case in cases}) < len(cases):
        raise UsageError(f"{path} gives two cases the same name")
    measured = config.checks.model_dump(exclude_none=True, exclude={"correctness", "sanitizer"})
    if measured and not any(case.efficiency and not case.only for case in cases):
        raise UsageError(f"{path} needs a case with efficiency=True for {', '.join(measured)}")
    gpu = find_profile(config.device or course.device, course.profiles)
    if (rules := config.checks.occupancy) and (rules.min_sms or 0) > gpu.sms:
        key = f"assignments.{name}.checks.occupancy.min_sms"
        raise UsageError(f"{FILE_NAME}: {key}: {gpu.name} has only {gpu.sms} SMs")
    return Assignment(name, folder, course, config, gpu, cases, oracle)
