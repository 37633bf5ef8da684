"""Budgets are calibrated from the reference solutions, with no numbers needed first."""

import pytest

from pytest_cudagrader.grader.authoring.calibration import (
    budget_range,
    calibrate,
    check_case_sizes,
    shortfall,
)
from pytest_cudagrader.grader.authoring.validation import Sample
from pytest_cudagrader.grader.backends import Backend
from pytest_cudagrader.grader.course.assignment import load_assignment, load_with_every_case
from pytest_cudagrader.grader.course.config import Budget
from pytest_cudagrader.grader.supervisor.scripts import evidence_for
from pytest_cudagrader.records.gpus.device_specs import DEVICE_SPECS
from pytest_cudagrader.records.grade import Check, Grade
from pytest_cudagrader.system.errors import UsageError
from tests.support.course import cudagrader
from tests.support.programs import ROOT
from tests.support.small_course import KERNELS, SOLUTION

TASK = "Task(lambda x: 2 * x, [ints({}, efficiency=True)])"
OPEN = Budget(points=30)


def sample(total, loses=None, is_starter=False):
    status = "blocked" if total is None else "passed"
    check = Check("traffic", status, 0, 30, "Needs a right answer.", measured=total)
    grade = Grade("X", "emulator", "lecture", (check,), (), {})
    return Sample("reference/X", grade, loses and frozenset(loses.split()), is_starter)


def with_model(small, size, rubric):
    small.define(TASK.format(size), rubric=rubric).write(
        {
            "assignments/X/solution.py": "def f(x): pass",
            "reference/X/solution.py": f"{SOLUTION}def f(x): return scaled(x)\n{KERNELS}",
        }
    )
    return small.folder / "grader.toml"


@pytest.mark.parametrize(
    ("samples", "ends"),
    [
        ([sample(1000)], (1250, 4000)),
        ([sample(1)], (2, 4)),
        ([sample(0)], (0, 1)),
        ([sample(1000), sample(6000)], (7500, 24000)),
        ([sample(1000), sample(9000, is_starter=True)], (1250, 4000)),
        ([sample(1000), sample(2000, "sanitizer")], (2500, 8000)),
        ([sample(1000), sample(None, "correctness traffic")], (1250, 4000)),
        ([sample(1000), sample(3000, "traffic"), sample(9000, "traffic")], (1250, 9000)),
        ([sample(1000), sample(1200, "traffic", is_starter=True)], (1100, 1200)),
        ([sample(0), sample(5000, "traffic")], (100, 5000)),
    ],
)
def test_a_range_comes_from_mistakes_or_else_from_the_worst_honest_total(samples, ends):
    assert budget_range("traffic", OPEN, samples)[:2] == ends


@pytest.mark.parametrize(
    ("samples", "ends", "words"),
    [
        ([sample(2000)], (2000, 3000), "kept"),
        ([sample(2400)], (3000, 9600), "1.25 and 4 times 2,400"),
        ([sample(1000), sample(9000, "traffic")], (1250, 9000), ""),
    ],
)
def test_a_written_range_stays_unless_a_solution_says_otherwise(samples, ends, words):
    full, none, basis = budget_range("traffic", Budget(points=1, full=2000, none=3000), samples)
    assert (full, none) == ends
    assert words in basis


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        ([sample(None), sample(9, "sanitizer")], "reference/X loses traffic: Needs a right answer"),
        ([sample(1000), sample(900, "traffic")], "a mistake totals 900"),
    ],
)
def test_totals_that_allow_no_range_are_explained(samples, words):
    with pytest.raises(UsageError, match=words):
        budget_range("traffic", OPEN, samples)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "traffic = { points = 3 }  # Mine.",
            "traffic = { points = 3, full = 10, none = 32 }  # Mine.",
        ),
        ("traffic.points = 3", "traffic.points = 3\ntraffic.full = 10\ntraffic.none = 32"),
        ("[assignments.X.tasks.f.traffic]\npoints = 3", "points = 3\nfull = 10\nnone = 32"),
        ("traffic = { points = 3, full = 1_000, none = 2_000 }", "full = 1_000, none = 2_000 }"),
    ],
)
def test_a_range_is_written_in_the_files_own_style(small, before, after):
    file = with_model(small, 100, before)
    list(calibrate(load_assignment(small.folder, "X", to_calibrate=True), [sample(8)]))
    assert file.read_text().endswith(f"{after}\n")


