"""Prints the grader's speed as ratios, both sides of each measured in this one run.

Arguments name the only measurements to make, such as grading_cpp.
"""

import json
import signal
import statistics
import subprocess
import sys
import time

from measuring import HERE, MODEL, MODEL_CPP, RELEASED, bench, peak_megabytes, variant
from patterns import LAUNCHES, PAIRS, SMALL

PROFILE = "cudagrader", "profile", "--backend=emulator"
KERNELS, PATTERNS = HERE / "kernels.py", HERE / "patterns.py"
AGAINST_SIMULATOR = "add:100000", "tiled:64"
AGAINST_LOOPS = "add:1000000", "plain:256", "tiled:256", "transpose:1024", "reduce:1048576"
TENFOLD = {
    "elements": ("add:1000000", "add:10000000"),
    "blocks": ("add:128000:32", "add:1280000:32"),
    "launches": ("add:1024:256:100", "add:1024:256:1000"),
}
ROUNDS = 7
# Added to the model solution, it makes so many small launches in each case.
STEPS = """

@cuda.jit
def step(values):
    values[cuda.grid(1)] += 1


def rmm(a, b, solve=rmm):
    values = cuda.to_device(np.zeros(256, np.float32))
    for _ in range({}):
        step[1, 256](values)
    return solve(a, b)
"""
ENDLESS = """
import numpy as np
from numba import cuda


@cuda.jit
def kernel(a, b, c):
    j, i = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        k = 0
        while k < a.shape[1]:
            c[i, j] += (a[2 * i, k] + a[2 * i + 1, k]) * (b[k, 2 * j] + b[k, 2 * j + 1])


def rmm(a, b):
    c = np.zeros((a.shape[0] // 2, b.shape[1] // 2), np.int32)
    kernel[(c.shape[1] // 16 + 1, c.shape[0] // 16 + 1), (16, 16)](a, b, c)
    return c
"""
TENFOLD_CASES = """
CASES += [matrices(64, 2 * k, 64) for k in range(1, {} - 4)]
TASKS = {{"rmm": Task(oracle, CASES)}}
"""


def quickest_of(*commands, rounds=3):
    """For each bench and its command, the least of each time that it prints. They take turns."""
    times = [[json.loads(b.output(*rest)) for b, *rest in commands] for _ in range(rounds)]
    return [list(map(min, zip(*own, strict=True))) for own in zip(*times, strict=True)]


def against_simulator(b):
    ours = json.loads(b.output(*PROFILE, KERNELS, 200, *AGAINST_SIMULATOR))
    simulated = b.output("python", KERNELS, 1, *AGAINST_SIMULATOR, NUMBA_ENABLE_CUDASIM="1")
    for job, fast, slow in zip(AGAINST_SIMULATOR, ours, json.loads(simulated), strict=True):
        print(f"{job}: {slow / fast:,.0f} times faster than the simulator ({slow:.1f} s)")


def large_launches(b):
    command = KERNELS, 20, *AGAINST_LOOPS
    times = quickest_of(
        (b, *PROFILE, *command),
        (b.released, *PROFILE, *command),
        (b, "python", HERE / "loops.py", 20, *AGAINST_LOOPS),
    )
    rows = [*zip(AGAINST_LOOPS, *times, strict=True)]
    for job, ours, old, loops in (
        *rows,
        ("geometric mean", *map(statistics.geometric_mean, times)),
    ):
        print(
            f"{job}: {ours * 1e3:.1f} ms, {old / ours:.2f} times faster than {RELEASED}, "
            f"{ours / loops:.1f} times njit's"
        )


def small_launches(b):
    times = quickest_of(*((own, *PROFILE, PATTERNS, 4, *SMALL) for own in (b, b.released)))
    for name, ours, old in zip(SMALL, *times, strict=True):
        print(
            f"{name}: {ours / LAUNCHES * 1e6:.0f} us, {old / ours:.1f} times faster than {RELEASED}"
        )

    def added_seconds(own):
        commands = [own.grading(f"steps{n}", MODEL + STEPS.format(n)) for n in (1, LAUNCHES + 1)]
        few, many = (min(own.seconds(*command) for _ in range(3)) for command in commands)
        return many - few

    ratio = added_seconds(b.released) / added_seconds(b)
    print(f"small launches in grading: {ratio:.1f} times faster than {RELEASED}")


def habits(b):
    names = list(dict.fromkeys(name for pair in PAIRS for name in pair))
    times = dict(
        zip(names, *quickest_of((b, *PROFILE, PATTERNS, 12, *names), rounds=2), strict=True)
    )
    for plain, costly in PAIRS:
        print(f"{costly}: {times[costly] / times[plain]:.1f} times as long as without")


def endless_loop(b):
    commands = b.grading("work", MODEL), b.grading("endless", ENDLESS)
    rounds = [[b.seconds(*command) for command in commands] for _ in range(3)]
    model, endless = map(statistics.median, zip(*rounds, strict=True))
    assert "rmm.py:11 is in a loop that never ends" in b.output(*commands[1])
    print(f"grading an endless loop: {endless / model:.2f} times the model solution")


