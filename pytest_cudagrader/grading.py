"""Grades one submission: the step that the plugin and the commands share."""

from importlib import metadata
from pathlib import Path

from pytest_cudagrader.checks.correctness import judge
from pytest_cudagrader.checks.rubric import apply_rubric
from pytest_cudagrader.course.assignment import Assignment
from pytest_cudagrader.grade import Grade
from pytest_cudagrader.records import distinct
from pytest_cudagrader.running.cases import run_problems

TOOLS = ("pytest-cudagrader", "numba", "numba-cuda", "nvidia-nvvm", "nvidia-nvjitlink")


def installed_version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def grade_submission(assignment: Assignment, folder: Path) -> Grade:
    problems = [assignment.problem(case) for case in assignment.cases]
    verdicts = [judge(run, assignment.config) for run in run_problems(assignment, folder, problems)]
    versions = {tool: installed_version(tool) for tool in TOOLS}
    others = [
        f"{tool} {versions[tool]} (the course pins {pinned})"
        for tool, pinned in assignment.course.compiler.items()
        if versions[tool] != pinned
    ]
    return Grade(
        assignment.name,
        "emulator",
        assignment.gpu.name,
        tuple(apply_rubric(assignment.config, assignment.gpu, verdicts)),
        distinct(f for verdict in verdicts for f in (*verdict.defects, verdict.cause) if f),
        versions,
        notes=(f"Graded with {', '.join(others)}, so counts may differ a little.",) * bool(others),
        output={verdict.check_id: verdict.run.output for verdict in verdicts if verdict.run.output},
    )