@pytest.mark.parametrize("end", ["full", "none"])
def test_half_a_range_is_refused(small, end):
    with_model(small, 100, f"speed = {{ points = 30, {end} = 9 }}")
    with pytest.raises(UsageError, match="speed: give both full and none, or neither"):
        small.load()


def test_only_the_assignment_with_an_open_budget_waits_for_calibration(small):
    other = '[assignments.Y]\nfile = "solution.py"\ntasks.f.correctness.points = 1'
    with_model(small, 100, f"speed = {{ points = 30 }}\n{other}")
    small.write({"assignments/Y/cases.py": (small.folder / "assignments/X/cases.py").read_text()})
    assert load_assignment(small.folder, "Y").name == "Y"
    with pytest.raises(UsageError, match="run: cudagrader validate X --calibrate"):
        small.load()


def test_calibration_needs_only_the_points_and_a_model(small):
    file = with_model(small, 128, "traffic = { points = 10 }")
    for command, status in ((["validate"], 1), (["release", "X", "out"], 2)):
        done = cudagrader(small.folder, *command)
        assert done.returncode == status
        assert "cudagrader validate X --calibrate" in done.stdout + done.stderr
    assert "X is sound" in cudagrader(small.folder, "validate", "X", "--calibrate").stdout
    assert "traffic = { points = 10, full = 40, none = 128 }" in file.read_text()


SIZED = """
@cuda.jit
def double(x):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        x[i] *= 2

@cuda.jit
def rows(x, out):
    own = 0
    for column in range(cuda.threadIdx.x, x.shape[1], 128):
        own += x[cuda.blockIdx.x, column]
    cuda.atomic.add(out, cuda.blockIdx.x, own)
"""


@pytest.mark.parametrize(
    ("launches", "words"),
    [
        ("double[120, 256](ramp(120 * 256))", None),
        ("double[64, 256](ramp(64 * 256))", "2 times the work (128 such blocks)"),
        ("double[30, 256](ramp(30 * 256))", "25% of what lecture holds at once"),
        ("double[30, 256](ramp(65536))", None),
        ("double[4, 256](ramp(65536))", "4 blocks for the 15 SMs"),
        ("double[1, 256](ramp(100))", "120 times the work"),
        ("for _ in range(9): double[30, 256](ramp(30 * 256))", "4 times the work"),
        ("double[960, 256](ramp(960 * 256)); double[1, 32](ramp(32))", None),
        ("double[120, 256](ramp(120 * 256)); double[1, 32](ramp(9999))", "has 1 block for"),
        ("rows[960, 128](zeros(960 * 2048).reshape(960, 2048), zeros(960))", None),
        ("zeros(1)", None),
    ],
)
def test_speed_needs_a_block_for_each_sm_and_a_whole_wave(programs, launches, words):
    trace = programs.run(f"{SIZED}\n{launches}\n").trace
    evidence = evidence_for(trace, DEVICE_SPECS["lecture"], Backend("emulator"), {}, "", str)
    reason = shortfall(evidence)
    assert words in reason if words else not reason


def test_a_refused_speed_budget_leaves_the_file_as_it_was(small):
    file = with_model(small, 128, "traffic = { points = 5 }\nspeed = { points = 5 }")
    before, done = file.read_text(), cudagrader(small.folder, "validate", "--calibrate")
    assert (done.returncode, file.read_text()) == (2, before)
    assert "cannot calibrate speed on so small a case: in 128" in done.stderr
    assert "240 times the work" in done.stderr


@pytest.mark.parametrize(
    "name", ["A4", *(pytest.param(f"A{k}", marks=pytest.mark.thorough) for k in (2, 3, 5, 6, 7, 8))]
)
def test_the_stock_cases_are_large_enough_for_speed(name, spawner):
    assignment = load_with_every_case(ROOT, name).revealed().on_backend("emulator")
    assert check_case_sizes(assignment, spawner) is None
