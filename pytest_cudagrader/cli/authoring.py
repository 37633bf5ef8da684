"""`cudagrader init`, `new`, `validate` and `release`."""

from pathlib import Path
from typing import Annotated

import typer

from pytest_cudagrader.authoring import calibrating, releasing, scaffolding, validating
from pytest_cudagrader.course.assignment import HIDDEN_FILE, Assignment, find_name, load_assignment
from pytest_cudagrader.course.reading import read_config, require_course
from pytest_cudagrader.reports.text import harmless

Name = Annotated[str, typer.Argument(metavar="NAME")]
Folder = Annotated[Path, typer.Argument(metavar="DIR")]


def init(
    folder: Folder,
    assignments: Annotated[
        str | None,
        typer.Option(help="Stock assignments to take, such as A1,A3, or none. [default: all]"),
    ] = None,
) -> None:
    """Start a course in a new folder."""
    wanted = (
        None
        if assignments is None
        else [n for n in assignments.replace(",", " ").split() if n != "none"]
    )
    names = scaffolding.start_course(folder, wanted)
    print(
        harmless(f"Started a course in {folder}, with {', '.join(names) or 'no assignment yet'}.")
    )


def new(name: Name) -> None:
    """Add a small, working assignment, to be changed into your own."""
    scaffolding.add_assignment(require_course(Path.cwd()), name)
    print(f"Added assignments/{name}, reference/{name} and a rubric in grader.toml.")
    print(f"After each change, run: cudagrader validate {name}")


def _with_every_case(root: Path, name: str) -> Assignment:
    hidden = (root / "reference" / name / HIDDEN_FILE).exists()
    return load_assignment(root, name, hidden).on_backend("emulator")


def validate(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...")] = None,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="First write budgets into grader.toml.")
    ] = False,
    jobs: Annotated[int | None, typer.Option(min=1, help="Solutions to grade at once.")] = None,
) -> None:
    """Prove that honest solutions earn all, the starter nothing, and mistakes what they declare."""
    root = require_course(Path.cwd())
    course, sound = read_config(root), True
    for name in [find_name(course, name) for name in names or course.assignments]:
        assignment = _with_every_case(root, name)
        samples = validating.grade_samples(assignment, jobs)
        if calibrate and (budgets := list(calibrating.calibrate(assignment, samples))):
            print(*(f"{name} {line}" for line in budgets), sep="\n")
            assignment = _with_every_case(root, name)
            samples = validating.grade_samples(assignment, jobs)
        flaws = validating.flaws(assignment, samples)
        mistakes = sum(sample.loses is not None for sample in samples)
        summary = f"is sound: the starter, {len(samples) - mistakes - 1} honest and {mistakes} mistaken solutions"
        print(
            harmless("\n  ".join([f"{name} {'is not sound:' if flaws else summary}", *flaws])),
            flush=True,
        )
        sound &= not flaws
    raise typer.Exit(int(not sound))


def release(name: Name, folder: Folder) -> None:
    """Write the students' repository for one assignment."""
    assignment = load_assignment(Path.cwd(), name)
    releasing.write_release(assignment, folder)
    print(harmless(f"Wrote {assignment.name} for students to {folder}."))
