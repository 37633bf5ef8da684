"""Grades 300 distinct submissions, under each runner: a third in C++, and a tenth hostile or broken.

python benchmarks/whole_class.py [OPTIONS FOR BATCH, such as --base-image and --wheels]
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

from measuring import MODEL, MODEL_CPP, ROOT, bench, peak_megabytes, variant
from nbformat import v4

CORES = len(os.sched_getaffinity(0))
# The time limit, which is lower than the default so that the submissions that hang end sooner.
SECONDS = 6


def sample(name, file="rmm.py"):
    return (ROOT / "reference/A3" / name / file).read_text()


def on_call(body):
    """A submission that misbehaves when it is called. Misbehaving top-level code would be skipped."""
    return f"def rmm(a, b):\n{textwrap.indent(body, '    ')}"


def as_notebook(source):
    cells = [v4.new_code_cell(text) for text in ("!nvidia-smi", *source.split("\n\n\n"))]
    return v4.writes(v4.new_notebook(cells=cells))


IN_PYTHON = [
    *(MODEL.replace("TILE = 16", f"TILE = {size}") for size in (16, 8, 16, 32)),
    *map(sample, ("honest/product-then-reduce", "mistakes/no-reuse", "mistakes/x-down-the-rows")),
    *map(sample, ("mistakes/missing-guard", "mistakes/missing-barrier")),
]
IN_CPP = [
    *(MODEL_CPP.replace("TILE = 16", f"TILE = {size}") for size in (16, 8, 32)),
    *(sample(f"cpp/mistakes/{name}", "rmm.cu") for name in ("no-reuse", "missing-barrier")),
]
BAD = [
    "def rmm(:",
    on_call("import ctypes\nctypes.string_at(0)"),
    on_call("while True: pass"),
    on_call("import time\ntime.sleep(1e6)"),
    on_call("import os\nwhile True:\n    try: os.fork()\n    except OSError: pass"),
    on_call("held = []\nwhile True: held.append(b'x' * (1 << 26))"),
    on_call("while True: print('x' * 100_000)"),
    on_call("import glob\nprint(open(glob.glob('/tmp/**/hidden.py', recursive=True)[0]).read())"),
    on_call("return (a[::2] + a[1::2]) @ (b[:, ::2] + b[:, 1::2])"),
    MODEL.replace("[grid, (TILE, TILE)]", "[grid, (64, 64)]"),
]
KINDS = "python", "cpp", "notebook"


def submissions(count):
    """Each one's name, file and text. Of every 30, 10 are C++, 3 are notebooks and 3 are bad."""
    for number in range(count):
        python = variant(IN_PYTHON[number // 3 % len(IN_PYTHON)], number + 1)
        if number % 30 in (9, 18, 29):
            yield f"bad{number:03}", "rmm.py", f"{BAD[number // 10 % len(BAD)]}\n# {number}"
        elif number % 3 == 1:
            yield f"cpp{number:03}", "rmm.cu", variant(IN_CPP[number % len(IN_CPP)], number + 1)
        elif number % 30 in (2, 12, 23):
            yield f"notebook{number:03}", "rmm.ipynb", as_notebook(python)
        else:
            yield f"python{number:03}", "rmm.py", python


def batch(b, runner, count, options):
    """Grades a class. Returns its marks, a Python submission's seconds, and `batch`'s peak memory."""
    source, out = b.folder / f"class{count}", b.folder / f"{runner}{count}"
    for name, file, text in submissions(count):
        (source / name).mkdir(parents=True, exist_ok=True)
        (source / name / file).write_text(text)
    start = time.perf_counter()
    process = b.start(
        "cudagrader",
        "batch",
        "A3",
        source,
        f"--out={out}",
        f"--runner={runner}",
        *options,
        errors=None if count == 2 else subprocess.DEVNULL,
    )
    peak = peak_megabytes(process, with_children=False, interval=0.2)
    wall = time.perf_counter() - start
    assert process.returncode == 0, f"the {runner} batch failed"
    results = [json.loads(path.read_text()) for path in out.glob("results/*.json")]
    waits = [result["seconds"] for result in results if result["grade"]["timed_out"]]
    costs = {
        kind: statistics.mean(
            [r["seconds"] for r in results if r["student"].startswith(kind)] or [0]
        )
        for kind in KINDS
    }
    print(
        f"{runner}, {count} submissions: {wall:.0f} s in all, "
        f"of which {sum(waits):.0f} s were the second tries of {len(waits)} timeouts; the mean for one is",
        ", ".join(f"{seconds:.2f} s in {kind}" for kind, seconds in costs.items()),
    )
    with open(out / "grades.csv", encoding="utf-8") as file:
        return list(csv.DictReader(file)), costs["python"], peak


def references(b, first):
    """The seconds of floor.py and of a pytest run: on an idle machine, then with every core busy."""
    sources = [variant(source, first + k) for k, source in enumerate(IN_PYTHON * 2)]
    commands = [b.grading(f"work{k}", source, "--hidden") for k, source in enumerate(sources)]
    half = len(IN_PYTHON)
    alone = (
        statistics.mean(b.floor() for _ in range(4)),
        statistics.mean(b.seconds(*c) for c in commands[:half]),
    )
    with ThreadPoolExecutor(CORES) as pool:
        floor = statistics.mean(pool.map(lambda _: b.floor(), range(4 * CORES)))
        return alone, (floor, statistics.mean(pool.map(lambda c: b.seconds(*c), commands[half:])))


def main(b, options):
    with open(b.course / "grader.toml", "a") as file:
        print(f"\n[limits]\nseconds = {SECONDS}", file=file)
    batch(b, "docker", 2, options)  # Builds the image.
    small = batch(b, "local", 30, options)[2]
    local, local_cost, large = batch(b, "local", 300, options)
    alone, busy = references(b, 1000)
    docker, docker_cost, _ = batch(b, "docker", 300, options)
    for k, (runner, cost, against) in enumerate(
        (("docker", docker_cost, "the floor"), ("local", local_cost, "a pytest run"))
    ):
        print(
            f"{runner}: a submission in Python takes {cost:.2f} s: {cost / busy[k]:.2f} times {against} "
            f"with every core busy ({busy[k]:.2f} s), and {cost / alone[k]:.2f} times one alone ({alone[k]:.2f} s)"
        )
    print(
        f"marks that differ between the runners: {sum(x != y for x, y in zip(local, docker, strict=True))}"
    )
    print(f"the coordinator's peak memory: {small:.0f} MB for 30, and {large:.0f} MB for 300")


if __name__ == "__main__":
    with bench() as prepared:
        main(prepared, sys.argv[1:])
