"""A task together with its rubric, and the problems that are drawn from its cases."""

import hashlib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import default_rng

from pytest_cudagrader.grader.course import answers
from pytest_cudagrader.grader.course.answers import Answer, parts_of
from pytest_cudagrader.grader.course.cases import Case, Task, is_for_simulator
from pytest_cudagrader.grader.course.config import TaskConfig
from pytest_cudagrader.grader.course.mistakes import course_code


@dataclass(frozen=True, eq=False)
class Exercise:
    """One task with its rubric, ready to grade.

    `prefix` starts its checks' ids, if the assignment has several tasks. `hidden` gives the label
    under which each hidden case is shown. `seed` is the course's secret.
    """

    function: str
    prefix: str
    task: Task
    rules: TaskConfig
    source: Path
    hidden: Mapping[str, str] = field(default_factory=dict)
    seed: str = field(default="", repr=False)
    # Accept a tuple of any length. For runs that are only observed, and have no real oracle.
    takes_any_form: bool = False
    # Each case's line for the shell, if the course's own commands grade the task.
    commands: Mapping[str, str] = field(default_factory=dict)

    @property
    def marked_cases(self) -> list[Case]:
        return [case for case in self.task.cases if case.only != "gpu"]

    @property
    def subject(self) -> str:
        """What a sentence about the student's work starts with."""
        return "Your program" if self.commands else self.function

    def label(self, case: Case) -> str:
        return self.hidden.get(case.name, case.name)

    def case_id(self, case: Case) -> str:
        return f"{self.prefix}correctness[{self.label(case)}]"

    def on_backend(self, backend: str) -> "Exercise":
        """A copy with only the cases and budgets that apply on a back end."""
        cases = [case for case in self.task.cases if case.only in (None, backend)]
        rules = self.rules
        if any(is_for_simulator(case) and case.efficiency for case in cases):
            cases, rules = [c for c in cases if c.only or not c.efficiency], rules.on_simulator()
        return replace(self, task=replace(self.task, cases=cases), rules=rules)

    def problem(self, case: Case, salt: str = "") -> "Problem":
        """Draw a case's inputs and ask the oracle for the answer. `salt` varies the inputs."""
        seed = hashlib.sha256(f"{self.function}/{case.name}/{salt}{self.seed}".encode()).digest()
        with course_code(self.source, case.defined_at):
            inputs = case.inputs(default_rng(list(seed)))
            if not isinstance(inputs, tuple):
                raise TypeError(f"the inputs of case {case.name} must be a tuple")
            answers.require_sendable(inputs, f"each input of case {case.name}")
        # A non-contiguous view reaches the submission as a contiguous copy.
        packed = (v.copy() if isinstance(v, np.ndarray) and not v.flags.forc else v for v in inputs)
        return self.solve(case, tuple(packed))

    def solve(self, case: Case, inputs: tuple[Any, ...]) -> "Problem":
        """Ask the oracle for the answer to these inputs."""
        with course_code(self.source, self.task.defined_at):
            expected = answers.as_answer(self.task.oracle(*deepcopy(inputs)))
            if self.task.entry != "host":
                expected = self._as_written(expected, inputs)
        return Problem(self, case, inputs, expected)

    def updated(self, inputs: tuple[Any, ...]) -> tuple[int, ...]:
        """The positions of the inputs that hold the answer afterwards."""
        updates = self.task.updates
        positions = updates if isinstance(updates, tuple | list) else [updates]
        try:
            found = [range(len(inputs))[k] for k in positions if k is not None]
            if all(isinstance(inputs[k], np.ndarray) for k in found):
                return tuple(found)
        except (IndexError, TypeError):
            pass
        raise TypeError("updates must be the position of an array, or a tuple of them")

    def _as_written(self, expected: Answer, inputs: tuple[Any, ...]) -> Answer:
        """The answer in the form that kernels write it: a single number is an array of one element."""
        targets = [inputs[k] for k in self.updated(inputs)]
        if len(targets) == 1 and len(parts_of(expected)) > 1:
            expected = np.asarray(expected)
        parts = tuple(map(np.atleast_1d, parts_of(expected)))
        wanted, given = ([f"{a.dtype} {a.shape}" for a in side] for side in (parts, targets))
        if given and wanted != given and not self.task.compare:
            raise TypeError(
                f"the oracle returns {', '.join(wanted)}, but the task updates {', '.join(given)}"
            )
        return parts if isinstance(expected, tuple) else parts[0]


@dataclass(frozen=True, eq=False)
class Problem:
    """A case with its inputs drawn and its answer worked out."""

    exercise: Exercise
    case: Case
    inputs: tuple[Any, ...]
    expected: Answer

    @property
    def arrays(self) -> list[np.ndarray]:
        return [value for value in self.inputs if isinstance(value, np.ndarray)]

    def expected_like(self, result: Answer) -> Answer:
        """The answer, as one array if the result is one and the answer can be."""
        whole = None if isinstance(result, tuple) else answers.stacked(self.expected)
        return self.expected if whole is None else whole

    @property
    def label(self) -> str:
        return self.exercise.label(self.case)

    @property
    def is_hidden(self) -> bool:
        return self.case.name in self.exercise.hidden

    @property
    def check_id(self) -> str:
        return self.exercise.case_id(self.case)
