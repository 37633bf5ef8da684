"""The Gradescope autograder: grades the upload and writes results/results.json.

It runs as root in /autograder (Gradescope, "Autograder Specifications"), after a provisional
results.json has been written. As Gradescope's "Code Autograder Best Practices" advises, the
submission runs as an unprivileged user, and even a failure leaves a results.json. What is printed
here goes to a log that only staff see.
"""

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_cudagrader.grader.backends import choose_backend
from pytest_cudagrader.grader.commands.model_results import record_for_release
from pytest_cudagrader.grader.course.assignment import Assignment, load_with_every_case
from pytest_cudagrader.grader.course.exercise import Exercise
from pytest_cudagrader.grader.grading import grade_submission
from pytest_cudagrader.grader.reports import gradescope
from pytest_cudagrader.grader.supervisor.session import OWN_BYTES
from pytest_cudagrader.hosted.uploads import grade_upload
from pytest_cudagrader.records.grade import Grade
from pytest_cudagrader.system import files, limits
from pytest_cudagrader.system.errors import GraderError, UsageError
from pytest_cudagrader.system.spawners.fresh import Spawner
from pytest_cudagrader.system.spawners.warm import LAYERS, WarmSpawner

# If the container has less free memory than this, running out is not the submission's fault.
MIN_MEMORY = 128 * limits.MIB


def without_hidden_cases(assignment: Assignment) -> Assignment:
    """A copy with only the public cases, each worth the same points as in the full assignment."""

    def public(exercise: Exercise) -> Iterator[Exercise]:
        cases = [case for case in exercise.marked_cases if case.name not in exercise.hidden]
        weight, total = (sum(c.weight for c in each) for each in (cases, exercise.marked_cases))
        rules, correctness = exercise.rules, exercise.rules.correctness
        correctness = correctness.model_copy(update={"points": correctness.points * weight / total})
        rules = rules if any(case.efficiency for case in cases) else rules.without_efficiency()
        rules = rules.model_copy(update={"correctness": correctness})
        if cases:
            yield replace(
                exercise, task=replace(exercise.task, cases=cases), rules=rules, hidden={}
            )

    exercises = assignment.on_backend("emulator").exercises
    return replace(assignment, exercises=tuple(kept for each in exercises for kept in public(each)))


def grade_in_container(assignment: Assignment, folder: Path, spawner: Spawner) -> Grade:
    """Grade an upload. If the course sets no memory limit, a lower one of the container applies.

    Running out of the container's memory costs marks only if the model solution fits in it.
    """
    if "memory_mib" not in assignment.limits.model_fields_set:
        default_limit = assignment.limits.memory_mib * limits.MIB + OWN_BYTES
        spawner.container_limits = range(MIN_MEMORY, default_limit)
    before = spawner.times_container_filled
    grade = grade_upload(assignment, folder, spawner)
    if (filled := spawner.times_container_filled) > before and assignment.reference.is_dir():
        backend = choose_backend("emulator")
        model = grade_submission(
            assignment.on_backend(backend.name), assignment.reference, backend, spawner
        )
        if spawner.times_container_filled > filled or model.has_error:
            raise GraderError(
                "the model solution does not run in this container either; give the autograder "
                "more memory"
            )
    return grade


def results_in_stages(
    assignment: Assignment, folder: Path, spawner: Spawner, hidden_visibility: str
) -> Iterator[dict[str, Any]]:
    """The results to write: first the public cases' if others are hidden, then the final ones."""
    started, public = time.monotonic(), None
    withholds = hidden_visibility != "visible" and any(e.hidden for e in assignment.exercises)
    if withholds and (shown := without_hidden_cases(assignment)).exercises:
        public = grade_in_container(shown, folder, spawner)
        yield gradescope.unfinished(public, hidden_visibility)
    grade = grade_in_container(assignment, folder, spawner)
    if advice := gradescope.for_the_instructor(grade):
        print(advice, file=sys.stderr)
    yield gradescope.results(grade, time.monotonic() - started, hidden_visibility, public)


def _results(root: Path) -> Iterator[dict[str, Any]]:
    settings = json.loads((root / "source/settings.json").read_bytes())
    private = (root / name for name in ("source", "submission", "results"))
    with WarmSpawner(confine=LAYERS, hidden=private, precompile=False) as spawner:
        if "user" not in spawner.layers:
            raise GraderError("the submission cannot be run as an unprivileged user here")
        assignment = load_with_every_case(root / "source/course", settings["assignment"])
        official = assignment.seeded(settings["seed"]).anonymous()
        visibility = settings["hidden_visibility"]
        yield from results_in_stages(official, root / "submission", spawner, visibility)


def prepare(source: Path) -> None:
    """Run the model solution of an assignment with commands, for each stage. Exits if it fails."""
    name = json.loads((source / "settings.json").read_bytes())["assignment"]
    assignment = load_with_every_case(source / "course", name)
    if assignment.layout.has_commands:
        with Spawner() as spawner:
            for stage in (assignment, without_hidden_cases(assignment)):
                try:
                    record_for_release(stage, spawner)
                except UsageError as error:
                    sys.exit(str(error))


def main() -> None:
    target, results = Path("results/results.json"), None
    try:
        for results in _results(Path.cwd()):
            files.write_json(target, results)
    except Exception:
        # The cause may quote the hidden cases, so it goes only to the log. Once the public cases
        # are graded, even reporting a failure would reveal something about a hidden case.
        if results is None:
            explanation = "The grader failed, which is not your fault. Tell your instructor."
            files.write_json(target, gradescope.unmarked(explanation))
        raise


if __name__ == "__main__":
    prepare(Path.cwd()) if "--prepare" in sys.argv else main()
