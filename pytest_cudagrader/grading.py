"""Grades one submission: the step that the plugin and the commands share."""

from pathlib import Path

from pytest_cudagrader.backends import Backend, installed_version
from pytest_cudagrader.checks.agreement import may_reach_gpu, reconcile
from pytest_cudagrader.checks.correctness import Verdict, judge
from pytest_cudagrader.checks.rubric import apply_rubric
from pytest_cudagrader.course.assignment import Assignment, Problem
from pytest_cudagrader.grade import Grade
from pytest_cudagrader.hardware.libcuda import Card
from pytest_cudagrader.records import distinct
from pytest_cudagrader.running.cases import run_problems
from pytest_cudagrader.speed import Speed, summarise

TOOLS = ("pytest-cudagrader", "numba", "numba-cuda", "nvidia-nvvm", "nvidia-nvjitlink")


def _verdicts(
    assignment: Assignment,
    folder: Path,
    problems: list[Problem],
    backend: Backend,
    interactive: bool = False,
) -> list[Verdict]:
    runs = run_problems(assignment, folder, problems, backend, interactive)
    return [judge(run, assignment.config) for run in runs]


def _confirm_on_gpu(
    assignment: Assignment, folder: Path, verdicts: list[Verdict], card: Card
) -> tuple[list[Verdict], list[Speed]]:
    problems = [verdict.run.problem for verdict in verdicts if may_reach_gpu(verdict)]
    # Nothing checks the large cases first, so only a program with a clean record gets them.
    trusted = len(problems) == len(verdicts) and all(verdict.right for verdict in verdicts)
    large = [
        assignment.problem(case) for case in assignment.cases if case.only == "gpu" and trusted
    ]
    on_gpu = _verdicts(assignment, folder, problems + large, Backend("gpu", card=card))
    real = {verdict.run.problem.name: verdict for verdict in on_gpu}
    timed = [real[problem.name] for problem in problems if problem.efficiency] + on_gpu[
        len(problems) :
    ]
    speeds = [summarise(v.run.problem.name, v.run.trace, card, v.complaint) for v in timed]
    return [
        reconcile(v, real[v.run.problem.name]) if may_reach_gpu(v) else v for v in verdicts
    ], speeds


def grade_submission(
    assignment: Assignment, folder: Path, backend: Backend, interactive: bool = False
) -> Grade:
    """`assignment` is as `Assignment.on_backend` gives it."""
    problems = [assignment.problem(case) for case in assignment.marked_cases]
    marker = Backend("emulator") if backend.card else backend
    verdicts, speeds = _verdicts(assignment, folder, problems, marker, interactive), list[Speed]()
    if backend.card:
        verdicts, speeds = _confirm_on_gpu(assignment, folder, verdicts, backend.card)
    versions = {tool: installed_version(tool) for tool in TOOLS}
    others = [
        f"{tool} {versions[tool]} (the course pins {pinned})"
        for tool, pinned in assignment.course.compiler.items()
        if versions[tool] != pinned and backend.name != "simulator"
    ]
    notes = [f"Graded with {', '.join(others)}, so counts may differ a little."] * bool(others)
    return Grade(
        assignment.name,
        backend.name,
        assignment.gpu.name,
        tuple(apply_rubric(assignment.config, assignment.gpu, verdicts)),
        distinct(f for verdict in verdicts for f in (*verdict.defects, verdict.cause) if f),
        versions,
        notes=(*notes, *backend.notes),
        not_checked=backend.not_checked,
        timings=tuple(speeds),
        output={verdict.check_id: verdict.run.output for verdict in verdicts if verdict.run.output},
    )
