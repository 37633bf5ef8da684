"""Where a course keeps its secrets, and whose work must be kept away from them."""

from pathlib import Path

from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.course.layout import HIDDEN_COMMANDS, HIDDEN_FILE, HIDDEN_FOLDER
from pytest_cudagrader.grader.course.seeds import SEED_FILE


def _secret_files(root: Path) -> list[Path]:
    patterns = f"reference/*/{HIDDEN_FILE}", f"reference/*/{HIDDEN_COMMANDS}", SEED_FILE
    return [path for pattern in patterns for path in root.glob(pattern)]


def private_paths(root: Path, seed_file: Path | None = None) -> list[Path]:
    """What a sandbox must hide of the course in `root`.

    Parts of the course are listed too, since they may be links to other places. So is the history
    of a repository that holds the course.
    """
    paths = [root, root / "reference", *root.glob("reference/*"), *_secret_files(root)]
    paths += root.glob(f"reference/*/{HIDDEN_FOLDER}")
    paths += [parent / ".git" for parent in root.resolve().parents]
    return [path.resolve() for path in (*paths, seed_file) if path and path.exists()]


def is_own_work(assignment: Assignment, folder: Path) -> bool:
    """Whether a folder holds the course's own starter, or one of its reference solutions."""
    place = folder.resolve()
    return place == assignment.folder.resolve() or place.is_relative_to(
        assignment.reference.resolve()
    )


def needs_sandbox(assignment: Assignment, folder: Path) -> bool:
    """Whether the work is someone else's, in a course that holds hidden cases or a seed."""
    return not is_own_work(assignment, folder) and bool(_secret_files(assignment.root))
