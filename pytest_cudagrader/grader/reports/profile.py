"""A script's launches and findings, as text and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from pytest_cudagrader.grader.checks import time_advice
from pytest_cudagrader.grader.checks.advice import figure
from pytest_cudagrader.grader.checks.budgets import worst_lines
from pytest_cudagrader.grader.reports.speed import speed_table
from pytest_cudagrader.grader.supervisor.scripts import Profiled
from pytest_cudagrader.grader.wording.language import Language
from pytest_cudagrader.records.formats.parts import StoredFinding, StoredTiming
from pytest_cudagrader.records.formats.profile_file import ProfiledLaunch, ProfileFile
from pytest_cudagrader.records.gpus.bottlenecks import analyse_group
from pytest_cudagrader.records.gpus.occupancy import of_launch
from pytest_cudagrader.records.gpus.profiles import Profile
from pytest_cudagrader.records.metrics import ACCESS_UNITS, OFF_CHIP, waste_in
from pytest_cudagrader.records.speed import Speed, summarise
from pytest_cudagrader.records.trace import Access, Launch, merge_accesses
from pytest_cudagrader.system.text import paragraphs, table

SHOWN_KERNELS = 40
HEADINGS = (
    "line",
    "array",
    "access",
    "requests",
    "lanes",
    "sectors",
    "wasted",
    "coalesced",
    "conflicts",
)


def profile_file(result: Profiled) -> ProfileFile:
    speed = speed_of(result)
    return ProfileFile(
        backend=result.backend.name,
        device=result.gpu.name,
        estimate=result.backend.is_estimate,
        not_checked=result.backend.not_checked,
        findings=tuple(map(StoredFinding.of, result.findings)),
        launches=tuple(ProfiledLaunch.of(launch, result.gpu) for launch in result.trace.launches),
        timings=(StoredTiming.of(speed),) if speed else (),
        notes=tuple(result.notes),
    )


def speed_of(result: Profiled) -> Speed | None:
    return summarise("", result.trace, result.backend.card) if result.backend.card else None


def _row(access: Access) -> list[str]:
    cells = [str(access.where), access.array.name, f"{access.space} {access.operation}"]
    cells += f"{access.requests:,}", figure(access.lanes / max(access.requests, 1))
    if access.space in OFF_CHIP:
        return [
            *cells,
            f"{access.cost:,}",
            f"{access.excess:,}",
            f"{access.needed / access.cost:.0%}",
            "",
        ]
    return [*cells, "", "", "", f"{access.excess:,}"]


def _time(group: Sequence[Launch], gpu: Profile, language: Language) -> list[str]:
    """The paragraphs on the predicted time of a group of identical launches."""
    own = analyse_group(group, gpu)
    each = f" each, {time_advice.duration(own.total_ns)} in all" * (len(group) > 1)
    time = f"Predicted {time_advice.duration(own.nanoseconds)}{each}, {time_advice.bound_by(own)}."
    if time_advice.is_tiny(own):
        return [time]
    lines, remedy = time_advice.costliest_lines(own), time_advice.what_to_try(own, language)
    return [*filter(None, (f"{time} {lines}".strip(), time_advice.roofline(own), remedy))]


def _describe(
    group: Sequence[Launch], gpu: Profile, language: Language, width: int
) -> Iterator[str]:
    """The report's lines for a group of identical launches: occupancy, accesses, advice and time."""
    launch = replace(
        group[0], accesses=merge_accesses(a for member in group for a in member.accesses)
    )
    occupancy = of_launch(gpu, launch)
    times = f", {len(group):,} launches together" * (len(group) > 1)
    yield from paragraphs(
        f"{launch.kernel}[{launch.grid}, {launch.block}] at {launch.where}{times}", width
    )
    yield from paragraphs(
        f"{launch.registers_per_thread or 'unknown'} registers per thread, {launch.shared_bytes:,} shared bytes; "
        f"{occupancy.fraction:.0%} occupancy, limited by {occupancy.limiter}; "
        f"{len(launch.sm_sectors) or min(prod(launch.grid), gpu.sms)} of {gpu.sms} SMs given work",
        width,
        "  ",
    )
    if launch.accesses:
        yield from (f"  {line}" for line in table([HEADINGS, *map(_row, launch.accesses)], 3))
    # Advise only where a fix would save a quarter or more.
    costly = replace(launch, accesses=tuple(a for a in launch.accesses if 4 * a.excess >= a.cost))
    for metric in waste_in(*ACCESS_UNITS):
        for remark in worst_lines(metric, [costly]):
            yield from paragraphs(remark.text, width, "  ")
    for text in _time(group, gpu, language) if launch.prediction else ():
        yield from paragraphs(text, width, "  ")


def verdict(result: Profiled) -> str:
    """A profile's one-line summary."""
    launches, findings = len(result.trace.launches), len(result.findings)
    return (
        f"{launches:,} launch{'es' * (launches != 1)} on the {result.backend.name} as "
        f"{result.gpu.name}, {findings or 'no'} finding{'s' * (findings != 1)}"
    )


def render(result: Profiled, width: int) -> Iterator[str]:
    launches = result.trace.launches
    findings = result.findings
    gpu = result.gpu
    groups: dict[object, list[Launch]] = {}
    for launch in launches:
        costs = tuple((access.where, access.cost) for access in launch.accesses)
        groups.setdefault(
            (launch.kernel, launch.where, launch.grid, launch.block, costs), []
        ).append(launch)
    for group in list(groups.values())[:SHOWN_KERNELS]:
        yield ""
        yield from _describe(group, gpu, result.backend.language, width)
    if left_out := sum(map(len, list(groups.values())[SHOWN_KERNELS:])):
        yield from ("", f"{left_out:,} more launches are left out here; --json has them all.")
    if total := sum(launch.prediction.nanoseconds for launch in launches if launch.prediction):
        summary = f"Kernels would take {time_advice.duration(total)} in all on {gpu.name}."
        yield from ("", *paragraphs(f"{summary} {time_advice.trust(gpu)}", width))
    for finding in findings:
        yield from ("", *paragraphs(f"{finding.kind}: {finding}", width))
    if speed := speed_of(result):
        yield from ("", *speed_table([speed]))
    for note in result.notes:
        yield from ("", *paragraphs(note, width))
    yield from ("", f"cudagrader: {verdict(result)}")
