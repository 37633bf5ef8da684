"""Applies a whole rubric."""

from collections.abc import Sequence

from pytest_cudagrader.checks.budgets import budget_check
from pytest_cudagrader.checks.correctness import (
    Verdict,
    case_id,
    correctness_checks,
    sanitizer_check,
)
from pytest_cudagrader.checks.launches import launch_check, occupancy_check
from pytest_cudagrader.course.assignment import Assignment
from pytest_cudagrader.course.config import AssignmentConfig, Budget, LaunchRules, OccupancyRules
from pytest_cudagrader.grade import Check, Status
from pytest_cudagrader.hardware.profiles import Profile
from pytest_cudagrader.records import WARP_SIZE, merge_accesses


def check_ids(assignment: Assignment) -> list[str]:
    others = [name for name, rules in assignment.config.checks if rules and name != "correctness"]
    return [*(case_id(case.name) for case in assignment.marked_cases), *others]


def _obstacle(measured: Sequence[Verdict], config: AssignmentConfig) -> tuple[Status, str] | None:
    """Why efficiency cannot be marked, if it cannot."""
    for verdict in measured:
        if not verdict.right and not verdict.run.error:
            return "blocked", f"Needs a right answer in {verdict.check_id}."
        if verdict.defects:
            return "blocked", f"Needs the case {verdict.run.problem.name} to pass the sanitizer."
    for verdict in measured:
        if verdict.run.error:
            return "error", f"Not graded, as for {verdict.check_id}."
    accesses = merge_accesses(
        a for v in measured for launch in v.run.trace.launches for a in launch.accesses
    )
    sparse = sum(access.sparse_requests for access in accesses)
    if config.max_sparse_requests is None or sparse <= config.max_sparse_requests:
        return None
    worst = max(accesses, key=lambda access: access.sparse_requests)
    return "failed", (
        f"{sparse:,} requests come from warps that are mostly empty, where "
        f"{config.max_sparse_requests:,} is the most. {worst.where} runs with "
        f"{worst.lanes / worst.requests:.0f} of {WARP_SIZE} lanes active. Use blocks of 64 to 256 "
        "threads, and give each thread its own part of the work."
    )


def apply_rubric(
    config: AssignmentConfig, gpu: Profile, verdicts: Sequence[Verdict]
) -> list[Check]:
    rubric = config.checks
    checks = list(correctness_checks(verdicts, rubric.correctness.points))
    if rubric.sanitizer:
        checks.append(sanitizer_check(verdicts, rubric.sanitizer))
    measured = [verdict for verdict in verdicts if verdict.run.problem.efficiency]
    traces = [verdict.run.trace for verdict in measured]
    launches = [launch for trace in traces for launch in trace.launches]
    obstacle = _obstacle(measured, config)
    for name, rules in rubric:
        if not isinstance(rules, Budget | LaunchRules | OccupancyRules):
            continue
        if obstacle:
            checks.append(Check(name, obstacle[0], 0, rules.points, obstacle[1]))
            if obstacle[0] == "failed":
                obstacle = "blocked", f"Needs fuller warps: see {name}."
        elif isinstance(rules, Budget):
            checks.append(budget_check(name, rules, launches))
        elif isinstance(rules, LaunchRules):
            checks.append(launch_check(rules, traces))
        else:
            checks.append(occupancy_check(rules, gpu, launches))
    return checks
