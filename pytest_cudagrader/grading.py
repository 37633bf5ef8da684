"""Grades one submission: the step that the plugin and the commands share."""

from dataclasses import replace
from pathlib import Path

from pytest_cudagrader.auditing import audit
from pytest_cudagrader.backends import COMPILER, Backend, installed_version
from pytest_cudagrader.checks.agreement import may_reach_gpu, reconcile
from pytest_cudagrader.checks.correctness import HOST_COMPUTED, Verdict, judge
from pytest_cudagrader.checks.rubric import apply_rubric
from pytest_cudagrader.course.assignment import Assignment
from pytest_cudagrader.course.exercise import Exercise
from pytest_cudagrader.grade import Grade
from pytest_cudagrader.hardware.libcuda import Card
from pytest_cudagrader.records import distinct
from pytest_cudagrader.running.cases import Runner, Terms
from pytest_cudagrader.speed import Speed, summarise

TOOLS = ("pytest-cudagrader", *COMPILER)


def _mark(runner: Runner, exercise: Exercise, audited: bool) -> list[Verdict]:
    """Work that is shown to be the host's, in any case, voids the whole task."""
    verdicts = []
    for case in exercise.marked_cases:
        verdict = judge(runner.run(exercise.problem(case)))
        verdicts.append(audit(runner, verdict) if audited else verdict)
    void = next((v for v in verdicts if v.cause and v.cause.kind == HOST_COMPUTED), None)
    return [
        replace(v, complaint=void.complaint, cause=void.cause) if void and v.right else v
        for v in verdicts
    ]


def _confirm_on_gpu(
    runner: Runner, verdicts: list[Verdict], card: Card
) -> tuple[list[Verdict], list[Speed]]:
    real = [judge(runner.run(v.run.problem)) if may_reach_gpu(v) else None for v in verdicts]
    timed = [verdict for verdict in real if verdict and verdict.run.problem.case.efficiency]
    # Nothing checks the large cases first, so only a program with a clean record gets them.
    if all(real) and all(verdict.right for verdict in verdicts):
        exercise = verdicts[0].run.problem.exercise
        large = (case for case in exercise.task.cases if case.only == "gpu")
        timed += [judge(runner.run(exercise.problem(case))) for case in large]
    names = (v.run.problem.exercise.prefix + v.run.problem.case.name for v in timed)
    speeds = [
        summarise(n, v.run.trace, card, v.complaint) for n, v in zip(names, timed, strict=True)
    ]
    return [reconcile(v, r) if r else v for v, r in zip(verdicts, real, strict=True)], speeds


def _notes(
    assignment: Assignment, backend: Backend, versions: dict[str, str], verdicts: list[Verdict]
) -> list[str]:
    others = [
        f"{tool} {versions[tool]} (the course pins {pinned})"
        for tool, pinned in assignment.course.compiler.items()
        if versions[tool] != pinned and backend.name != "simulator"
    ]
    notes = [f"Graded with {', '.join(others)}, so counts may differ a little."] * bool(others)
    if undecided := [verdict.check_id for verdict in verdicts if verdict.undecided]:
        notes.append(
            f"For the instructor: in {', '.join(undecided)} the program treats inputs of one size "
            "differently, so it is not certain that the device did the work. The marks stand."
        )
    return notes + backend.notes


def grade_submission(
    assignment: Assignment, folder: Path, backend: Backend, interactive: bool = False
) -> Grade:
    """`assignment` is as `Assignment.on_backend` gives it."""
    terms, file = (
        Terms(assignment.gpu, assignment.course.limits, backend, interactive),
        assignment.config.file,
    )
    marker = Backend("emulator") if backend.card else backend
    with Runner(folder, file, replace(terms, backend=marker)) as runner:
        marked = [_mark(runner, e, marker.name == "emulator") for e in assignment.exercises]
    speeds: list[Speed] = []
    if backend.card:
        with Runner(folder, file, terms) as runner:
            for k, verdicts in enumerate(marked):
                marked[k], timed = _confirm_on_gpu(runner, verdicts, backend.card)
                speeds += timed
    every = [verdict for verdicts in marked for verdict in verdicts]
    versions = {tool: installed_version(tool) for tool in TOOLS}
    return Grade(
        assignment.name,
        backend.name,
        assignment.gpu.name,
        tuple(
            check
            for verdicts in marked
            for check in apply_rubric(verdicts, assignment.gpu, backend.name)
        ),
        distinct(f for verdict in every for f in (*verdict.defects, verdict.cause) if f),
        versions,
        notes=tuple(_notes(assignment, backend, versions, every)),
        not_checked=backend.not_checked,
        timings=tuple(speeds),
        output={verdict.check_id: verdict.run.output for verdict in every if verdict.run.output},
    )
