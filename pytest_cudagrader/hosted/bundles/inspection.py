"""Checks an assignment before its release, and refuses if students would get what they must not."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pytest_cudagrader.grader.authoring.validation import grade_sample
from pytest_cudagrader.grader.backends import choose_backend, obstacle_to
from pytest_cudagrader.grader.course.assignment import Assignment, load_with_every_case
from pytest_cudagrader.grader.course.config_file import FILE_NAME
from pytest_cudagrader.grader.course.layout import (
    CASES_FILE,
    HIDDEN_COMMANDS,
    HIDDEN_FOLDER,
    Layout,
)
from pytest_cudagrader.grader.sources.snapshot import Files
from pytest_cudagrader.hosted.bundles.contents import HANDOUT, other_files, public_files
from pytest_cudagrader.hosted.bundles.near_copies import near_copies, solved_starters
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.front_ends import is_compiled
from pytest_cudagrader.system.nvcc import cpp_obstacle
from pytest_cudagrader.system.spawners.fresh import Spawner
from pytest_cudagrader.system.text import number

MAX_LISTED = 20
ABOUT_COPIES = "Take the copy out. Code that students are meant to have belongs in the starter."
ABOUT_STARTERS = (
    "Restore the starter. If it is meant to be that complete, declare the checks that it fails, in "
    "a line such as `# loses: coalescing traffic`. If the solution leaves that file as it is, delete "
    "its copy under reference/."
)
ABOUT_OTHERS = (
    f"To give students a file, link it from {HANDOUT}, or if their code or {CASES_FILE} needs it, "
    f"add it to `provided` in {FILE_NAME}. To keep it from them, move it to reference/{{name}}."
)


def _can_grade(layout: Layout) -> bool:
    return not (is_compiled(layout.file) and (cpp_obstacle() or obstacle_to("emulator")))


def ungraded_starters(assignment: Assignment) -> list[str]:
    """The starters that cannot be compiled here, and so are only compared with the solutions."""
    return [layout.file for layout in assignment.layouts if not _can_grade(layout)]


def _undeclared_marks(assignment: Assignment) -> Iterator[str]:
    """Grades the starters, and describes each that earns marks which it does not declare."""
    backend = choose_backend("simulator" if obstacle_to("emulator") else "emulator")
    full = load_with_every_case(assignment.root, assignment.name).on_backend(backend.name)
    for layout in filter(_can_grade, full.layouts):
        if not any((full.folder / name).is_file() for name in layout.students_files):
            continue
        with Spawner() as spawner:
            sample = grade_sample(full.in_language(layout), spawner, full.folder, backend)
        grade = sample.grade
        lost = {check.family for check in grade.checks if check.status in ("failed", "blocked")}
        earned = f"{sample.name} earns {number(grade.points_earned)} of {number(grade.max_score)}"
        if not sample.loses and grade.points_earned:
            yield f"{earned} points."
        elif broken := next((check for check in grade.checks if check.status == "error"), None):
            raise UsageError(
                f"{sample.name} could not be graded, so it may earn marks: {broken.message}"
            )
        # An estimate gives full marks for what it cannot measure.
        elif sample.loses and (kept := sample.loses - lost) and not grade.is_estimate:
            yield f"{earned} points, and does not lose {', '.join(sorted(kept))} as it declares."


def _listed(problems: list[str], remedy: str) -> list[str]:
    more = [f"And {len(problems) - MAX_LISTED} more."] if problems[MAX_LISTED:] else []
    return [*(f"  {line}" for line in (*problems[:MAX_LISTED], *more)), remedy] if problems else []


def inspected_files(assignment: Assignment, configuration: str) -> Files:
    """The files of the assignment's folder that students get. Raises UsageError on any problem.

    `configuration` is the text of the students' grader.toml.
    """
    home, public = f"assignments/{assignment.name}", public_files(assignment)
    others = other_files(assignment, public)
    # Any other file stops the release. The small ones are read only to give better advice.
    small = {n: path.read_bytes() for n, path in others.items() if path.stat().st_size < limits.MIB}
    everything = {**public, **small}
    files = {f"{home}/{name}": data for name, data in everything.items()}
    copies = near_copies(assignment, public, files | {FILE_NAME: configuration.encode()})
    solved = {f"{home}/{n}": path for n, path in solved_starters(assignment, public).items()}

    def about(found: Mapping[str, Path]) -> list[str]:
        return [
            f"{name} holds a near copy of {path.relative_to(assignment.root).as_posix()}, and "
            "students must not get it."
            for name, path in found.items()
        ]

    unnamed = [
        f"{home}/{name} is not the handout, a starter or the cases, and nothing names it."
        for name in others
        if f"{home}/{name}" not in copies
    ]
    misplaced = [
        f"{home}/{name} is named like the hidden commands or their files."
        for name in everything
        if assignment.layout.has_commands and name.split("/")[0] in (HIDDEN_COMMANDS, HIDDEN_FOLDER)
    ]
    lines = [
        *_listed(misplaced, f"Move it to reference/{assignment.name}, or rename it."),
        *_listed(about(solved), ABOUT_STARTERS),
        *_listed(about(copies), ABOUT_COPIES),
        *_listed(unnamed, ABOUT_OTHERS.format(name=assignment.name)),
    ]
    if lines := lines or _listed(list(_undeclared_marks(assignment)), ABOUT_STARTERS):
        raise UsageError("\n".join([f"{assignment.name} is not ready for students:", *lines]))
    return public
