"""Makes the exercises of an assignment that the course's own commands grade."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from pytest_cudagrader.grader.course.cases import Case, Task
from pytest_cudagrader.grader.course.config import AssignmentConfig, Commands, HiddenCommands
from pytest_cudagrader.grader.course.config_file import FILE_NAME, read_table
from pytest_cudagrader.grader.course.exercise import Exercise
from pytest_cudagrader.grader.course.mistakes import check_definition
from pytest_cudagrader.records.gpus.device_specs import DeviceSpec
from pytest_cudagrader.system.errors import UsageError


def _no_oracle() -> np.ndarray:
    """A command makes its own inputs, and checks its own answer."""
    return np.zeros(0)


def _hidden(path: Path | None, config: AssignmentConfig) -> Mapping[str, Commands]:
    tasks = read_table(path, HiddenCommands, str(path)).tasks if path else {}
    for name, own in tasks.items():
        if name not in config.tasks:
            raise UsageError(f"{path}: unknown task {name}; choose from {', '.join(config.tasks)}")
        if twice := own.commands.keys() & config.tasks[name].commands.keys():
            raise UsageError(f"{path}: {FILE_NAME} also has a command {min(twice)}; rename one")
    return tasks


def command_exercises(
    config: AssignmentConfig, root: Path, hidden_path: Path | None, gpu: DeviceSpec
) -> Iterator[Exercise]:
    hidden = _hidden(hidden_path, config)
    for name, rules in config.tasks.items():
        more = hidden.get(name, Commands())
        commands, measured = rules.commands | more.commands, rules.efficiency + more.efficiency
        if rules.efficiency_checks and not measured:
            raise UsageError(
                f"{FILE_NAME}: task {name} has {rules.efficiency_checks[0][0]}, so it must name the "
                f'commands to measure, as in efficiency = ["{list(rules.commands)[-1]}"]'
            )
        cases = [Case(own, lambda _: (), efficiency=own in measured) for own in commands]
        task = Task(_no_oracle, cases, host_work=rules.host_work, defined_at=FILE_NAME)
        check_definition(name, task, rules, gpu)
        prefix = f"{name}:" if len(config.tasks) > 1 else ""
        labels = {own: own for own in more.commands}
        yield Exercise(name, prefix, task, rules, root / FILE_NAME, labels, commands=commands)