def race_memory(b):
    """The program is run with a small image too, for the memory that any run needs."""
    side, image = 16_000, HERE / "median.py"
    used, base = (float(b.output(*PROFILE, image, n)) for n in (side, 64))
    print(
        f"beyond its arrays, Median5 of {side:,}^2 takes {(used - base) / (4 * side**2):.2f} times its output"
    )


def grading(b):
    rounds = []
    for number in range(1, ROUNDS + 1):
        command = b.grading("work", variant(MODEL, number))
        rounds.append((b.floor(), b.seconds(*command), b.seconds(*command)))
    assert "Score: 100 / 100" in b.output(*command)
    floor, new, same = map(statistics.median, zip(*rounds, strict=True))
    for name, taken in (("a new source", new), ("the same again", same)):
        print(
            f"pytest on {name}: {taken:.2f} s, {taken / floor:.2f} times the floor ({floor:.2f} s)"
        )
    peak = peak_megabytes(b.start(*b.grading("work", variant(MODEL, 99))), whole_family=True)
    print(f"peak memory of grading, all processes: {peak:.0f} MB")


def grading_cpp(b):
    nvcc = next(b.programs.parent.glob("lib/*/site-packages/nvidia/cu13/bin/nvcc"))
    alone = nvcc, "-arch=compute_80", "-c", b.folder / "cpp/rmm.cu", "-o", b.folder / "rmm.o"
    python, rounds = b.grading("work", MODEL), []
    for number in range(1, ROUNDS + 1):
        command = b.grading("cpp", variant(MODEL_CPP, number), file="rmm.cu")
        rounds.append([b.seconds(*each) for each in (alone, python, command, command)])
    assert "Score: 100 / 100" in b.output(*command)
    compiling, unchanged, new, same = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"pytest on a new rmm.cu: {new:.2f} s, {new / (2 * compiling + unchanged):.2f} times the sum of "
        f"nvcc twice ({compiling:.2f} s) and an unchanged rmm.py ({unchanged:.2f} s)\n"
        f"the same again: {same:.2f} s, {same / unchanged:.2f} times an unchanged rmm.py"
    )


def scaling(b):
    for name, jobs in TENFOLD.items():
        times = json.loads(b.output(*PROFILE, KERNELS, 2, *jobs * 7))
        small, large = statistics.median(times[::2]), statistics.median(times[1::2])
        print(f"ten times the {name}: {large / small:.1f} times as long")
    cases, times = b.course / "assignments/A3/cases.py", []
    usual = cases.read_text()
    for count in (20, 200):
        cases.write_text(usual + TENFOLD_CASES.format(count))
        times.append(min(b.seconds(*b.grading("work", MODEL)) for _ in range(2)))
    cases.write_text(usual)
    print(f"ten times the cases: {times[1] / times[0]:.1f} times as long")
    sizes = 1000, 2_000_000, 20_000_000
    base, *peaks = (peak_megabytes(b.start(*PROFILE, KERNELS, 1, f"add:{n}"), True) for n in sizes)
    for size, peak in zip(sizes[1:], peaks, strict=True):
        used = 12 * size / 1e6
        print(
            f"{used:.0f} MB of device arrays: {(peak - base) / used:.1f} times that much more memory"
        )


def idle_plugin(b):
    (b.folder / "test_nothing.py").write_text("def test_nothing(): pass")
    version = b.output("pytest", "--version", errors=subprocess.STDOUT).split()[-1]
    bare, test = b.install("bare", f"pytest=={version}") / "pytest", b.folder / "test_nothing.py"
    rounds = [(b.seconds("pytest", test), b.seconds(bare, test)) for _ in range(60)]
    installed, without = map(min, zip(*rounds, strict=True))
    print(
        f"pytest without --assignment: {(installed - without) * 1e3:.0f} ms more "
        f"than without the grader ({without * 1e3:.0f} ms)"
    )


def watching(b):
    work, times = b.course / "assignments/A3/rmm.py", []
    watch = b.start("cudagrader", "watch", "A3", "--backend=emulator")
    for number in range(ROUNDS + 1):
        start, printed = time.perf_counter(), ""
        while "Graded in" not in printed:
            printed += watch.stdout.readline() or "Graded in nothing"
        assert ("Score: 100 / 100" in printed) == bool(number), printed
        times.append(time.perf_counter() - start)
        work.write_text(variant(MODEL, 100 + number))
    watch.send_signal(signal.SIGINT)
    watch.communicate()
    taken, floor = statistics.median(times[1:]), statistics.median(b.floor() for _ in range(3))
    print(
        f"watch, from saving a changed kernel to its grade: {taken:.2f} s, "
        f"{taken / floor:.2f} times the floor ({floor:.2f} s)"
    )


MEASURES = (
    *(against_simulator, large_launches, small_launches, habits, race_memory),
    *(grading, grading_cpp, endless_loop, scaling, idle_plugin, watching),
)

if __name__ == "__main__":
    with bench() as prepared:
        for measure in MEASURES:
            if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
                measure(prepared)
