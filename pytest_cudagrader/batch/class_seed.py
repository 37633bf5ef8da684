"""Keeps a class on the secret seed that its stored results were graded with."""

import re
from pathlib import Path

from pytest_cudagrader.batch.results.entries import Index
from pytest_cudagrader.batch.results.folder import BatchFolder
from pytest_cudagrader.grader.course.seeds import SEED_FILE, course_seed, read_seed, seed_id
from pytest_cudagrader.system.errors import UsageError

OTHER_SEED = "The seed is not the one of the last run, so everybody was graded on other inputs."
# How `course_seed` writes a new one.
GENERATED_SEED = re.compile(r"[\da-f]{64}")


def _stored_seeds(folder: BatchFolder, index: Index) -> set[str | None]:
    """The ids of the seeds that the class's results have. A stopped run's count too."""
    paths = [folder.result_file(entry.stored_as) for entry in index.entries if entry.key]
    results = map(folder.read_result, paths or folder.path.glob("results/*.json"))
    return {result.grade.seed_id for result in results if result and result.grade}


def seed_for(
    root: Path, given: Path | None, folder: BatchFolder, index: Index
) -> tuple[str, list[str]]:
    """The seed to grade with, and a warning if the instructor has changed it.

    A seed that is missing, or that another command has since made in its place, is an accident.
    """
    if not (stored := _stored_seeds(folder, index)):
        return course_seed(root, given), []
    path = given or root / SEED_FILE
    is_missing = not given and not (path.is_file() and path.stat().st_size)
    seed = "" if is_missing else read_seed(path)
    if seed and seed_id(seed) in stored:
        return seed, []
    if seed and (given or not GENERATED_SEED.fullmatch(seed)):
        return seed, [OTHER_SEED]
    raise UsageError(
        f"the results in {folder.path} were graded with a seed, but {path} is "
        f"{'missing' if is_missing else 'another one'}. Put it back, or name it with --seed-file. To regrade "
        "everybody on other inputs, which can move marks, give --seed-file a file with any new "
        "secret of 16 characters or more"
    )
