"""Makes sure that a regrade uses the same secret seed as the stored results."""

import re
from pathlib import Path

from pytest_cudagrader.batch.results.entries import Index
from pytest_cudagrader.batch.results.folder import BatchFolder
from pytest_cudagrader.grader.course.seeds import SEED_FILE, course_seed, read_seed, seed_id
from pytest_cudagrader.system.errors import UsageError

OTHER_SEED = "The seed is not the one of the last run, so everybody was graded on other inputs."
# The form of a seed that `course_seed` generated.
GENERATED_SEED = re.compile(r"[\da-f]{64}")


def _stored_seeds(folder: BatchFolder, index: Index) -> set[str | None]:
    """The seed ids in the class's stored results, including those of an interrupted first run."""
    paths = [folder.result_file(entry.stored_as) for entry in index.entries if entry.key]
    results = map(folder.read_result, paths or folder.path.glob("results/*.json"))
    return {result.grade.seed_id for result in results if result and result.grade}


def seed_for(
    root: Path, given: Path | None, folder: BatchFolder, index: Index
) -> tuple[str, list[str]]:
    """The seed to grade with, and a warning if the instructor has changed it on purpose.

    If the seed file is missing, or another command has since generated a new one in its place, the
    change is taken for an accident, and the batch stops.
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
