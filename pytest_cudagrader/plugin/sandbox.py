"""Starts the sandbox for a pytest run that has hidden cases, the seed or someone else's work."""

from pathlib import Path

import pytest

from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.course.privacy import is_own_work, private_paths
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.spawners.warm import LAYERS, WarmSpawner, require_sandbox


def refuse_options_from(folder: Path, config: pytest.Config) -> None:
    """Stop if pytest has taken options from a pytest.ini that came with the work in `folder`.

    Before plugins load, pytest looks for that file in any folder given as a separate argument.
    """
    if config.inipath and config.getini("addopts"):
        home, here = config.inipath.parent.resolve(), config.invocation_params.dir.resolve()
        if folder.resolve().is_relative_to(home) and not here.is_relative_to(home):
            raise UsageError(
                f"pytest has taken options from the submission's {config.inipath}, and options "
                "can run code outside the sandbox. Write --submission=DIR, with the equals sign"
            )


def start_sandbox(
    config: pytest.Config, assignment: Assignment, folder: Path, backend: str
) -> WarmSpawner:
    """A spawner whose processes are confined as far as this machine allows."""
    options = config.option
    seed_file = options.cudagrader_seed_file
    spawner = WarmSpawner(
        backend,
        LAYERS,
        private_paths(assignment.root, seed_file and config.invocation_params.dir / seed_file),
        precompile=False,
        interactive=options.capture == "no",
        keeps_all_output=assignment.is_one_case,
    )
    config.add_cleanup(spawner.close)
    if (options.cudagrader_hidden or seed_file) and not is_own_work(assignment, folder):
        require_sandbox(spawner.layers)
    return spawner
