"""What another process needs to grade an assignment, hidden cases included."""

from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.course.config_file import FILE_NAME
from pytest_cudagrader.grader.course.layout import HIDDEN_FOLDER, hidden_files, is_built
from pytest_cudagrader.system.errors import UsageError

LEFT_OUT = ("honest", "mistakes", "__pycache__")


def course_files(assignment: Assignment) -> dict[str, bytes]:
    """An assignment's files and grader.toml, by their paths in the course.

    Cases may read any file beside them, so all are taken but the sample solutions, and what the
    course's own build has left.
    """
    layout = assignment.layout
    paths = [
        assignment.root / FILE_NAME,
        *(assignment.folder / name for own in assignment.layouts for name in own.provided),
    ]
    paths += [assignment.reference / HIDDEN_FOLDER / name for name in hidden_files(layout)]
    for folder in (assignment.folder, assignment.reference):
        paths += [
            path
            for path in sorted(folder.rglob("*"))
            if path.is_file()
            and not any(p in LEFT_OUT or p[0] == "." for p in path.relative_to(folder).parts)
            and not (layout.has_commands and is_built(path, folder))
        ]
    try:
        return {path.relative_to(assignment.root).as_posix(): path.read_bytes() for path in paths}
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
